//! Identity, nesting, totals and budgets, as pure functions: no lock, no I/O and no clock.
//!
//! ```text
//! spans ─ nesting ─┐
//!                  ├─ Books ─ index ─ Change ─┬─ breakdown ─ Summary
//! ledger lines ────┘                          ├─ budgets
//!                                             └─ Increase, for export
//! ```

mod attempts;
mod books;
mod breakdown;
mod budget;
mod entry;
mod hash;
mod increase;
mod index;
pub(crate) mod nesting;
mod packed;
mod same_response;
mod spend;
mod summary;
mod sums;
mod table;
#[cfg(test)]
mod tests;
mod watches;

pub(crate) use attempts::Attempts;
pub(crate) use books::{Arrival, Books, Line};
pub(crate) use breakdown::{Breakdown, Filter};
pub use budget::{Budget, BudgetStatus};
pub(crate) use entry::Entry;
pub(crate) use hash::is_unique_response_id;
pub(crate) use increase::Increase;
pub(crate) use index::Change;
pub(crate) use spend::Spending;
pub use summary::{Coverage, Dimension, Group, GroupKey, Summary, Totals};
pub(crate) use watches::{WatchId, Watches};
#[cfg(feature = "import")]
pub(crate) use {
    entry::merge,
    hash::{Label, LabelMap},
    index::{Counted, Position},
    sums::Sums,
};
