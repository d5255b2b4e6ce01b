//! Tries a request again, for as long as that can help.
//!
//! One thread of the SDK's sends through each [`Sender`], and sleeps here between tries. Meanwhile
//! spans queue up behind it, and the SDK goes on summing metrics, so a wait loses nothing. Only
//! shutdown comes from another thread, to cut a long back-off short.

use std::{
    mem,
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use super::{
    fault::{Failure, Rejection, Retry},
    fork::Origin,
    link::Link,
    request::Request,
};
use crate::{
    pipeline::{Monitor, Topic},
    plumbing::{lock, unique_number},
};

/// How many tries a request gets before its failure counts as persistent, and is warned of. They
/// take under a second of back-off. At shutdown, a request gets no more than these.
const QUICK_TRIES: u32 = 4;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(10);

/// The longest that a receiver can have us wait at a time.
const MAX_PAUSE: Duration = Duration::from_secs(300);

pub(super) struct Sender {
    pub(super) link: Link,
    pub(super) monitor: Arc<Monitor>,
    pub(super) origin: Origin,
    /// The receiver wants no request before this.
    not_before: Mutex<Instant>,
    is_shutting_down: Mutex<bool>,
    shutdown_began: Condvar,
}

impl Sender {
    pub(super) fn new(link: Link, monitor: Arc<Monitor>) -> Self {
        Self {
            link,
            monitor,
            origin: Origin::here(),
            not_before: Mutex::new(Instant::now()),
            is_shutting_down: Mutex::new(false),
            shutdown_began: Condvar::new(),
        }
    }

    /// Sends a request until it is taken or given up.
    ///
    /// A failure is persistent once the quick tries are over, or at once if it is a timeout or OTLP
    /// allows no retry. It is then warned of, and `is_worth_keeping` decides whether to go on.
    pub(super) fn send(
        &self,
        request: &Request,
        mut is_worth_keeping: impl FnMut(&Rejection) -> bool,
    ) -> Result<(), Rejection> {
        let mut tries = 0;
        loop {
            let not_before = *lock(&self.not_before);
            thread::sleep(not_before.saturating_duration_since(Instant::now()));
            let was_shutting_down = *lock(&self.is_shutting_down);
            let Err(rejection) = self.link.send(request) else { return Ok(()) };
            tries += 1;
            if let Retry::After(pause) = rejection.retry {
                *lock(&self.not_before) = Instant::now() + pause.min(MAX_PAUSE);
            }

            let is_persistent = tries >= QUICK_TRIES
                || rejection.retry == Retry::Never
                || rejection.failure == Failure::TimedOut;
            if is_persistent {
                self.warn_of(&rejection);
                let is_last_try = was_shutting_down && tries >= QUICK_TRIES;
                if !is_worth_keeping(&rejection) || is_last_try {
                    return Err(rejection);
                }
            }
            let wait = backoff(tries, unique_number());
            if was_shutting_down {
                thread::sleep(wait);
            } else {
                self.sleep_until_shutdown(wait);
            }
        }
    }

    /// From now on a request gets only its quick tries, or one more if it has had those.
    pub(super) fn begin_shutdown(&self) {
        *lock(&self.is_shutting_down) = true;
        self.shutdown_began.notify_all();
    }

    fn sleep_until_shutdown(&self, at_most: Duration) {
        let state = lock(&self.is_shutting_down);
        drop(self.shutdown_began.wait_timeout_while(state, at_most, |has_begun| !*has_begun));
    }

    /// Warns once for each kind of failure, and not for each signal, since a dead collector fails
    /// both in the same way.
    fn warn_of(&self, rejection: &Rejection) {
        let destination = &self.link.destination;
        let is_of_one_signal = matches!(rejection.failure, Failure::Unsupported(_));
        let signal = is_of_one_signal.then_some(destination.signal);
        // A failure that drops data must not be hidden by an earlier one that only delayed it.
        let kind = (mem::discriminant(&rejection.failure), rejection.retry == Retry::Never, signal);
        self.monitor.warn(Topic::Export, kind, || {
            destination.error(rejection.explain(destination)).to_string()
        });
    }
}

/// The wait after so many tries. It doubles with each, and `random` takes up to half of it off, so
/// that replicas which lost their collector together do not come back together.
fn backoff(tries: u32, random: u64) -> Duration {
    let doubled = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(tries.saturating_sub(1)));
    let share = 1.0 - 0.5 * (random as f64 / u64::MAX as f64);
    doubled.min(MAX_BACKOFF).mul_f64(share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_its_limit_and_jitter_takes_up_to_half() {
        let milliseconds = |tries, random| (backoff(tries, random).as_secs_f64() * 1e3).round();
        assert_eq!([1, 2, 3, 7].map(|tries| milliseconds(tries, 0)), [100., 200., 400., 6400.]);
        assert_eq!([8, u32::MAX].map(|tries| milliseconds(tries, 0)), [10_000., 10_000.]);
        assert_eq!([u64::MAX / 2, u64::MAX].map(|random| milliseconds(3, random)), [300., 200.]);
    }
}
