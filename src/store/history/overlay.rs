//! The totals of some lines, as a difference from those of the index beneath them.

use std::{collections::HashSet, sync::Arc};

use super::index::{Fault, Index, Locator, Row};
use crate::{
    account::{Arrival, Books, Breakdown, Dimension, Layout, Spending},
    model::QuickHash,
};

pub(super) struct Overlay {
    pub(super) books: Books,
    pub(super) spending: Spending,
    /// All that the index had under these is in the books.
    pub(super) recalled: Recalled,
}

/// What the index has been asked for.
#[derive(Default)]
pub(super) struct Recalled(pub(super) HashSet<Locator, QuickHash>);

impl Overlay {
    pub(super) fn new(layout: &Arc<Layout>) -> Self {
        Self {
            books: Books::new(Breakdown::by_usage_id()),
            spending: Spending::new(Arc::clone(layout)),
            recalled: Recalled::default(),
        }
    }

    /// Says whether there was any news in the row.
    pub(super) fn enter(
        &mut self,
        row: &Row,
        arrival: Arrival,
        index: Option<&dyn Index>,
    ) -> Result<bool, Fault> {
        if let Some(index) = index {
            for (_, earlier) in self.recalled.related(row, index)? {
                self.books.admit(&earlier.digest.item, earlier.arrival);
            }
        }
        Ok(self.count(row, arrival))
    }

    /// As [`Overlay::enter`], for a row that the index has no bearing on.
    pub(super) fn count(&mut self, row: &Row, arrival: Arrival) -> bool {
        self.books.tally.breakdown.learn(Dimension::UsageId, row.digest.usage_id.as_ref());
        let is_news = self.books.admit(&row.digest.item, arrival);
        self.books.count_last_change();
        self.spending.apply(self.books.last_change());
        is_news
    }
}

impl Recalled {
    /// The rows that could be of one call with `row` and have not been recalled yet, in the order
    /// in which they were read.
    pub(super) fn related(
        &mut self,
        row: &Row,
        index: &dyn Index,
    ) -> Result<Vec<(i64, Row)>, Fault> {
        let (mut wanted, mut rows) = (Vec::from_iter(row.locators()), Vec::new());
        while let Some(locator) = wanted.pop() {
            if !self.0.insert(locator) {
                continue;
            }
            for (number, found) in index.find(locator)? {
                wanted.extend(found.locators());
                rows.push((number, found));
            }
        }
        rows.sort_by_key(|(number, _)| *number);
        rows.dedup_by_key(|(number, _)| *number);
        Ok(rows)
    }
}
