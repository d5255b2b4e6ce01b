//! The totals of some lines, as a difference from those of the index beneath them.

use std::sync::Arc;

use crate::{
    account::{Arrival, Books, Breakdown, DailySpending, Digest, Dimension, KeyMap, Layout},
    model::{Name, WriterId},
    store::{
        index::Index,
        index_types::{Addition, IndexError, Locator, LocatorSet},
    },
};

pub(super) struct Overlay {
    /// Their open calls are those whose processes were alive at the last look.
    pub(super) books: Books,
    pub(super) spending: DailySpending,
    /// Open calls whose processes are gone. They count in these totals or in the index's, so no
    /// question has to go through them. A line that ends one takes it out again.
    interrupted: KeyMap<Digest>,
    pub(super) recalled: Recalled,
}

/// The locators under which the index had rows. All those rows have been handed out once.
#[derive(Default)]
pub(super) struct Recalled(LocatorSet);

impl Overlay {
    /// With the index's `usage_ids`, both put the same ones past the cap on names.
    pub(super) fn new(layout: &Arc<Layout>, usage_ids: &[Name]) -> Self {
        let mut breakdown = Breakdown::by_usage_id();
        for name in usage_ids {
            breakdown.learn(Dimension::UsageId, Some(name));
        }
        Self {
            books: Books::new(breakdown),
            spending: DailySpending::new(Arc::clone(layout)),
            interrupted: KeyMap::default(),
            recalled: Recalled::default(),
        }
    }

    /// Says whether there was any news in the digest.
    pub(super) fn enter(
        &mut self,
        digest: &Digest,
        arrival: Arrival,
        index: Option<&mut Index>,
    ) -> Result<bool, IndexError> {
        if let Some(index) = index {
            self.recall(digest, index)?;
        }
        let id = digest.id;
        if !self.interrupted.is_empty() && self.interrupted.contains_key(&id) {
            if digest.is_opening() {
                return Ok(false);
            }
            if let Some(opening) = self.interrupted.remove(&id) {
                self.count_interrupted(-1, &opening);
            }
        }
        let is_news = self.books.admit(digest, arrival);
        self.books.count_last_change();
        self.spending.apply(self.books.last_change());
        Ok(is_news)
    }

    /// Shows the books what the index has of the same call, without counting it again.
    fn recall(&mut self, digest: &Digest, index: &mut Index) -> Result<(), IndexError> {
        let earlier = self.recalled.related(digest, index)?;
        for digest in &earlier {
            self.books.admit(digest, Arrival::Read);
        }
        // The index counts each of its openings that nothing ends as interrupted.
        for digest in earlier.iter().filter(|digest| digest.is_opening()) {
            if let Some(opening) = self.books.open.remove(digest.id) {
                self.interrupted.insert(opening.id, opening);
            }
        }
        Ok(())
    }

    /// Counts the open calls of dead processes. Says whether there were any.
    pub(super) fn interrupt(&mut self, is_alive: impl FnMut(WriterId) -> bool) -> bool {
        let calls = self.books.open.take_interrupted(is_alive);
        let has_any = !calls.is_empty();
        for opening in calls {
            self.count_interrupted(1, &opening);
            self.interrupted.insert(opening.id, opening);
        }
        has_any
    }

    fn count_interrupted(&mut self, sign: i8, opening: &Digest) {
        self.books.tally.count(sign, opening);
        self.spending.count(sign, opening);
    }

    pub(super) fn usage_ids(&self) -> Vec<Name> {
        self.books.tally.breakdown.names().cloned().collect()
    }

    /// These totals, to be added to an index if `sign` is 1, or subtracted if that is -1.
    pub(super) fn addition<'a>(&'a self, sign: i8, rows: &'a [&'a Digest]) -> Addition<'a> {
        Addition {
            rows,
            known_locators: &self.recalled.0,
            sign,
            spending: &self.spending,
            breakdown: &self.books.tally.breakdown,
        }
    }
}

impl Recalled {
    /// The index's rows that could be of one call with `digest` and have not been handed out yet, in
    /// the order in which they were read.
    pub(super) fn related(
        &mut self,
        digest: &Digest,
        index: &mut Index,
    ) -> Result<Vec<Digest>, IndexError> {
        let mut own_locators = Locator::all_of(digest);
        let mut further_locators = Vec::new();
        let mut rows = Vec::new();
        while let Some(locator) = own_locators.next().or_else(|| further_locators.pop()) {
            if self.0.contains(&locator) {
                continue;
            }
            for (number, found) in index.find(locator)? {
                self.0.insert(locator);
                further_locators.extend(Locator::all_of(&found));
                rows.push((number, found));
            }
        }
        rows.sort_by_key(|(number, _)| *number);
        rows.dedup_by_key(|(number, _)| *number);
        Ok(rows.into_iter().map(|(_, digest)| digest).collect())
    }

    pub(super) fn has(&self, digest: &Digest) -> bool {
        self.0.contains(&Locator::of(digest.id))
    }
}
