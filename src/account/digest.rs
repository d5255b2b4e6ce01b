//! A line, reduced to what totals need of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    Entry, Line, Owner,
    best_lines::{Circumstances, LinePlace},
    entry::Origin,
    hash::Key,
};
use crate::model::{Name, Note, NoteKind, Record, WriterId};

pub(crate) const MAX_TAG_KEYS: usize = 64;

/// An entry with the names of which it has only hashes. The ledger's index stores these.
///
/// It also stands for a call that no books hold: one in flight, or one that a store has put together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Digest {
    // The first four fields must match those of `DigestPrefix`, in order.
    pub(crate) id: Key,
    pub(super) kind: Kind,
    /// The number by which its reader knows the file that has the line. It is 0 if that came from no file.
    pub(crate) file: u32,
    /// Where in that file the line starts.
    pub(crate) offset: u64,
    pub(crate) owner: Owner,
    pub(crate) usage_id: Option<Name>,
    pub(crate) conversation_id: Option<Name>,
    pub(crate) provider: Option<Name>,
    pub(crate) model: Option<Name>,
    pub(super) circumstances: Circumstances,
}

/// The first fields of a stored [`Digest`], in the same order. They take half the time to read.
#[cfg(feature = "index")]
#[derive(Deserialize)]
pub(crate) struct DigestPrefix {
    id: Key,
    kind: Kind,
    file: u32,
    offset: u64,
}

#[cfg(feature = "index")]
impl From<DigestPrefix> for Digest {
    fn from(DigestPrefix { id, kind, file, offset }: DigestPrefix) -> Self {
        Self { file, offset, ..Self::nameless(id, kind) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Sighting {
        response: Option<Key>,
        entry: Entry,
    },
    Opening {
        /// The process that may still end the call.
        writer: Option<WriterId>,
        /// How the call counts if that process never does.
        entry: Entry,
    },
    Closing,
    Unattributed(Origin),
    Lost(u64),
}

impl Digest {
    /// `None` for a damaged line.
    pub(crate) fn of(line: &Line) -> Option<Self> {
        match line {
            Line::Record(record) => Some(Self::of_record(record)),
            Line::Note(note) => Some(Self::of_note(note)),
            Line::Closing(id) => Some(Self::nameless(Key::of_id(id), Kind::Closing)),
            Line::Damaged(_) => None,
        }
    }

    pub(crate) fn of_record(record: &Record) -> Self {
        let owner = Owner::of(record);
        let entry = Entry::with_owner(record, &owner);
        let kind = if record.is_opening() {
            Kind::Opening { writer: WriterId::of(&record.id), entry: entry.interrupted() }
        } else {
            Kind::Sighting { response: Key::of_response(record), entry }
        };
        Self {
            id: Key::of_id(&record.id),
            kind,
            owner,
            usage_id: Some(record.usage_id.clone()),
            conversation_id: record.conversation_id.clone(),
            provider: record.provider.clone(),
            model: record.model().cloned(),
            file: 0,
            offset: 0,
            circumstances: Circumstances::of(record),
        }
    }

    fn of_note(note: &Note) -> Self {
        let id = Key::of_id(&note.id);
        match note.note {
            NoteKind::Unattributed => Self {
                owner: Owner::of_note(note),
                usage_id: Some(note.usage_id().clone()),
                conversation_id: note.conversation_id.clone(),
                ..Self::nameless(id, Kind::Unattributed(Origin::of_note(note)))
            },
            NoteKind::Lost => Self::nameless(id, Kind::Lost(note.count)),
            NoteKind::Other => Self::nameless(id, Kind::Lost(note.count.max(1))),
        }
    }

    fn nameless(id: Key, kind: Kind) -> Self {
        Self {
            id,
            kind,
            owner: Owner::default(),
            usage_id: None,
            conversation_id: None,
            provider: None,
            model: None,
            file: 0,
            offset: 0,
            circumstances: Circumstances::default(),
        }
    }

    pub(super) fn place(&self) -> LinePlace {
        LinePlace { file: self.file, offset: self.offset, id: self.id }
    }

    /// Whether both are of the same line, whatever file has it.
    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        self.id == other.id && self.kind == other.kind && self.owner == other.owner
    }

    /// `None` unless it is of a call.
    pub(crate) fn entry(&self) -> Option<&Entry> {
        match &self.kind {
            Kind::Sighting { entry, .. } | Kind::Opening { entry, .. } => Some(entry),
            _ => None,
        }
    }

    /// `None` if it is nobody's, as a loss is.
    pub(super) fn origin(&self) -> Option<&Origin> {
        match &self.kind {
            Kind::Unattributed(origin) => Some(origin),
            _ => Some(&self.entry()?.origin),
        }
    }

    /// In microseconds.
    pub(crate) fn time(&self) -> Option<i64> {
        Some(self.origin()?.time)
    }

    /// Lines that share neither this nor their id have no bearing on each other.
    pub(crate) fn response(&self) -> Option<Key> {
        if let Kind::Sighting { response, .. } = self.kind { response } else { None }
    }

    /// The process that may still end the call that this line opens.
    pub(crate) fn writer(&self) -> Option<WriterId> {
        if let Kind::Opening { writer, .. } = self.kind { writer } else { None }
    }

    pub(crate) fn is_opening(&self) -> bool {
        matches!(self.kind, Kind::Opening { .. })
    }

    pub(crate) fn is_sighting(&self) -> bool {
        matches!(self.kind, Kind::Sighting { .. })
    }

    /// As [`Record::may_repeat_another`].
    pub(crate) fn may_repeat_another(&self) -> bool {
        matches!(self.kind, Kind::Sighting { response: Some(_), entry } if !entry.is_request())
    }

    pub(crate) fn is_loss(&self) -> bool {
        matches!(self.kind, Kind::Lost(_))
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

    /// Gives one of this call's records the names, the time and the cost of the call itself.
    pub(crate) fn write_to(&self, record: &mut Record) {
        let Some(entry) = self.entry() else { return };
        self.owner.write_to(record);
        if let Some(usage_id) = &self.usage_id {
            record.usage_id.clone_from(usage_id);
        }
        record.conversation_id.clone_from(&self.conversation_id);
        record.time = entry.origin.timestamp();
        record.released = entry.is_released();
        if self.is_opening() {
            record.state = entry.measure.state;
        } else {
            record.set_cost(entry.cost());
        }
    }
}
