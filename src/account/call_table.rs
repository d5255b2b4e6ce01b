//! Finds the call that a sighting belongs to: by its own id first, then by its response id.

use super::{
    Arrival, Entry, Owner,
    entry::Origin,
    hash::{Key, KeyMap, Label, LabelMap},
    keys::Keys,
    same_response::SameResponse,
};

/// A sighting's number, in order of arrival. Lines that share an id are one sighting. A call is known
/// by the position of its first.
pub(crate) type Position = u32;

#[derive(Default)]
pub(super) struct CallTable {
    /// By position.
    entries: Vec<Entry>,
    ids: Keys,
    /// Finds a response that has only one sighting. With a second, it moves to `shared`.
    responses: Keys,
    shared: KeyMap<SameResponse>,
    pub(super) owners: LabelMap<Owner>,
}

/// What one line did to the set of calls. A call that it improved is removed, and added anew.
#[derive(Default)]
pub(crate) struct Change {
    pub(super) removed: Vec<Entry>,
    pub(super) added: Vec<Entry>,
    /// Whose usage was claimed and not counted.
    pub(super) unattributed: Option<Origin>,
    pub(super) lost_records: u64,
    /// Those of the calls above, if the books keep owners.
    pub(super) owners: Vec<(Label, Owner)>,
}

impl Change {
    pub(super) fn clear(&mut self) {
        self.removed.clear();
        self.added.clear();
        self.owners.clear();
        self.unattributed = None;
        self.lost_records = 0;
    }

    pub(super) fn owner_of(&self, origin: &Origin) -> &Owner {
        let known = self.owners.iter().find(|(label, _)| Some(*label) == origin.owner);
        known.map_or(Owner::NONE, |(_, owner)| owner)
    }

    /// Each entry, with 1 if it is added to the totals and -1 if it is taken out.
    pub(super) fn terms(&self) -> impl Iterator<Item = (i8, &Entry)> {
        let removed = self.removed.iter().map(|entry| (-1, entry));
        removed.chain(self.added.iter().map(|entry| (1, entry)))
    }

    fn drop_what_cancels_out(&mut self) {
        let Self { removed, added, .. } = self;
        removed.retain(|entry| {
            let Some(twin) = added.iter().position(|added| added == entry) else { return true };
            added.swap_remove(twin);
            false
        });
    }
}

impl CallTable {
    /// Adds a sighting, and gives the call that it belongs to.
    pub(super) fn admit(
        &mut self,
        id: Key,
        response: Option<Key>,
        entry: Entry,
        arrival: Arrival,
        change: &mut Change,
    ) -> Entry {
        // This process never offers an id twice, so its own ids need not be kept. Its polls of one response
        // that look alike get one key, so that polling does not fill the table.
        let id = match (arrival, response) {
            (Arrival::Own, None) => {
                change.added.push(entry);
                return entry;
            }
            (Arrival::Own, Some(_)) if entry.is_request() => None,
            (Arrival::Own, Some(response)) => Some(response.with(entry.traits())),
            _ => Some(id),
        };
        let next = self.entries.len() as Position;
        let position = id.and_then(|id| self.ids.find(id)).unwrap_or(next);
        if position == next {
            self.entries.push(entry);
            self.ids.push(id);
            self.ids.register(position);
            self.responses.push(response);
            self.join(position, entry, change);
            if !response.is_some_and(|key| self.shared.contains_key(&key)) {
                // No other sighting shares its response, so `entry` is the call. Skipping `call_at`
                // avoids a miss in the processor's cache.
                return entry;
            }
        } else {
            self.repeat(position, response, entry, arrival, change);
        }
        change.drop_what_cancels_out();
        let (_, call) = self.call_at(position);
        call
    }

