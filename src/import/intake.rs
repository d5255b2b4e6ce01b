//! Compares sightings with the ledger, and appends those that tell it something.

use std::{
    collections::{HashMap, HashSet},
    ops::Add,
    path::Path,
};

use jiff::Timestamp;

use super::{
    Findings, ImportError, Imported, Log, OwnTotal,
    findings::LoggedCall,
    memo::{self, Memo, Share},
    target::Target,
};
use crate::{
    account::{
        Arrival, Books, Breakdown, Coverage, Entry, Filter, Key, Label, LabelMap, Line, Position,
        Sums,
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
    /// For the next memo, by the stamps of the logs.
    shares: Vec<(u64, Share)>,
    has_read_a_log: bool,
    /// Holds what the ledger holds, the unwritten lines included.
    books: Books,
    /// Sightings from this position on were added by this import.
    first_new: Position,
    prices: Prices,
    /// The models that were found to be unpriced.
    unpriced: HashSet<Label>,
    /// A sighting of each call that is in the logs, and of those of which they told the ledger anything.
    calls: Vec<Position>,
    with_news: Vec<Position>,
    copies: u64,
    own_totals: LabelMap<Usd>,
    claims: Vec<Claim>,
    /// Notes of spend that the logs show, and have no calls for.
    unlogged: u64,
    result: Imported,
}

/// What a log says that its conversation has cost in all.
struct Claim {
    stated: Usd,
    /// The log's, in the memo.
    stamp: u64,
    /// Those in the log, which may have begun in an earlier conversation.
    calls: Vec<Position>,
    /// For the case that the calls do not come to that much.
    note: Note,
}

impl Intake {
    /// Reads the ledger, and shows `visit` each of its records, if there is one.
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
                match line {
                    Line::Record(record) if !record.is_opening() => visit(&record),
                    _ => {}
                }
            }),
            None => Target::open_into(&mut books, path, &mut result),
        }?;
        Ok(Self {
            target,
            memo: Memo::load(path, &result),
            shares: Vec::new(),
            has_read_a_log: false,
            first_new: books.next_position(),
            books,
            prices,
            unpriced: HashSet::new(),
            calls: Vec::new(),
            with_news: Vec::new(),
            copies: 0,
            own_totals: LabelMap::default(),
            claims: Vec::new(),
            unlogged: 0,
            result,
        })
    }

    /// What an unchanged log holds. `None` if it must be read.
    pub(super) fn recall(&self, log: &Log) -> Option<Share> {
        self.memo.recall(log, &self.books)
    }

    /// `is_clean` says that the log need not be read again while it stays as it is.
    pub(super) fn take_share(&mut self, log: &Log, share: Share, is_clean: bool) {
        self.result.files += 1;
        self.result.unfinished_files += u64::from(share.is_unfinished);
        self.copies += share.copies;
        self.own_totals.extend(share.own_totals.iter().copied());
        self.calls.extend(&share.calls);
        self.shares.extend(is_clean.then(|| (memo::stamp(log), share)));
    }

    pub(super) fn take(&mut self, log: &Log, found: Findings) -> Result<(), ImportError> {
        let (result, path) = (&mut self.result, &log.path);
        let is_clean = found.unreadable_lines == 0
            && found.failure.is_none()
            && found.warnings.is_empty()
            && found.unlogged.is_empty();
        let claim = Claim::in_log(log, &found);
        self.has_read_a_log = true;
        result.unreadable_lines += found.unreadable_lines;
        for (line, cause) in found.skipped_lines {
            result.list(path, Some(line), cause);
        }
        if let Some(cause) = found.failure {
            result.skip_file(path, cause);
        }
        for warning in found.warnings {
            result.warn(format!("{}: {warning}", path.display()));
        }
        let own_totals = found.own_totals.iter().map(|(id, cost)| (Label::of(id), *cost)).collect();
        let mut share = Share {
            calls: Vec::new(),
            copies: found.copies,
            own_totals,
            is_unfinished: found.is_unfinished,
        };

        for id in found.lost_calls {
            if !self.books.has_id(Key::of_id(&id)) {
                self.append(&Line::Note(Note::new(id, Timestamp::now(), NoteKind::Lost, 1)));
            }
        }
        found.unlogged.into_iter().for_each(|note| self.add_unlogged(note));
        for logged in found.calls {
            if let Some((call, has_news)) = self.admit(logged) {
                share.calls.push(call);
                self.with_news.extend(has_news.then_some(call));
            }
            self.target.write_if_due()?;
        }
        self.claims.extend(claim.map(|claim| Claim { calls: share.calls.clone(), ..claim }));
        self.take_share(log, share, is_clean);
        Ok(())
    }

    fn add_unlogged(&mut self, note: Note) {
        self.unlogged += 1;
        if !self.books.has_id(Key::of_id(&note.id)) {
            self.append(&Line::Note(note));
        }
    }

    /// Notes each conversation whose calls cost less than its log says.
    fn weigh_claims(&mut self) {
        let claims = std::mem::take(&mut self.claims);
        let mut by_conversation = LabelMap::<Vec<Position>>::default();
        for position in self.calls.iter().filter(|_| !claims.is_empty()) {
            let conversation = self.books.call_at(*position).1.origin.conversation;
            conversation
                .into_iter()
                .for_each(|it| by_conversation.entry(it).or_default().push(*position));
        }
        let mut falling_short = HashSet::new();
        for Claim { stated, stamp, calls, note } in claims {
            let others =
                note.conversation_id.as_deref().and_then(|it| by_conversation.get(&Label::of(it)));
            let calls = calls.iter().chain(others.into_iter().flatten());
            let calls: HashMap<_, _> =
                calls.map(|position| self.books.call_at(*position)).collect();
            // The tool knows nothing of the user's plans, so then its figure is no measure of ours.
            let at_list = |call: &Entry| {
                call.cost().upper_bound().filter(|_| call.cost().source != Some(CostSource::Plan))
            };
            let most: Option<Usd> = calls.values().map(at_list).sum();
            if most.is_some_and(|most| stated.to_dollars() > most.to_dollars() * ROUNDING) {
                self.add_unlogged(note);
                falling_short.insert(stamp);
            }
        }
        // The next import must read those again, to say the same.
        self.shares.retain(|(stamp, _)| !falling_short.contains(stamp));
    }

    pub(super) fn finish(mut self) -> Result<Imported, ImportError> {
        self.weigh_claims();
        self.target.write()?;
        let Self { unlogged, books, first_new, own_totals, copies, mut result, .. } = self;
        if self.has_read_a_log {
            self.memo.save(self.shares, &books);
        }
        // Two of them may since have turned out to be of one call.
        let [calls, with_news] = [self.calls, self.with_news].map(|mut calls| {
            for call in &mut calls {
                (*call, _) = books.call_at(*call);
            }
            calls.sort_unstable();
            calls.dedup();
            calls
        });
        result.updated = with_news.partition_point(|first| *first < first_new) as u64;
        let (mut sums, mut counted_usd) = (Sums::default(), None);
        for first in calls {
            let (_, call) = books.call_at(first);
            sums.apply(1, &call);
            result.added += u64::from(first >= first_new);
            if call.origin.conversation.is_some_and(|id| own_totals.contains_key(&id)) {
                let cost = call.cost().least;
                counted_usd = cost.into_iter().chain(counted_usd).reduce(Usd::add);
            }
        }
        result.own_total = (!own_totals.is_empty()).then(|| OwnTotal {
            conversations: own_totals.len() as u64,
            stated_usd: own_totals.values().copied().sum(),
            counted_usd,
        });

        result.total = sums.totals();
        result.calls = result.total.calls;
        result.duplicates = copies.saturating_sub(result.calls);
        result.total.duplicates = result.duplicates;
        result.total.unattributed += unlogged;
        if !result.read_everything() || unlogged > 0 {
            (result.total.coverage, result.total.cost_max_usd) = (Coverage::Partial, None);
        }
        result.coverage = result.total.coverage;
        Ok(result)
    }

    /// Finds the call, and writes the record if there is news in it. Says whether there was.
    fn admit(&mut self, logged: LoggedCall) -> Option<(Position, bool)> {
        let (mut record, joins_two_names) = self.choose_id(logged);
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

        let ties_calls = joins_two_names && by_id != by_response;
        if let Some((first, known)) = known
            && !ties_calls
            && !Entry::of(&record).improves_on(&known)
        {
            return Some((first, false));
        }
        self.append(&Line::Record(record));
        let (first, _) = self.books.call_with_id(id)?;
        Some((first, true))
    }

    /// Settles the id of a call that has two, and says whether the record ties them together.
    fn choose_id(&self, logged: LoggedCall) -> (Record, bool) {
        let LoggedCall { mut record, id_by_response } = logged;
        let Some(id_by_response) = id_by_response else { return (record, false) };
        let can_tie = record.identity().is_some();
        let is_anothers = self.books.has_response(&record.id)
            && self.books.call_with_id(Key::of_id(&record.id))
                != self.books.call_with_response(&record);
        if is_anothers
            || (!can_tie && self.books.call_with_id(Key::of_id(&id_by_response)).is_some())
        {
            record.id = id_by_response;
            return (record, false);
        }
        (record, can_tie)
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
        let same = known.filter(|known| known.measure == measure && !known.is_unpriced());
        if let Some(cost) = same.map(|known| known.cost()).filter(|cost| cost.least.is_some()) {
            return record.set_cost(cost);
        }
        let Quote { cost, lack } = self.prices.quote(record);
        record.set_cost(cost);
        let is_news = !self.unpriced.contains(&measure.service)
            && known.is_none_or(|known| known.is_unpriced());
        // A plan for calls without a model would set the price of every model.
        let advice = lack.filter(|_| is_news).and_then(|lack| match record.model() {
            Some(_) => lack.advice(record),
            None => Some("a call is unpriced: its log names no model".to_owned()),
        });
        if let Some(advice) = advice {
            self.unpriced.insert(measure.service);
            self.result.warn(advice);
        }
    }
}

impl Claim {
    /// Without its calls.
    fn in_log(log: &Log, found: &Findings) -> Option<Self> {
        let last = &found.calls.last()?.record;
        let conversation = last.conversation_id.as_ref()?;
        let stated =
            *found.own_totals.get(conversation).filter(|_| !found.own_total_has_repeats)?;
        let note = Note::unattributed(found.id(("unlogged", conversation)), last);
        Some(Self { stated, stamp: memo::stamp(log), calls: Vec::new(), note })
    }
}
