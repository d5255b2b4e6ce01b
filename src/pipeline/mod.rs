//! The one path of a call, and what it takes to answer for all calls.
//!
//! ```text
//! sighting ─ price ─ explain ─ Backend::append ─ Meter::count ─ sinks, span
//! ```
//!
//! The [`meter`] is what this process knows, and the [`backend`] what it shares with others. [`Pipeline`]
//! only carries events between them.
//!
//! Sinks, callbacks, wakers and log layers are the application's code. None of it runs while a lock of
//! ours is held.

mod admission;
mod backend;
mod background;
mod batches;
mod callbacks;
mod claim;
mod explainer;
mod health;
mod meter;
mod ongoing;
mod outlets;
mod price_lists;
mod process;
mod questions;
mod run;
mod shared_meter;
mod sink;
mod submission;
mod thresholds;
mod verdict;
mod warnings;

use std::{
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

pub(crate) use admission::{Admission, Enforcement};
use backend::{Appended, Context, Judging};
pub(crate) use backend::{BackendSettings, OthersWrites, StoreSettings};
use background::Background;
use batches::Batches;
pub(crate) use batches::{BatchNews, Extent};
pub(crate) use callbacks::Callbacks;
pub(crate) use claim::Claim;
use explainer::Explainer;
pub use health::Health;
pub(crate) use health::{Loss, Monitor};
use jiff::Timestamp;
use meter::{Effects, Ended, Meter};
use ongoing::Ongoing;
use outlets::Outlets;
pub(crate) use process::CallId;
use process::Process;
pub(crate) use questions::{Unfinished, Which};
pub(crate) use run::RunHandle;
use shared_meter::SharedMeter;
pub(crate) use sink::{RecordHook, Sink, Step, WarningHook};
pub(crate) use submission::{Submission, Subtotal};
pub use thresholds::BudgetWarning;
pub(crate) use verdict::PendingVerdict;
pub(crate) use warnings::Topic;

pub(crate) use crate::account::Increase;
use crate::{
    account::{Arrival, Budget, Layout, Rule},
    model::{Error, Note, Source, WriterId},
    plumbing::{unique_number, wait_for},
    price::Prices,
    store::Lines,
};

/// How long shutdown waits for other threads' calls even if its deadline has passed, so that a call
/// which is ending at that instant is not taken for a stuck one.
const MIN_STRAGGLER_WAIT: Duration = Duration::from_millis(50);

/// How long a call that may have crossed a watched budget waits for the ledger to tell.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Pipeline {
    pub(crate) prices: Prices,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) outlets: Arc<Outlets>,
    pub(crate) ongoing: Arc<Ongoing>,
    this: Weak<Self>,
    layout: Arc<Layout>,
    rules: Vec<Arc<Rule>>,
    budget_wait: Duration,
    holds_presumed: bool,
    meter: Arc<SharedMeter>,
    settings: BackendSettings,
    /// There is a ledger or a store, so each record is written as a line.
    keeps_lines: bool,
    has_record_hook: bool,
    /// When the downloaded price lists were last looked at.
    lists_seen_at: std::sync::Mutex<Instant>,
    /// Set before the pipeline is handed out.
    first_process: OnceLock<Process>,
    last_number: AtomicU64,
    batches: Batches,
    explainer: Explainer,
    unfinished: OnceLock<Weak<dyn Unfinished>>,
}

pub(crate) struct PipelineSettings {
    pub(crate) writer: WriterId,
    pub(crate) prices: Prices,
    pub(crate) layout: Arc<Layout>,
    pub(crate) enforcement: Enforcement,
    pub(crate) backend: BackendSettings,
    pub(crate) sinks: Vec<Box<dyn Sink>>,
    /// For the outlines of requests, in bytes.
    pub(crate) explain_memory: usize,
    pub(crate) monitor: Arc<Monitor>,
}

