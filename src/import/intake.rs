//! Compares the logs' calls with the ledger, and appends those that are new or tell more than it has.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use jiff::Timestamp;

use super::{
    Findings, ImportError, Imported, Log, OwnTotal,
    findings::LoggedCall,
    live_calls::{Link, LiveCalls},
    memo::{self, LogSummary, Memo},
    target::Target,
};
use crate::{
    account::{
        Arrival, Books, Breakdown, Entry, Filter, Key, Label, LabelMap, Line, Position, Sums,
    },
    model::{CostSource, Note, NoteKind, Record, Usd},
    price::{Prices, Quote},
    store::LedgerError,
};

/// How far a tool's own total may be above ours for its rounding alone.
const ROUNDING: f64 = 1.001;

pub(super) struct Intake {
    target: Target,
    memo: Memo,
    /// What the next memo will hold: a summary of each log, under the log's [stamp](memo::stamp).
    summaries: Vec<(u64, LogSummary)>,
    has_read_a_log: bool,
    /// Holds what the ledger holds, the unwritten lines included.
    books: Books,
    /// Sightings from this position on were added by this import.
    first_new: Position,
    live_calls: LiveCalls,
    prices: Prices,
    /// The unpriced models that the result already has a warning for.
    warned_of_unpriced: HashSet<Label>,
    /// A sighting of each call that is in the logs.
    calls: Vec<Position>,
    /// Those of `calls` for which a line was appended.
    written: Vec<Position>,
    /// How many times the logs tell of a call, repeats included.
    copies: u64,
    /// What the tool itself says that each conversation cost.
    own_totals: LabelMap<Usd>,
    claims: Vec<Claim>,
    /// The ids of the notes that mark spend which the logs mention, but list no calls for.
    unlogged: HashSet<Key>,
    result: Imported,
}

/// What a log says that its conversation has cost in all.
struct Claim {
    stated: Usd,
    /// The log's key in the memo.
    stamp: u64,
    /// The calls in the log, which may have begun in an earlier conversation.
    calls: Vec<Position>,
    /// Is appended if the calls cost less than was stated.
    note: Note,
}

impl Intake {
    /// Reads the ledger. If `visit` is given, it is shown each record.
    pub(super) fn open(
        path: &Path,
        prices: Prices,
        mut result: Imported,
        visit: Option<impl FnMut(&Record)>,
    ) -> Result<Self, LedgerError> {
        let mut books = Books::new(Breakdown::new(&[], Filter::default()));
        let target = match visit {
            Some(mut visit) => Target::open(path, &mut result, |line| {
                books.enter(&line, Arrival::Read);
                if let Line::Record(record) = line
                    && !record.is_opening()
                {
                    visit(&record);
                }
            }),
            None => Target::open_into(&mut books, path, &mut result),
        }?;
        Ok(Self {
            target,
            memo: Memo::load(path, &result),
            summaries: Vec::new(),
            live_calls: LiveCalls::default(),
            has_read_a_log: false,
            first_new: books.next_position(),
            books,
            prices,
            warned_of_unpriced: HashSet::new(),
            calls: Vec::new(),
            written: Vec::new(),
            copies: 0,
            own_totals: LabelMap::default(),
            claims: Vec::new(),
            unlogged: HashSet::new(),
            result,
        })
    }

    /// What an unchanged log holds. `None` if it must be read.
    pub(super) fn recall(&self, log: &Log) -> Option<LogSummary> {
        self.memo.recall(log, &self.books)
    }

    /// Counts a log that [`recall`](Self::recall) knew.
    pub(super) fn take_unchanged(&mut self, log: &Log, summary: LogSummary) {
        self.count(&summary);
        self.summaries.push((memo::stamp(log), summary));
    }

    fn count(&mut self, summary: &LogSummary) {
        self.result.files += 1;
        self.result.unfinished_files += u64::from(summary.is_unfinished);
        self.copies += summary.copies;
        self.own_totals.extend(summary.own_totals.iter().copied());
        self.calls.extend(&summary.calls);
        self.unlogged.extend(&summary.unlogged);
    }

    /// Takes in a log that was read.
    pub(super) fn take(&mut self, log: &Log, found: Findings) -> Result<(), ImportError> {
        self.has_read_a_log = true;
        self.report_faults(&log.path, &found);
        let has_faults =
            found.unreadable_lines > 0 || found.failure.is_some() || !found.warnings.is_empty();
        let claim = Claim::in_log(log, &found);
        let mut summary = LogSummary {
            calls: Vec::new(),
            copies: found.copies,
            own_totals: found.own_totals.iter().map(|(id, cost)| (Label::of(id), *cost)).collect(),
            is_unfinished: found.is_unfinished,
            unlogged: found.unlogged.iter().map(|note| Key::of_id(&note.id)).collect(),
        };

        for id in found.lost_calls {
            self.append_if_new(Note::new(id, Timestamp::now(), NoteKind::Lost, 1));
        }
        for note in found.unlogged {
            self.append_if_new(note);
        }
        for logged in found.calls {
            summary.calls.extend(self.admit(logged)?);
            self.target.write_if_due()?;
        }
        if let Some(claim) = claim {
            self.claims.push(Claim { calls: summary.calls.clone(), ..claim });
        }
        self.count(&summary);
        // The memo keeps no messages, so a log with faults is read each time.
        if !has_faults {
            self.summaries.push((memo::stamp(log), summary));
        }
        Ok(())
    }

