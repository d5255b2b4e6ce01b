//! Reads ledgers from start to end and totals the union of their calls.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    fs::{self, File},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{
    DamagedLine, LedgerError, Line, Lines,
    error::Refusal,
    filter::{Cell, Filter, Names},
};
use crate::{
    identity::{Entry, Index, Key, Origin},
    model::{Note, NoteKind, Record},
    price::Prices,
    provider::canonical_provider,
    totals::{Dimension, Gaps, Summary, Tally},
};

/// A question about one or more ledgers. Calls that stand in several count once.
///
/// ```no_run
/// use tracing_llm::{Dimension, Report};
///
/// let reading = Report::new(["agent.jsonl", "fork.jsonl"]).by([Dimension::Model]).read()?;
/// println!("{}", reading.summary);
/// # Ok::<(), tracing_llm::LedgerError>(())
/// ```
#[must_use = "nothing is read until `read` or `read_calls`"]
pub struct Report<'a> {
    paths: Vec<PathBuf>,
    by: Vec<Dimension>,
    filter: Filter,
    prices: Option<Prices>,
    progress: Box<dyn FnMut(u64) + Send + 'a>,
}

/// The answer to a [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The totals of the calls that were asked for.
    pub summary: Summary,
    /// The first [`Reading::MAX_DAMAGED_LINES`] lines that were skipped. The summary counts them all.
    pub damaged_lines: Vec<DamagedLine>,
}

impl Reading {
    /// How many damaged lines are listed.
    pub const MAX_DAMAGED_LINES: usize = 100;
}

/// Everything in the ledgers, deduplicated.
struct Union {
    index: Index,
    names: Names,
    notes: HashMap<Key, Note>,
    damaged_lines: Vec<DamagedLine>,
    damaged: u64,
}

