//! Reads the records and notes of one file.

use std::{
    io::{self, BufReader, ErrorKind, Read},
    path::Path,
};

use super::{
    error::{DamagedLine, Refusal},
    lines::{LineReader, Place, RawLine},
    parse,
};
use crate::account::Line;

/// A longer line is damage. Our own are below 8 KiB.
const MAX_LINE_BYTES: usize = 1 << 20;

pub(super) const BUFFER_BYTES: usize = 128 << 10;

/// What is wrong with the last line of a rotated file that is cut short.
pub(super) const CUT: &str = "the file ends within it";

/// Where a line was read, and what stood there.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(super) path: &'a Path,
    pub(super) number: u64,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only a store keeps it"))]
    pub(super) text: &'a [u8],
}

impl Origin<'_> {
    pub(crate) fn damaged(self, cause: String) -> DamagedLine {
        DamagedLine { path: self.path.to_owned(), line: self.number, cause }
    }
}

pub(super) struct LedgerReader<R>(LineReader<R>);

impl<R: Read> LedgerReader<R> {
    pub(super) fn new(source: R) -> Self {
        Self::at(Place::default(), source, u64::MAX)
    }

    /// For a source that starts at `place`, and of which about so many `bytes` will be read.
    pub(super) fn at(place: Place, source: R, bytes: u64) -> Self {
        let capacity = bytes.clamp(1, BUFFER_BYTES as u64) as usize;
        let source = BufReader::with_capacity(capacity, source);
        Self(LineReader::new(source, MAX_LINE_BYTES, parse::is_unfinished).starting_at(place))
    }

    /// How many bytes have been read, those of an unfinished line included.
    pub(super) fn offset(&self) -> u64 {
        self.0.offset()
    }

    pub(super) fn place(&self) -> Place {
        self.0.place()
    }

    /// The next line, not parsed. `None` at the end of the file.
    pub(super) fn raw_line(&mut self) -> io::Result<Option<RawLine<'_>>> {
        self.0.next()
    }

    /// At the end of the file: whether its last line is cut short.
    pub(super) fn ends_within_a_line(&self) -> bool {
        self.0.is_unfinished()
    }

    /// Refuses, by its first bytes, a file that is no ledger.
    pub(super) fn check_start(&mut self) -> Result<(), Refusal> {
        if self.offset() == 0 { parse::check_head(self.0.peek()?) } else { Ok(()) }
    }
}

/// Gives `visit` what a line holds, with its text.
pub(super) fn read_line(
    raw: &RawLine<'_>,
    mut visit: impl FnMut(Line, &[u8]),
) -> Result<(), Refusal> {
    if raw.is_overlong {
        visit(Line::Damaged("it is longer than 1 MiB".to_owned()), raw.bytes);
        return Ok(());
    }
    parse::parse(raw.bytes, visit)
}

/// Whether unpacking failed, as opposed to the disk.
pub(super) fn is_bad_data(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof
    )
}