    /// Takes a further line with the id of the sighting at `position`.
    fn repeat(
        &mut self,
        position: Position,
        response: Option<Key>,
        line: Entry,
        arrival: Arrival,
        change: &mut Change,
    ) {
        let at = position as usize;
        let known = self.entries[at];
        let combined = self.entries[at].combine(line);
        let response = response.max(self.responses.at(position));
        let is_copy = response == self.responses.at(position) && combined.says_the_same_as(&known);
        if is_copy && arrival == Arrival::Reread {
            return;
        }
        if is_copy && let Some(shared) = response.and_then(|key| self.shared.get_mut(&key)) {
            shared.add_copy(&mut self.entries, position, change);
            return;
        }
        self.leave(position, change);
        self.entries[at] = combined;
        self.responses.replace(position, response);
        self.join(position, combined, change);
    }

    /// `entry` is the one at `position`.
    fn join(&mut self, position: Position, entry: Entry, change: &mut Change) {
        let Some(response) = self.responses.at(position) else {
            change.added.push(entry);
            return;
        };
        if let Some(first) = self.responses.find(response) {
            self.responses.unregister(first);
            self.shared.insert(response, SameResponse::of(first));
        }
        match self.shared.get_mut(&response) {
            Some(shared) => shared.add(&mut self.entries, position, change),
            None => {
                self.responses.register(position);
                change.added.push(entry);
            }
        }
    }

    fn leave(&mut self, position: Position, change: &mut Change) {
        if let Some(response) = self.responses.at(position) {
            if let Some(shared) = self.shared.get_mut(&response) {
                shared.remove(&mut self.entries, position, change);
                return;
            }
            self.responses.unregister(position);
        }
        change.removed.push(self.entries[position as usize]);
    }

    /// The call that the sighting at `position` belongs to.
    pub(super) fn call_at(&self, position: Position) -> (Position, Entry) {
        let shared = self.responses.at(position).and_then(|key| self.shared.get(&key));
        let matched = shared.and_then(|shared| shared.call_of(&self.entries, position));
        matched.unwrap_or((position, self.entries[position as usize]))
    }

    /// The lines of one id, combined. Other sightings of its call have no part in it.
    pub(super) fn sighting_at(&self, position: Position) -> &Entry {
        &self.entries[position as usize]
    }

    /// Any call that has this response id.
    pub(super) fn call_with_response(&self, response: Key) -> Option<(Position, Entry)> {
        let shared = || self.shared.get(&response)?.any_member();
        Some(self.call_at(self.responses.find(response).or_else(shared)?))
    }

    pub(super) fn owner_of(&self, call: &Entry) -> &Owner {
        call.origin.owner.and_then(|label| self.owners.get(&label)).unwrap_or(Owner::NONE)
    }

    pub(super) fn position_of(&self, id: Key) -> Option<Position> {
        self.ids.find(id)
    }

    pub(super) fn knows_response(&self, response: Key) -> bool {
        self.responses.find(response).is_some() || self.shared.contains_key(&response)
    }

    pub(super) fn reserve(&mut self, sightings: usize) {
        self.ids.reserve(sightings);
        self.responses.reserve(sightings);
    }

    /// Keeps its memory, which the system would else have to hand out again page by page.
    pub(super) fn clear(&mut self) {
        let Self { entries, ids, responses, shared, owners } = self;
        entries.clear();
        ids.clear();
        responses.clear();
        shared.clear();
        owners.clear();
    }

    pub(super) fn sightings(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn responses(&self) -> usize {
        self.responses.registered_count() + self.shared.len()
    }
}

#[cfg(feature = "import")]
impl CallTable {
    /// The call that a new sighting with this response id would join.
    pub(super) fn call_for(&self, response: Key, entry: &Entry) -> Option<(Position, Entry)> {
        match self.shared.get(&response) {
            Some(shared) => shared.call_for(&self.entries, entry),
            None => Some(self.call_at(self.responses.find(response)?))
                .filter(|(_, call)| call.may_be(entry)),
        }
    }

    pub(super) fn id_at(&self, position: Position) -> Option<Key> {
        self.ids.at(position)
    }

    pub(super) fn has_response(&self, position: Position) -> bool {
        self.responses.at(position).is_some()
    }
}
