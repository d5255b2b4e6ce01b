//! A replica's side of the store. Its own totals are kept as without one, and the store's come on top.
//!
//! ```text
//! lines ─ Queue ──┬─ sender ─▶ store ◀─ asker ─ calls under a budget
//! ledger ─ Tail ──┘    ▲
//!                   the reader's questions, after all that came before them
//! ```

mod admission;
mod asker;
mod known;
mod questions;
mod queue;
mod sender;

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

pub(super) use admission::AtStore;
use futures_channel::oneshot;
pub(super) use known::Known;
use queue::Queue;

use super::{Loss, Monitor, Topic};
use crate::{
    model::{Name, WriterId},
    plumbing::{lock, wait_for},
    store::{
        Lines,
        postgres::{Fault, Session, Store},
    },
};

/// How long a store that has failed is left alone.
const PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct FleetSettings {
    pub(crate) store: Store,
    pub(crate) writer: WriterId,
    pub(crate) service: Option<Name>,
    /// For an admission, or an answer to the reader.
    pub(crate) timeout: Duration,
}

pub(super) struct Fleet(Arc<Shared>);

type Job = Box<dyn FnOnce(&Session) -> Result<(), Fault> + Send>;

struct Shared {
    settings: FleetSettings,
    /// The outbox, if there is one.
    ledger: Option<PathBuf>,
    monitor: Arc<Monitor>,
    queue: Mutex<Queue>,
    jobs: Mutex<Vec<Job>>,
    applications: Mutex<Vec<asker::Waiting>>,
    sender: OnceLock<Thread>,
    asker: OnceLock<Thread>,
    /// Sending has failed, and has not caught up since. So the store lacks some of our spend.
    is_behind: AtomicBool,
    /// The latest admission failed, or took too long.
    cannot_admit: AtomicBool,
    /// When the watched budgets were last asked about. `None` while that is under way.
    watched_at: Mutex<Option<Instant>>,
    /// The sender is not to pause after its round.
    is_hurried: AtomicBool,
    has_shut_down: AtomicBool,
    is_dropped: AtomicBool,
}

impl Fleet {
    /// It does not wait for a connection.
    pub(super) fn start(
        settings: FleetSettings,
        ledger: Option<PathBuf>,
        has_budgets: bool,
        monitor: Arc<Monitor>,
    ) -> io::Result<Self> {
        let (queue, jobs, applications, sender, asker) = Default::default();
        let (is_behind, cannot_admit, is_hurried, has_shut_down, is_dropped) = Default::default();
        let watched_at = Mutex::new(Some(Instant::now()));
        let fleet = Self(Arc::new(Shared {
            settings,
            ledger,
            monitor,
            queue,
            jobs,
            applications,
            sender,
            asker,
            is_behind,
            cannot_admit,
            watched_at,
            is_hurried,
            has_shut_down,
            is_dropped,
        }));
        fleet.spawn("tracing-llm-store", &fleet.0.sender, sender::run)?;
        if has_budgets {
            fleet.spawn("tracing-llm-budgets", &fleet.0.asker, asker::run)?;
        }
        Ok(fleet)
    }

    fn spawn(&self, name: &str, slot: &OnceLock<Thread>, run: fn(&Shared)) -> io::Result<()> {
        let shared = Arc::clone(&self.0);
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || run(&shared))?;
        slot.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    /// Queues lines. They must not be in the ledger yet, or they could be marked as sent before they are.
    pub(super) fn send(&self, lines: Lines) {
        let mut queue = lock(&self.0.queue);
        let (records, is_queued, has_a_batch) =
            (lines.records, queue.push(lines), queue.has_a_batch());
        drop(queue);
        if has_a_batch || self.0.has_shut_down.load(SeqCst) {
            self.hurry();
        }
        if !is_queued && self.0.ledger.is_none() {
            self.0.monitor.lose(Loss::StoreRecord, records);
            self.0.monitor.warn(Topic::Store, "dropped", || {
                "records are being dropped, as too many wait for the store, so the fleet's totals will \
                 be `partial`. With a ledger, none would be lost"
                    .to_owned()
            });
        }
    }

    /// Sends what is queued now, as other replicas may be waiting for a hold to go.
    pub(super) fn hurry(&self) {
        self.0.is_hurried.store(true, SeqCst);
        self.0.sender.get().map(Thread::unpark);
    }

    /// Has the store say that a record is missing, unless the ledger will.
    pub(super) fn note_missing(&self) {
        if self.0.ledger.is_none() {
            lock(&self.0.queue).note_dropped(1);
        }
    }

    pub(super) fn unsent_records(&self) -> u64 {
        lock(&self.0.queue).records()
    }

    /// Waits for the last lines to be sent, and warns if they are not.
    pub(super) fn shut_down(&self, patience: Duration) {
        self.0.has_shut_down.store(true, SeqCst);
        let is_done = wait_for(self.submit(|_| Ok(())), patience) == Some(Ok(()));
        let unsent = self.unsent_records();
        if !is_done && unsent > 0 {
            let fate = match self.0.ledger {
                Some(_) => "They are in the ledger, and the next start sends them",
                None => {
                    "They are lost if the process ends now. With a ledger, the next start would send them"
                }
            };
            let store = &self.0.settings.store;
            let warning =
                format!("{unsent} records had not reached the store {store} at shutdown. {fate}");
            self.0.monitor.warn(Topic::Store, "unsent", || warning);
        }
    }

    /// Has the sender run `job` once the store has all lines so far. If it fails, the answer is cancelled.
    fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Session) -> Result<T, Fault> + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, answer) = oneshot::channel();
        lock(&self.0.jobs).push(Box::new(move |session| match sender.is_canceled() {
            true => Ok(()),
            false => job(session).map(|answer| drop(sender.send(answer))),
        }));
        self.hurry();
        answer
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.0.is_dropped.store(true, SeqCst);
        self.0.sender.get().into_iter().chain(self.0.asker.get()).for_each(Thread::unpark);
    }
}

impl Shared {
    fn connect(&self) -> Result<Session, Fault> {
        let FleetSettings { store, writer, service, .. } = &self.settings;
        let session = Session::for_replica(store)?;
        session.join(*writer, service.as_deref(), self.ledger.as_deref())?;
        Ok(session)
    }

    fn warn_of_outage(&self, fault: &Fault) {
        self.monitor.warn(Topic::Store, "outage", || {
            let waits = if self.ledger.is_some() { "the ledger" } else { "a bounded queue" };
            format!(
                "{}. Calls carry on, and their records wait in {waits}",
                self.settings.store.error(fault)
            )
        });
    }
}
