//! The one fold from lines to totals. The live reader, reports and imports all go through it.

use std::{collections::HashSet, hint::black_box, mem};

use serde::{Deserialize, Serialize};

use super::{
    Breakdown, Change, Digest, Entry, Increase, Line, Owner, Tally,
    best_lines::BestLines,
    breakdown::Subject,
    digest::Kind,
    hash::Key,
    index::{CallTable, Position},
    open_calls::OpenCalls,
};
use crate::model::Record;

/// Bounded books hold this many sightings for each response, at most.
const SIGHTINGS_PER_RESPONSE: usize = 6;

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
    index: CallTable,
    /// If memory is bounded: the index before this one, and how many responses one holds.
    previous: Option<(CallTable, usize)>,
    /// If memory is bounded: the markers of batches, which their own results would push out.
    batches: CallTable,
    /// The ids of notes and closings.
    others: HashSet<Key>,
    /// What the latest line did. It is kept for its buffers.
    change: Change,
    /// The call that the latest sighting belongs to.
    call: Option<Entry>,
    /// Every call may have an owner of its own, so they are kept only if anything asks for them.
    keeps_owners: bool,
    /// While these are kept, calls are not counted. [`Books::count_by_best_lines`] does that at the end.
    best_lines: Option<BestLines>,
}

