//! The one path of a sighting: it is priced, written to the ledger, counted, and shown to the sinks.
//!
//! Sinks, callbacks and warnings are the application's code. None of them runs while a lock of ours
//! is held, on the thread that follows the ledger, or on a thread that only asks for totals.

mod admission;
mod batches;
mod callbacks;
mod claim;
mod errands;
#[cfg_attr(not(feature = "postgres"), path = "no_fleet.rs")]
mod fleet;
mod following;
mod health;
mod holds;
mod ids;
mod ledger;
mod poller;
mod progress;
mod questions;
mod run;
mod sink;
mod totals;
mod verdict;
mod warnings;
mod watching;

use std::{
    io, iter,
    sync::{Arc, Mutex, OnceLock, Weak, atomic::Ordering},
    time::{Duration, Instant},
};

use batches::Batches;
pub(crate) use batches::{BatchNews, Extent};
pub(crate) use callbacks::Callbacks;
pub(crate) use claim::{Claim, Enforcement};
use errands::Errands;
use fleet::Fleet;
pub(crate) use fleet::FleetSettings;
pub use health::Health;
pub(crate) use health::{Loss, Monitor};
use holds::Released;
pub(crate) use ids::{CallId, Ids};
use ledger::Written;
pub(crate) use ledger::{Ledger, OthersWrites};
use poller::Poller;
use progress::Progress;
pub(crate) use questions::{Unfinished, Which};
pub(crate) use run::RunBooks;
pub(crate) use sink::{RecordHook, Sink, Step};
use totals::LiveTotals;
pub(crate) use verdict::{PendingVerdict, Submission, Verdict};
pub(crate) use warnings::Topic;

pub(crate) use crate::account::Increase;
use crate::{
    account::{Arrival, Layout},
    model::{Cost, CostSource, Name, Note, Record, Sighting, Source, State, Usd},
    plumbing::{contained, lock},
    price::{Lack, Prices, Quote},
};

/// Even with the deadline spent, a call that is ending at that instant is not taken for a stuck one.
const LAST_CHANCE: Duration = Duration::from_millis(50);

pub(crate) struct Pipeline {
    pub(crate) ids: Ids,
    pub(crate) prices: Prices,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) progress: Progress,
    layout: Arc<Layout>,
    enforcement: Enforcement,
    ledger: Option<Ledger>,
    fleet: Option<Fleet>,
    totals: Mutex<LiveTotals>,
    sinks: Vec<Box<dyn Sink>>,
    batches: Batches,
    errands: Errands,
    poller: Poller,
    unfinished: OnceLock<Weak<dyn Unfinished>>,
}

/// A sighting that has its cost, and a record for each further model that it bills.
struct Priced {
    submission: Submission,
    other_models: Vec<Record>,
    /// Present once it has been counted, if it held part of a budget.
    released: Option<Released>,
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
    /// Starts the threads that a ledger and a store need.
    pub(crate) fn start(
        ids: Ids,
        prices: Prices,
        (layout, enforcement): (Arc<Layout>, Enforcement),
        (ledger, fleet): (Option<Ledger>, Option<FleetSettings>),
        sinks: Vec<Box<dyn Sink>>,
        monitor: Arc<Monitor>,
    ) -> io::Result<Arc<Self>> {
        let outbox = ledger.as_ref().filter(|it| it.history.is_some()).map(|it| it.path.clone());
        let has_budgets = !enforcement.rules.is_empty();
        let fleet = fleet
            .map(|it| Fleet::start(it, outbox, has_budgets, Arc::clone(&monitor)))
            .transpose()?;
        let pipeline = Arc::new(Self {
            totals: Mutex::new(LiveTotals::new(
                &layout,
                ledger.as_ref().is_some_and(|it| it.history.is_some()),
            )),
            progress: Progress::default(),
            batches: Batches::default(),
            errands: Errands::default(),
            poller: Poller::default(),
            unfinished: OnceLock::new(),
            ids,
            prices,
            monitor,
            layout,
            enforcement,
            ledger,
            fleet,
            sinks,
        });
        if pipeline.keeps_lines() {
            pipeline.start_polling()?;
            pipeline.start_errands()?;
        }
        if let Some(ledger) = &pipeline.ledger {
            pipeline.review_opening_of(ledger);
        }
        Ok(pipeline)
    }

    /// Takes a call. The callbacks of the budgets that it crosses are added to `due`.
    pub(crate) fn submit(&self, submission: Submission, due: &mut Callbacks) {
        submission.verdict.iter().for_each(|it| it.is_submitted.store(true, Ordering::Relaxed));
        if submission.sighting.record.is_batch() {
            self.remember_batch(&submission.sighting.record);
        }
        let mut priced = self.price(submission);
        // The store, the ledger and the totals come first, since a hook may be slow.
        let lines = self.queue_for_store(|lines| priced.records().for_each(|it| lines.record(it)));
        let written = match &self.ledger {
            Some(ledger) => self.write_call(ledger, priced, lines, due),
            None => {
                let increases = self.count(&mut priced, true, due);
                self.after_release(priced.released.take());
                Written::Counted(priced, Some(increases))
            }
        };
        self.monitor.notice_late_call();
        self.monitor.log_warnings();
        let show = |record: &Record| self.each_sink(|sink| sink.sighted(record));
        match written {
            Written::Waiting(records) => records.iter().for_each(show),
            Written::Counted(priced, increases) => {
                priced.records().for_each(show);
                match increases {
                    Some(increases) => self.deliver(priced, increases),
                    None => {
                        self.monitor.lose(Loss::MetricExport, 1);
                        self.conclude(priced.submission, None);
                    }
                }
            }
        }
    }

