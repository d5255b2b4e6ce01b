//! A key for each sighting, and the way back from a key to its sighting.

use hashbrown::HashTable;

use super::{call_table::Position, hash::Key};

/// The table holds only positions, so its empty slots, up to half of it, cost little.
#[derive(Default)]
pub(super) struct Keys {
    by_position: Vec<Option<Key>>,
    registered: HashTable<Position>,
}

impl Keys {
    pub(super) fn push(&mut self, key: Option<Key>) {
        self.by_position.push(key);
    }

    pub(super) fn at(&self, position: Position) -> Option<Key> {
        self.by_position[position as usize]
    }

    /// The sighting must not be registered.
    pub(super) fn replace(&mut self, position: Position, key: Option<Key>) {
        self.by_position[position as usize] = key;
    }

    /// The sighting that is registered under `key`.
    pub(super) fn find(&self, key: Key) -> Option<Position> {
        self.registered.find(key.short(), |&position| self.at(position) == Some(key)).copied()
    }

    /// Lets the sighting be found by its key, under which no other may be registered.
    pub(super) fn register(&mut self, position: Position) {
        if let Some(key) = self.at(position) {
            self.registered.insert_unique(key.short(), position, hash_among(&self.by_position));
        }
    }

    pub(super) fn reserve(&mut self, further: usize) {
        self.registered.reserve(further, hash_among(&self.by_position));
    }

    pub(super) fn unregister(&mut self, position: Position) {
        if let Some(key) = self.at(position)
            && let Ok(entry) = self.registered.find_entry(key.short(), |&other| other == position)
        {
            entry.remove();
        }
    }

    pub(super) fn clear(&mut self) {
        self.by_position.clear();
        self.registered.clear();
    }

    pub(super) fn registered_count(&self) -> usize {
        self.registered.len()
    }
}

fn hash_among(by_position: &[Option<Key>]) -> impl Fn(&Position) -> u64 {
    |position| by_position[*position as usize].map_or(0, Key::short)
}
