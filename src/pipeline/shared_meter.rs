//! The meter behind its lock. Whatever it asks for is done after the lock is let go.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicU64, Ordering},
};

use super::{
    background::Background,
    meter::{Effects, Meter, Seq},
};
use crate::plumbing::{catch_panic, lock};

pub(crate) struct SharedMeter {
    meter: Mutex<Meter>,
    last_seq: AtomicU64,
}

impl SharedMeter {
    pub(super) fn new(meter: Meter) -> Self {
        Self { meter: Mutex::new(meter), last_seq: AtomicU64::new(0) }
    }

    /// For what has no effects, or leaves them to the next [`SharedMeter::update`].
    pub(super) fn lock(&self) -> MutexGuard<'_, Meter> {
        lock(&self.meter)
    }

    pub(super) fn update<T>(&self, event: impl FnOnce(&mut Meter) -> T) -> (T, Effects) {
        let mut meter = self.lock();
        let result = event(&mut meter);
        (result, meter.take_effects())
    }

    /// For a thread of ours, which holds no lock. Says whether the back end is to hurry.
    pub(super) fn update_in_background(
        &self,
        background: &Arc<Background>,
        event: impl FnOnce(&mut Meter),
    ) -> bool {
        let ((), mut effects) = self.update(event);
        debug_assert!(!effects.awaits_report, "only a call that ends, or a new watch, waits");
        effects.wake();
        effects.callbacks.run_elsewhere();
        if effects.has_crossings {
            background.tick_soon();
        }
        effects.is_urgent
    }

    /// To be taken before the lines are handed on, so that no report can have a line past the last.
    pub(super) fn next_seq(&self) -> Seq {
        Seq(self.last_seq.fetch_add(1, Ordering::SeqCst) + 1)
    }

    pub(super) fn last_seq(&self) -> Seq {
        Seq(self.last_seq.load(Ordering::SeqCst))
    }
}

impl Effects {
    /// Wakers are the application's code, so no lock may be held.
    pub(super) fn wake(&mut self) {
        for waker in self.wakers.drain(..) {
            catch_panic(|| waker.wake());
        }
    }
}
