//! Compares sightings with the ledger, and appends those that tell it something.

use std::{
    collections::{HashMap, HashSet},
    io,
    ops::Add,
    path::Path,
};

use super::{
    Findings, ImportError, Imported, OwnTotal,
    findings::{LoggedCall, raise},
};
use crate::{
    identity::{Entry, Index, Key, Label, LabelMap, Position},
    ledger::{self, Follower, LedgerError, Line, Writer},
    model::{Note, NoteKind, Record, Usage, Usd},
    price::Prices,
    totals::{Coverage, Tally},
};

/// Lines are appended, whole and in one write, once there are this many bytes of them.
const BATCH_BYTES: usize = 64 << 10;

pub(super) struct Intake {
    writer: Writer,
    unwritten: Vec<u8>,
    /// Holds what the ledger holds, the unwritten lines included.
    index: Index,
    notes: HashSet<Key>,
    prices: Prices,
    /// The models that were found to be unpriced.
    unpriced: HashSet<Label>,
    /// The calls that are in the logs.
    calls: HashMap<Position, News>,
    copies: u64,
    own_totals: LabelMap<Usd>,
    result: Imported,
}

/// What the logs told the ledger about a call, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    None,
    More,
    NewCall,
}

impl Intake {
    /// Reads the ledger, and shows `visit` each of its records.
    pub(super) fn open(
        path: &Path,
        prices: Prices,
        mut result: Imported,
        mut visit: impl FnMut(&Record),
    ) -> Result<Self, LedgerError> {
        let writer = Writer::open(path)?;
        let (mut index, mut notes, mut damaged) = (Index::unbounded(), HashSet::new(), 0_u64);
        Follower::new(writer.path().to_owned()).read_new(|_, line, _| match line {
            Line::Record(record) => {
                visit(&record);
                index.admit(&record, Entry::of(&record));
            }
            Line::Note(note) => _ = notes.insert(Key::of_id(&note.id)),
            Line::NoSpend => {}
            Line::Damaged(_) => damaged += 1,
        })?;
        if damaged > 0 {
            // With the arguments the wrong way round, this is somebody's log.
            if index.calls().next().is_none() && notes.is_empty() {
                return Err(LedgerError::new(
                    path,
                    io::Error::other("none of its lines is a record"),
                ));
            }
            result.warn(format!("{}: damaged lines in the ledger: {damaged}", path.display()));
        }
        Ok(Self {
            writer,
            unwritten: Vec::new(),
            index,
            notes,
            prices,
            unpriced: HashSet::new(),
            calls: HashMap::new(),
            copies: 0,
            own_totals: LabelMap::default(),
            result,
        })
    }

    pub(super) fn take(&mut self, path: &Path, found: Findings) -> Result<(), ImportError> {
        let result = &mut self.result;
        result.files += 1;
        result.unfinished_files += u64::from(found.is_unfinished);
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
        self.copies += found.copies;
        self.own_totals.extend(found.own_totals.iter().map(|(id, cost)| (Label::of(id), *cost)));

        for id in found.lost_calls.into_iter().filter(|id| self.notes.insert(Key::of_id(id))) {
            ledger::encode(
                &Note::new(id, jiff::Timestamp::now(), NoteKind::Lost, 1),
                &mut self.unwritten,
            );
        }
        for sighting in found.calls {
            if let Some((position, news)) = self.admit(sighting) {
                let held = self.calls.entry(position).or_insert(news);
                *held = news.max(*held);
            }
            if self.unwritten.len() >= BATCH_BYTES {
                self.write()?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Imported, ImportError> {
        self.write()?;
        let Self { index, calls, own_totals, copies, mut result, .. } = self;
        let (mut tally, mut counted_usd) = (Tally::default(), None);
        for (position, news) in calls {
            let Some(call) = index.at(position) else { continue };
            tally.add(call);
            result.added += u64::from(news == News::NewCall);
            result.updated += u64::from(news == News::More);
            if call.origin.conversation.is_some_and(|id| own_totals.contains_key(&id)) {
                let cost = call.cost().map(|(cost, _)| cost);
                counted_usd = cost.into_iter().chain(counted_usd).reduce(Usd::add);
            }
        }
        result.own_total = (!own_totals.is_empty()).then(|| OwnTotal {
            conversations: own_totals.len() as u64,
            stated_usd: own_totals.values().copied().sum(),
            counted_usd,
        });

        result.total = tally.totals();
        result.calls = result.total.calls;
        result.duplicates = copies.saturating_sub(result.calls);
        result.total.duplicates = result.duplicates;
        if !result.read_everything() {
            result.total.coverage = Coverage::Partial;
        }
        result.coverage = result.total.coverage;
        Ok(result)
    }

    /// Finds the call, and writes the sighting if there is news in it.
    fn admit(&mut self, sighting: LoggedCall) -> Option<(Position, News)> {
        let (mut record, joins_two_names) = self.choose_id(sighting);
        let matches = self.index.matches(&record);
        let position = matches.by_id.or(matches.by_response);
        let known = position.and_then(|position| self.index.at(position)).copied();
        if let Some(known) = known.filter(Entry::is_only_imported) {
            raise(&mut record, known.measure.state, &Usage::from_counts(known.counts()));
        }
        self.price(&mut record, known);

        let entry = Entry::of(&record);
        let news = match known {
            None => News::NewCall,
            Some(known) if entry.improves_on(&known) => News::More,
            Some(_) if joins_two_names && matches.by_id != matches.by_response => News::More,
            Some(_) => return Some((position?, News::None)),
        };
        ledger::encode(&record, &mut self.unwritten);
        self.index.admit(&record, entry);
        Some((self.index.get(&record.id)?.0, news))
    }

    /// Settles the id of a call that has two, and says whether the record ties them together.
    fn choose_id(&self, sighting: LoggedCall) -> (Record, bool) {
        let LoggedCall { mut record, id_by_response } = sighting;
        let Some(id_by_response) = id_by_response else { return (record, false) };
        let (matches, can_tie) = (self.index.matches(&record), Key::of_response(&record).is_some());
        let is_anothers = matches.id_has_response && matches.by_id != matches.by_response;
        if is_anothers || (!can_tie && self.index.get(&id_by_response).is_some()) {
            record.id = id_by_response;
            return (record, false);
        }
        (record, can_tie)
    }

    fn price(&mut self, record: &mut Record, known: Option<Entry>) {
        let measure = Entry::of(record).measure;
        // A stored cost never changes, whatever the prices are today.
        let same = known.filter(|known| known.measure == measure && !known.is_unpriced());
        if let Some((cost, source)) = same.and_then(|known| known.cost()) {
            record.set_cost(cost, source);
        } else if record.cost_usd.is_none() {
            match self.prices.price(record, None) {
                Ok((cost, source)) => record.set_cost(cost, source),
                Err(_) if self.unpriced.contains(&measure.service) => {}
                Err(_) if known.is_some_and(|known| !known.is_unpriced()) => {}
                Err(why) => {
                    // A plan for calls without a model would set the price of every model.
                    let advice = match record.model() {
                        Some(_) => why.advice(record),
                        None => Some("a call is unpriced: its log names no model".to_owned()),
                    };
                    if let Some(advice) = advice {
                        self.unpriced.insert(measure.service);
                        self.result.warn(advice);
                    }
                }
            }
        }
    }

    fn write(&mut self) -> Result<(), LedgerError> {
        if !self.unwritten.is_empty() {
            let written = self.writer.append(&self.unwritten);
            written.map_err(|error| LedgerError::new(self.writer.path(), error))?;
            self.unwritten.clear();
        }
        Ok(())
    }
}