/// Starting, and starting again after a fork.
impl Pipeline {
    pub(crate) fn start(settings: PipelineSettings) -> Result<Arc<Self>, Error> {
        let PipelineSettings {
            writer,
            prices,
            layout,
            enforcement,
            backend,
            sinks,
            explain_memory,
            monitor,
        } = settings;
        let meter = Meter::new(Arc::clone(&layout), &enforcement.rules);
        let pipeline = Arc::new_cyclic(|this| Self {
            prices,
            has_record_hook: sinks.iter().any(|sink| sink.keeps_records()),
            outlets: Arc::new(Outlets { sinks, monitor: Arc::clone(&monitor) }),
            monitor,
            ongoing: Arc::default(),
            this: Weak::clone(this),
            layout,
            rules: enforcement.rules.into_iter().map(Arc::new).collect(),
            budget_wait: enforcement.wait,
            holds_presumed: enforcement.holds_presumed,
            meter: Arc::new(SharedMeter::new(meter)),
            lists_seen_at: Instant::now().into(),
            keeps_lines: backend.ledger.is_some() || backend.store.is_some(),
            settings: backend,
            first_process: OnceLock::new(),
            last_number: AtomicU64::new(0),
            batches: Batches::default(),
            explainer: Explainer::new(explain_memory),
            unfinished: OnceLock::new(),
        });
        let meter = Arc::downgrade(&pipeline.meter);
        pipeline.monitor.fullest.get_or_init(|| {
            Box::new(move |count| {
                let fullest =
                    |meter: Arc<SharedMeter>| meter.lock().fullest(count, Timestamp::now());
                meter.upgrade().map(fullest).unwrap_or_default()
            })
        });
        let context = pipeline.context_for(writer);
        let backend = backend::start(&pipeline.settings, &context)?;
        pipeline.first_process.get_or_init(|| Process::new(context, backend));
        pipeline.warm_prices_up();
        Ok(pipeline)
    }

    fn context_for(&self, writer: WriterId) -> Context {
        let pipeline = Weak::clone(&self.this);
        let tick = Box::new(move || {
            let pipeline = pipeline.upgrade()?;
            [pipeline.tick_meter(), pipeline.outlets.do_deferred_work(), pipeline.tick_prices()]
                .into_iter()
                .flatten()
                .min()
        });
        Context {
            writer,
            layout: Arc::clone(&self.layout),
            meter: Arc::clone(&self.meter),
            monitor: Arc::clone(&self.monitor),
            outlets: Arc::clone(&self.outlets),
            background: Background::new(tick, Arc::clone(&self.ongoing)),
        }
    }

    /// The running process's own parts. Each fork adds a link to the chain that this follows.
    fn process(&self) -> &Process {
        let pid = std::process::id();
        let mut process = self.first_process.wait();
        while process.pid != pid {
            process = process.child.get_or_init(|| Box::new(self.start_again_after_fork()));
        }
        process
    }

    /// The same for the path of every call, where a system call for the process's id would be a tenth of
    /// the cost. A child needs ids and a back end of its own only if records leave it.
    fn process_for_call(&self) -> &Process {
        if self.hands_out_records() { self.process() } else { self.first_process.wait() }
    }

    fn start_again_after_fork(&self) -> Process {
        let context = self.context_for(WriterId(unique_number()));
        let backend = backend::start(&self.settings, &context).unwrap_or_else(|error| {
            self.monitor.warn_later(Topic::Ledger, "fork", || {
                format!("{error}, so this forked process keeps its calls only in memory")
            });
            backend::in_memory(&context)
        });
        Process::new(context, backend)
    }
}

/// The path of a call.
impl Pipeline {
    pub(crate) fn next_id(&self) -> CallId {
        CallId { writer: self.process_for_call().writer, number: self.next_number() }
    }

    fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn start_run(&self, budget: Option<Budget>) -> Arc<RunHandle> {
        Arc::new(RunHandle::start(self.next_number(), budget, &self.meter))
    }

    /// Takes a call, and returns what it is known to add to the cost. The callbacks of the budgets that it
    /// crosses are added to `due`.
    pub(crate) fn submit(&self, mut call: Submission, due: &mut Callbacks) -> Subtotal {
        if let Some(verdict) = &call.verdict {
            verdict.mark_as_submitted();
        }
        if call.sighting.record.is_batch() {
            self.batches.remember(&call.sighting.record);
        }
        call.price(&self.prices, &self.monitor);
        self.explain(&mut call);
        let may_repeat_another = call.sighting.record.may_repeat_another();
        // The back end may keep the call to look for a duplicate, and the hook must run on this thread.
        let mut copies = Vec::new();
        if may_repeat_another && self.keeps_lines && self.has_record_hook {
            copies.extend(call.records().cloned());
        }

        // The back end and the totals come first, since a hook may be slow.
        let process = self.process_for_call();
        let (call, judging, effects) = self.append_and_count(process, call, may_repeat_another);
        due.append(self.carry_out(effects));
        self.monitor.notice_late_call();
        self.monitor.log_warnings();
        let Some(call) = call else {
            self.outlets.show_records(&copies);
            return Subtotal::UNKNOWN;
        };
        let added = call.subtotal();
        if self.has_record_hook {
            self.outlets.show_records(call.records());
        }
        // The back end has no room to look for a duplicate. A fetch of a call that this process knows
        // is exported for what it adds to that. Any other is most likely of a response that another
        // process has exported, and would count twice.
        if may_repeat_another
            && judging == Judging::Full
            && call.sighting.record.source != Source::Span
            && call.increases.iter().any(|increase| increase.is_new_call)
        {
            self.outlets.drop_from_export(call);
        } else {
            self.outlets.deliver(call, &process.background);
        }
        added
    }

