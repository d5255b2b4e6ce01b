//! The one fold from lines to totals. The live reader, reports and imports all go through it.

use std::{collections::HashSet, mem};

use super::{
    Breakdown, Change, Entry, Summary,
    hash::Key,
    index::{Counted, Index},
    summary::Missing,
};
use crate::model::{Note, NoteKind, Record};

/// How many responses are remembered, at least, when there is no ledger.
const RECENT_RESPONSES: usize = 65_536;

/// The most sightings that are held then, however few responses they are of.
const MAX_RECENT_SIGHTINGS: usize = 6 * RECENT_RESPONSES;

/// What a ledger holds.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every line is a record")]
pub(crate) enum Line {
    Record(Record),
    Note(Note),
    /// A line that could not be read, with the cause. It may have been any call.
    Damaged(String),
}

/// How a line reached the books.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// This process made it, and will not offer it again.
    Own,
    /// From a ledger, which may hold it more than once.
    Read,
    /// From a file that took another's place, so having seen it before is no sign of a duplicate.
    Reread,
    /// As [`Arrival::Read`], with a cost that was worked out just now. A stored one comes first.
    PricedLate,
}

pub(crate) struct Books {
    index: Index,
    /// The index before this one, if memory is bounded. What only that holds is forgotten next.
    previous: Option<Index>,
    notes: HashSet<Key>,
    breakdown: Breakdown,
    missing: Missing,
    /// Kept for its buffers.
    change: Change,
}

impl Books {
    /// Books that remember every sighting.
    pub(crate) fn new(breakdown: Breakdown) -> Self {
        Self {
            index: Index::default(),
            previous: None,
            notes: HashSet::new(),
            breakdown,
            missing: Missing::default(),
            change: Change::default(),
        }
    }

    /// Books that keep their totals, and remember only recent sightings.
    pub(crate) fn bounded(breakdown: Breakdown) -> Self {
        Self { previous: Some(Index::default()), ..Self::new(breakdown) }
    }

    pub(crate) fn enter(&mut self, line: &Line, arrival: Arrival) {
        self.change.clear();
        match line {
            Line::Record(record) => _ = self.enter_record(record, arrival),
            Line::Note(note) => self.enter_note(note, arrival),
            Line::Damaged(_) => self.missing.damaged_lines += 1,
        }
    }

    /// As [`Books::enter`], and gives the call that the record belongs to.
    pub(crate) fn enter_record(&mut self, record: &Record, arrival: Arrival) -> Entry {
        let entry = Entry::of(record);
        let entry = if arrival == Arrival::PricedLate { entry.priced_late() } else { entry };
        let response = Key::of_response(record);
        self.forget_if_full();
        let previous = self.previous.as_mut();
        let previous =
            previous.filter(|index| response.is_some_and(|key| index.knows_response(key)));
        let index = previous.unwrap_or(&mut self.index);

        self.change.clear();
        let call = index.admit(&record.id, response, entry, arrival, &mut self.change);
        self.breakdown.learn_names(record, &entry);
        self.breakdown.apply(&self.change);
        call
    }

    fn enter_note(&mut self, note: &Note, arrival: Arrival) {
        if arrival != Arrival::Own && !self.notes.insert(Key::of_id(&note.id)) {
            return;
        }
        match note.note {
            NoteKind::Unattributed => self.breakdown.add_unattributed(note),
            NoteKind::Lost => self.lose_records(note.count),
            NoteKind::Other => self.lose_records(note.count.max(1)),
        }
    }

    fn forget_if_full(&mut self) {
        if let Some(previous) = &mut self.previous
            && (self.index.responses() >= RECENT_RESPONSES
                || self.index.sightings() + previous.sightings() >= MAX_RECENT_SIGHTINGS)
        {
            *previous = mem::take(&mut self.index);
        }
    }

    /// Lowers coverage for records of which nothing is known.
    pub(crate) fn lose_records(&mut self, count: u64) {
        self.missing.lost_records = self.missing.lost_records.saturating_add(count);
    }

    /// For a reader whose file can be mended, and that therefore keeps this count itself.
    pub(crate) fn set_damaged_lines(&mut self, lines: u64) {
        self.missing.damaged_lines = lines;
    }

    /// What the latest line did to the set of calls.
    pub(crate) fn last_change(&self) -> &Change {
        &self.change
    }

    /// Whether some spend is missing that could belong to any group.
    pub(crate) fn has_losses(&self) -> bool {
        self.missing.any()
    }

    pub(crate) fn breakdown(&self) -> &Breakdown {
        &self.breakdown
    }

    /// Copies the sums, and leaves the sorting for later: the caller may be holding up calls.
    pub(crate) fn summary(&self) -> impl FnOnce() -> Summary + use<> {
        let (groups, missing) = (self.breakdown.groups(), self.missing);
        move || Summary::new(groups, missing)
    }

    /// The call that the sighting with this id belongs to.
    pub(crate) fn call_with_id(&self, id: &str) -> Option<Counted> {
        Some(self.index.call_at(self.index.position_of(id)?))
    }
}

/// Questions that change nothing, for an importer that first decides whether to write a line.
#[cfg(feature = "import")]
impl Books {
    /// The call that `record` would join by its response id.
    pub(crate) fn call_with_response(&self, record: &Record) -> Option<Counted> {
        self.index.call_for(Key::of_response(record)?, &Entry::of(record))
    }

    pub(crate) fn call_at(&self, position: super::Position) -> Counted {
        self.index.call_at(position)
    }

    /// Whether the sighting with this id has a response id, whichever that is.
    pub(crate) fn has_response(&self, id: &str) -> bool {
        self.index.position_of(id).is_some_and(|position| self.index.has_response(position))
    }

    pub(crate) fn has_note(&self, id: &str) -> bool {
        self.notes.contains(&Key::of_id(id))
    }

    /// The position that the next new sighting gets.
    pub(crate) fn next_position(&self) -> super::Position {
        self.index.sightings() as super::Position
    }
}
