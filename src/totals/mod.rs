//! Sums of calls. They are always derived from records, never stored or copied.

mod books;
mod budget;
mod spend;
mod summary;
mod table;
mod tally;

pub(crate) use books::{Books, Crossing};
pub use budget::{Budget, BudgetStatus};
pub use summary::{Coverage, Dimension, Group, GroupKey, Summary, Totals};
pub(crate) use tally::{Gaps, Tally};
