//! Finds the call that a sighting belongs to.

use std::{collections::VecDeque, iter};

use super::{Entry, Key, key::KeyMap};
use crate::model::Record;

/// How many calls that share one response id are compared with a new sighting. More than a few
/// means a mock that replays one recording.
const MAX_CANDIDATES: usize = 32;

/// The calls seen so far, by their ids and their response ids.
pub(crate) struct Index {
    slots: VecDeque<Slot>,
    /// The position of `slots[0]`. Positions count up for ever, and wrap.
    first: Position,
    capacity: usize,
    by_id: Lookup,
    by_response: Lookup,
}

pub(crate) type Position = u32;

struct Slot {
    entry: Entry,
    link: Link,
}

#[derive(Clone, Copy)]
enum Link {
    /// No usable response id has been seen.
    None,
    /// The first call with its response id.
    First,
    /// Shares its response id with an earlier call.
    After(Position),
    /// Turned out to be another slot's call.
    MovedTo(Position),
}

/// What admitting a sighting did.
pub(crate) struct Change {
    /// The entries that it replaced: two if it showed them to be one call, none if the call is new.
    pub(crate) before: [Option<Entry>; 2],
    pub(crate) after: Entry,
}

impl Index {
    /// Remembers every call.
    pub(crate) fn unbounded() -> Self {
        Self::bounded(Position::MAX as usize / 2)
    }

    /// Remembers the latest `capacity` calls.
    pub(crate) fn bounded(capacity: usize) -> Self {
        let (by_id, by_response) = (Lookup::new(), Lookup::new());
        Self { slots: VecDeque::new(), first: 0, capacity, by_id, by_response }
    }

    /// Adds a sighting, where `entry` is [`Entry::of`] the record.
    pub(crate) fn admit(&mut self, record: &Record, entry: Entry) -> Change {
        self.admit_as(Some(Key::of_id(&record.id)), record, entry)
    }

    /// As [`Index::admit`], for a sighting whose id is never offered again, so need not be kept.
    pub(crate) fn admit_once(&mut self, record: &Record, entry: Entry) -> Change {
        self.admit_as(None, record, entry)
    }

    fn admit_as(&mut self, id: Option<Key>, record: &Record, entry: Entry) -> Change {
        let by_id = id.and_then(|id| self.position_of(id));
        let known = by_id.and_then(|position| self.slot(position));
        let (same_id, mut link) =
            (known.map(|slot| slot.entry), known.map_or(Link::None, |s| s.link));
        let mut after = same_id.map_or(entry, |known| known.combine(entry));

        let response = Key::of_response(record).filter(|_| matches!(link, Link::None));
        let latest = response.and_then(|response| self.by_response.get(response));
        if let Some((position, same_response)) = self.best_match(latest, &after) {
            after = after.combine(same_response);
            self.update(position, |slot| slot.entry = after);
            match by_id {
                Some(moved) => self.update(moved, |slot| slot.link = Link::MovedTo(position)),
                None => self.remember(id, position),
            }
            return Change { before: [same_id, Some(same_response)], after };
        }

        if response.is_some() {
            link = latest.map_or(Link::First, Link::After);
        }
        let slot = Slot { entry: after, link };
        let position = match by_id {
            Some(position) => {
                self.update(position, |known| *known = slot);
                position
            }
            None => self.push(id, slot),
        };
        if let Some(response) = response {
            self.by_response.insert(response, position, self.first, self.slots.len());
        }
        Change { before: [same_id, None], after }
    }

