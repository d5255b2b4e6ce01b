//! How a span learns what its sighting added to the totals.
//!
//! That can be after the span has ended: a wrapper may still complete the call, or the ledger may
//! still show it to be a duplicate. The span is held back from export until then.

use std::{
    borrow::{Borrow, BorrowMut},
    mem,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{Monitor, RunHandle};
use crate::{account::Increase, model::Sighting, plumbing::lock};

/// A sighting on its way to the totals.
pub(crate) struct Submission {
    /// Boxed, since it is large and changes hands many times.
    pub(crate) sighting: Box<Sighting>,
    /// Its node's place in the order of opening.
    pub(crate) number: u64,
    /// Another sighting of the call may come with the same id.
    pub(crate) may_share_id: bool,
    /// The runs that it is beneath.
    pub(crate) runs: Vec<Arc<RunHandle>>,
    /// Present if a span may be waiting.
    pub(crate) verdict: Option<Arc<PendingVerdict>>,
}

pub(crate) struct Verdict {
    pub(crate) sighting: Box<Sighting>,
    /// `None` if the sighting was no call of its own.
    pub(crate) increase: Option<Increase>,
}

#[derive(Default)]
pub(crate) struct PendingVerdict {
    verdict: OnceLock<Verdict>,
    waiters: Mutex<Vec<Waiter>>,
    is_submitted: AtomicBool,
}

type Waiter = Box<dyn FnOnce(&Verdict) + Send>;

impl PendingVerdict {
    /// Whether it waits for no span any more.
    pub(crate) fn is_due(&self) -> bool {
        self.is_given() || self.is_submitted.load(Ordering::Relaxed)
    }

    pub(crate) fn is_given(&self) -> bool {
        self.verdict.get().is_some()
    }

    /// Runs `waiter` as soon as there is a verdict, which is usually at once.
    pub(crate) fn then(&self, waiter: impl FnOnce(&Verdict) + Send + 'static) {
        let mut waiters = lock(&self.waiters);
        let Some(verdict) = self.verdict.get() else { return waiters.push(Box::new(waiter)) };
        drop(waiters);
        waiter(verdict);
    }

    pub(super) fn mark_as_submitted(&self) {
        self.is_submitted.store(true, Ordering::Relaxed);
    }

    /// Runs the waiters, which run the application's span processors.
    pub(super) fn give(&self, verdict: Verdict, monitor: &Monitor) {
        let verdict = self.verdict.get_or_init(|| verdict);
        let waiters = mem::take(&mut *lock(&self.waiters));
        for waiter in waiters {
            monitor.run_span_processor(|| waiter(verdict));
        }
    }
}

impl Borrow<Sighting> for Submission {
    fn borrow(&self) -> &Sighting {
        &self.sighting
    }
}

impl BorrowMut<Sighting> for Submission {
    fn borrow_mut(&mut self) -> &mut Sighting {
        &mut self.sighting
    }
}
