//! The result of an import.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Serialize, Serializer};

use super::Tool;
use crate::{
    account::{Coverage, Totals},
    model::Usd,
};

/// What an import found, and what it did to the ledger.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Whose logs were read.
    pub tool: Tool,
    /// `no_data` if there were no calls, and `partial` if a call is not measured or not priced, or
    /// if something could not be read.
    pub coverage: Coverage,
    /// The files and folders that were searched.
    #[serde(serialize_with = "as_texts")]
    pub looked_in: Vec<PathBuf>,
    /// The log files that were found there.
    pub files: u64,
    /// The calls in them, each counted once.
    pub calls: u64,
    /// The calls that were new to the ledger.
    pub added: u64,
    /// The calls that the ledger had, and that the logs told more about.
    pub updated: u64,
    /// Further copies of these calls in the logs.
    pub duplicates: u64,
    /// Lines that could not be read.
    pub unreadable_lines: u64,
    /// Files and folders that could not be read to their end, or were refused.
    pub unreadable_files: u64,
    /// Files that end in the middle of a line, which is left for next time.
    pub unfinished_files: u64,
    /// The totals of all the calls in the logs, new or not, as the ledger has them now.
    pub total: Totals,
    /// The tool's own figure, if its logs have one. It is never added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_total: Option<OwnTotal>,
    /// The first [`Imported::MAX_LISTED`] lines and files that could not be read.
    pub skipped: Vec<Skipped>,
    /// The first [`Imported::MAX_LISTED`] doubts, such as a missing parent log or an unpriced model.
    pub warnings: Vec<String>,
}

/// What a tool says that some conversations cost, beside what their calls cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OwnTotal {
    /// The conversations for which the tool has a total.
    pub conversations: u64,
    /// The sum of those totals.
    pub stated_usd: Usd,
    /// The cost of the priced calls in those conversations, if there are any.
    pub counted_usd: Option<Usd>,
}

/// A line, a file or a folder that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The file or folder.
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    /// The line's number, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// What is wrong with it. This never quotes the log.
    pub cause: String,
}

impl Imported {
    /// How many entries [`Imported::skipped`] and [`Imported::warnings`] can each have.
    pub const MAX_LISTED: usize = 100;

    /// Whether there was no unreadable line or file.
    pub fn read_everything(&self) -> bool {
        self.unreadable_lines == 0 && self.unreadable_files == 0
    }

    pub(super) fn new(tool: Tool, looked_in: Vec<PathBuf>) -> Self {
        Self {
            tool,
            coverage: Coverage::NoData,
            looked_in,
            files: 0,
            calls: 0,
            added: 0,
            updated: 0,
            duplicates: 0,
            unreadable_lines: 0,
            unreadable_files: 0,
            unfinished_files: 0,
            total: Totals::default(),
            own_total: None,
            skipped: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Comes last, since whatever could not be read makes the total a lower bound.
    pub(super) fn set_total(&mut self, mut total: Totals) {
        total.duplicates = self.duplicates;
        if !self.read_everything() || total.unattributed > 0 {
            total.coverage = Coverage::Partial;
            total.cost_max_usd = None;
        }
        self.calls = total.calls;
        self.coverage = total.coverage;
        self.total = total;
    }

    pub(super) fn skip_file(&mut self, path: &Path, cause: String) {
        self.unreadable_files += 1;
        self.list(path, None, cause);
    }

    pub(super) fn list(&mut self, path: &Path, line: Option<u64>, cause: String) {
        if self.skipped.len() < Self::MAX_LISTED {
            self.skipped.push(Skipped { path: path.to_owned(), line, cause });
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        if self.warnings.len() < Self::MAX_LISTED {
            self.warnings.push(warning);
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        let cause = &self.cause;
        match self.line {
            Some(line) => write!(f, "{path}: cannot read line {line}: {cause}"),
            None => write!(f, "cannot read {path}: {cause}"),
        }
    }
}

/// A path's own serialization fails if it is not UTF-8.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn as_texts<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
