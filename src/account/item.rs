//! What a ledger's line says, and the same reduced to what the books need.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Entry, Owned, Owner, entry::Origin, hash::Key};
use crate::model::{Name, Note, NoteKind, Record, WriterId};

pub(crate) const MAX_TAG_KEYS: usize = 64;

/// What a ledger holds.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every line is a record")]
pub(crate) enum Line {
    Record(Record),
    Note(Note),
    /// What was opened under this id turned out to be no call of its own.
    Closing(Name),
    /// A line that could not be read, with the cause. It may have been any call.
    Damaged(String),
}

/// A line as hashes and counts. The ledger's index stores these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) id: Key,
    pub(super) kind: Kind,
    pub(super) owner: Owner,
}

/// An item, with the names of which it has only hashes. It is all that any total needs of a line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub(crate) item: Item,
    pub(crate) usage_id: Option<Name>,
    pub(super) conversation_id: Option<Name>,
    pub(super) provider: Option<Name>,
    pub(super) model: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Sighting { response: Option<Key>, entry: Entry },
    Opening { writer: Option<WriterId>, entry: Entry },
    Closing,
    Unattributed(Origin),
    Lost(u64),
}

/// A call that has begun, and of whose end nothing is known.
#[derive(Clone)]
pub(crate) struct Opening {
    /// The process that may still end it.
    pub(crate) writer: Option<WriterId>,
    /// How it counts if that process never does.
    pub(crate) call: Owned,
    /// Rises in the order of the lines. A line that is written again takes the later place.
    pub(crate) place: u64,
}

impl Line {
    pub(crate) fn id(&self) -> Option<&Name> {
        match self {
            Self::Record(Record { id, .. }) | Self::Note(Note { id, .. }) | Self::Closing(id) => {
                Some(id)
            }
            Self::Damaged(_) => None,
        }
    }
}

impl Digest {
    /// `None` for a damaged line.
    pub(crate) fn of(line: &Line) -> Option<Self> {
        let (usage_id, conversation_id) = match line {
            Line::Record(record) => return Some(Self::of_record(record)),
            Line::Note(note) if note.note == NoteKind::Unattributed => {
                (Some(note.usage_id().clone()), note.conversation_id.clone())
            }
            _ => (None, None),
        };
        Some(Self { item: Item::of(line)?, usage_id, conversation_id, provider: None, model: None })
    }

    pub(crate) fn of_record(record: &Record) -> Self {
        Self {
            item: Item::of_record(record),
            usage_id: Some(record.usage_id.clone()),
            conversation_id: record.conversation_id.clone(),
            provider: record.provider.clone(),
            model: record.model().cloned(),
        }
    }
}

impl Item {
    /// `None` for a damaged line.
    fn of(line: &Line) -> Option<Self> {
        let kind = match line {
            Line::Record(record) => return Some(Self::of_record(record)),
            Line::Note(note) => match note.note {
                NoteKind::Unattributed => Kind::Unattributed(Origin::of_note(note)),
                NoteKind::Lost => Kind::Lost(note.count),
                NoteKind::Other => Kind::Lost(note.count.max(1)),
            },
            Line::Closing(_) | Line::Damaged(_) => Kind::Closing,
        };
        let owner =
            if let Line::Note(note) = line { Owner::of_note(note) } else { Owner::default() };
        Some(Self { id: Key::of_id(line.id()?), kind, owner })
    }

    pub(crate) fn of_record(record: &Record) -> Self {
        let Owned { entry, owner } = Owned::of(record);
        let kind = match record.is_opening() {
            true => Kind::Opening { writer: WriterId::of(&record.id), entry: entry.interrupted() },
            false => Kind::Sighting { response: Key::of_response(record), entry },
        };
        Self { id: Key::of_id(&record.id), kind, owner }
    }

    /// Items that share neither this nor their id have no bearing on each other.
    pub(crate) fn response(&self) -> Option<Key> {
        if let Kind::Sighting { response, .. } = self.kind { response } else { None }
    }

    pub(crate) fn is_opening(&self) -> bool {
        matches!(self.kind, Kind::Opening { .. })
    }

    pub(crate) fn is_sighting(&self) -> bool {
        matches!(self.kind, Kind::Sighting { .. })
    }

    /// As [`Record::may_repeat_another`].
    pub(crate) fn may_repeat_another(&self) -> bool {
        matches!(self.kind, Kind::Sighting { response: Some(_), entry } if !entry.is_request)
    }

    pub(crate) fn is_loss(&self) -> bool {
        matches!(self.kind, Kind::Lost(_))
    }

    /// In microseconds. `None` if it belongs to no time, as a loss does.
    pub(crate) fn time(&self) -> Option<i64> {
        match self.kind {
            Kind::Sighting { entry, .. } | Kind::Opening { entry, .. } => Some(entry.origin.time),
            Kind::Unattributed(origin) => Some(origin.time),
            Kind::Closing | Kind::Lost(_) => None,
        }
    }

    /// Adds the keys of a record's tags, up to [`MAX_TAG_KEYS`] in all.
    pub(crate) fn list_tag_keys(&self, keys: &mut BTreeSet<Name>) {
        if self.entry().is_none() {
            return;
        }
        for (key, _) in self.owner.tags.iter() {
            if keys.len() < MAX_TAG_KEYS && !keys.contains(key) {
                keys.insert(key.clone());
            }
        }
    }

    pub(super) fn entry(&self) -> Option<&Entry> {
        match &self.kind {
            Kind::Sighting { entry, .. } | Kind::Opening { entry, .. } => Some(entry),
            _ => None,
        }
    }
}