    /// Lowers coverage for usage that `claimant` says was spent, and that no call accounts for.
    pub(crate) fn note_unattributed(&self, claimant: &Submission) {
        let note = Note::unattributed(self.ids.next().name(), &claimant.sighting.record);
        claimant.runs.iter().for_each(|run| run.enter_note(&note));
        if !self.write(|lines| lines.note(&note)) {
            lock(&self.totals).enter_note(note);
        }
        self.monitor.lose(Loss::Unattributed, 1);
    }

    /// Counts a call that a panic of ours kept from being recorded.
    pub(crate) fn lose_call(&self) {
        self.monitor.lose(Loss::Call, 1);
        self.fleet.iter().for_each(Fleet::note_missing);
        if let Some(ledger) = &self.ledger {
            lock(&ledger.outbox).note_missing(1);
        }
        if !self.has_history() {
            lock(&self.totals).books.tally.lose_records(1);
        }
    }

    pub(crate) fn health(&self) -> Health {
        let mut health = self.monitor.health();
        health.lost_records +=
            self.ledger.as_ref().map_or(0, |it| lock(&it.outbox).queued_records());
        health.unsent_records = self.fleet.as_ref().map_or(0, Fleet::unsent_records);
        health
    }

    /// Waits, for `patience` at most, until the calls that have ended are in the ledger, the store and the sinks.
    /// Returns how long that took, less the time for reading the ledger.
    pub(crate) fn flush(&self, patience: Duration) -> Duration {
        let (mut waited, mut due) = (Duration::ZERO, Callbacks::default());
        let mut timed = |wait: &mut dyn FnMut(Duration)| {
            let started = Instant::now();
            wait(patience.saturating_sub(waited));
            waited += started.elapsed();
        };
        self.poller.stop();
        self.run_errands();
        timed(&mut |patience| _ = self.progress.wait(patience));
        if let Some(ledger) = &self.ledger {
            if ledger.undelivered.load(Ordering::SeqCst) > 0 {
                self.ask(&mut due, |_| Ok(()));
            }
            timed(&mut |patience| self.close_outbox(ledger, patience, &mut due));
            self.run_errands();
            timed(&mut |patience| _ = self.progress.wait(patience));
            self.close_history(ledger, &mut due);
        }
        if let Some(fleet) = &self.fleet {
            timed(&mut |patience| fleet.shut_down(patience));
        }
        due.run();
        waited
    }

    /// Gives the calls that other threads are still recording their last chance, and counts the rest.
    pub(crate) fn count_stragglers(&self, patience: Duration) {
        self.monitor.give_up_on(self.progress.wait(patience.max(LAST_CHANCE)) as u64);
    }

    /// Whether anything will see a record whole, and not just its share of the totals.
    pub(crate) fn hands_out_records(&self) -> bool {
        self.keeps_lines() || self.sinks.iter().any(|sink| sink.keeps_records())
    }

    fn keeps_lines(&self) -> bool {
        self.ledger.is_some() || self.fleet.is_some()
    }

    /// A sink that panics affects neither the call nor the other sinks.
    pub(crate) fn each_sink(&self, show: impl Fn(&dyn Sink)) {
        self.sinks.iter().for_each(|sink| _ = contained(|| show(&**sink)));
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
        let is_open_ended =
            sighting.record.state != State::Measured && sighting.record.may_have_been_billed();
        if let Some(bounds) = sighting.bounds.filter(|_| is_open_ended) {
            sighting.record.hold = Some(self.prices.hold(&sighting.record, Some(bounds)).0);
        }
        Priced { submission, other_models, released: None }
    }

    fn explain(&self, why: &Lack, record: &Record) {
        let model = record.model().filter(|_| !matches!(why, Lack::UnknownHost));
        let subject =
            (std::mem::discriminant(why), &record.provider, &record.server_address, model);
        self.monitor.warn(Topic::Prices, subject, || why.advice(record));
    }

    /// Gives what each record adds to this process's calls, and adds it to the totals if it
    /// `counts_here`, as opposed to in a history. It runs none of the application's code.
    fn count(&self, priced: &mut Priced, counts_here: bool, due: &mut Callbacks) -> Vec<Increase> {
        let arrival = if priced.submission.may_share_id { Arrival::Read } else { Arrival::Own };
        let mut totals = lock(&self.totals);
        let enter = |record| {
            let increase = totals.enter(record, arrival, counts_here, due);
            priced.submission.runs.iter().for_each(|run| run.enter(record, arrival, &increase));
            increase
        };
        let increases = priced.records().map(enter).collect();
        // Under the same lock, so that the call is never missing from both the holds and the spend.
        priced.released = totals.holds.release(&priced.submission.sighting.record.id);
        increases
    }

    /// Shows the sinks what a call added, and releases its span.
    fn deliver(&self, mut priced: Priced, increases: Vec<Increase>) {
        let Sighting { record, timing, .. } = &*priced.submission.sighting;
        let timings = iter::once(record.duration_ms.map(|_| timing)).chain(iter::repeat(None));
        for ((record, increase), timing) in priced.records().zip(&increases).zip(timings) {
            self.each_sink(|sink| sink.counted(record, increase, timing));
        }
        priced.widen_range_for_span();
        self.conclude(priced.submission, increases.into_iter().reduce(Increase::add));
    }
}
