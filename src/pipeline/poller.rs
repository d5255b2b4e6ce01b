//! The thread that keeps up with the ledger and with open spans, and serves async code.

use std::{
    collections::BTreeMap,
    io, mem,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
    thread::{self, Thread},
    time::Duration,
};

use futures_channel::oneshot;

use super::{Callbacks, Ledger, Pipeline};
use crate::plumbing::{contained, lock};

/// How soon a budget's callback hears of another process's spend, and a failed write is tried again.
const INTERVAL: Duration = Duration::from_millis(200);

/// How soon a call that waits for a budget tries again, unless one of our own ends first.
const WAITING_INTERVAL: Duration = Duration::from_millis(20);

type Question = Box<dyn FnOnce(&Pipeline) + Send>;

#[derive(Default)]
pub(super) struct Poller {
    is_started: AtomicBool,
    /// After shutdown, the thread only serves async code.
    is_stopped: AtomicBool,
    thread: OnceLock<Thread>,
    /// One for each future that is waiting, or was dropped since the last round.
    questions: Mutex<Vec<Question>>,
    /// The calls that wait for a budget, oldest first.
    waiting: Mutex<BTreeMap<u64, Waker>>,
    /// The thread is taking its turns at the shorter interval.
    is_hurrying: AtomicBool,
}

impl Poller {
    pub(super) fn wake(&self) {
        self.thread.get().map(Thread::unpark);
    }

    /// Says whether there were any. It runs the application's wakers, so no lock may be held.
    pub(super) fn wake_waiting_calls(&self) -> bool {
        let waiting = mem::take(&mut *lock(&self.waiting));
        for waker in waiting.values() {
            contained(|| waker.wake_by_ref());
        }
        !waiting.is_empty()
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.wake();
    }
}

impl Pipeline {
    /// Does nothing the second time.
    pub(super) fn start_polling(self: &Arc<Self>) -> io::Result<()> {
        if self.poller.is_started.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let pipeline = Arc::downgrade(self);
        let thread =
            thread::Builder::new().name("tracing-llm-ledger".to_owned()).spawn(move || {
                while let Some(pause) = pipeline.upgrade().map(|pipeline| pipeline.take_turn()) {
                    pause.map_or_else(thread::park, thread::park_timeout);
                }
            })?;
        self.poller.thread.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    /// Has the thread answer a question that may need the disk or the store.
    pub(crate) async fn answer<T: Send + 'static>(
        &self,
        question: impl Fn(&Self) -> T + Clone + Send + 'static,
    ) -> T {
        if self.has_history() || self.fleet.is_some() {
            let ((sender, answer), question) = (oneshot::channel(), question.clone());
            lock(&self.poller.questions).push(Box::new(move |pipeline| {
                if !sender.is_canceled() {
                    let _ = sender.send(question(pipeline));
                }
            }));
            self.poller.wake();
            if let Ok(answer) = answer.await {
                return answer;
            }
        }
        question(self)
    }

    /// Has a call that waits for a budget try again soon.
    pub(super) fn wake_later(self: &Arc<Self>, call: u64, waker: &Waker) {
        let waker = waker.clone();
        let earlier = lock(&self.poller.waiting).insert(call, waker);
        if self.start_polling().is_err() {
            self.poller.wake_waiting_calls();
        } else if !self.poller.is_hurrying.swap(true, Ordering::SeqCst) {
            self.poller.wake();
        }
        drop(earlier);
    }

    /// Returns how long to pause, or `None` for as long as nothing happens.
    fn take_turn(self: &Arc<Self>) -> Option<Duration> {
        let questions = mem::take(&mut *lock(&self.poller.questions));
        questions.into_iter().for_each(|question| _ = contained(|| question(self)));
        let is_stopped = self.poller.is_stopped();
        // Even after shutdown, a call may be waiting for the history to be read.
        if !is_stopped || !lock(&self.poller.waiting).is_empty() {
            let mut due = Callbacks::default();
            contained(|| self.ledger.iter().for_each(|ledger| self.keep_up(ledger, &mut due)));
            // Whatever became of that, no call may wait for it any longer.
            self.ledger.iter().for_each(|ledger| ledger.is_quick.store(true, Ordering::Release));
            contained(|| self.watch_calls_in_flight(&mut due));
            contained(|| self.watch_fleet());
            due.run_elsewhere();
        }
        if !self.poller.wake_waiting_calls() {
            self.poller.is_hurrying.store(false, Ordering::SeqCst);
            // A call may have begun to wait just now, and seen no need to wake us.
            if lock(&self.poller.waiting).is_empty() {
                return (!is_stopped).then_some(INTERVAL);
            }
        }
        Some(WAITING_INTERVAL)
    }

    fn keep_up(&self, ledger: &Ledger, due: &mut Callbacks) {
        self.retry_writes(ledger);
        let lost = lock(&ledger.outbox).take_lost();
        if lost > 0 {
            self.errands.add(move |pipeline| {
                pipeline.ledger.iter().for_each(|ledger| pipeline.count_lost(ledger, lost, None));
            });
        }
        let Some(mut history) = ledger.history.as_ref().map(lock) else { return };
        self.read(ledger, &mut history, due, |_| Ok(()));
        history.sweep(|note| lock(&ledger.outbox).pass_on(note));
        history.tidy(false);
    }
}
