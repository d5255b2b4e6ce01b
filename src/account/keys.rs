//! A key for each sighting, and the way back from a key to its sighting.

use hashbrown::HashTable;

use super::{hash::Key, index::Position};

/// The table holds only positions, so its empty slots, up to half of it, cost little.
#[derive(Default)]
pub(super) struct Keys {
    by_position: Vec<Option<Key>>,
    claims: HashTable<Position>,
}

impl Keys {
    pub(super) fn push(&mut self, key: Option<Key>) {
        self.by_position.push(key);
    }

    pub(super) fn at(&self, position: Position) -> Option<Key> {
        self.by_position[position as usize]
    }

    /// The sighting must have no claim on its old key.
    pub(super) fn replace(&mut self, position: Position, key: Option<Key>) {
        self.by_position[position as usize] = key;
    }

    /// The sighting that has claimed `key`.
    pub(super) fn find(&self, key: Key) -> Option<Position> {
        self.claims.find(key.short(), |&position| self.at(position) == Some(key)).copied()
    }

    /// Lets the sighting be found by its key, which no other may have claimed.
    pub(super) fn claim(&mut self, position: Position) {
        if let Some(key) = self.at(position) {
            self.claims.insert_unique(key.short(), position, hash_among(&self.by_position));
        }
    }

    pub(super) fn reserve(&mut self, claims: usize) {
        self.claims.reserve(claims, hash_among(&self.by_position));
    }

    pub(super) fn release(&mut self, position: Position) {
        if let Some(key) = self.at(position)
            && let Ok(claim) = self.claims.find_entry(key.short(), |&other| other == position)
        {
            claim.remove();
        }
    }

    pub(super) fn clear(&mut self) {
        self.by_position.clear();
        self.claims.clear();
    }

    pub(super) fn claims(&self) -> usize {
        self.claims.len()
    }
}

fn hash_among(by_position: &[Option<Key>]) -> impl Fn(&Position) -> u64 {
    |position| by_position[*position as usize].map_or(0, Key::short)
}
