//! The one path of a sighting: it is priced, written to the ledger, counted, and shown to the sinks.
//!
//! Sinks, callbacks and warnings are the application's code. None of them runs while a lock of ours
//! is held, on the thread that follows the ledger, or on a thread that only asks for totals.

mod callbacks;
mod errands;
mod health;
mod ids;
mod ledger;
mod progress;
mod sink;
mod totals;
mod verdict;

use std::{
    io, iter,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::Timestamp;

pub(crate) use callbacks::Callbacks;
use errands::Errands;
pub use health::Health;
pub(crate) use health::{Loss, Monitor};
pub(crate) use ids::{CallId, Ids};
pub(crate) use ledger::{Ledger, OthersWrites};
use progress::Progress;
pub(crate) use sink::{RecordHook, Sink, Step};
use totals::LiveTotals;
#[cfg(feature = "otel")]
pub(crate) use verdict::Verdict;
pub(crate) use verdict::{PendingVerdict, Submission};

pub(crate) use crate::account::Increase;
use crate::{
    account::{Arrival, Line},
    model::{Cost, CostSource, Name, Note, NoteKind, Record, Source, Usd},
    plumbing::{contained, lock},
    price::{Lack, Prices, Quote},
};

pub(crate) struct Pipeline {
    pub(crate) ids: Ids,
    pub(crate) prices: Prices,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) progress: Progress,
    ledger: Option<Ledger>,
    totals: Mutex<LiveTotals>,
    sinks: Vec<Box<dyn Sink>>,
    errands: Errands,
}

/// A sighting that has its cost, and a record for each further model that it bills.
struct Priced {
    submission: Submission,
    other_models: Vec<Record>,
}

impl Priced {
    fn records(&self) -> impl Iterator<Item = &Record> {
        iter::once(&self.submission.sighting.record).chain(&self.other_models)
    }

    /// The call's one span has the cost of all its models, so it needs all their gaps and bounds.
    fn widen_range_for_span(&mut self) {
        let record = &mut self.submission.sighting.record;
        let mut most = record.cost().upper_bound();
        for other in &self.other_models {
            most = most.zip(other.cost().upper_bound()).map(|(sum, more)| sum + more);
            record.cost_gaps.insert(other.cost_gaps);
        }
        record.cost_max_usd = most.filter(|_| !record.cost_gaps.is_empty());
    }
}

impl Pipeline {
    /// Starts the threads that a ledger needs.
    pub(crate) fn start(
        ids: Ids,
        prices: Prices,
        ledger: Option<Ledger>,
        sinks: Vec<Box<dyn Sink>>,
        monitor: Arc<Monitor>,
    ) -> io::Result<Arc<Self>> {
        let pipeline = Arc::new(Self {
            totals: Mutex::new(LiveTotals::new(ledger.is_some())),
            progress: Progress::default(),
            errands: Errands::default(),
            ids,
            prices,
            monitor,
            ledger,
            sinks,
        });
        if let Some(ledger) = &pipeline.ledger {
            pipeline.start_errands()?;
            pipeline.start_following(ledger)?;
        }
        Ok(pipeline)
    }

    /// Takes a call. The callbacks of the budgets that it crosses are added to `due`.
    pub(crate) fn submit(&self, submission: Submission, due: &mut Callbacks) {
        let priced = self.price(submission);
        for record in priced.records() {
            self.each_sink(|sink| sink.sighted(record));
        }
        let priced = match &self.ledger {
            Some(ledger) => self.write_call(ledger, priced),
            None => Some(priced),
        };
        if let Some(priced) = priced {
            let increases = self.count(&priced, due);
            self.deliver(priced, increases);
        }
    }

    /// Lowers coverage for usage that `claimant` says was spent, and that no call accounts for.
    pub(crate) fn note_unattributed(&self, claimant: &Record) {
        let note = Note {
            usage_id: Some(claimant.usage_id.clone()),
            conversation_id: claimant.conversation_id.clone(),
            ..Note::new(self.ids.next().name(), claimant.time, NoteKind::Unattributed, 1)
        };
        if let Some(ledger) = &self.ledger {
            self.write(ledger, [&note]);
        }
        lock(&self.totals).enter(&Line::Note(note), Arrival::Own, &mut Callbacks::default());
        self.monitor.lose(Loss::Unattributed, 1);
    }

