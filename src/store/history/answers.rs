//! The questions that a history answers once it has been read to its end.

use std::collections::HashSet;

use super::{
    index::{Fault, Index, Row},
    overlay::Overlay,
};
use crate::{
    account::{
        Account, Arrival, Dimension, InFlight, Increase, Line, Missing, Opening, Owned, Spend,
        Tally,
    },
    model::{Record, WriterId},
};

pub(crate) struct Answers<'a> {
    pub(super) overlay: &'a Overlay,
    pub(super) index: Option<&'a dyn Index>,
    pub(super) own: WriterId,
    pub(super) dead: &'a HashSet<WriterId>,
    pub(crate) missing: Missing,
}

impl Answers<'_> {
    pub(crate) fn spend(&self, account: Account) -> Result<Spend, Fault> {
        let spending = &self.overlay.spending;
        let mut spend = self.index.map_or(Ok(Spend::default()), |index| index.spend(account))?;
        spend.add(1, spending.accounts.get(&account).copied().unwrap_or_default());
        spend.add(1, spending.layout.spend(account, self.interrupted()));
        Ok(spend)
    }

    /// In other processes.
    pub(crate) fn in_flight(&self, account: Account) -> InFlight {
        self.overlay.spending.layout.in_flight(account, self.of_others(), InFlight::default())
    }

    /// By usage id. This process's own calls in flight are not in it.
    pub(crate) fn tally(&self) -> Result<Tally, Fault> {
        let mut tally = Tally { missing: self.missing, ..self.overlay.books.tally.clone() };
        for (name, sums) in self.index.map_or(Ok(Vec::new()), Index::usage_ids)? {
            tally.breakdown.add_group(name.as_ref(), &sums);
        }
        self.interrupted().for_each(|call| tally.count(1, call));
        self.of_others().for_each(|call| tally.add_in_flight(call));
        Ok(tally)
    }

    /// What one of our records added to the lines before it, if another process put it in the index
    /// before we had read it.
    pub(crate) fn increase(&self, record: &Record) -> Result<Option<Increase>, Fault> {
        let row = Row::of(&Line::Record(record.clone()), 0, Arrival::Read);
        let Some((row, index)) = row.zip(self.index) else { return Ok(None) };
        let mut replay = Overlay::new(&self.overlay.spending.layout);
        for (_, earlier) in replay.recalled.related(&row, index)? {
            replay
                .books
                .tally
                .breakdown
                .learn(Dimension::UsageId, earlier.digest.usage_id.as_ref());
            replay.books.admit(&earlier.digest.item, earlier.arrival);
            if earlier.digest.item.id == row.digest.item.id {
                return Ok(Some(replay.books.increase(record)));
            }
        }
        Ok(None)
    }

    /// The earliest marker with the response id of `probe`.
    pub(crate) fn marker_like(&self, probe: &Record) -> Result<Option<Record>, Fault> {
        let row = Row::of(&Line::Record(probe.clone()), 0, Arrival::Read);
        let in_overlay = self.overlay.books.marker_like(probe);
        let Some((row, index)) = row.zip(self.index).filter(|_| in_overlay.is_none()) else {
            return Ok(in_overlay);
        };
        let mut replay = Overlay::new(&self.overlay.spending.layout);
        for (_, earlier) in replay.recalled.related(&row, index)? {
            replay.books.admit(&earlier.digest.item, earlier.arrival);
        }
        Ok(replay.books.marker_like(probe))
    }

    fn interrupted(&self) -> impl Iterator<Item = &Owned> {
        let open = self.overlay.books.open.values();
        open.filter(|opening| self.is_interrupted(opening)).map(|opening| &opening.call)
    }

    fn of_others(&self) -> impl Iterator<Item = &Owned> {
        let open = self.overlay.books.open.values().filter(|it| it.writer != Some(self.own));
        open.filter(|opening| !self.is_interrupted(opening)).map(|opening| &opening.call)
    }

    fn is_interrupted(&self, opening: &Opening) -> bool {
        opening.writer.is_none_or(|writer| self.dead.contains(&writer))
    }
}
