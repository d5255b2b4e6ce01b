//! A line on its way into the store, or back from it.

use xxhash_rust::xxh3::xxh3_64;

use super::{Fault, columns::storable, repairs};
use crate::{
    account::{Key, Line},
    model::{NoteKind, Record},
    store::{DamagedLine, parse::parse, reader::Origin},
};

#[derive(Clone)]
pub(crate) struct Parcel {
    pub(super) id: String,
    /// With the id, it tells the line from every other, so that sending it twice adds nothing.
    pub(super) hash: i64,
    pub(super) text: String,
    pub(super) line: Line,
    /// Present if the line is damaged.
    pub(super) damage: Option<Box<Damage>>,
    /// How the store has it. `None` for one that is new.
    pub(super) stored: Option<Stored>,
    /// How many [twins](super::twins) it stands for that have not been loaded. `None` if another stands for it.
    pub(super) twins: Option<u32>,
}

#[derive(Clone)]
pub(super) struct Damage {
    pub(super) line: DamagedLine,
    /// What its file is [known by](repairs). Empty if no repair of a line can make up for it.
    pub(super) first_lines: Vec<i64>,
}

#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub(super) kinship: Kinship,
    /// It is the best sighting of a call, so its row has that call's columns.
    pub(super) is_call: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kinship {
    /// Names the group of sightings that bear on each other. `None` for one that stands alone.
    pub(super) family: Option<i64>,
    /// As [`Parcel::twins`].
    pub(super) twins: Option<u32>,
}

impl Parcel {
    pub(in crate::store) fn of(line: Line, origin: Origin<'_>) -> Self {
        if let Line::Damaged(cause) = line {
            let name = origin.path.file_name().unwrap_or_default();
            let line = DamagedLine { path: name.into(), ..origin.damaged(cause) };
            // A whole file that cannot be read has no text.
            let (identifying, first_lines) = match origin.text {
                [] => (name.as_encoded_bytes(), Vec::new()),
                text => (text, repairs::first_lines(origin.path)),
            };
            return Self::damaged(hash_of(identifying), Damage { line, first_lines });
        }
        let id = line.id().map(|id| storable(id).into_owned()).unwrap_or_default();
        // Only records can differ under one id.
        let identifying = if let Line::Record(_) = line { origin.text } else { id.as_bytes() };
        let hash = hash_of(identifying);
        let text = String::from_utf8_lossy(origin.text).into();
        Self { id, hash, text, line, damage: None, stored: None, twins: Some(0) }
    }

    fn damaged(hash: i64, damage: Damage) -> Self {
        Self {
            id: String::new(),
            hash,
            text: String::new(),
            line: Line::Damaged(damage.line.cause.clone()),
            damage: Some(Box::new(damage)),
            stored: None,
            twins: Some(0),
        }
    }

    /// Of whole lines that this release, or a store, has written.
    pub(crate) fn all_in(lines: &[u8]) -> Vec<Self> {
        let mut parcels = Vec::new();
        let path = "the store".as_ref();
        let mut take =
            |line, text: &[u8]| parcels.push(Self::of(line, Origin { path, number: 0, text }));
        for text in lines.split(|byte| *byte == b'\n').filter(|text| !text.is_empty()) {
            parse(text, &mut take)
                .unwrap_or_else(|refusal| take(Line::Damaged(refusal.to_string()), text));
        }
        parcels
    }

    /// Stands for a line that the server will not take.
    pub(super) fn refused(&self, cause: &str) -> Self {
        let cause = format!("the store refused it: {}", cause.escape_default());
        let line = DamagedLine { path: "the store".into(), line: 0, cause };
        Self::damaged(self.hash, Damage { line, first_lines: Vec::new() })
    }

    /// Of a line that the store holds.
    pub(super) fn from_store(text: &str) -> Result<Self, Fault> {
        Self::all_in(text.as_bytes()).pop().filter(|it| !it.is_loss()).ok_or_else(unreadable)
    }

    /// Whether it tells of spend of which nothing is known.
    pub(super) fn is_loss(&self) -> bool {
        match &self.line {
            Line::Note(note) => note.note != NoteKind::Unattributed,
            Line::Damaged(_) => true,
            Line::Record(_) | Line::Closing(_) => false,
        }
    }

    pub(super) fn key(&self) -> (String, i64) {
        (self.id.clone(), self.hash)
    }

    pub(super) fn family(&self) -> Option<i64> {
        self.stored?.kinship.family
    }

    /// `None` unless it is of a call that has ended.
    pub(super) fn record(&self) -> Option<&Record> {
        match &self.line {
            Line::Record(record) if !record.is_opening() => Some(record),
            _ => None,
        }
    }

    /// `None` unless it is of a call that has ended.
    pub(crate) fn record_id(&self) -> Option<Key> {
        Some(Key::of_id(&self.record()?.id))
    }

    pub(super) fn is_opening(&self) -> bool {
        matches!(&self.line, Line::Record(record) if record.is_opening())
    }

    pub(super) fn is_closing(&self) -> bool {
        matches!(self.line, Line::Closing(_))
    }

    /// Whether it does more than open a call or withdraw one.
    pub(super) fn tells_of_spend(&self) -> bool {
        !self.is_opening() && !self.is_closing()
    }

    pub(super) fn response(&self) -> Option<i64> {
        Some(Key::of_response(self.record()?)?.short().cast_signed())
    }

    /// Requests are never one call with each other, whatever their response ids.
    pub(super) fn is_request(&self) -> bool {
        self.record().is_some_and(Record::is_generation)
    }
}

pub(super) fn hash_of(text: &[u8]) -> i64 {
    xxh3_64(text).cast_signed()
}

/// What a line that the store holds says.
pub(super) fn stored_line(text: &str) -> Result<Line, Fault> {
    let mut last = None;
    parse(text.as_bytes(), |line, _| last = Some(line)).map_err(|_| unreadable())?;
    last.filter(|line| !matches!(line, Line::Damaged(_))).ok_or_else(unreadable)
}

fn unreadable() -> Fault {
    Fault::new("it holds a line that this release cannot read; upgrade tracing-llm")
}
