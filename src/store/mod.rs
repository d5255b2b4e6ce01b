//! The ledger: an append-only file of records. `docs/reference/ledger-format.md` describes the format.
//!
//! ```text
//! Outbox ─ Writer ─▶ ledger, rotated files ─┬─ Follower ─ History ─ index   (a live process)
//!    └── Presence ─▶ writers' folder ───────┴─ digests, reread, one_by_one  (a report, an import)
//! ```
//!
//! A fleet also sends the same lines to [`postgres`].

mod bookmark;
mod compact;
mod digests;
mod error;
mod file;
mod follower;
mod history;
#[cfg_attr(not(feature = "index"), path = "no_index.rs")]
mod index;
mod index_types;
mod inventory;
mod layout;
pub(crate) mod lines;
#[cfg(any(feature = "import", feature = "postgres"))]
mod one_by_one;
mod outbox;
mod parse;
mod pipe;
#[cfg_attr(not(feature = "postgres"), path = "no_postgres.rs")]
pub(crate) mod postgres;
mod presence;
mod reader;
mod reread;
mod sample;
mod sidecar;
mod system;
mod union;
pub(crate) mod warned;
mod writer;

pub(crate) use digests::digest_ledgers;
pub use error::{DamagedLine, LedgerError};
pub(crate) use error::{as_url, without_password};
pub(crate) use history::{Answers, Event, History, IndexReading, Occasion, total_period};
pub(crate) use index_types::IndexError;
#[cfg(any(feature = "import", feature = "postgres"))]
pub(crate) use one_by_one::read_ledgers;
pub(crate) use outbox::{Lines, Outbox};
pub(crate) use reread::{FileAlreadyRead, reread_records};
pub(crate) use sample::sample_records;
#[cfg(feature = "import")]
pub(crate) use sidecar::hidden_folder;
pub(crate) use union::{Surroundings, bytes_in};
pub(crate) use writer::Writer;

/// The application's way to get a store's password.
pub(crate) type PasswordSource = std::sync::Arc<dyn Fn() -> Result<String, String> + Send + Sync>;

pub(crate) fn password_source<E: std::fmt::Display>(
    ask: impl Fn() -> Result<String, E> + Send + Sync + 'static,
) -> PasswordSource {
    std::sync::Arc::new(move || ask().map_err(|error| error.to_string()))
}
