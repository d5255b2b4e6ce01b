//! The one fold from lines to totals. The live reader, reports and imports all go through it.

use std::{collections::HashSet, hint::black_box, iter, mem};

use serde::{Deserialize, Serialize};

use super::{
    Breakdown, Change, Digest, Entry, Increase, Line, Owner, Tally,
    best_lines::BestLines,
    breakdown::Subject,
    call_table::{CallTable, Position},
    digest::Kind,
    hash::Key,
    open_calls::OpenCalls,
};
use crate::model::Record;

/// A bounded table has room for this many sightings of each response, on average.
const SIGHTINGS_PER_RESPONSE: usize = 3;

const MAX_BATCH_MARKERS: usize = 65_536;

/// How a line reached the books.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Arrival {
    /// This process made it, and will not offer its id again.
    Own,
    /// From a ledger, which may hold it more than once.
    Read,
    /// It may have been entered before it was in a file, so having seen it is no sign of a duplicate.
    Reread,
    /// As [`Arrival::Read`], with a cost that was worked out just now. A stored one comes first.
    PricedLate,
}

pub(crate) struct Books {
    pub(crate) tally: Tally,
    /// They are in no total.
    pub(crate) open: OpenCalls,
    current: CallTable,
    /// `None` in books that remember everything.
    bound: Option<Bound>,
    /// If memory is bounded: the markers of batches, which their own results would push out.
    batches: CallTable,
    note_and_closing_ids: HashSet<Key>,
    /// What the latest line did. It is kept for its buffers.
    change: Change,
    /// The call that the latest sighting belongs to.
    call: Option<Entry>,
    /// Every call may have an owner of its own, so they are kept only if anything asks for them.
    keeps_owners: bool,
    /// While these are kept, calls are not counted. [`Books::count_by_best_lines`] does that at the end.
    best_lines: Option<BestLines>,
}

/// Bounded books forget a whole table at a time: when the current one is full, it replaces the previous.
struct Bound {
    previous: CallTable,
    responses_per_table: usize,
}

impl Books {
    /// Books that remember every sighting.
    pub(crate) fn new(breakdown: Breakdown) -> Self {
        Self {
            keeps_owners: breakdown.needs_owners(),
            tally: Tally::new(breakdown),
            open: OpenCalls::default(),
            current: CallTable::default(),
            bound: None,
            batches: CallTable::default(),
            note_and_closing_ids: HashSet::new(),
            change: Change::default(),
            call: None,
            best_lines: None,
        }
    }

    /// Books that remember every sighting, and whose tally may need more of a call than its entry has. That
    /// tally is whole only after [`Books::count_by_best_lines`].
    pub(crate) fn for_report(tally: Tally) -> Self {
        let needs_circumstances = tally.breakdown.needs_circumstances();
        let mut books = Self::new(tally.breakdown.emptied());
        if needs_circumstances || tally.places.is_some() {
            books.best_lines = Some(BestLines::new(needs_circumstances));
        }
        Self { tally, ..books }
    }

    /// Books that keep their totals, and remember only the last so many `responses`, or up to twice as many.
    pub(crate) fn bounded(breakdown: Breakdown, responses: usize) -> Self {
        let bound = Bound { previous: CallTable::default(), responses_per_table: responses };
        Self { bound: Some(bound), ..Self::new(breakdown) }
    }

    /// Changes how many responses bounded books remember.
    pub(crate) fn remember_only(&mut self, responses: usize) {
        if let Some(bound) = &mut self.bound {
            bound.responses_per_table = responses;
        }
    }

    pub(crate) fn enter(&mut self, line: &Line, arrival: Arrival) {
        match Digest::of(line) {
            Some(digest) => self.enter_digest(&digest, arrival),
            None => self.tally.missing.damaged_lines += 1,
        }
    }

    /// Makes room for so many further sightings, since each growth of a long table moves all that it has.
    pub(crate) fn reserve(&mut self, sightings: usize) {
        self.current.reserve(sightings);
    }

    /// Brings the places of lines that are about to be entered into the processor's cache. In long books
    /// each look-up is a wait for memory, and only look-ups that are made together wait together.
    pub(crate) fn prefetch(&self, digests: &[(Digest, Arrival)]) {
        for (digest, _) in digests {
            black_box(self.current.position_of(digest.id));
            black_box(digest.response().map(|key| self.current.knows_response(key)));
        }
    }

