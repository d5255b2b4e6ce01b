//! What a history knows to be missing from the files, by what lies beside them.

use std::{ops::RangeInclusive, path::PathBuf};

use super::layers::Layers;
use crate::{
    account::Key,
    model::{Note, WriterId},
    store::{
        follower::Follower,
        index_types::IndexError,
        inventory::Inventory,
        presence::{Shortage, Writers},
    },
};

pub(super) struct Losses {
    ledger: PathBuf,
    own: WriterId,
    writers: Writers,
    /// What other writers' marks say, and what their receipts did when the folder was last listed.
    marks: Vec<Shortage>,
    shortfalls: Vec<Shortage>,
    /// The follower's count of listings when the receipts were read, and at the last sweep.
    receipts_at: u64,
    swept_at: u64,
    /// The inventory as it was before the files were last read.
    inventory: Inventory,
    /// The follower's count of reshuffles when that was loaded.
    inventory_at: Option<u64>,
    /// The follower's changes and the index's generation when the inventory was last compared with what was read.
    compared_at: Option<(u64, Option<u64>)>,
    pub(super) missing_files: Vec<RangeInclusive<i64>>,
}

impl Losses {
    pub(super) fn new(ledger: PathBuf, own: WriterId) -> Self {
        Self {
            writers: Writers::of(&ledger),
            ledger,
            own,
            marks: Vec::new(),
            shortfalls: Vec::new(),
            receipts_at: 0,
            swept_at: 0,
            inventory: Inventory::default(),
            inventory_at: None,
            compared_at: None,
            missing_files: Vec::new(),
        }
    }

    /// A writer clears its mark after it has written the lines, and the inventory is noted after them
    /// too. So both must be read before the files are.
    pub(super) fn before_reading(&mut self, follower: &Follower) {
        self.marks = self.writers.marks();
        self.marks.retain(|mark| mark.writer != self.own);
        if !self.has_fresh_inventory(follower) {
            self.inventory = Inventory::load(&self.ledger);
            self.inventory.include(&follower.unindexed);
            self.inventory_at = Some(follower.reshuffles);
            self.compared_at = None;
        }
    }

    /// While files are only appended to, the inventory cannot come to name one that we lack.
    pub(super) fn has_fresh_inventory(&self, follower: &Follower) -> bool {
        self.inventory_at == Some(follower.reshuffles)
    }

    pub(super) fn after_reading(
        &mut self,
        follower: &Follower,
        layers: &mut Layers,
    ) -> Result<(), IndexError> {
        if self.receipts_at != follower.listings || !self.shortfalls.is_empty() {
            self.receipts_at = follower.listings;
            let extents = follower.extents();
            let receipts = self.writers.receipts();
            self.shortfalls = receipts.iter().filter_map(|it| it.shortfall(&extents)).collect();
        }

        let now = (follower.changes, layers.generation());
        let is_due = match self.compared_at {
            None => true,
            // A writer may be putting back the lines that a truncation took.
            Some(then) => then != now && !self.missing_files.is_empty(),
        };
        if is_due {
            self.inventory.forget_files_that_are_read(|id| layers.has_read(id))?;
            // A ledger with no line at all has no data, as opposed to missing some.
            let has_lines = follower.bookmarks.iter().any(|file| file.head.is_some());
            self.missing_files = if has_lines { self.inventory.times() } else { Vec::new() };
            self.compared_at = has_lines.then_some(now);
        }
        Ok(())
    }

    /// Has the inventory compared again, because the totals were made anew.
    pub(super) fn recheck_inventory(&mut self) {
        self.inventory_at = None;
    }

    /// How many records writers say are missing, beyond those that the ledger's own notes tell of.
    pub(super) fn unnoted_records(
        &self,
        own_loss: Option<&Note>,
        follower: &Follower,
        layers: &mut Layers,
    ) -> Result<u64, IndexError> {
        let mut notes = Vec::from_iter(own_loss.cloned());
        for shortage in self.marks.iter().chain(&self.shortfalls) {
            if shortage.applies_to(&follower.extents()) {
                notes.push(shortage.note());
            }
        }
        let mut records = 0_u64;
        for note in notes {
            if !layers.has_read(Key::of_id(&note.id))? {
                records = records.saturating_add(note.count);
            }
        }
        Ok(records)
    }

    /// Clears away what dead writers left. Returns the notes of their losses that the ledger lacks.
    pub(super) fn sweep(
        &mut self,
        follower: &Follower,
        layers: &mut Layers,
    ) -> Result<Vec<Note>, IndexError> {
        if self.swept_at == follower.listings {
            return Ok(Vec::new());
        }
        self.swept_at = follower.listings;
        let mut present = follower.extents();
        present.retain(|file| !file.is_gone);
        let mut noted = Vec::new();
        let mut unnoted = Vec::new();
        for shortage in self.marks.iter().chain(&self.shortfalls) {
            if !shortage.applies_to(&present) {
                continue;
            }
            match layers.has_read(Key::of_id(&shortage.note().id))? {
                true => noted.push(shortage.clone()),
                false => unnoted.push(shortage.clone()),
            }
        }

        let mut notes = Vec::new();
        for shortage in unnoted.iter().filter(|it| !self.writers.is_alive(it.writer)) {
            // It may have made good its loss just before it ended.
            let receipts = self.writers.receipts();
            let shortfalls = receipts.iter().filter_map(|it| it.shortfall(&present));
            if self.writers.marks().into_iter().chain(shortfalls).any(|now| now == *shortage) {
                notes.push(shortage.note());
            }
        }
        let is_settled = |writer| {
            let is_of_writer = |shortage: &Shortage| shortage.writer == writer;
            noted.iter().any(is_of_writer) && !unnoted.iter().any(is_of_writer)
        };
        self.writers.sweep(is_settled, &unnoted);
        Ok(notes)
    }
}
