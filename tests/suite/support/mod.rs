//! A small vocabulary for the tests: a metered subscriber, an OTLP receiver and loopback servers.

mod exported;
pub mod metered;
#[cfg(unix)]
mod pooler;
mod port;
#[cfg(unix)]
mod postgres;
pub mod process;
mod receiver;
pub mod responses;
mod server;

pub use exported::{Exported, ExportedSpan, count_on_spans};
pub use metered::Metered;
#[cfg(unix)]
pub use pooler::Pooler;
pub use port::Port;
#[cfg(unix)]
pub use postgres::Postgres;
pub use receiver::{Receiver, unpacked};
pub use server::Server;

pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
