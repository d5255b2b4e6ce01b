//! What a ledger's line says, and the same reduced to what the books need.

use serde::{Deserialize, Serialize};

use super::{Entry, Owned, Owner, entry::Origin, hash::Key};
use crate::model::{Name, Note, NoteKind, Record, WriterId};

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

    pub(crate) fn usage_id(&self) -> Option<&Name> {
        match self {
            Self::Record(record) => Some(&record.usage_id),
            Self::Note(note) if note.note == NoteKind::Unattributed => Some(note.usage_id()),
            _ => None,
        }
    }
}

impl Item {
    /// `None` for a damaged line.
    pub(crate) fn of(line: &Line) -> Option<Self> {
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
        let kind = if record.is_opening() {
            let (writer, entry) = (WriterId::of(&record.id), Entry::interrupted(record));
            Kind::Opening { writer, entry }
        } else {
            Kind::Sighting { response: Key::of_response(record), entry: Entry::of(record) }
        };
        Self { id: Key::of_id(&record.id), kind, owner: Owner::of(record) }
    }

    /// Items that share neither this nor their id have no bearing on each other.
    pub(crate) fn response(&self) -> Option<Key> {
        if let Kind::Sighting { response, .. } = self.kind { response } else { None }
    }

    pub(crate) fn is_opening(&self) -> bool {
        matches!(self.kind, Kind::Opening { .. })
    }
}
