//! Why a call cost what it did: what it lost of the provider's cache, and what its input was made of.
//!
//! **The provider's counts say whether and how much. The hashes of a request's blocks say only why.**
//!
//! ```text
//! Outline ─ Memory ─ the request that it follows ─┬─ difference ─ CacheMiss ─┐
//!                                                 └─ growth ─ input parts ───┴─ Record ─ ledger ─ Explanation
//! ```

mod difference;
mod ledger;
mod memory;
mod miss;
mod parts;
mod request;
mod rules;
mod tools;

#[cfg(feature = "testing")]
pub(crate) use difference::Difference;
pub(crate) use ledger::Analysis;
pub use ledger::{Explanation, Finding, MissTotal, PartTotal};
pub(crate) use memory::Memory;
