//! What one log file holds, with the copies of each call merged.

use std::collections::{HashMap, hash_map::Entry};

use jiff::Timestamp;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::{Imported, Tool};
use crate::{
    account::merge,
    model::{Name, Note, QuickHash, Record, Source, Tags, Usd},
};

pub(super) struct Findings {
    tool: Tool,
    prefix: Name,
    /// In the order of their first copies.
    pub(super) calls: Vec<LoggedCall>,
    positions: HashMap<Name, usize, QuickHash>,
    /// How many times a call was described, whether for the first time or not.
    pub(super) copies: u64,
    /// What the tool itself says that conversations cost.
    pub(super) own_totals: HashMap<Name, Usd>,
    /// Whether `own_totals` count some call twice. They then say nothing of calls that the log lacks.
    pub(super) own_total_has_repeats: bool,
    /// Notes of spend that the log shows, and has no calls for.
    pub(super) unlogged: Vec<Note>,
    pub(super) warnings: Vec<String>,
    pub(super) unreadable_lines: u64,
    /// The first few of them, with their causes.
    pub(super) skipped_lines: Vec<(u64, String)>,
    /// Ids for the notes of unreadable lines that seem to have been calls.
    pub(super) lost_calls: Vec<Name>,
    pub(super) is_unfinished: bool,
    /// Why the file, or the rest of it, could not be read.
    pub(super) failure: Option<String>,
}

pub(super) struct LoggedCall {
    pub(super) record: Record,
    /// For a call that logs know by two names: the id that is derived from its response id. The
    /// record's own id is then the one by which copies without a response id know it.
    pub(super) id_by_response: Option<Name>,
}

impl From<Record> for LoggedCall {
    fn from(record: Record) -> Self {
        Self { record, id_by_response: None }
    }
}

impl Findings {
    pub(super) fn new(tool: Tool, prefix: Name) -> Self {
        Self {
            tool,
            prefix,
            calls: Vec::new(),
            positions: HashMap::default(),
            copies: 0,
            own_totals: HashMap::new(),
            own_total_has_repeats: false,
            unlogged: Vec::new(),
            warnings: Vec::new(),
            unreadable_lines: 0,
            skipped_lines: Vec::new(),
            lost_calls: Vec::new(),
            is_unfinished: false,
            failure: None,
        }
    }

    /// The id of whatever `identity` names, the same in every run and on every machine.
    pub(super) fn id(&self, identity: impl Serialize) -> Name {
        Name::format(format_args!("{}-{:032x}", self.tool, digest(identity)))
    }

    /// A call by the main agent, or by a sub-agent of this kind.
    pub(super) fn record(&self, id: Name, time: Timestamp, agent: Option<&str>) -> Record {
        let usage_id = match agent {
            Some(agent) => Name::format(format_args!("{}/{agent}", self.prefix)),
            None => self.prefix.clone(),
        };
        let operation = Some(Name::from_static("chat"));
        Record { usage_id, operation, ..Record::new(id, time, Source::Import) }
    }

    pub(super) fn add(&mut self, copy: impl Into<LoggedCall>) {
        let copy = copy.into();
        self.copies += 1;
        let key = copy.id_by_response.as_ref().unwrap_or(&copy.record.id).clone();
        match self.positions.entry(key) {
            Entry::Occupied(position) => {
                merge(&mut self.calls[*position.get()].record, copy.record);
            }
            Entry::Vacant(position) => {
                position.insert(self.calls.len());
                self.calls.push(copy);
            }
        }
    }

    pub(super) fn skip_line(&mut self, number: u64, cause: &str) {
        self.unreadable_lines += 1;
        if self.skipped_lines.len() < Imported::MAX_LISTED {
            self.skipped_lines.push((number, cause.to_owned()));
        }
    }

    /// Notes that `call` came with spend of unknown size that no line of the log has. A ledger gets
    /// one note for each `subject`, however often it is imported.
    pub(super) fn note_unlogged(&mut self, subject: impl Serialize, call: &Record) {
        self.unlogged.push(self.unlogged_note(subject, call));
    }

    /// The same for the log's last call, if it has any.
    pub(super) fn note_unlogged_after_last_call(&mut self) {
        if let Some(last) = self.calls.last() {
            self.unlogged.push(self.unlogged_note(&last.record.id, &last.record));
        }
    }

    pub(super) fn unlogged_note(&self, subject: impl Serialize, call: &Record) -> Note {
        Note::unattributed(self.id(("unlogged", subject)), call)
    }

    /// The notes get them too, so that a report on one tag knows that it is a lower bound.
    pub(super) fn set_tags(&mut self, tags: &Tags) {
        for call in &mut self.calls {
            call.record.tags.clone_from(tags);
        }
        for note in &mut self.unlogged {
            note.tags.clone_from(tags);
        }
    }

    pub(super) fn lose_call(&mut self, line: &str) {
        self.lost_calls.push(self.id(("lost", line)));
    }
}

/// Ledgers hold these, so the way that they are made can never change.
pub(super) fn digest(identity: impl Serialize) -> u128 {
    xxh3_128(&serde_json::to_vec(&identity).unwrap_or_default())
}
