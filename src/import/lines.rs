//! Reads a log of JSON lines, one line at a time.

use std::{
    borrow::Cow,
    io::{self, BufRead, Read},
};

use serde::{Deserialize, de::IgnoredAny};

use super::{Findings, Log};

/// The longest line, or JSON document, that is read.
pub(super) const MAX_BYTES: u64 = 64 << 20;

/// Why a line gave nothing. The parser's own messages are not kept, since they quote the log.
pub(super) enum Fault {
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

pub(super) struct Lines<R> {
    source: R,
    bytes: Vec<u8>,
}

pub(super) struct Line<'a> {
    /// Without the space around it. Of an overlong line, only the start.
    pub(super) text: Cow<'a, str>,
    is_overlong: bool,
    is_ended: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, bytes: Vec::new() }
    }

    pub(super) fn read(&mut self) -> io::Result<Option<Line<'_>>> {
        self.bytes.clear();
        let length = (&mut self.source).take(MAX_BYTES + 1).read_until(b'\n', &mut self.bytes)?;
        let is_ended = self.bytes.ends_with(b"\n");
        let is_overlong = !is_ended && length as u64 > MAX_BYTES;
        if is_overlong {
            self.source.skip_until(b'\n')?;
            self.bytes.truncate(64 << 10);
        }
        // Files that were joined with `cat` have byte order marks in the middle.
        let bytes = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let text = lossy(bytes.trim_ascii());
        Ok((length > 0).then_some(Line { text, is_overlong, is_ended }))
    }
}

/// Gives `visit` each line that is not blank, and accounts for those that it cannot read.
///
/// A damaged line in which one of `signs_of_a_call` stands is taken for a lost call.
pub(super) fn each(
    log: &Log,
    found: &mut Findings,
    signs_of_a_call: &[&str],
    mut visit: impl FnMut(&str, &mut Findings) -> Result<(), Fault>,
) -> io::Result<()> {
    let (mut lines, mut number) = (Lines::new(log.open()?), 0);
    while let Some(Line { text, is_overlong, is_ended }) = lines.read()? {
        number += 1;
        let outcome = match &*text {
            _ if is_overlong => Err(Fault::TooLong),
            "" => Ok(()),
            text => visit(text, found),
        };
        let Err(fault) = outcome else { continue };
        let cause = match fault {
            Fault::CutShort if !is_ended => {
                found.is_unfinished = true;
                break;
            }
            Fault::OtherTool(tool) => {
                return Err(io::Error::other(format!(
                    "it is a log of another tool: import {tool}"
                )));
            }
            Fault::NotAnObject => "it is not a JSON object",
            Fault::NotJson { column } => &format!("its JSON is broken at column {column}"),
            Fault::CutShort => "it is cut short",
            Fault::TooLong => "it is longer than 64 MiB",
            Fault::Unfamiliar => "a field is missing, or is not of the expected type",
            Fault::BadCount => "a count is not a whole number from 0 to a trillion",
        };
        found.skip_line(number, cause);
        // A call with a bad count has a record, which says so.
        if !matches!(fault, Fault::BadCount) && signs_of_a_call.iter().any(|s| text.contains(s)) {
            found.lose_call(&text);
        }
    }
    Ok(())
}

/// Parses a JSON object.
pub(super) fn object<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault> {
    if !text.starts_with('{') {
        return Err(Fault::NotAnObject);
    }
    serde_json::from_str(text).map_err(|_| match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Fault::Unfamiliar,
        Err(error) if error.is_eof() => Fault::CutShort,
        // A cut inside a number, as in `0.`, reads as a bad number and not as the end of the input.
        Err(error) if error.column() >= text.len() && text.ends_with(['.', 'e', 'E', '+', '-']) => {
            Fault::CutShort
        }
        Err(error) => Fault::NotJson { column: error.column() },
    })
}

/// Parses an object of a log that has many types of them. Only those whose `type` is among `needed`
/// have to fit `T`.
pub(super) fn typed<'a, T: Deserialize<'a>>(
    text: &'a str,
    needed: &[&str],
) -> Result<Option<T>, Fault> {
    #[derive(Deserialize)]
    struct Tagged {
        r#type: String,
    }
    let is_needed = || object(text).is_ok_and(|line: Tagged| needed.contains(&&*line.r#type));
    match object(text) {
        Err(Fault::Unfamiliar) if !is_needed() => Ok(None),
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
