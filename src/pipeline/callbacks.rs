//! Runs budgets' callbacks so that a slow one does not hold up the others.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
    vec,
};

use crate::plumbing::{catch_panic, lock};

/// How long one callback may keep the next waiting.
const TIMEOUT: Duration = Duration::from_millis(50);

pub(super) type Callback = Box<dyn FnOnce() + Send>;

/// The callbacks of the budgets that have just been crossed.
#[derive(Default)]
#[must_use = "callbacks must be run, once no lock is held"]
pub(crate) struct Callbacks(pub(super) Vec<Callback>);

type Queue = Arc<Mutex<vec::IntoIter<Callback>>>;

impl Callbacks {
    pub(super) fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    /// Runs them on this thread. Should one take long, another thread takes over the rest.
    pub(crate) fn run(self) {
        if !self.0.is_empty() {
            run_queue(&Arc::new(Mutex::new(self.0.into_iter())));
        }
    }

    /// Runs them on a thread of their own, or if the system has none to give, on this one.
    pub(super) fn run_elsewhere(self) {
        if !self.0.is_empty() {
            let queue = Arc::new(Mutex::new(self.0.into_iter()));
            if !spawn(&queue, run_queue) {
                run_queue(&queue);
            }
        }
    }
}

fn run_queue(queue: &Queue) {
    if lock(queue).len() > 1 {
        spawn(queue, take_over_if_stuck);
    }
    // In a closure, so that the lock is released before the callback runs.
    let next = || lock(queue).next();
    while let Some(callback) = next() {
        catch_panic(callback);
    }
}

/// Runs the rest of the queue, if no callback has left it for a whole [`TIMEOUT`].
fn take_over_if_stuck(queue: &Queue) {
    let mut waiting = lock(queue).len();
    while waiting > 0 {
        thread::sleep(TIMEOUT);
        let still_waiting = lock(queue).len();
        if still_waiting == waiting {
            return run_queue(queue);
        }
        waiting = still_waiting;
    }
}

fn spawn(queue: &Queue, work: fn(&Queue)) -> bool {
    let queue = Arc::clone(queue);
    thread::Builder::new()
        .name("tracing-llm-callbacks".to_owned())
        .spawn(move || work(&queue))
        .is_ok()
}