    fn report_faults(&mut self, path: &Path, found: &Findings) {
        self.result.unreadable_lines += found.unreadable_lines;
        for (line, cause) in &found.skipped_lines {
            self.result.list(path, Some(*line), cause.clone());
        }
        if let Some(cause) = &found.failure {
            self.result.skip_file(path, cause.clone());
        }
        for warning in &found.warnings {
            self.result.warn(format!("{}: {warning}", path.display()));
        }
    }

    fn append_if_new(&mut self, note: Note) {
        if !self.books.has_id(Key::of_id(&note.id)) {
            self.append(&Line::Note(note));
        }
    }

    /// Notes each conversation whose calls cost less than its log says.
    fn check_claims(&mut self) {
        if self.claims.is_empty() {
            return;
        }
        let mut by_conversation = LabelMap::<Vec<Position>>::default();
        for &position in &self.calls {
            let (_, call) = self.books.call_at(position);
            if let Some(conversation) = call.origin.conversation {
                by_conversation.entry(conversation).or_default().push(position);
            }
        }
        let mut falling_short = HashSet::new();
        for Claim { stated, stamp, mut calls, note } in std::mem::take(&mut self.claims) {
            // The stated total includes the conversation's sub-agents, whose calls are in other logs.
            if let Some(conversation) = &note.conversation_id
                && let Some(in_all_logs) = by_conversation.get(&Label::of(conversation))
            {
                calls.extend(in_all_logs);
            }
            // The map is keyed by each call's first sighting, so that a call counts once.
            let calls: HashMap<_, _> =
                calls.iter().map(|position| self.books.call_at(*position)).collect();
            let most: Option<Usd> = calls.values().map(most_at_list_prices).sum();
            if most.is_some_and(|most| stated.to_dollars() > most.to_dollars() * ROUNDING) {
                self.unlogged.insert(Key::of_id(&note.id));
                self.append_if_new(note);
                falling_short.insert(stamp);
            }
        }
        // The memo keeps no claims, so the next import must read these logs again to find them short.
        self.summaries.retain(|(stamp, _)| !falling_short.contains(stamp));
    }

    pub(super) fn finish(mut self) -> Result<Imported, ImportError> {
        self.check_claims();
        self.target.write()?;
        let Self { unlogged, books, first_new, own_totals, copies, mut result, .. } = self;
        if self.has_read_a_log {
            self.memo.save(self.summaries, &books);
        }
        let written = distinct_calls(self.written, &books);
        result.updated = written.iter().filter(|first| **first < first_new).count() as u64;
        let mut sums = Sums::default();
        let mut counted_usd = None;
        for first in distinct_calls(self.calls, &books) {
            let (_, call) = books.call_at(first);
            sums.apply(1, &call);
            result.added += u64::from(first >= first_new);
            if call.origin.conversation.is_some_and(|id| own_totals.contains_key(&id)) {
                counted_usd = Usd::add_known(counted_usd, call.cost().least);
            }
        }
        result.own_total = (!own_totals.is_empty()).then(|| OwnTotal {
            conversations: own_totals.len() as u64,
            stated_usd: own_totals.values().copied().sum(),
            counted_usd,
        });

        let mut total = sums.totals();
        total.unattributed += unlogged.len() as u64;
        result.duplicates = copies.saturating_sub(total.calls);
        result.set_total(total);
        Ok(result)
    }

    /// Appends the call's record unless the ledger knows as much already, and gives the call's position.
    fn admit(&mut self, logged: LoggedCall) -> Result<Option<Position>, LedgerError> {
        let (mut record, has_two_ids) = self.choose_id(logged);
        let link = self.link_to_live_call(&record)?;
        if let Some(link) = &link {
            record.response_id = Some(link.response_id.clone());
        }
        let id = Key::of_id(&record.id);
        let by_id = self.books.call_with_id(id);
        let by_response = self.books.call_with_response(&record);
        let known = by_id.or(by_response);
        if let Some((_, known)) = known
            && known.is_only_imported()
        {
            known.bring_up_to_date(&mut record);
        }
        self.price(&mut record, known.map(|(_, call)| call));

        // Such a line is needed even if its counts are known, since it shows two ids to be one call.
        let joins_ids = link.is_some() || (has_two_ids && by_id != by_response);
        if let Some((first, known)) = known
            && !joins_ids
            && !Entry::of(&record).improves_on(&known)
        {
            return Ok(Some(first));
        }
        if let Some(live_id) = link.and_then(|link| link.live_id) {
            self.append(&Line::Record(Record { id: live_id, ..record.clone() }));
        }
        self.append(&Line::Record(record));
        let first = self.books.call_with_id(id).map(|(first, _)| first);
        self.written.extend(first);
        Ok(first)
    }

