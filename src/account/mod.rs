//! Identity, nesting, totals and budgets, as pure functions: no lock, no I/O and no clock.
//!
//! ```text
//! spans ─ nesting ─┐
//!                  ├─ Books ─ table ─ Change ─┬─ breakdown ─ Summary
//! ledger lines ────┘                          ├─ budgets
//!                                             └─ Increase, for export
//! ```
//!
//! - A *sighting* is one record of a call. A call can have several, and counts once.
//! - An [`Entry`] is what totals need of a sighting, with hashes in place of names. A [`Digest`] adds the
//!   names.
//! - A [`Scope`] is a set of calls that a budget can be about, and an [`Account`] is a scope in one day,
//!   week or month, or in all time.
//! - A scope's *shape* stands for the dimensions of its conditions, whatever their values.

mod allowances;
mod attempts;
mod best_lines;
mod bloom;
mod books;
mod breakdown;
mod budget;
mod call_table;
mod conditions;
mod digest;
mod dimension;
mod drawn;
mod entry;
mod hash;
mod increase;
mod keys;
mod line;
mod merged;
pub(crate) mod nesting;
mod open_calls;
mod overlap;
mod owner;
mod packed;
mod recent;
mod rule;
mod same_response;
mod scope;
#[cfg(feature = "postgres")]
mod selection;
mod spend;
mod strays;
mod summary;
mod sums;
mod table;
mod tally;
#[cfg(test)]
mod tests;
mod thresholds;
mod watches;

pub(crate) use allowances::Allowances;
pub(crate) use attempts::Attempts;
pub(crate) use best_lines::LinePlace;
pub(crate) use books::{Arrival, Books};
pub(crate) use breakdown::{Breakdown, Filter, MAX_USAGE_IDS};
pub use budget::{Balance, Budget, BudgetStatus};
pub(crate) use budget::{InFlight, Limit};
pub(crate) use call_table::Change;
#[cfg(feature = "index")]
pub(crate) use digest::DigestPrefix;
pub(crate) use digest::{Digest, MAX_TAG_KEYS};
pub use dimension::Dimension;
pub(crate) use drawn::Drawn;
pub(crate) use entry::Entry;
pub(crate) use hash::{Key, KeyMap};
pub(crate) use increase::Increase;
pub(crate) use line::Line;
pub(crate) use owner::Owner;
pub(crate) use recent::RecentSpending;
pub(crate) use rule::{Allowance, Placing, Rule};
#[cfg(any(feature = "postgres", feature = "toml"))]
pub(crate) use scope::Condition;
#[cfg(feature = "toml")]
pub(crate) use scope::Period;
pub(crate) use scope::{Account, Layout, Scope};
pub(crate) use spend::{Amount, DailySpending, Spend};
pub(crate) use strays::Strays;
pub(crate) use summary::Missing;
pub use summary::{Coverage, Group, GroupKey, Summary, Totals};
pub(crate) use sums::Sums;
pub(crate) use tally::Tally;
pub(crate) use thresholds::Thresholds;
pub(crate) use watches::{WatchId, Watches};
#[cfg(feature = "import")]
pub(crate) use {
    call_table::Position,
    entry::merge,
    hash::{Label, LabelMap},
};
#[cfg(feature = "postgres")]
pub(crate) use {merged::calls_among, selection::Selection};
