//! Parses one line of a ledger.

use memchr::memmem;
use serde::{Deserialize, de::IgnoredAny};

use super::error::Refusal;
use crate::model::{
    CostSource, MAX_COUNT, Note, NoteKind, Outcome, Record, Source, State, Usd, VERSION,
};

/// How every line that we write begins. No string can hold it, since its quotes would be escaped.
const LINE_START: &[u8] = br#"{"v":"#;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Only from version 2 on can codes be added.
const NOT_IN_VERSION_1: &str = "it has a code that format version 1 lacks";

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every line is a record")]
pub(crate) enum Line {
    Record(Record),
    Note(Note),
    /// Of a kind that a later release added, and that says that it is no spend.
    NoSpend,
    /// With the cause.
    Damaged(String),
}

/// Gives `visit` what the line holds: nothing if it is blank, and several things if a writer
/// appended to another's torn line.
pub(super) fn parse(bytes: &[u8], visit: &mut impl FnMut(Line)) -> Result<(), Refusal> {
    let bytes = trim(bytes);
    if bytes.is_empty() {
        return Ok(());
    }
    let whole = parse_one(bytes)?;
    if !matches!(whole, Line::Damaged(_)) {
        visit(whole);
        return Ok(());
    }
    let mut start = 0;
    for end in memmem::find_iter(bytes, LINE_START).chain([bytes.len()]).filter(|end| *end > 0) {
        visit(parse_one(trim(&bytes[start..end]))?);
        start = end;
    }
    Ok(())
}

/// Whether more bytes could still make this a good line.
pub(super) fn is_unfinished(bytes: &[u8]) -> bool {
    let last = memmem::rfind(bytes, LINE_START).unwrap_or(0);
    let value = trim(&bytes[last..]);
    // A cut inside a number, as in `0.`, reads as a bad number and not as the end of the input.
    let cut_short = |error: serde_json::Error| error.is_eof() || error.column() >= value.len();
    value.first().is_none_or(|first| *first == b'{')
        && serde_json::from_slice::<IgnoredAny>(value).is_err_and(cut_short)
}

/// Refuses, by its first bytes, a file that would otherwise read as nothing but damage.
pub(super) fn check_head(head: &[u8]) -> Result<(), Refusal> {
    if head.starts_with(&[0xff, 0xfe]) || head.starts_with(&[0xfe, 0xff]) {
        return Err(Refusal::Utf16);
    }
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

fn trim(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii()
}

fn parse_one(bytes: &[u8]) -> Result<Line, Refusal> {
    let Ok(text) = str::from_utf8(bytes) else { return Ok(damaged("it is not UTF-8")) };
    if !text.starts_with('{') {
        return Ok(damaged("it is not a JSON object"));
    }
    let error = match serde_json::from_str::<Record>(text) {
        Ok(record) if (1..=VERSION).contains(&record.v) => return Ok(checked(record)),
        other => other.err(),
    };

    #[derive(Default, Deserialize)]
    struct Outline {
        v: Option<u64>,
        note: Option<IgnoredAny>,
        state: Option<IgnoredAny>,
        spend: Option<serde_json::Value>,
        total: Option<IgnoredAny>,
        groups: Option<IgnoredAny>,
    }
    match serde_json::from_str(text).unwrap_or_default() {
        Outline { v: Some(version), .. } if version > VERSION.into() => {
            Err(Refusal::Newer { version })
        }
        Outline { v: None, total: Some(_), groups: Some(_), .. } => Err(Refusal::Summary),
        Outline { v: Some(0), .. } => Ok(damaged("there is no format version 0")),
        Outline { v: Some(2), state: None, note: None, spend, .. } => Ok(match spend {
            Some(serde_json::Value::Bool(false)) => Line::NoSpend,
            _ => damaged("it has no `state` and no `note`; if a later release wrote it, upgrade"),
        }),
        Outline { note: Some(_), .. } => {
            Ok(serde_json::from_str(text).map_or_else(|error| explained(&error), checked_note))
        }
        _ => Ok(error.map_or_else(|| damaged("it is not a record"), |error| explained(&error))),
    }
}

fn checked(record: Record) -> Line {
    if record.id.is_empty() {
        damaged("its id is empty")
    } else if record.counts().known().any(|count| count > MAX_COUNT) {
        damaged("a count is above a trillion")
    } else if record.cost_usd > Some(Usd::MAX_PER_CALL) {
        damaged("its cost is above ten million dollars")
    } else if record.v == 1 && has_unknown_code(&record) {
        damaged(NOT_IN_VERSION_1)
    } else {
        Line::Record(record)
    }
}

fn has_unknown_code(record: &Record) -> bool {
    record.state == State::Other
        || record.source == Source::Other
        || record.outcome == Outcome::Other
        || record.cost_source == Some(CostSource::Other)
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
    Line::Damaged(message.chars().filter(|character| !character.is_control()).take(200).collect())
}