    /// `None` unless `record` repeats a live call to which no response id joins it.
    fn link_to_live_call(&mut self, record: &Record) -> Result<Option<Link>, LedgerError> {
        if let Some((position, call)) = self.books.call_with_response(record) {
            if !call.is_only_imported() {
                self.live_calls.mark_as_taken(position);
            }
            return Ok(None);
        }
        if self.books.has_response(&record.id) {
            return Ok(None);
        }
        self.live_calls.take(record, self.target.path(), &self.books)
    }

    /// Chooses the record's id, and says whether the record then identifies its call in two ways.
    ///
    /// A call of Codex can have two ids: one made from its counts, which the record comes with, and one
    /// made from its response id. The first is kept where possible, since a fork's replay has only that.
    fn choose_id(&self, logged: LoggedCall) -> (Record, bool) {
        let LoggedCall { mut record, id_by_response } = logged;
        let Some(id_by_response) = id_by_response else { return (record, false) };
        let has_identity = record.identity().is_some();
        let by_counts = self.books.call_with_id(Key::of_id(&record.id));
        // A call that was linked to a live one has got a response id in the ledger that its log lacks.
        let was_linked =
            !has_identity && by_counts.is_some_and(|(_, call)| !call.is_only_imported());
        // Two calls of one family can have the same counts.
        let counts_name_another_call = self.books.has_response(&record.id)
            && by_counts != self.books.call_with_response(&record)
            && !was_linked;
        // A short response id joins nothing, so the call must keep the id under which it was stored.
        let was_stored_by_response =
            !has_identity && self.books.call_with_id(Key::of_id(&id_by_response)).is_some();
        if counts_name_another_call || was_stored_by_response {
            record.id = id_by_response;
            return (record, false);
        }
        (record, has_identity)
    }

    fn append(&mut self, line: &Line) {
        match line {
            Line::Record(record) => self.target.unwritten.record(record),
            Line::Note(note) => self.target.unwritten.note(note),
            Line::Closing(_) | Line::Damaged(_) => {}
        }
        self.books.enter(line, Arrival::Read);
    }

    fn price(&mut self, record: &mut Record, known: Option<Entry>) {
        let measure = Entry::of(record).measure;
        // A stored cost never changes, whatever the prices are today.
        if let Some(known) = known
            && known.measure == measure
            && !known.is_unpriced()
            && known.cost().least.is_some()
        {
            record.set_cost(known.cost());
            return;
        }
        let Quote { cost, lack } = self.prices.quote(record);
        record.set_cost(cost);
        let has_warned = self.warned_of_unpriced.contains(&measure.provider_model);
        if has_warned || known.is_some_and(|known| !known.is_unpriced()) {
            return;
        }
        let Some(lack) = lack else { return };
        // The usual advice is to add a plan, but a plan without a model would price every model.
        let advice = match record.model() {
            Some(_) => lack.advice(record),
            None => Some("a call is unpriced: its log names no model".to_owned()),
        };
        if let Some(advice) = advice {
            self.warned_of_unpriced.insert(measure.provider_model);
            self.result.warn(advice);
        }
    }
}

impl Claim {
    /// The claim's `calls` are left for the caller to fill in.
    fn in_log(log: &Log, found: &Findings) -> Option<Self> {
        if found.own_total_has_repeats {
            return None;
        }
        let last = &found.calls.last()?.record;
        let conversation = last.conversation_id.as_ref()?;
        Some(Self {
            stated: *found.own_totals.get(conversation)?,
            stamp: memo::stamp(log),
            calls: Vec::new(),
            note: found.unlogged_note(conversation, last),
        })
    }
}

/// The most that `call` can have cost.
///
/// `None` for a call that a plan priced. The tool knows nothing of the user's plans, so then its own
/// total cannot be compared with ours.
fn most_at_list_prices(call: &Entry) -> Option<Usd> {
    let cost = call.cost();
    if cost.source == Some(CostSource::Plan) { None } else { cost.upper_bound() }
}

/// The first sighting of each call. Two of `sightings` may since have turned out to be of one call.
fn distinct_calls(mut sightings: Vec<Position>, books: &Books) -> Vec<Position> {
    for sighting in &mut sightings {
        (*sighting, _) = books.call_at(*sighting);
    }
    sightings.sort_unstable();
    sightings.dedup();
    sightings
}
