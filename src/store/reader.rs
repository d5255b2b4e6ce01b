//! Reads the records and notes of a ledger.

use std::{
    fs::File,
    io::{BufReader, Read},
    ops::ControlFlow,
    path::Path,
};

use super::{
    LedgerError,
    error::Refusal,
    lines::{LineReader, RawLine},
    parse,
};
use crate::account::Line;

/// A longer line is damage. Our own are below 8 KiB.
const MAX_LINE_BYTES: usize = 1 << 20;

pub(super) const BUFFER_BYTES: usize = 128 << 10;

pub(super) struct LedgerReader<R>(LineReader<BufReader<R>>);

impl<R: Read> LedgerReader<R> {
    pub(super) fn new(source: R) -> Self {
        let source = BufReader::with_capacity(BUFFER_BYTES, source);
        Self(LineReader::new(source, MAX_LINE_BYTES, parse::is_unfinished))
    }

    pub(super) fn offset(&self) -> u64 {
        self.0.offset()
    }

    /// Gives `visit` what the next line holds. Returns `false` at the end of the file.
    pub(super) fn read_line(
        &mut self,
        mut visit: impl FnMut(&RawLine<'_>, Line),
    ) -> Result<bool, Refusal> {
        if self.offset() == 0 {
            parse::check_head(self.0.peek()?)?;
        }
        let Some(raw) = self.0.next()? else { return Ok(false) };
        if raw.is_overlong {
            visit(&raw, Line::Damaged("it is longer than 1 MiB".to_owned()));
        } else {
            parse::parse(raw.bytes, |line| visit(&raw, line))?;
        }
        Ok(true)
    }
}

/// Gives `visit` each line with its number until it breaks, and now and then tells `progress` how
/// many more bytes were read.
pub(crate) fn read_ledger(
    path: &Path,
    mut progress: impl FnMut(u64),
    mut visit: impl FnMut(u64, Line) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, LedgerError> {
    let mut reader =
        LedgerReader::new(File::open(path).map_err(|error| LedgerError::new(path, error))?);
    let (mut flow, mut told, mut has_more) = (ControlFlow::Continue(()), 0, true);
    while has_more && flow.is_continue() {
        let read = reader.read_line(|raw, line| {
            if flow.is_continue() {
                flow = visit(raw.number, line);
            }
        });
        has_more = read.map_err(|cause| LedgerError::new(path, cause))?;
        if !has_more || reader.offset() - told >= BUFFER_BYTES as u64 {
            progress(reader.offset() - std::mem::replace(&mut told, reader.offset()));
        }
    }
    Ok(flow)
}
