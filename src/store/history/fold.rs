//! Keeps the index and the lines after it equal, together, to everything that has been read.

use std::{
    mem,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    index::{Checkpoint, Fault, Index, Row},
    overlay::Overlay,
    shelf,
};
use crate::{
    account::{Arrival, Dimension, KeyMap, Layout},
    model::Name,
    store::follower::Follower,
};

/// After this many faults, the ledger is held in memory.
const MAX_FAULTS: u8 = 3;

/// How long a full disk, or a writer that does not let go, is left alone.
const PAUSE: Duration = Duration::from_secs(30);

/// How far back the opening of a call that has ended is looked for.
const RECENT_ROWS: usize = 64;

pub(super) struct Fold {
    ledger: PathBuf,
    layout: Arc<Layout>,
    pub(super) index: Option<Box<dyn Index>>,
    /// The state of the index that the overlay lies on.
    generation: Option<u64>,
    pub(super) overlay: Overlay,
    /// The overlay is to be made anew from the journal and the extras.
    is_stale: bool,
    /// The index's open calls, and then the rows read after it. `None` once no index is to be had.
    journal: Option<Vec<Row>>,
    openings: usize,
    /// Rows that count here, but that the index must not get: those that could not be written, and
    /// those of a file that went before it was indexed.
    extras: KeyMap<Vec<Row>>,
    /// Lost records that the index knows of.
    pub(super) lost_records: u64,
    has_looked: bool,
    faults: u8,
    paused_at: Option<Instant>,
}

impl Fold {
    pub(super) fn new(ledger: PathBuf, layout: Arc<Layout>) -> Self {
        Self {
            ledger,
            index: None,
            generation: Some(0),
            overlay: Overlay::new(&layout),
            layout,
            is_stale: false,
            journal: Some(Vec::new()),
            openings: 0,
            extras: KeyMap::default(),
            lost_records: 0,
            has_looked: false,
            faults: 0,
            paused_at: None,
        }
    }

    /// Begins to read the index as it is now. Says whether another process has moved it on, in which
    /// case the follower is moved there too.
    pub(super) fn begin(&mut self, follower: &mut Follower) -> Result<bool, Fault> {
        if !mem::replace(&mut self.has_looked, true) {
            self.index = shelf::open(&self.ledger, &self.layout, false).unwrap_or_default();
        }
        let generation = self.index.as_ref().map_or(Ok(0), |index| index.begin_reading())?;
        let has_moved = self.generation != Some(generation);
        if !has_moved && !self.is_stale {
            return Ok(false);
        }
        let checkpoint = self.index.as_ref().map(|index| index.checkpoint()).transpose()?;
        let Checkpoint { bookmarks, openings, usage_ids, lost_records, .. } =
            checkpoint.unwrap_or_default();
        (self.is_stale, self.lost_records) = (true, lost_records);
        if has_moved {
            follower.resume(bookmarks);
            (self.generation, self.openings) = (Some(generation), openings.len());
            let read = self.journal.as_mut().map(|journal| mem::replace(journal, openings));
            for row in read.into_iter().flatten() {
                self.extras.entry(row.digest.item.id).or_default().push(row);
            }
        }
        self.refold(usage_ids.iter())?;
        let (overlay, index) = (&mut self.overlay, self.index.as_deref());
        let mut entered = Ok(());
        self.extras.retain(|_, rows| {
            rows.retain(|row| {
                overlay.enter(row, Arrival::Reread, index).unwrap_or_else(|fault| {
                    entered = Err(fault);
                    true
                })
            });
            !rows.is_empty()
        });
        self.is_stale = entered.is_err();
        entered.map(|()| has_moved)
    }