impl<'a> Report<'a> {
    /// Asks for all calls, by usage id.
    pub fn new(ledgers: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: ledgers.into_iter().map(Into::into).collect(),
            by: vec![Dimension::UsageId],
            filter: Filter::default(),
            prices: None,
            progress: Box::new(|_| {}),
        }
    }

    /// Groups by these dimensions instead.
    pub fn by(mut self, dimensions: impl IntoIterator<Item = Dimension>) -> Self {
        let mut seen = HashSet::new();
        self.by = dimensions.into_iter().filter(|dimension| seen.insert(*dimension)).collect();
        self
    }

    /// Keeps the calls that started at or after `time`.
    pub fn since(mut self, time: Timestamp) -> Self {
        self.filter.since = Some(time);
        self
    }

    /// Keeps the calls that started before `time`.
    pub fn until(mut self, time: Timestamp) -> Self {
        self.filter.until = Some(time);
        self
    }

    /// Keeps the calls that have this value, or another that was given for the same dimension.
    ///
    /// A provider may be spelled as in a plan: `Bedrock` is `aws.bedrock`.
    pub fn only(mut self, dimension: Dimension, value: &str) -> Self {
        let wanted = self.filter.only.entry(dimension).or_default();
        wanted.push(value.into());
        wanted.extend((dimension == Dimension::Provider).then(|| canonical_provider(value)));
        self
    }

    /// Prices the records that have no cost. Stored costs, and the files, stay as they are.
    pub fn prices(mut self, prices: Prices) -> Self {
        self.prices = Some(prices);
        self
    }

    /// Calls `progress` with the number of bytes read since its last call.
    pub fn on_progress(mut self, progress: impl FnMut(u64) + Send + 'a) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Reads the ledgers.
    ///
    /// # Errors
    ///
    /// If one is missing or unreadable, is of a newer version, or is a summary. A damaged line is not
    /// an error.
    pub fn read(mut self) -> Result<Reading, LedgerError> {
        let union = self.union(self.by.contains(&Dimension::Conversation))?;
        Ok(self.summarise(union))
    }

    /// Reads the ledgers twice, and gives `visit` one record for each call until it breaks: the best
    /// sighting, with the call's own usage id, conversation, time and cost, in the order of the files.
    ///
    /// # Errors
    ///
    /// As [`Report::read`], and if a ledger is a pipe.
    pub fn read_calls(
        mut self,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<Reading, LedgerError> {
        let is_special = |path: &&PathBuf| fs::metadata(path).is_ok_and(|file| !file.is_file());
        if let Some(path) = self.paths.iter().find(is_special) {
            return Err(LedgerError::new(path, Refusal::NotAFile));
        }
        let union = self.union(true)?;
        // The union has the costs already.
        self.prices = None;
        let (filter, mut listed) = (self.filter.clone(), HashSet::new());
        self.each_line(|_, _, line, _| {
            let Line::Record(mut record) = line else { return ControlFlow::Continue(()) };
            let Some((position, call)) = union.index.get(&record.id) else {
                return ControlFlow::Continue(());
            };
            if call.measure != Entry::of(&record).measure
                || !filter.admits(&call.origin, Some(call.measure.service), &union.names)
                || !listed.insert(position)
            {
                return ControlFlow::Continue(());
            }
            if let Some(usage_id) = union.names.get(Some(call.origin.usage_id)) {
                record.usage_id = usage_id.clone();
            }
            record.conversation_id = union.names.get(call.origin.conversation).cloned();
            record.time = Timestamp::from_microsecond(call.origin.time).unwrap_or(record.time);
            (record.cost_usd, record.cost_source) = call.cost().unzip();
            visit(record)
        })?;
        Ok(self.summarise(union))
    }

    fn union(&mut self, keep_conversations: bool) -> Result<Union, LedgerError> {
        let mut union = Union {
            index: Index::unbounded(),
            names: Names::default(),
            notes: HashMap::new(),
            damaged_lines: Vec::new(),
            damaged: 0,
        };
        union.names.keep_conversations = keep_conversations;
        self.each_line(|path, number, line, priced_late| {
            match line {
                Line::Record(record) => {
                    let entry = Entry::of(&record);
                    union.names.learn(&record, &entry);
                    union
                        .index
                        .admit(&record, if priced_late { entry.priced_late() } else { entry });
                }
                Line::Note(note) => drop(union.notes.insert(Key::of_id(&note.id), note)),
                Line::NoSpend => {}
                Line::Damaged(cause) => {
                    union.damaged += 1;
                    if union.damaged_lines.len() < Reading::MAX_DAMAGED_LINES {
                        union.damaged_lines.push(DamagedLine {
                            path: path.to_owned(),
                            line: number,
                            cause,
                        });
                    }
                }
            }
            ControlFlow::Continue(())
        })?;
        Ok(union)
    }

    /// Visits each line with its file, its number, and whether its cost was only just worked out.
    fn each_line(
        &mut self,
        mut visit: impl FnMut(&Path, u64, Line, bool) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        let mut flow = ControlFlow::Continue(());
        for path in &self.paths {
            let mut lines =
                Lines::new(File::open(path).map_err(|error| LedgerError::new(path, error))?);
            let mut more = true;
            while more && flow.is_continue() {
                let offset = lines.offset();
                let read = lines.read_some(|number, mut line| {
                    let priced_late = match (&mut line, &self.prices) {
                        (Line::Record(record), Some(prices)) => price_late(record, prices),
                        _ => false,
                    };
                    if flow.is_continue() {
                        flow = visit(path, number, line, priced_late);
                    }
                });
                more = read.map_err(|cause| LedgerError::new(path, cause))?;
                (self.progress)(lines.offset() - offset);
            }
        }
        Ok(())
    }

    fn summarise(&self, union: Union) -> Reading {
        let Union { index, mut names, notes, damaged_lines, damaged } = union;
        let mut gaps = Gaps { lost_records: 0, damaged_lines: damaged };
        let mut cells = HashMap::<Cell, Tally>::new();
        for call in index.calls() {
            let service = Some(call.measure.service);
            if self.filter.admits(&call.origin, service, &names) {
                cells.entry(Cell::new(&call.origin, service, &self.by)).or_default().add(call);
            }
        }
        drop(index);
        for note in notes.values() {
            let origin = Origin::new(note.time, note.usage_id(), note.conversation_id.as_deref());
            names.learn_origin(&origin, note.usage_id(), note.conversation_id.as_ref());
            match note.note {
                // Nothing is known of a lost record, so no filter can rule it out.
                NoteKind::Lost | NoteKind::Other => {
                    gaps.lost_records = gaps.lost_records.saturating_add(note.count)
                }
                NoteKind::Unattributed if self.filter.admits(&origin, None, &names) => {
                    cells.entry(Cell::new(&origin, None, &self.by)).or_default().unattributed += 1;
                }
                NoteKind::Unattributed => {}
            }
        }
        let groups = cells.iter().map(|(cell, tally)| (names.key(cell, &self.by), tally.totals()));
        Reading { summary: Summary::new(groups, gaps), damaged_lines }
    }
}

fn price_late(record: &mut Record, prices: &Prices) -> bool {
    if record.cost_usd.is_some() || !record.may_have_been_billed() {
        return false;
    }
    prices.price(record, None).map(|(cost, source)| record.set_cost(cost, source)).is_ok()
}

impl fmt::Debug for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("paths", &self.paths)
            .field("by", &self.by)
            .field("filter", &self.filter)
            .finish_non_exhaustive()
    }
}
