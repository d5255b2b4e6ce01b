//! Where every live sighting goes: it is priced, written, deduplicated and passed on for export.

mod effect;
mod health;
mod history;
mod sighting;

use std::{
    iter,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

pub(crate) use effect::{Effect, Gap};
pub use health::Health;
pub(crate) use health::{Loss, Vitals};
pub(crate) use history::{Ledger, Mark};
pub(crate) use sighting::{Annotation, Description, Increase, Sighting, Timing, Verdict};

use crate::{
    identity::{Change, Entry},
    model::{CostSource, Name, Note, NoteKind, Record, Source, Usd},
    plumbing::{contained, lock},
    price::{Prices, Unpriced},
    totals::{Books, Crossing},
};

/// Takes what is left after deduplication.
pub(crate) trait Sink: Send + Sync {
    /// `timing` is `None` for work that a response bills to a second model.
    fn call(&self, record: &Record, effect: &Effect, timing: Option<&Timing>);
    fn chunk_gap(&self, call: &Record, gap: Duration);
    fn activity(&self, activity: &Activity<'_>);
}

/// An agent's or a tool's span that has ended.
pub(crate) struct Activity<'a> {
    pub(crate) is_tool: bool,
    pub(crate) name: Option<&'a Name>,
    pub(crate) record: &'a Record,
    pub(crate) duration: Duration,
}

pub(crate) type RecordHook = Box<dyn Fn(&Record) + Send + Sync>;

pub(crate) struct Meter {
    pub(crate) prices: Prices,
    pub(crate) vitals: Arc<Vitals>,
    pub(crate) sink: Option<Box<dyn Sink>>,
    pub(crate) ledger: Option<Ledger>,
    on_record: Option<RecordHook>,
    books: Mutex<Books>,
    /// Random, so that ids made by different processes never meet.
    instance: u64,
    /// How every id of ours begins.
    id_prefix: Name,
    ids_made: AtomicU64,
}

/// A sighting that has its id and its cost.
struct Priced {
    sighting: Box<Sighting>,
    other_models: Vec<Record>,
}

impl Priced {
    fn records(&self) -> impl Iterator<Item = &Record> {
        iter::once(&self.sighting.record).chain(&self.other_models)
    }
}

impl Meter {
    pub(crate) fn new(
        instance: u64,
        prices: Prices,
        ledger: Option<Ledger>,
        sink: Option<Box<dyn Sink>>,
        on_record: Option<RecordHook>,
        vitals: Arc<Vitals>,
    ) -> Self {
        Self {
            books: Mutex::new(Books::new(ledger.is_some())),
            instance,
            id_prefix: Name::hex(&instance.to_be_bytes()),
            ids_made: AtomicU64::new(1),
            prices,
            vitals,
            sink,
            ledger,
            on_record,
        }
    }

    /// Whether anything will see a record whole, and not just its share of the totals.
    pub(crate) fn hands_out_records(&self) -> bool {
        self.ledger.is_some() || self.on_record.is_some()
    }

    /// Returns the budget callbacks that are due, for [`call_back`].
    pub(crate) fn settle(&self, sighting: Box<Sighting>) -> Vec<Crossing> {
        let priced = self.price(sighting);
        if let Some(hook) = &self.on_record {
            contained(|| priced.records().for_each(hook));
        }
        let priced = match &self.ledger {
            Some(ledger) => self.write_call(ledger, priced),
            None => Some(priced),
        };
        priced.map(|priced| self.count(priced)).unwrap_or_default()
    }

    /// Lowers coverage for usage that `claimant` says was spent, and that no call accounts for.
    pub(crate) fn note_unattributed(&self, claimant: &Record) {
        let note = Note {
            time: claimant.time,
            usage_id: Some(claimant.usage_id.clone()),
            conversation_id: claimant.conversation_id.clone(),
            ..Note::new(self.new_id(), jiff::Timestamp::now(), NoteKind::Unattributed, 1)
        };
        lock(&self.books).take_note(&note);
        self.vitals.lose(Loss::Unattributed, 1);
        if let Some(ledger) = &self.ledger {
            self.write(ledger, [&note]);
        }
    }

    /// Counts a call that a panic of ours kept from being recorded.
    pub(crate) fn lose_call(&self) {
        lock(&self.books).gaps.lost_records += 1;
        self.vitals.lose(Loss::Call, 1);
        if let Some(ledger) = &self.ledger {
            ledger.owe_note();
        }
    }

    /// Runs `read` on books that hold the whole history, and everything written up to now.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&mut Books) -> T) -> T {
        self.catch_up();
        self.read_now(read)
    }

    /// Runs `read` on books that may still lack some history.
    pub(crate) fn read_now<T>(&self, read: impl FnOnce(&mut Books) -> T) -> T {
        let mut books = lock(&self.books);
        let (answer, crossed) = (read(&mut books), books.take_crossed());
        drop(books);
        call_back(crossed);
        answer
    }

    fn new_id(&self) -> Name {
        let number = self.ids_made.fetch_add(1, Ordering::Relaxed);
        // Without its leading zeros, an id is short enough to need no allocation.
        let zeros = number.leading_zeros() / 8;
        let id = u128::from(self.instance) << 64 | u128::from(number) << (zeros * 8);
        Name::hex(&id.to_be_bytes()[..16 - zeros as usize])
    }

    fn price(&self, mut sighting: Box<Sighting>) -> Priced {
        let Sighting { record, other_models, url_path, .. } = &mut *sighting;
        record.id = self.new_id();
        if record.source == Source::Replay && record.cost_usd.is_none() {
            record.set_cost(Usd::ZERO, CostSource::Provider);
        }
        let parts = (other_models.drain(..).zip(1..))
            .map(|((model, usage), part)| record.other_model(self.new_id(), part, model, usage));
        let mut other_models: Vec<_> = parts.collect();
        for record in iter::once(record).chain(&mut other_models) {
            if record.cost_usd.is_none() && record.may_have_been_billed() {
                match self.prices.price(record, url_path.as_deref()) {
                    Ok((cost, source)) => record.set_cost(cost, source),
                    Err(why) => self.explain_unpriced(&why, record),
                }
            }
        }
        Priced { sighting, other_models }
    }

    fn explain_unpriced(&self, why: &Unpriced, record: &Record) {
        let model = record.model().filter(|_| !matches!(why, Unpriced::UnknownHost));
        let topic = (std::mem::discriminant(why), &record.provider, &record.server_address, model);
        self.vitals.advise_once(topic, || why.advice(record));
    }

    /// Adds to the totals and exports the difference. Returns the budget callbacks that are due.
    fn count(&self, priced: Priced) -> Vec<Crossing> {
        let (mut crossed, mut increase) = (Vec::new(), None::<Increase>);
        let timings = iter::once(Some(&priced.sighting.timing)).chain(iter::repeat(None));
        for (record, timing) in priced.records().zip(timings) {
            let entry = Entry::of(record);
            let mut books = lock(&self.books);
            let mut change = books.admit_own(record, entry);
            let owner = change.after.origin.usage_id;
            let usage_id = (owner != entry.origin.usage_id).then(|| books.usage_id(owner));
            crossed.append(&mut books.take_crossed());
            drop(books);

            // Imported sightings are never exported, so to export this one is the first.
            if change.before.iter().flatten().all(Entry::is_only_imported) {
                change = Change { before: [None; 2], after: entry };
            }
            let effect = Effect::new(record, &change, usage_id);
            if let Some(sink) = &self.sink {
                sink.call(record, &effect, timing);
            }
            match &mut increase {
                Some(increase) => increase.add(&effect.increase),
                None => increase = Some(effect.increase),
            }
        }
        priced.sighting.conclude(increase);
        crossed
    }
}

pub(crate) fn call_back(crossed: Vec<Crossing>) {
    for callback in crossed {
        contained(callback);
    }
}
