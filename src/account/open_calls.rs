//! The calls that have begun, and of whose end nothing is known.

use std::collections::HashSet;

use super::{Digest, Key, KeyMap};
use crate::model::WriterId;

#[derive(Default)]
pub(crate) struct OpenCalls {
    /// Each opening with its place, which rises in the order of the lines.
    by_id: KeyMap<(u64, Digest)>,
    last_place: u64,
}

impl OpenCalls {
    /// Says whether it is new. A line that is written again takes the later place.
    pub(super) fn insert(&mut self, opening: &Digest) -> bool {
        self.last_place += 1;
        self.by_id.insert(opening.id, (self.last_place, opening.clone())).is_none()
    }

    pub(crate) fn remove(&mut self, id: Key) -> Option<Digest> {
        if self.by_id.is_empty() {
            return None;
        }
        self.by_id.remove(&id).map(|(_, opening)| opening)
    }

    pub(crate) fn contains(&self, id: Key) -> bool {
        self.by_id.contains_key(&id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Digest> {
        self.by_id.values().map(|(_, opening)| opening)
    }

    /// Those that were opened before the one with this id. If that is not among them, all.
    pub(crate) fn before(&self, id: Key) -> impl Iterator<Item = &Digest> {
        let own_place = self.by_id.get(&id).map_or(u64::MAX, |(place, _)| *place);
        let earlier = self.by_id.values().filter(move |(place, _)| *place < own_place);
        earlier.map(|(_, opening)| opening)
    }

    /// Takes out those whose processes are gone. Each process is asked about once.
    pub(crate) fn take_interrupted(
        &mut self,
        mut is_alive: impl FnMut(WriterId) -> bool,
    ) -> Vec<Digest> {
        let mut alive: HashSet<_> = self.iter().filter_map(Digest::writer).collect();
        alive.retain(|writer| is_alive(*writer));
        let is_interrupted =
            |opening: &Digest| opening.writer().is_none_or(|writer| !alive.contains(&writer));
        let taken = self.by_id.extract_if(|_, (_, opening)| is_interrupted(opening));
        let interrupted: Vec<_> = taken.map(|(_, (_, opening))| opening).collect();
        if !interrupted.is_empty() {
            // Every question iterates over this table, which takes time by its capacity and not its length.
            self.by_id.shrink_to_fit();
        }
        interrupted
    }
}
