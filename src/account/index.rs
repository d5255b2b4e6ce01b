//! Finds the call that a sighting belongs to: by its own id first, then by its response id.

use super::{
    Arrival, Entry, Owner,
    entry::Origin,
    hash::{Key, KeyMap, Label, LabelMap},
    same_response::SameResponse,
};

/// A sighting's number, in order of arrival. Lines that share an id are one sighting.
pub(crate) type Position = u32;

#[derive(Default)]
pub(super) struct Index {
    /// By position.
    entries: Vec<Entry>,
    responses: Vec<Option<Key>>,
    by_id: Lookup,
    /// The first sighting of each response. Most have no other.
    by_response: Lookup,
    shared: KeyMap<SameResponse>,
    pub(super) owners: LabelMap<Owner>,
}

/// A call, with all its sightings combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Counted {
    /// The position of its first sighting, which tells it from every other call.
    pub(crate) first: Position,
    pub(crate) entry: Entry,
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
        (self.unattributed, self.lost_records) = (None, 0);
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
            let twin = added.iter().position(|added| added == entry);
            twin.map(|twin| added.swap_remove(twin)).is_none()
        });
    }
}

impl Index {
    /// Adds a sighting, and gives the call that it belongs to.
    pub(super) fn admit(
        &mut self,
        id: Key,
        response: Option<Key>,
        entry: Entry,
        arrival: Arrival,
        change: &mut Change,
    ) -> Entry {
        // Our own ids never come again, so they take no room. Polls that look alike share a place.
        let id = match (arrival, response) {
            (Arrival::Own, None) => {
                change.added.push(entry);
                return entry;
            }
            (Arrival::Own, Some(_)) if entry.is_request => None,
            (Arrival::Own, Some(response)) => Some(response.with(entry.traits())),
            _ => Some(id),
        };
        let next = self.entries.len() as Position;
        let position = id.map_or(next, |id| self.by_id.get_or_insert(id, next));
        if position == next {
            self.entries.push(entry);
            self.responses.push(response);
            self.join(position, change);
        } else {
            self.repeat(position, response, entry, arrival, change);
        }
        change.drop_what_cancels_out();
        self.call_at(position).entry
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
        let (known, combined) = (self.entries[at], self.entries[at].combine(line));
        let response = response.max(self.responses[at]);
        let is_copy = response == self.responses[at] && combined.says_the_same_as(&known);
        if is_copy && arrival == Arrival::Reread {
            return;
        }
        if is_copy && let Some(shared) = response.and_then(|key| self.shared.get_mut(&key)) {
            return shared.add_copy(&mut self.entries, position, change);
        }
        self.leave(position, change);
        (self.entries[at], self.responses[at]) = (combined, response);
        self.join(position, change);
    }

    fn join(&mut self, position: Position, change: &mut Change) {
        let entry = self.entries[position as usize];
        let Some(response) = self.responses[position as usize] else {
            return change.added.push(entry);
        };
        let first = self.by_response.get_or_insert(response, position);
        if first == position && !self.shared.contains_key(&response) {
            return change.added.push(entry);
        }
        let shared = self.shared.entry(response).or_insert_with(|| SameResponse::of(first));
        shared.add(&mut self.entries, position, change);
    }

    fn leave(&mut self, position: Position, change: &mut Change) {
        if let Some(response) = self.responses[position as usize] {
            if let Some(shared) = self.shared.get_mut(&response) {
                return shared.remove(&mut self.entries, position, change);
            }
            self.by_response.remove(response);
        }
        change.removed.push(self.entries[position as usize]);
    }

    /// The call that the sighting at `position` belongs to.
    pub(super) fn call_at(&self, position: Position) -> Counted {
        let shared = self.responses[position as usize].and_then(|key| self.shared.get(&key));
        let matched = shared.and_then(|shared| shared.call_of(&self.entries, position));
        matched.unwrap_or(Counted { first: position, entry: self.entries[position as usize] })
    }

    pub(super) fn position_of(&self, id: Key) -> Option<Position> {
        self.by_id.get(id)
    }

    pub(super) fn knows_response(&self, response: Key) -> bool {
        self.by_response.get(response).is_some()
    }

    pub(super) fn sightings(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn responses(&self) -> usize {
        self.by_response.len
    }
}

#[cfg(feature = "import")]
impl Index {
    /// The call that a new sighting with this response id would join.
    pub(super) fn call_for(&self, response: Key, entry: &Entry) -> Option<Counted> {
        match self.shared.get(&response) {
            Some(shared) => shared.call_for(&self.entries, entry),
            None => Some(self.call_at(self.by_response.get(response)?))
                .filter(|call| call.entry.may_be(entry)),
        }
    }

    pub(super) fn has_response(&self, position: Position) -> bool {
        self.responses[position as usize].is_some()
    }
}

/// A map in many small parts, so that growing one never holds a call up for long.
struct Lookup {
    parts: Box<[KeyMap<Position>; 256]>,
    len: usize,
}

impl Default for Lookup {
    fn default() -> Self {
        Self { parts: Box::new(std::array::from_fn(|_| KeyMap::default())), len: 0 }
    }
}

impl Lookup {
    fn get(&self, key: Key) -> Option<Position> {
        self.parts[key.part()].get(&key).copied()
    }

    fn get_or_insert(&mut self, key: Key, position: Position) -> Position {
        *self.parts[key.part()].entry(key).or_insert_with(|| {
            self.len += 1;
            position
        })
    }

    fn remove(&mut self, key: Key) {
        self.len -= usize::from(self.parts[key.part()].remove(&key).is_some());
    }
}
