//! The ledger: an append-only file of records. `docs/ledger.md` describes the format.

mod error;
mod follower;
pub(crate) mod lines;
mod parse;
mod reader;
mod writer;

pub use error::{DamagedLine, LedgerError};
pub(crate) use follower::Follower;
pub(crate) use reader::read_ledger;
pub(crate) use writer::{Writer, encode};