    /// The call that the sighting with this id was found to be.
    pub(crate) fn get(&self, id: &str) -> Option<(Position, &Entry)> {
        let position = self.position_of(Key::of_id(id))?;
        Some((position, &self.slot(position)?.entry))
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &Entry> {
        let current = |slot: &&Slot| !matches!(slot.link, Link::MovedTo(_));
        self.slots.iter().filter(current).map(|slot| &slot.entry)
    }

    fn position_of(&self, id: Key) -> Option<Position> {
        let position = self.by_id.get(id)?;
        match self.slot(position)?.link {
            // Only unlinked slots move, and only to linked ones, so one step is enough.
            Link::MovedTo(moved) => self.slot(moved).and(Some(moved)),
            _ => Some(position),
        }
    }

    /// Among the calls with one response id, prefers one whose input is known to be the same.
    fn best_match(&self, latest: Option<Position>, entry: &Entry) -> Option<(Position, Entry)> {
        let at = |position| Some((position, self.slot(position)?));
        let earlier = |(_, slot): &(Position, &Slot)| match slot.link {
            Link::After(position) => at(position),
            _ => None,
        };
        iter::successors(latest.and_then(at), earlier)
            .take(MAX_CANDIDATES)
            .filter(|(_, slot)| slot.entry.may_be(entry))
            .max_by_key(|(_, slot)| slot.entry.input() == entry.input())
            .map(|(position, slot)| (position, slot.entry))
    }

    fn slot(&self, position: Position) -> Option<&Slot> {
        self.slots.get(position.wrapping_sub(self.first) as usize)
    }

    fn update(&mut self, position: Position, change: impl FnOnce(&mut Slot)) {
        if let Some(slot) = self.slots.get_mut(position.wrapping_sub(self.first) as usize) {
            change(slot);
        }
    }

    fn remember(&mut self, id: Option<Key>, position: Position) {
        if let Some(id) = id {
            self.by_id.insert(id, position, self.first, self.slots.len());
        }
    }

    fn push(&mut self, id: Option<Key>, slot: Slot) -> Position {
        if self.slots.len() == self.capacity {
            self.slots.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        let position = self.first.wrapping_add(self.slots.len() as Position);
        self.slots.push_back(slot);
        self.remember(id, position);
        position
    }
}

/// The calls that a sighting would be taken for.
#[cfg(feature = "import")]
pub(crate) struct Matches {
    pub(crate) by_id: Option<Position>,
    pub(crate) by_response: Option<Position>,
    /// The call with its id has a response id, whichever that is.
    pub(crate) id_has_response: bool,
}

/// Questions that change nothing, for an importer that first decides whether to write a sighting.
#[cfg(feature = "import")]
impl Index {
    pub(crate) fn matches(&self, record: &Record) -> Matches {
        let by_id = self.position_of(Key::of_id(&record.id));
        let latest = Key::of_response(record).and_then(|response| self.by_response.get(response));
        let known = by_id.and_then(|position| self.slot(position));
        Matches {
            by_id,
            by_response: self.best_match(latest, &Entry::of(record)).map(|(position, _)| position),
            id_has_response: known.is_some_and(|slot| !matches!(slot.link, Link::None)),
        }
    }

    /// `None` if the call has turned out to be another one.
    pub(crate) fn at(&self, position: Position) -> Option<&Entry> {
        let slot = self.slot(position)?;
        (!matches!(slot.link, Link::MovedTo(_))).then_some(&slot.entry)
    }
}

/// A map in many small parts, so that growing one never holds a call up for long.
struct Lookup(Box<[KeyMap<Position>; 256]>);

impl Lookup {
    fn new() -> Self {
        Self(Box::new(std::array::from_fn(|_| KeyMap::default())))
    }

    fn get(&self, key: Key) -> Option<Position> {
        self.0[usize::from(key.shard())].get(&key).copied()
    }

    fn insert(&mut self, key: Key, position: Position, first: Position, live: usize) {
        let shard = &mut self.0[usize::from(key.shard())];
        // Keys of forgotten calls are swept out when they would otherwise make the map grow.
        if first != 0 && shard.len() == shard.capacity() {
            shard.retain(|_, position| (position.wrapping_sub(first) as usize) < live);
            shard.shrink_to(shard.len() * 2);
            shard.reserve(shard.len());
        }
        shard.insert(key, position);
    }
}
