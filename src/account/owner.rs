//! What is known of a call's origin beyond the hashes in its entry. Many calls share one.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Dimension, Entry, hash::Label};
use crate::model::{Name, Note, Record, Tags, Usd};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(super) tags: Tags,
    agent: Option<Name>,
    service: Option<Name>,
    /// In dollars and in tokens: what the call is charged for as long as it has no final usage.
    pub(super) hold: Option<(Option<Usd>, Option<u64>)>,
}

/// An entry with its owner, outside any books.
#[derive(Clone, Debug)]
pub(crate) struct Owned {
    pub(crate) entry: Entry,
    pub(crate) owner: Owner,
}

impl Owner {
    pub(super) const NONE: &Self =
        &Self { tags: Tags::NONE, agent: None, service: None, hold: None };

    pub(super) fn of(record: &Record) -> Self {
        let (tags, agent, service) =
            (record.tags.clone(), record.agent.clone(), record.service.clone());
        Self { tags, agent, service, hold: record.hold.map(|hold| (hold.usd, hold.tokens)) }
    }

    pub(super) fn of_note(note: &Note) -> Self {
        Self {
            tags: note.tags.clone(),
            agent: note.agent.clone(),
            service: note.service.clone(),
            hold: None,
        }
    }

    /// `None` if it says nothing.
    pub(super) fn label(&self) -> Option<Label> {
        if self == Self::NONE {
            return None;
        }
        let (usd, tokens) = self.hold.unwrap_or_default();
        let hold = usd.map_or(0, |usd| usd.pico() as u64 + 1).rotate_left(32) ^ tokens.unwrap_or(0);
        let names = [&self.agent, &self.service].map(|name| name.as_deref().unwrap_or_default());
        let tags = self.tags.iter().flat_map(|(key, value)| [key.as_str(), value.as_str()]);
        // The hash of each name is seeded with that of the names before.
        let hash = |seed, name: &str| xxh3_64_with_seed(name.as_bytes(), seed);
        Some(Label::new(names.into_iter().chain(tags).fold(hold, hash)))
    }

    pub(super) fn get(&self, dimension: &Dimension) -> Option<&Name> {
        match dimension {
            Dimension::Agent => self.agent.as_ref(),
            Dimension::Service => self.service.as_ref(),
            Dimension::Tag(key) => self.tags.get(key.as_str()),
            _ => None,
        }
    }

    pub(super) fn write_to(&self, record: &mut Record) {
        (record.tags, record.agent, record.service) =
            (self.tags.clone(), self.agent.clone(), self.service.clone());
    }
}

impl Owned {
    pub(crate) fn of(record: &Record) -> Self {
        Self { entry: Entry::of(record), owner: Owner::of(record) }
    }

    /// How the call that `opening` begins counts if it never ends.
    #[cfg(feature = "postgres")]
    pub(crate) fn interrupted(opening: &Record) -> Self {
        Self { entry: Entry::interrupted(opening), owner: Owner::of(opening) }
    }
}