    /// Gives the call back, unless the back end has taken it to find out what it adds.
    fn append_and_count(
        &self,
        process: &Process,
        call: Submission,
        may_repeat_another: bool,
    ) -> (Option<Submission>, Judging, Effects) {
        let mut lines = Lines::default();
        if self.keeps_lines {
            call.records().for_each(|record| lines.record(record));
        }
        let arrival = if call.may_share_id { Arrival::Read } else { Arrival::Own };
        let mut kept = Some(call);
        let mut judging = Judging::Unavailable;
        let mut effects = Effects::default();
        process.backend.append(lines, &mut |Appended { placement, judging: offered }| {
            let call = kept.as_mut()?;
            let ended = Ended { records: call.records(), arrival, runs: &call.runs, placement };
            (call.increases, effects) =
                self.meter.update(|meter| meter.count(ended, Timestamp::now));
            judging = offered;
            if may_repeat_another && judging.takes(call) { kept.take() } else { None }
        });
        (kept, judging, effects)
    }

    /// Does what the meter asks for, and returns the callbacks: the caller decides where those run.
    fn carry_out(&self, mut effects: Effects) -> Callbacks {
        effects.wake();
        if effects.is_urgent {
            self.process().backend.hurry();
        }
        if effects.has_crossings {
            self.warn_of_crossings_soon();
        }
        if effects.has_unplaced {
            self.warn_of_unplaced_calls();
        }
        if effects.awaits_report {
            let backend = &self.process().backend;
            if backend.is_nearly_caught_up() {
                wait_for(backend.catch_up(), REPORT_TIMEOUT);
            }
            effects.callbacks.append(self.meter.lock().take_kept_callbacks());
        }
        effects.callbacks
    }

    /// Lowers coverage for usage that `claimant` says was spent, and that no call accounts for.
    pub(crate) fn note_unattributed(&self, claimant: &Submission) {
        let note = Note::unattributed(self.next_id().name(), &claimant.sighting.record);
        let mut lines = Lines::default();
        lines.note(&note);
        self.process().backend.append(lines, &mut |appended| {
            self.meter.lock().count_note(&note, &claimant.runs, appended.placement);
            None
        });
        self.monitor.lose(Loss::Unattributed, 1);
    }

    /// Counts a call that a panic of ours kept from being recorded.
    pub(crate) fn lose_call(&self) {
        self.monitor.lose(Loss::Call, 1);
        self.process().backend.note_missing();
    }

    /// Whether anything will see a record whole, and not just its share of the totals.
    pub(crate) fn hands_out_records(&self) -> bool {
        self.keeps_lines || self.has_record_hook
    }

    pub(crate) fn others_writes(&self) -> OthersWrites {
        self.process().backend.others_writes()
    }

    /// Whether other machines share the budgets, so that news of a hold's end takes a moment.
    #[cfg(feature = "bedrock")]
    pub(crate) fn spans_machines(&self) -> bool {
        self.process().backend.reach() == meter::Reach::Fleet
    }
}

/// Health and shutdown.
impl Pipeline {
    pub(crate) fn health(&self) -> Health {
        let mut health = self.monitor.health();
        health.unplaced_calls = self.meter.lock().unplaced_calls();
        self.process().backend.add_health(&mut health);
        health
    }

    /// Waits, for `timeout` at most, until the calls that have ended are in the back end and the sinks.
    /// Returns how long that took, less the time for reading the ledger.
    pub(crate) fn flush(&self, timeout: Duration) -> Duration {
        let Process { backend, background, .. } = self.process();
        // A callback that shutdown sets off must have run before the process exits.
        self.meter.lock().keep_callbacks();
        self.batches.is_closed.store(true, Ordering::SeqCst);
        backend.stop_judging();
        background.run_all();
        let started = Instant::now();
        self.ongoing.wait(timeout);
        self.outlets.do_deferred_work();
        backend.close(timeout.saturating_sub(started.elapsed()));
        // The back end's last reports may have shown a threshold to be reached.
        self.warn_of_crossings();
        let waited = started.elapsed();
        let due = self.meter.lock().take_kept_callbacks();
        due.run();
        waited
    }

    /// Gives the calls that other threads are still recording their last chance, and counts the rest.
    pub(crate) fn count_stragglers(&self, timeout: Duration) {
        self.monitor.give_up_on(self.ongoing.wait(timeout.max(MIN_STRAGGLER_WAIT)) as u64);
    }
}
