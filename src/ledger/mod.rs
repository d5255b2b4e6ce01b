//! The append-only file of records. `docs/ledger.md` describes the format.

mod error;
mod filter;
mod follower;
mod line;
mod lines;
mod report;
mod writer;

pub use error::{DamagedLine, LedgerError};
pub(crate) use follower::Follower;
pub(crate) use line::Line;
pub(crate) use lines::Lines;
pub use report::{Reading, Report};
pub(crate) use writer::{Writer, encode};
