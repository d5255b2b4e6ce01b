//! Reads a log of JSON lines, one line at a time.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use serde::{Deserialize, de::IgnoredAny};

use super::{Findings, Log};
use crate::store::lines::{LineReader, is_cut_short, trim};

/// The longest line, or JSON document, that is read.
pub(super) const MAX_BYTES: u64 = 64 << 20;

/// Why a line gave nothing. The parser's own messages are not kept, since they quote the log.
pub(super) enum BadLine {
    NotAnObject,
    NotJson {
        column: usize,
    },
    /// More bytes could make it whole.
    CutShort,
    TooLong,
    /// It is of a type that carries usage, but its fields are not the known ones.
    Unfamiliar,
    BadCount,
    /// It shows the whole file to be a log of the tool with this name.
    OtherTool(&'static str),
}

pub(super) fn open(log: &Log) -> io::Result<LineReader<impl Read>> {
    Ok(LineReader::new(log.open()?, MAX_BYTES as usize, is_cut_short))
}

/// Gives `visit` each line that is not blank, and accounts for those that it cannot read.
///
/// A damaged line in which one of `signs_of_a_call` stands is taken for a lost call.
pub(super) fn each(
    log: &Log,
    found: &mut Findings,
    signs_of_a_call: &[&str],
    mut visit: impl FnMut(&[u8], &mut Findings) -> Result<(), BadLine>,
) -> io::Result<()> {
    let mut lines = open(log)?;
    while let Some(line) = lines.next()? {
        let bytes = trim(line.bytes);
        let outcome = if line.is_overlong { Err(BadLine::TooLong) } else { visit(bytes, found) };
        let Err(fault) = outcome else { continue };
        let cause = match fault {
            BadLine::OtherTool(tool) => {
                return Err(io::Error::other(format!(
                    "it is a log of another tool: import {tool}"
                )));
            }
            BadLine::NotAnObject => "it is not a JSON object",
            BadLine::NotJson { column } => &format!("its JSON is broken at column {column}"),
            BadLine::CutShort => "it is cut short",
            BadLine::TooLong => "it is longer than 64 MiB",
            BadLine::Unfamiliar => "a field is missing, or is not of the expected type",
            BadLine::BadCount => "a count is not a whole number from 0 to a trillion",
        };
        found.skip_line(line.number, cause);
        let text = lossy(bytes);
        // A call with a bad count has a record, which says so.
        if !matches!(fault, BadLine::BadCount) && signs_of_a_call.iter().any(|s| text.contains(s)) {
            found.lose_call(&text);
        }
    }
    found.is_unfinished = lines.is_unfinished();
    Ok(())
}

/// Parses a JSON object.
pub(super) fn object<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, BadLine> {
    if !text.starts_with('{') {
        return Err(BadLine::NotAnObject);
    }
    serde_json::from_str(text).map_err(|_| match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => BadLine::Unfamiliar,
        Err(_) if is_cut_short(text.as_bytes()) => BadLine::CutShort,
        Err(error) => BadLine::NotJson { column: error.column() },
    })
}

/// Parses an object of a log that has many types of them. Only those whose `type` is among `needed`
/// have to fit `T`.
pub(super) fn typed<'a, T: Deserialize<'a>>(
    text: &'a str,
    needed: &[&str],
) -> Result<Option<T>, BadLine> {
    #[derive(Deserialize)]
    struct Tagged {
        r#type: String,
    }
    let is_needed = || object(text).is_ok_and(|line: Tagged| needed.contains(&&*line.r#type));
    match object(text) {
        Err(BadLine::Unfamiliar) if !is_needed() => Ok(None),
        parsed => parsed.map(Some),
    }
}

/// A number of tokens, which may be written with a decimal point.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Whole(u64);

impl TryFrom<f64> for Whole {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (number >= 0.0 && number.fract() == 0.0).then_some(Self(number as u64)).ok_or("not a count")
    }
}

impl From<Whole> for u64 {
    fn from(count: Whole) -> Self {
        count.0
    }
}

/// As [`String::from_utf8_lossy`], at the speed of the strict check.
pub(super) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
