//! Reads ledgers for their whole records, on the caller's thread.

use std::{ops::ControlFlow, path::PathBuf};

use super::{
    LedgerError,
    error::Refusal,
    lines::RawLine,
    reader::Origin,
    union::{FileInHand, Surroundings, Visitor, read_line_of, read_union},
};
use crate::account::Line;

/// Gives `visit` each line with its origin, until it breaks, and now and then tells
/// `progress` how many more bytes were read.
pub(crate) fn read_ledgers(
    paths: &[PathBuf],
    progress: impl FnMut(u64),
    visit: impl FnMut(Line, Origin<'_>) -> ControlFlow<()>,
) -> Result<Surroundings, LedgerError> {
    read_union(paths, progress, OneByOne { visit, has_stopped: false })
}

struct OneByOne<V> {
    visit: V,
    has_stopped: bool,
}

impl<V: FnMut(Line, Origin<'_>) -> ControlFlow<()>> Visitor for OneByOne<V> {
    fn raw(&mut self, raw: &RawLine<'_>, file: FileInHand<'_>) -> Result<(), Refusal> {
        read_line_of(raw, file.is_named, |line, text| {
            self.line(line, Origin { path: file.path, number: raw.number, text })
        })
    }

    fn end_of_file(&mut self) -> Result<(), Refusal> {
        Ok(())
    }

    fn line(&mut self, line: Line, origin: Origin<'_>) {
        self.has_stopped = self.has_stopped || (self.visit)(line, origin).is_break();
    }

    fn has_stopped(&self) -> bool {
        self.has_stopped
    }
}
