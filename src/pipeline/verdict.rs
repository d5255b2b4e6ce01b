//! How a span learns what its sighting added to the totals.
//!
//! That can be after the span has ended: a wrapper may still complete the call, or the ledger may
//! still show it to be a duplicate. The span is held back from export until then. The *verdict* is
//! the submission itself, once it has its increases.

use std::{
    mem,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{Monitor, Submission};
use crate::plumbing::lock;

#[derive(Default)]
pub(crate) struct PendingVerdict {
    verdict: OnceLock<Submission>,
    waiters: Mutex<Vec<Waiter>>,
    is_submitted: AtomicBool,
}

type Waiter = Box<dyn FnOnce(&Submission) + Send>;

impl PendingVerdict {
    /// Whether the sighting has left the layer, so that the verdict no longer waits for a wrapper to end.
    pub(crate) fn is_due(&self) -> bool {
        self.is_given() || self.is_submitted.load(Ordering::Relaxed)
    }

    pub(crate) fn is_given(&self) -> bool {
        self.verdict.get().is_some()
    }

    /// Runs `waiter` as soon as there is a verdict, which is usually at once.
    pub(crate) fn then(&self, waiter: impl FnOnce(&Submission) + Send + 'static) {
        let mut waiters = lock(&self.waiters);
        let Some(verdict) = self.verdict.get() else { return waiters.push(Box::new(waiter)) };
        drop(waiters);
        waiter(verdict);
    }

    pub(super) fn mark_as_submitted(&self) {
        self.is_submitted.store(true, Ordering::Relaxed);
    }

    /// Runs the waiters, which run the application's span processors.
    pub(super) fn give(&self, verdict: Submission, monitor: &Monitor) {
        let verdict = self.verdict.get_or_init(|| verdict);
        let waiters = mem::take(&mut *lock(&self.waiters));
        for waiter in waiters {
            monitor.run_span_processor(|| waiter(verdict));
        }
    }
}