    pub(crate) fn enter_digest(&mut self, digest: &Digest, arrival: Arrival) {
        self.admit(digest, arrival);
        self.count_last_change();
    }

    /// Finds the line's place among those before it, and leaves the totals alone. What it does to
    /// them is the [last change](Self::last_change). Says whether there was any news in it.
    pub(crate) fn admit(&mut self, digest: &Digest, arrival: Arrival) -> bool {
        self.tally.breakdown.learn_names(digest);
        self.change.clear();
        self.call = None;
        match digest.kind {
            Kind::Sighting { response, entry } => {
                self.admit_sighting(digest, response, entry, arrival)
            }
            Kind::Opening { .. } => !self.has_id(digest.id) && self.open.insert(digest),
            Kind::Closing | Kind::Unattributed(_) | Kind::Lost(_) => {
                let is_new = arrival == Arrival::Own || self.note_and_closing_ids.insert(digest.id);
                if is_new {
                    self.admit_note_or_closing(digest);
                }
                is_new
            }
        }
    }

    fn admit_note_or_closing(&mut self, digest: &Digest) {
        match digest.kind {
            Kind::Closing => {
                self.open.remove(digest.id);
            }
            Kind::Unattributed(origin) => {
                self.change.unattributed = Some(origin);
                self.change.owners.extend(origin.owner.map(|label| (label, digest.owner.clone())));
            }
            Kind::Lost(count) => self.change.lost_records = count,
            Kind::Sighting { .. } | Kind::Opening { .. } => {}
        }
    }

    fn admit_sighting(
        &mut self,
        digest: &Digest,
        response: Option<Key>,
        entry: Entry,
        arrival: Arrival,
    ) -> bool {
        let id = digest.id;
        let owner = &digest.owner;
        let entry = if arrival == Arrival::PricedLate { entry.priced_late() } else { entry };
        if let Some(best_lines) = &mut self.best_lines {
            match self.current.position_of(id) {
                Some(known) if entry.measure <= self.current.sighting_at(known).measure => {}
                Some(known) => best_lines.set(known, digest),
                None => best_lines.set(self.current.sightings() as Position, digest),
            }
        }
        self.open.remove(id);
        self.forget_if_full();
        let is_known_to = |table: &CallTable| {
            response.is_some_and(|key| table.knows_response(key))
                || (arrival != Arrival::Own && table.position_of(id).is_some())
        };
        let table = match &mut self.bound {
            Some(_) if entry.is_batch() => &mut self.batches,
            Some(Bound { previous, .. }) if is_known_to(previous) => previous,
            _ => &mut self.current,
        };
        self.call = Some(table.admit(id, response, entry, arrival, &mut self.change));
        if self.keeps_owners
            && let Some(label) = entry.origin.owner
        {
            self.change.owners.push((label, owner.clone()));
            // Nothing is remembered of a call that cannot be seen again.
            if arrival != Arrival::Own || response.is_some() {
                table.owners.entry(label).or_insert_with(|| owner.clone());
            }
        }
        let Change { removed, added, owners, .. } = &mut self.change;
        for call in removed.iter().chain(added.iter()) {
            if let Some(label) = call.origin.owner
                && Some(label) != entry.origin.owner
                && let Some(owner) = table.owners.get(&label)
            {
                owners.push((label, owner.clone()));
            }
        }
        self.change.terms().next().is_some()
    }

    fn forget_if_full(&mut self) {
        if self.batches.sightings() >= MAX_BATCH_MARKERS {
            self.batches = CallTable::default();
        }
        let Some(Bound { previous, responses_per_table }) = &mut self.bound else { return };
        let sightings_per_table = *responses_per_table * SIGHTINGS_PER_RESPONSE;
        let is_current_full = self.current.responses() >= *responses_per_table
            || self.current.sightings() >= sightings_per_table;
        // The previous table still grows, by further sightings of its own responses.
        let are_both_full =
            self.current.sightings() + previous.sightings() >= 2 * sightings_per_table;
        if is_current_full || are_both_full {
            mem::swap(previous, &mut self.current);
            self.current.clear();
        }
    }

    /// What the latest line did to the set of calls.
    pub(crate) fn last_change(&self) -> &Change {
        &self.change
    }

    pub(crate) fn count_last_change(&mut self) {
        if self.best_lines.is_some() {
            self.tally.apply_notes(&self.change);
        } else {
            self.tally.apply(&self.change);
        }
    }

