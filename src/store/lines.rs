//! Cuts a file of JSON lines, a ledger or an agent's log, into its lines.

use std::{
    io::{self, BufRead, BufReader, Read},
    mem,
};

use serde::{Deserialize, Serialize, de::IgnoredAny};

/// How much of an overlong line is shown.
const OVERLONG_START: usize = 64 << 10;

/// Holds one line at a time, and can carry on when the file has grown.
pub(crate) struct LineReader<R> {
    source: BufReader<R>,
    max_bytes: usize,
    /// Whether a last line with no line end is to wait for more.
    must_wait: fn(&[u8]) -> bool,
    held: Vec<u8>,
    /// What is held has not been handed out, because its end has not been written.
    is_waiting: bool,
    /// The rest of an overlong line is still to be passed over.
    is_skipping: bool,
    /// How much of the source's buffer the last line took up, if it was handed out from there.
    lent: usize,
    ended_lines: u64,
    offset: u64,
}

/// Where a reader stands between two lines, so that another can carry on from there.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) offset: u64,
    pub(super) ended_lines: u64,
    is_skipping: bool,
}

impl Place {
    /// At the start of a line, for a reader that has no use for the lines' numbers.
    pub(super) fn at(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }
}

pub(crate) struct RawLine<'a> {
    /// From 1.
    pub(crate) number: u64,
    /// Where in the file it starts.
    pub(crate) offset: u64,
    /// As it stands there. Of an overlong line, only the start.
    pub(crate) bytes: &'a [u8],
    pub(crate) is_overlong: bool,
}

impl<R: Read> LineReader<R> {
    pub(crate) fn new(
        source: BufReader<R>,
        max_bytes: usize,
        must_wait: fn(&[u8]) -> bool,
    ) -> Self {
        Self {
            source,
            max_bytes,
            must_wait,
            held: Vec::new(),
            is_waiting: false,
            is_skipping: false,
            lent: 0,
            ended_lines: 0,
            offset: 0,
        }
    }

    /// For a source that starts at `place`.
    pub(super) fn starting_at(self, Place { offset, ended_lines, is_skipping }: Place) -> Self {
        Self { offset, ended_lines, is_skipping, ..self }
    }

    /// Before any line that is unfinished.
    pub(super) fn place(&self) -> Place {
        let unfinished = if self.is_waiting { self.held.len() as u64 } else { 0 };
        let Self { offset, ended_lines, is_skipping, .. } = *self;
        Place { offset: offset - unfinished, ended_lines, is_skipping }
    }

    /// The next line that is not blank. `None` at the end of what has been written so far.
    pub(crate) fn next(&mut self) -> io::Result<Option<RawLine<'_>>> {
        self.source.consume(mem::take(&mut self.lent));
        let Some(length) = self.plain_line() else { return self.gather() };
        let offset = self.offset;
        self.lent = length;
        self.offset = offset + length as u64;
        self.ended_lines += 1;
        let bytes = &self.source.buffer()[..length];
        Ok(Some(RawLine { number: self.ended_lines, offset, bytes, is_overlong: false }))
    }

    /// The length of the next line, if it lies whole in the buffer and needs no care. Most do.
    fn plain_line(&self) -> Option<usize> {
        let buffer = self.source.buffer();
        let is_within_a_line = self.is_skipping || (self.is_waiting && !self.held.is_empty());
        if is_within_a_line || !buffer.starts_with(b"{") {
            return None;
        }
        let length = memchr::memchr(b'\n', buffer)? + 1;
        (length <= self.max_bytes).then_some(length)
    }

    /// The slow way to the next line, which copies it into `held` piece by piece.
    fn gather(&mut self) -> io::Result<Option<RawLine<'_>>> {
        loop {
            if !self.is_waiting {
                self.held.clear();
            }
            // After an error, what was read of the line is still there.
            self.is_waiting = true;
            let before = self.held.len();
            let number = self.ended_lines + 1;
            let room = (self.max_bytes + 1 - before) as u64;
            let read = self.source.by_ref().take(room).read_until(b'\n', &mut self.held);
            self.offset += (self.held.len() - before) as u64;
            if read? == 0 {
                return Ok(None);
            }
            let is_ended = self.held.ends_with(b"\n");
            let is_overlong = self.held.len() > self.max_bytes;
            if !(is_ended || is_overlong || self.is_skipping) && (self.must_wait)(trim(&self.held))
            {
                return Ok(None);
            }
            let was_skipping = self.is_skipping;
            self.is_skipping = (was_skipping || is_overlong) && !is_ended;
            self.is_waiting = false;
            self.ended_lines += u64::from(is_ended);
            if !was_skipping && (is_overlong || !trim(&self.held).is_empty()) {
                let offset = self.offset - self.held.len() as u64;
                if is_overlong {
                    self.held.truncate(OVERLONG_START);
                }
                return Ok(Some(RawLine { number, offset, bytes: &self.held, is_overlong }));
            }
        }
    }

    /// Whether the file ends in the middle of a line.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.is_waiting && !trim(&self.held).is_empty()
    }

    /// How many bytes have been taken from the source.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    /// The next bytes, which are not taken.
    pub(super) fn peek(&mut self) -> io::Result<&[u8]> {
        self.source.consume(mem::take(&mut self.lent));
        self.source.fill_buf()
    }
}

/// Files that were joined with `cat` have byte order marks in the middle.
pub(crate) fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

/// Whether more bytes could still make this a JSON object.
#[cfg(feature = "import")]
pub(crate) fn is_cut_short(line: &[u8]) -> bool {
    // A cut inside a number, as in `0.`, reads as a bad number and not as the end of the input.
    let is_in_number = matches!(line.last(), Some(b'.' | b'e' | b'E' | b'+' | b'-'));
    first_error(line)
        .is_some_and(|error| error.is_eof() || (is_in_number && error.column() >= line.len()))
}

/// `None` if `line` is whole, or does not even start like an object.
pub(super) fn first_error(line: &[u8]) -> Option<serde_json::Error> {
    match line {
        [] | [b'{', ..] => serde_json::from_slice::<IgnoredAny>(line).err(),
        _ => None,
    }
}

pub(crate) fn refuse_utf16(head: &[u8]) -> io::Result<()> {
    match head {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err(io::Error::other("it is encoded as UTF-16; save it as UTF-8"))
        }
        _ => Ok(()),
    }
}
