//! Cuts a ledger into lines, and can carry on when the file has grown.

use std::io::{self, BufRead, BufReader, Read};

use super::{
    error::Refusal,
    line::{self, Line},
};

/// A longer line is damage. Our own are below 8 KiB.
const MAX_LINE_BYTES: usize = 1 << 20;

pub(crate) struct Lines<R> {
    reader: BufReader<R>,
    /// The start of a line whose end has not been read.
    pending: Vec<u8>,
    /// The rest of an overlong line is being skipped.
    skipping: bool,
    number: u64,
    offset: u64,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(source: R) -> Self {
        let reader = BufReader::with_capacity(128 << 10, source);
        Self { reader, pending: Vec::new(), skipping: false, number: 1, offset: 0 }
    }

    /// How many bytes have been taken from the source.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    /// Reads one buffer's worth, and gives `visit` each line with its number. Returns `false` at the
    /// end of the source, where an unfinished line is kept for later.
    pub(crate) fn read_some(&mut self, mut visit: impl FnMut(u64, Line)) -> Result<bool, Refusal> {
        let buffer = match self.reader.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(true),
            other => other?,
        };
        if self.offset == 0 {
            line::check_head(buffer)?;
        }
        if buffer.is_empty() {
            if !line::is_unfinished(&self.pending) {
                let last = std::mem::take(&mut self.pending);
                line::parse(&last, &mut |line| visit(self.number, line))?;
            }
            return Ok(false);
        }

        let (mut taken, mut outcome) = (0, Ok(()));
        while taken < buffer.len() && outcome.is_ok() {
            let rest = &buffer[taken..];
            let end = memchr::memchr(b'\n', rest);
            let piece = &rest[..end.map_or(rest.len(), |end| end + 1)];
            taken += piece.len();
            let mut visit = |line| visit(self.number, line);
            if self.skipping {
            } else if self.pending.len() + piece.len() > MAX_LINE_BYTES {
                self.skipping = true;
                self.pending.clear();
                visit(Line::Damaged("it is longer than 1 MiB".to_owned()));
            } else if end.is_some() && self.pending.is_empty() {
                outcome = line::parse(piece, &mut visit);
            } else {
                self.pending.extend_from_slice(piece);
                if end.is_some() {
                    outcome = line::parse(&self.pending, &mut visit);
                    self.pending.clear();
                }
            }
            if end.is_some() {
                self.number += 1;
                self.skipping = false;
            }
        }
        self.reader.consume(taken);
        self.offset += taken as u64;
        outcome.map(|()| true)
    }
}
