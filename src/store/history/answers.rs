//! The questions that a history answers once it has been read to its end.

use std::ops::RangeInclusive;

use super::overlay::{Overlay, Recalled};
use crate::{
    account::{
        Account, Amount, Arrival, Books, Breakdown, Digest, InFlight, Increase, Key, Missing,
        Spend, Tally,
    },
    model::{Record, WriterId},
    store::{index::Index, index_types::IndexError, presence::Writers},
};

pub(crate) struct Answers<'a> {
    pub(super) overlay: &'a Overlay,
    pub(super) index: Option<&'a mut Index>,
    pub(super) own: WriterId,
    pub(super) writers: &'a Writers,
    /// How many of the `missing` records are this process's own, and so known to it.
    pub(super) own_unwritten: u64,
    pub(crate) missing: Missing,
    /// The times of each file that is gone or cut.
    pub(crate) missing_files: &'a [RangeInclusive<i64>],
}

impl Answers<'_> {
    pub(crate) fn spend(&mut self, account: Account) -> Result<Spend, IndexError> {
        let mut spend = self.overlay.spending.get(account);
        if let Some(index) = &mut self.index {
            spend.add(1, index.spend(account)?);
        }
        let layout = &self.overlay.spending.layout;
        if self.missing_files.iter().any(|times| layout.overlaps(account, times)) {
            spend.add(1, Spend::INCOMPLETE);
        }
        Ok(spend)
    }

    /// Whether no other process has the ledger open, and none has left records unwritten.
    pub(crate) fn is_alone(&self) -> bool {
        self.missing.lost_records <= self.own_unwritten
            && self.writers.alive().iter().all(|writer| *writer == self.own)
    }

    /// In other processes.
    pub(crate) fn in_flight(&self, account: Account) -> InFlight {
        self.overlay.spending.layout.in_flight(account, self.of_others(), InFlight::default())
    }

    /// What is held by the calls, ours included, that were opened before the one with this id. If its
    /// opening is not to be found, all count.
    pub(crate) fn held_before(&self, id: Key, account: Account) -> Amount {
        let earlier = self.overlay.books.open.before(id);
        self.overlay.spending.layout.in_flight(account, earlier, InFlight::default()).held
    }

    /// By usage id. This process's own calls in flight are not in it.
    pub(crate) fn tally(&mut self) -> Result<Tally, IndexError> {
        let mut tally = self.overlay.books.tally.clone();
        tally.missing = self.missing;
        tally.missing_files = self.missing_files.to_vec();
        if let Some(index) = &mut self.index {
            for (name, sums) in index.usage_ids()? {
                // A name whose calls were all taken out must not use up a place among the names.
                if name.as_ref().is_none_or(|name| tally.breakdown.has_name(name)) {
                    tally.breakdown.add_group(name.as_ref(), &sums);
                }
            }
        }
        for call in self.of_others() {
            tally.add_in_flight(call);
        }
        Ok(tally)
    }

    /// What one of our records added to the lines before it, if another process put it in the index
    /// before we had read it.
    pub(crate) fn increase(&mut self, record: &Record) -> Result<Option<Increase>, IndexError> {
        let id = Key::of_id(&record.id);
        let mut books = Books::new(Breakdown::by_usage_id());
        for earlier in self.indexed_relatives(record)? {
            books.admit(&earlier, Arrival::Read);
            if earlier.id == id && !earlier.is_opening() {
                return Ok(Some(books.increase(record)));
            }
        }
        Ok(None)
    }

    /// The earliest marker with the response id of `probe`.
    pub(crate) fn marker_like(&mut self, probe: &Record) -> Result<Option<Record>, IndexError> {
        if let Some(marker) = self.overlay.books.marker_like(probe) {
            return Ok(Some(marker));
        }
        let mut books = Books::new(Breakdown::by_usage_id());
        for earlier in self.indexed_relatives(probe)? {
            books.admit(&earlier, Arrival::Read);
        }
        Ok(books.marker_like(probe))
    }

    fn indexed_relatives(&mut self, record: &Record) -> Result<Vec<Digest>, IndexError> {
        match &mut self.index {
            Some(index) => Recalled::default().related(&Digest::of_record(record), index),
            None => Ok(Vec::new()),
        }
    }

    fn of_others(&self) -> impl Iterator<Item = &Digest> {
        self.overlay.books.open.iter().filter(|opening| opening.writer() != Some(self.own))
    }
}