impl Books {
    /// Books that remember every sighting.
    pub(crate) fn new(breakdown: Breakdown) -> Self {
        Self {
            keeps_owners: breakdown.needs_owners(),
            tally: Tally::new(breakdown),
            open: OpenCalls::default(),
            index: CallTable::default(),
            previous: None,
            batches: CallTable::default(),
            others: HashSet::new(),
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

    /// Books that keep their totals, and remember only the last so many `responses`, or a few more.
    pub(crate) fn bounded(breakdown: Breakdown, responses: usize) -> Self {
        Self { previous: Some((CallTable::default(), responses)), ..Self::new(breakdown) }
    }

    /// Changes how many responses bounded books remember.
    pub(crate) fn remember_only(&mut self, responses: usize) {
        if let Some((_, limit)) = &mut self.previous {
            *limit = responses;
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
        self.index.reserve(sightings);
    }

    /// Brings the places of lines that are about to be entered into the processor's cache. In long books
    /// each look-up is a wait for memory, and only look-ups that are made together wait together.
    pub(crate) fn prefetch(&self, digests: &[(Digest, Arrival)]) {
        for (digest, _) in digests {
            black_box(self.index.position_of(digest.id));
            black_box(digest.response().map(|key| self.index.knows_response(key)));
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
        let mut is_new = || arrival == Arrival::Own || self.others.insert(digest.id);
        match digest.kind {
            Kind::Sighting { response, entry } => {
                return self.admit_sighting(digest, response, entry, arrival);
            }
            Kind::Opening { .. } => return !self.has_id(digest.id) && self.open.insert(digest),
            Kind::Closing if is_new() => _ = self.open.remove(digest.id),
            Kind::Unattributed(origin) if is_new() => {
                self.change.unattributed = Some(origin);
                self.change.owners.extend(origin.owner.map(|label| (label, digest.owner.clone())));
            }
            Kind::Lost(count) if is_new() => self.change.lost_records = count,
            _ => return false,
        }
        true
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
            match self.index.position_of(id) {
                Some(known) if entry.measure <= self.index.sighting_at(known).measure => {}
                Some(known) => best_lines.set(known, digest),
                None => best_lines.set(self.index.sightings() as Position, digest),
            }
        }
        self.open.remove(id);
        self.forget_if_full();
        let is_known_to = |table: &CallTable| {
            response.is_some_and(|key| table.knows_response(key))
                || (arrival != Arrival::Own && table.position_of(id).is_some())
        };
        let index = match &mut self.previous {
            Some(_) if entry.is_batch() => &mut self.batches,
            Some((previous, _)) if is_known_to(previous) => previous,
            _ => &mut self.index,
        };
        self.call = Some(index.admit(id, response, entry, arrival, &mut self.change));
        if self.keeps_owners
            && let Some(label) = entry.origin.owner
        {
            self.change.owners.push((label, owner.clone()));
            // Nothing is remembered of a call that cannot be seen again.
            if arrival != Arrival::Own || response.is_some() {
                index.owners.entry(label).or_insert_with(|| owner.clone());
            }
        }
        let Change { removed, added, owners, .. } = &mut self.change;
        for call in removed.iter().chain(added.iter()) {
            if let Some(label) = call.origin.owner
                && Some(label) != entry.origin.owner
                && let Some(owner) = index.owners.get(&label)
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
        if let Some((previous, responses)) = &mut self.previous
            && (self.index.responses() >= *responses
                || self.index.sightings() + previous.sightings()
                    >= *responses * SIGHTINGS_PER_RESPONSE)
        {
            mem::swap(previous, &mut self.index);
            self.index.clear();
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
        let mut is_counted = vec![false; self.index.sightings()];
        for (position, line) in (0..).zip(best_lines.into_lines()) {
            let (first, call) = self.index.call_at(position);
            let is_best = self.index.sighting_at(position).measure == call.measure;
            if !is_best || is_counted[first as usize] {
                continue;
            }
            is_counted[first as usize] = true;
            let owner = self.index.owner_of(&call);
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
    pub(crate) fn owner_of(&self, call: &Entry) -> &Owner {
        self.index.owner_of(call)
    }

    /// The call that the sighting with this id belongs to, after the position of its first sighting.
    pub(crate) fn call_with_id(&self, id: Key) -> Option<(Position, Entry)> {
        Some(self.index.call_at(self.index.position_of(id)?))
    }

    /// The earliest marker with the response id of `probe`, in books that remember everything.
    pub(crate) fn marker_like(&self, probe: &Record) -> Option<Record> {
        let (_, call) = self.index.call_with_response(Key::of_response(probe)?)?;
        self.owner_of(&call).marker(&call)
    }

    /// Whether a line with this id has been entered, other than one that opens a call.
    pub(crate) fn has_id(&self, id: Key) -> bool {
        self.index.position_of(id).is_some() || self.others.contains(&id)
    }

    /// The input and output of the response with this id, if it is remembered with its final usage.
    pub(crate) fn tokens_of_response(&self, id: &str) -> Option<u64> {
        let mut indexes = [&self.index].into_iter().chain(self.previous.iter().map(|(it, _)| it));
        let (_, call) = indexes.find_map(|index| index.call_with_response(Key::of_id(id)))?;
        (!call.is_unmeasured()).then(|| call.counts().total())
    }

    /// Whether `record` has the response id of a sighting that is remembered.
    pub(crate) fn knows_response_of(&self, record: &Record) -> bool {
        let mut indexes =
            self.previous.iter().map(|(index, _)| index).chain([&self.index, &self.batches]);
        Key::of_response(record).is_some_and(|key| indexes.any(|index| index.knows_response(key)))
    }
}

/// Questions that change nothing, for an importer that first decides whether to write a line.
#[cfg(feature = "import")]
impl Books {
    /// The call that `record` would join by its response id.
    pub(crate) fn call_with_response(&self, record: &Record) -> Option<(Position, Entry)> {
        self.index.call_for(Key::of_response(record)?, &Entry::of(record))
    }

    pub(crate) fn call_at(&self, position: Position) -> (Position, Entry) {
        self.index.call_at(position)
    }

    pub(crate) fn position_of(&self, id: Key) -> Option<Position> {
        self.index.position_of(id)
    }

    pub(crate) fn id_at(&self, position: Position) -> Option<Key> {
        self.index.id_at(position)
    }

    /// Whether the sighting with this id has a response id, whichever that is.
    pub(crate) fn has_response(&self, id: &str) -> bool {
        let position = self.index.position_of(Key::of_id(id));
        position.is_some_and(|position| self.has_response_at(position))
    }

    pub(crate) fn has_response_at(&self, position: Position) -> bool {
        self.index.has_response(position)
    }

    /// The position that the next new sighting gets.
    pub(crate) fn next_position(&self) -> Position {
        self.index.sightings() as Position
    }
}
