//! What only a call's best sighting can tell: where its line is, and its tool, trace and error.
//!
//! Entries are too small for these, and which sighting is the best is known only once all have been seen.
//! So books that need them keep them for each sighting, and count their calls at the end.

use serde::{Deserialize, Serialize};

use super::{Digest, Dimension, Key, call_table::Position};
use crate::model::{Name, Record};

/// Names that few calls share, and that no budget is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Circumstances {
    tool: Option<Name>,
    error: Option<Name>,
    trace: Option<Name>,
}

/// Enough to find a line again. They sort in the order of reading.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LinePlace {
    /// As in [`Digest`].
    pub(crate) file: u32,
    pub(crate) offset: u64,
    pub(crate) id: Key,
}

/// One for each sighting, by its position in the books.
pub(super) struct BestLines {
    lines: Vec<BestLine>,
    keeps_circumstances: bool,
}

/// A sighting can stand on several lines, which share its id. This is the first with the best counts.
pub(super) struct BestLine {
    pub(super) place: LinePlace,
    circumstances: Option<Box<Circumstances>>,
}

impl Circumstances {
    pub(super) const NONE: &Self = &Self { tool: None, error: None, trace: None };

    pub(super) fn of(record: &Record) -> Self {
        Self {
            tool: record.tool.clone(),
            error: record.error_type.clone(),
            trace: record.trace_id.clone(),
        }
    }

    pub(super) fn get(&self, dimension: &Dimension) -> Option<&Name> {
        match dimension {
            Dimension::Tool => self.tool.as_ref(),
            Dimension::Error => self.error.as_ref(),
            Dimension::Trace => self.trace.as_ref(),
            _ => None,
        }
    }
}

impl BestLines {
    pub(super) fn new(keeps_circumstances: bool) -> Self {
        Self { lines: Vec::new(), keeps_circumstances }
    }

    /// `position` is that of a sighting which is here already, or else the next.
    pub(super) fn set(&mut self, position: Position, digest: &Digest) {
        let mut line = BestLine { place: digest.place(), circumstances: None };
        if self.keeps_circumstances && digest.circumstances != *Circumstances::NONE {
            line.circumstances = Some(Box::new(digest.circumstances.clone()));
        }
        match self.lines.get_mut(position as usize) {
            Some(earlier) => *earlier = line,
            None => self.lines.push(line),
        }
    }

    pub(super) fn into_lines(self) -> Vec<BestLine> {
        self.lines
    }
}

impl BestLine {
    pub(super) fn circumstances(&self) -> &Circumstances {
        self.circumstances.as_deref().unwrap_or(Circumstances::NONE)
    }
}
