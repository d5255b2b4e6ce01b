//! Parses one line of a ledger.

use memchr::memmem;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    compact,
    error::Refusal,
    lines::{self, trim},
};
use crate::account::Line;
use crate::model::{
    CostSource, MAX_COUNT, Name, Note, NoteKind, Outcome, Record, Source, State, Usd, VERSION,
};

/// How every line that we write begins. No string can hold it, since its quotes would be escaped.
pub(super) const LINE_START: &[u8] = br#"{"v":"#;

/// Only from version 2 on can codes be added.
const NOT_IN_VERSION_1: &str = "it has a code that format version 1 lacks";

/// Gives `visit` what the line holds, with its text. That is several things if a writer appended to another's
/// torn line.
pub(super) fn parse(bytes: &[u8], mut visit: impl FnMut(Line, &[u8])) -> Result<(), Refusal> {
    let bytes = trim(bytes);
    let mut record = Record::default();
    if read_our_own(bytes, &mut record) {
        visit(Line::Record(record), bytes);
        return Ok(());
    }
    match parse_one(bytes)? {
        Some(Line::Damaged(_)) => {}
        Some(line) => {
            visit(line, bytes);
            return Ok(());
        }
        None => return Ok(()),
    }
    let mut start = 0;
    for end in memmem::find_iter(bytes, LINE_START).chain([bytes.len()]).filter(|end| *end > 0) {
        let piece = trim(&bytes[start..end]);
        if let Some(line) = parse_one(piece)? {
            visit(line, piece);
        }
        start = end;
    }
    Ok(())
}

/// Whether the line is a good record as we write them, and is now in `record`. That must be blank, or
/// left by an earlier call.
pub(super) fn read_our_own(bytes: &[u8], record: &mut Record) -> bool {
    compact::read(trim(bytes), record)
        && (1..=VERSION).contains(&record.v)
        && fault_of(record).is_none()
}

/// Whether a last line may still be being written: it is good JSON up to its last byte, at least.
pub(super) fn is_unfinished(bytes: &[u8]) -> bool {
    let last = &bytes[memmem::rfind(bytes, LINE_START).unwrap_or(0)..];
    lines::first_error(last).is_some_and(|error| error.is_eof() || error.column() >= last.len())
}

/// Refuses, by its first bytes, a file that would otherwise read as nothing but damage.
pub(super) fn check_head(head: &[u8]) -> Result<(), Refusal> {
    lines::refuse_utf16(head)?;
    match trim(head).strip_prefix(b"{").map(<[u8]>::trim_ascii_start) {
        Some(members) if members.starts_with(br#""coverage""#) => Err(Refusal::Summary),
        None if is_displayed_summary(trim(head)) => Err(Refusal::Summary),
        _ if is_reformatted(trim(head)) => Err(Refusal::Reformatted),
        _ => Ok(()),
    }
}

/// As an editor or `jq` leaves it. A line torn after its `{` is followed by another, not by a key.
fn is_reformatted(head: &[u8]) -> bool {
    match head {
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
        [b'{', b'\r' | b'\n', rest @ ..] => rest.trim_ascii_start().starts_with(b"\""),
        _ => false,
    }
}

/// A summary as a table or CSV, by its headings, or as a page.
fn is_displayed_summary(head: &[u8]) -> bool {
    let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let has = |word: &str| memmem::find(first_line, word.as_bytes()).is_some();
    (has("calls") && has("cost") && has("coverage"))
        || has(r#"<meta name="generator" content="tracing-llm"#)
}

/// `None` for a line that says that it is no spend, and means nothing to the totals.
fn parse_one(bytes: &[u8]) -> Result<Option<Line>, Refusal> {
    let Ok(text) = str::from_utf8(bytes) else { return Ok(Some(damaged("it is not UTF-8"))) };
    if !text.starts_with('{') {
        return Ok(Some(damaged("it is not a JSON object")));
    }
    let error = match serde_json::from_str::<Record>(text) {
        Ok(record) if (1..=VERSION).contains(&record.v) => return Ok(Some(checked(record))),
        other => other.err(),
    };

    #[derive(Default, Deserialize)]
    struct Outline {
        v: Option<u64>,
        note: Option<IgnoredAny>,
        state: Option<IgnoredAny>,
        spend: Option<serde_json::Value>,
        closes: Option<Name>,
        total: Option<IgnoredAny>,
        groups: Option<IgnoredAny>,
    }
    let line = match serde_json::from_str(text).unwrap_or_default() {
        Outline { v: Some(version), .. } if version > VERSION.into() => {
            return Err(Refusal::Newer { version });
        }
        Outline { v: None, total: Some(_), groups: Some(_), .. } => return Err(Refusal::Summary),
        Outline { v: Some(0), .. } => damaged("there is no format version 0"),
        Outline { v: Some(2), state: None, note: None, spend, closes, .. } => match spend {
            Some(serde_json::Value::Bool(false)) => return Ok(closes.map(Line::Closing)),
            _ => damaged("it has no `state` and no `note`; if a later release wrote it, upgrade"),
        },
        Outline { note: Some(_), .. } => match serde_json::from_str(text) {
            Ok(note) => checked_note(note),
            Err(error) => explained(&error),
        },
        _ => match error {
            Some(error) => explained(&error),
            None => damaged("it is not a record"),
        },
    };
    Ok(Some(line))
}

fn checked(record: Record) -> Line {
    match fault_of(&record) {
        Some(fault) => damaged(fault),
        None => Line::Record(record),
    }
}

fn fault_of(record: &Record) -> Option<&'static str> {
    if record.id.is_empty() {
        Some("its id is empty")
    } else if record.counts().known().any(|count| count > MAX_COUNT) {
        Some("a count is above a trillion")
    } else if record.cost_usd.max(record.cost_max_usd) > Some(Usd::MAX_PER_CALL) {
        Some("its cost is above ten million dollars")
    } else {
        (record.v == 1 && has_unknown_code(record)).then_some(NOT_IN_VERSION_1)
    }
}

fn has_unknown_code(record: &Record) -> bool {
    record.state == State::Other
        || record.is_opening()
        || record.source == Source::Other
        || record.outcome == Outcome::Other
        || matches!(record.cost_source, Some(CostSource::Span | CostSource::Other))
}

fn checked_note(note: Note) -> Line {
    if note.v == 1 && note.note == NoteKind::Other {
        damaged(NOT_IN_VERSION_1)
    } else {
        Line::Note(note)
    }
}

fn damaged(cause: &str) -> Line {
    Line::Damaged(cause.to_owned())
}

/// The parser's message, which quotes the input, made short and safe to print.
fn explained(error: &serde_json::Error) -> Line {
    let message = error.to_string().replace(" at line 1 column ", " at column ");
    damaged(
        &message.chars().filter(|character| !character.is_control()).take(200).collect::<String>(),
    )
}