    /// Makes the overlay that of the journal alone.
    fn refold<'a>(&mut self, usage_ids: impl Iterator<Item = &'a Name>) -> Result<(), Fault> {
        self.overlay = Overlay::new(&self.layout);
        let breakdown = &mut self.overlay.books.tally.breakdown;
        usage_ids.for_each(|name| breakdown.learn(Dimension::UsageId, Some(name)));
        for (place, row) in self.journal.iter().flatten().enumerate() {
            let index = self.index.as_deref().filter(|_| place >= self.openings);
            self.overlay.enter(row, row.arrival, index)?;
        }
        Ok(())
    }

    pub(super) fn end(&self) {
        self.index.iter().for_each(|index| index.end());
    }

    /// Takes a line of a file.
    pub(super) fn enter(&mut self, row: Row) -> Result<(), Fault> {
        let arrival = if self.take_extra(&row) { Arrival::Reread } else { row.arrival };
        let entered = self.overlay.enter(&row, arrival, self.index.as_deref());
        if let Some(journal) = &mut self.journal {
            // Most openings are soon closed, and then need not take up a batch's room.
            let mut recent = (self.openings..journal.len()).rev().take(RECENT_ROWS);
            let is_closed = |at: &usize| {
                journal[*at].digest.item.id == row.digest.item.id
                    && journal[*at].digest.item.is_opening()
            };
            recent.find(is_closed).map(|at| journal.remove(at));
            journal.push(row);
        }
        entered.map(drop)
    }

    /// Takes a line that is in no file, or not yet.
    pub(super) fn enter_extra(&mut self, row: Row) -> Result<(), Fault> {
        let is_news = self.overlay.enter(&row, Arrival::Reread, self.index.as_deref());
        if is_news != Ok(false) {
            self.extras.entry(row.digest.item.id).or_default().push(row);
        }
        is_news.map(drop)
    }

    fn take_extra(&mut self, row: &Row) -> bool {
        let Some(rows) = self.extras.get_mut(&row.digest.item.id) else { return false };
        let found = rows
            .iter()
            .position(|extra| extra.digest.item == row.digest.item)
            .map(|at| rows.swap_remove(at));
        if rows.is_empty() {
            self.extras.remove(&row.digest.item.id);
        }
        found.is_some()
    }

    /// How many rows could go into the index now.
    pub(super) fn unsaved(&self) -> usize {
        let is_paused = self.paused_at.is_some_and(|time| time.elapsed() < PAUSE);
        self.journal.as_ref().filter(|_| !is_paused).map_or(0, |it| it.len() - self.openings)
    }

    /// Moves what has been read into the index. [`Fold::begin`] must follow.
    pub(super) fn save(&mut self, follower: &Follower, patience: Duration) -> Result<(), Fault> {
        if self.index.is_none() {
            self.index = shelf::open(&self.ledger, &self.layout, true).unwrap_or_default();
        }
        if self.index.is_none() {
            self.journal = None;
            return Ok(());
        }
        let saved = self.try_save(follower, patience);
        self.end();
        if saved != Err(Fault::Unavailable) {
            return saved;
        }
        self.paused_at = Some(Instant::now());
        Ok(())
    }

    fn try_save(&mut self, follower: &Follower, patience: Duration) -> Result<(), Fault> {
        let generation = match self.index.as_ref().map(|index| index.begin_writing(patience)) {
            Some(Err(Fault::Unavailable)) if patience.is_zero() => return Ok(()),
            generation => generation.transpose()?,
        };
        let Some(generation) =
            generation.filter(|_| generation == self.generation && !self.is_stale)
        else {
            return Ok(());
        };
        let names =
            |overlay: &Overlay| Vec::from_iter(overlay.books.tally.breakdown.names().cloned());
        if !self.extras.is_empty() {
            self.is_stale = true;
            self.refold(names(&self.overlay).iter())?;
        }
        let (Some(index), Some(journal)) = (&self.index, &mut self.journal) else { return Ok(()) };
        let (mut open, mut openings) = (self.overlay.books.open.clone(), Vec::new());
        let mut tag_keys = index.checkpoint()?.tag_keys;
        for row in journal.iter() {
            row.digest.item.list_tag_keys(&mut tag_keys);
            if !row.digest.item.is_opening() {
                index.add_row(row)?;
            } else if open.remove(&row.digest.item.id).is_some() {
                openings.push(row.clone());
            }
        }
        index.add_totals(1, &self.overlay)?;
        let checkpoint = Checkpoint {
            bookmarks: follower.bookmarks.clone(),
            openings,
            tag_keys,
            usage_ids: names(&self.overlay),
            lost_records: self
                .lost_records
                .saturating_add(self.overlay.books.tally.missing.lost_records),
        };
        index.commit(generation + 1, &checkpoint)?;
        (self.openings, *journal) = (checkpoint.openings.len(), checkpoint.openings);
        (self.generation, self.is_stale) = (Some(generation + 1), true);
        Ok(())
    }

    /// Gives the index up. The ledger is then read from its start, for a new one.
    pub(super) fn recover(&mut self, fault: &Fault) {
        if let Some(index) = self.index.take().filter(|_| *fault == Fault::Damaged) {
            index.condemn();
        }
        self.faults += 1;
        (self.generation, self.has_looked) = (None, self.faults >= MAX_FAULTS);
        if self.faults >= MAX_FAULTS {
            for row in self.journal.take().into_iter().flatten() {
                self.extras.entry(row.digest.item.id).or_default().push(row);
            }
        }
    }
}