    /// Counts the calls of [books for a report](Self::for_report), once every line has been entered.
    pub(crate) fn count_by_best_lines(&mut self) {
        let Some(best_lines) = self.best_lines.take() else { return };
        let mut is_counted = vec![false; self.current.sightings()];
        for (position, line) in (0..).zip(best_lines.into_lines()) {
            let (first, call) = self.current.call_at(position);
            let is_best = self.current.sighting_at(position).measure == call.measure;
            if !is_best || is_counted[first as usize] {
                continue;
            }
            is_counted[first as usize] = true;
            let owner = self.current.owner_of(&call);
            let subject = Subject::of_call(&call, owner, line.circumstances());
            self.tally.count_call(1, &call, &subject, Some(line.place));
        }
    }

    /// What `record`, which was the latest line, added.
    pub(crate) fn increase(&self, record: &Record) -> Increase {
        // A call keeps the usage id and the tags that it has, whatever a later sighting says.
        let usage_id = match &self.call {
            Some(call) if !call.has_usage_id(&record.usage_id) => {
                self.tally.breakdown.usage_id(call)
            }
            _ => record.usage_id.clone(),
        };
        let tags = match &self.call {
            Some(call) if !self.change.removed.is_empty() => {
                &self.change.owner_of(&call.origin).tags
            }
            _ => &record.tags,
        };
        Increase::of(record, &self.change, usage_id, tags.clone())
    }

    /// Of a call in books that remember everything.
    pub(super) fn owner_of(&self, call: &Entry) -> &Owner {
        self.current.owner_of(call)
    }

    /// Of the call that has a sighting with this id: the position of its first sighting, and its entry.
    pub(crate) fn call_with_id(&self, id: Key) -> Option<(Position, Entry)> {
        Some(self.current.call_at(self.current.position_of(id)?))
    }

    /// The earliest marker with the response id of `probe`, in books that remember everything.
    pub(crate) fn marker_like(&self, probe: &Record) -> Option<Record> {
        let (_, call) = self.current.call_with_response(Key::of_response(probe)?)?;
        self.owner_of(&call).marker(&call)
    }

    /// Whether a line with this id has been entered, other than one that opens a call.
    pub(crate) fn has_id(&self, id: Key) -> bool {
        self.current.position_of(id).is_some() || self.note_and_closing_ids.contains(&id)
    }

    /// The input and output of the response with this id, if it is remembered with its final usage.
    pub(crate) fn tokens_of_response(&self, id: &str) -> Option<u64> {
        let (_, call) = self.tables().find_map(|table| table.call_with_response(Key::of_id(id)))?;
        (!call.is_unmeasured()).then(|| call.counts().total())
    }

    /// Whether `record` has the response id of a sighting that is remembered.
    pub(crate) fn knows_response_of(&self, record: &Record) -> bool {
        let Some(response) = Key::of_response(record) else { return false };
        self.tables().chain([&self.batches]).any(|table| table.knows_response(response))
    }

    /// The newer first.
    fn tables(&self) -> impl Iterator<Item = &CallTable> {
        iter::once(&self.current).chain(self.bound.as_ref().map(|bound| &bound.previous))
    }
}

/// Questions that change nothing, for an importer that first decides whether to write a line.
#[cfg(feature = "import")]
impl Books {
    /// The call that `record` would join by its response id.
    pub(crate) fn call_with_response(&self, record: &Record) -> Option<(Position, Entry)> {
        self.current.call_for(Key::of_response(record)?, &Entry::of(record))
    }

    pub(crate) fn call_at(&self, position: Position) -> (Position, Entry) {
        self.current.call_at(position)
    }

    pub(crate) fn position_of(&self, id: Key) -> Option<Position> {
        self.current.position_of(id)
    }

    pub(crate) fn id_at(&self, position: Position) -> Option<Key> {
        self.current.id_at(position)
    }

    /// Whether the sighting with this id has a response id, whichever that is.
    pub(crate) fn has_response(&self, id: &str) -> bool {
        let position = self.current.position_of(Key::of_id(id));
        position.is_some_and(|position| self.has_response_at(position))
    }

    pub(crate) fn has_response_at(&self, position: Position) -> bool {
        self.current.has_response(position)
    }

    /// The position that the next new sighting gets.
    pub(crate) fn next_position(&self) -> Position {
        self.current.sightings() as Position
    }
}