    /// Counts a call that a panic of ours kept from being recorded.
    pub(crate) fn lose_call(&self) {
        lock(&self.totals).books.lose_records(1);
        self.monitor.lose(Loss::Call, 1);
        self.ledger.iter().for_each(Ledger::report_loss_with_next_write);
    }

    /// Waits, for `patience` at most, until the calls that have ended are in the sinks. Returns how
    /// long that took, less the time for reading the ledger.
    pub(crate) fn flush(&self, patience: Duration) -> Duration {
        let (mut waited, mut due) = (Duration::ZERO, Callbacks::default());
        let mut wait = || {
            let started = Instant::now();
            let unfinished = self.progress.wait(patience.saturating_sub(waited));
            waited += started.elapsed();
            unfinished
        };
        self.ledger.iter().for_each(Ledger::stop_following);
        let mut unfinished = wait();
        if let Some(ledger) = &self.ledger {
            self.close_ledger(ledger, &mut due);
            self.run_errands();
            unfinished = wait();
        }
        if unfinished > 0 {
            self.monitor.warn_once("unfinished", || {
                "shutdown did not wait any longer for calls that other threads were recording. A \
                 slow `on_record` hook or span processor may be holding them up"
                    .to_owned()
            });
        }
        due.run();
        waited
    }

    /// Whether anything will see a record whole, and not just its share of the totals.
    pub(crate) fn hands_out_records(&self) -> bool {
        self.ledger.is_some() || self.sinks.iter().any(|sink| sink.keeps_records())
    }

    /// A sink that panics affects neither the call nor the other sinks.
    pub(crate) fn each_sink(&self, show: impl Fn(&dyn Sink)) {
        self.sinks.iter().for_each(|sink| _ = contained(|| show(&**sink)));
    }

    fn lost_note(&self, count: u64) -> Note {
        Note::new(self.ids.next().name(), Timestamp::now(), NoteKind::Lost, count)
    }

    fn price(&self, mut submission: Submission) -> Priced {
        let sighting = &mut *submission.sighting;
        let record = &mut sighting.record;
        if record.source == Source::Replay && record.cost_usd.is_none() {
            record.set_cost(Cost::exact(Usd::ZERO, CostSource::Provider));
        }
        let parts = sighting.other_models.drain(..).zip(1..).map(|(work, part)| {
            record.other_model(Name::format(format_args!("{}.{part}", record.id)), part, work)
        });
        let mut other_models: Vec<_> = parts.collect();
        for record in iter::once(record).chain(&mut other_models) {
            let Quote { cost, lack } = self.prices.quote(record);
            record.set_cost(cost);
            lack.iter().for_each(|lack| self.explain(lack, record));
        }
        Priced { submission, other_models }
    }

    fn explain(&self, why: &Lack, record: &Record) {
        let model = record.model().filter(|_| !matches!(why, Lack::UnknownHost));
        let topic = (std::mem::discriminant(why), &record.provider, &record.server_address, model);
        self.monitor.advise_once(topic, || why.advice(record));
    }

    /// Adds to the totals, and gives what each record added. It runs none of the application's code.
    fn count(&self, priced: &Priced, due: &mut Callbacks) -> Vec<Increase> {
        let mut totals = lock(&self.totals);
        priced.records().map(|record| totals.enter_own(record, due)).collect()
    }

    /// Shows the sinks what a call added, and releases its span.
    fn deliver(&self, mut priced: Priced, increases: Vec<Increase>) {
        let timings =
            iter::once(Some(&priced.submission.sighting.timing)).chain(iter::repeat(None));
        for ((record, increase), timing) in priced.records().zip(&increases).zip(timings) {
            self.each_sink(|sink| sink.counted(record, increase, timing));
        }
        priced.widen_range_for_span();
        self.conclude(priced.submission, increases.into_iter().reduce(Increase::add));
    }
}
