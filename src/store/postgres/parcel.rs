//! A line on its way into the store, or back from it.

use std::sync::Arc;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::{Fault, columns::storable};
use crate::{
    account::{Key, Line},
    model::{NoteKind, Record},
    store::{DamagedLine, parse::parse, reader::Origin},
};

pub(crate) enum Parcel {
    Sighting(Arc<Sighting>),
    Loss(Loss),
}

/// A record, a closing or a note of unattributed usage.
pub(crate) struct Sighting {
    pub(super) id: String,
    pub(super) hash: i64,
    pub(super) text: String,
    pub(super) line: Line,
}

/// Spend of which nothing is known.
pub(crate) struct Loss {
    pub(super) hash: i64,
    pub(super) time: Timestamp,
    pub(super) count: u64,
    pub(super) damage: Option<DamagedLine>,
}

impl Parcel {
    pub(in crate::store) fn of(line: Line, origin: Origin<'_>) -> Self {
        let hash = |bytes: &[u8]| xxh3_64(bytes).cast_signed();
        match line {
            Line::Damaged(cause) => {
                // A whole file that cannot be read has no text.
                let name = origin.path.file_name().unwrap_or_default();
                let hash = hash(if origin.text.is_empty() {
                    name.as_encoded_bytes()
                } else {
                    origin.text
                });
                let damage = DamagedLine { path: name.into(), ..origin.damaged(cause) };
                Self::Loss(Loss { hash, time: Timestamp::now(), count: 1, damage: Some(damage) })
            }
            Line::Note(note) if note.note != NoteKind::Unattributed => {
                let count = note.count.max((note.note == NoteKind::Other).into());
                Self::Loss(Loss {
                    hash: hash(note.id.as_bytes()),
                    time: note.time,
                    count,
                    damage: None,
                })
            }
            line => {
                let id = line.id().map(|id| storable(id).into_owned()).unwrap_or_default();
                // Only records can differ under one id.
                let hash =
                    hash(if let Line::Record(_) = line { origin.text } else { id.as_bytes() });
                Self::Sighting(Arc::new(Sighting {
                    id,
                    hash,
                    text: String::from_utf8_lossy(origin.text).into(),
                    line,
                }))
            }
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
        let hash = match self {
            Self::Sighting(sighting) => sighting.hash,
            Self::Loss(loss) => loss.hash,
        };
        let cause = format!("the store refused it: {}", cause.escape_default());
        let damage = Some(DamagedLine { path: "the store".into(), line: 0, cause });
        Self::Loss(Loss { hash, time: Timestamp::now(), count: 1, damage })
    }
}

impl Sighting {
    /// Of a line that the store holds.
    pub(super) fn stored(text: &str) -> Result<Arc<Self>, Fault> {
        match Parcel::all_in(text.as_bytes()).pop() {
            Some(Parcel::Sighting(sighting)) => Ok(sighting),
            _ => Err(unreadable()),
        }
    }

    /// `None` unless it is of a call that has ended.
    pub(super) fn record(&self) -> Option<&Record> {
        if let Line::Record(record) = &self.line {
            Some(record).filter(|it| !it.is_opening())
        } else {
            None
        }
    }

    pub(super) fn is_opening(&self) -> bool {
        matches!(&self.line, Line::Record(record) if record.is_opening())
    }

    pub(super) fn is_closing(&self) -> bool {
        matches!(self.line, Line::Closing(_))
    }

    pub(super) fn response(&self) -> Option<i64> {
        Some(Key::of_response(self.record()?)?.short().cast_signed())
    }

    /// Requests are never one call with each other, whatever their response ids.
    pub(super) fn is_request(&self) -> bool {
        self.record().is_some_and(Record::is_generation)
    }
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
