//! A thread for the exports and warnings that come of reading the ledger. They run the
//! application's span processors and log layers, which may block, panic or ask for totals.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex, OnceLock},
    thread::{self, Thread},
};

use super::Pipeline;
use crate::plumbing::{contained, lock};

type Errand = Box<dyn FnOnce(&Pipeline) + Send>;

/// The queues are bounded by their users: a warning is given once, and only so many calls may wait.
#[derive(Default)]
pub(super) struct Errands {
    queue: Mutex<VecDeque<Errand>>,
    /// Those that record calls, and so may add to the other queue or work it off.
    long_queue: Mutex<VecDeque<Errand>>,
    thread: OnceLock<Thread>,
}

impl Errands {
    pub(super) fn add(&self, errand: impl FnOnce(&Pipeline) + Send + 'static) {
        lock(&self.queue).push_back(Box::new(errand));
        self.thread.get().map(Thread::unpark);
    }

    pub(super) fn add_long(&self, errand: impl FnOnce(&Pipeline) + Send + 'static) {
        lock(&self.long_queue).push_back(Box::new(errand));
        self.thread.get().map(Thread::unpark);
    }
}

impl Drop for Errands {
    fn drop(&mut self) {
        self.thread.get().map(Thread::unpark);
    }
}

impl Pipeline {
    pub(super) fn start_errands(self: &Arc<Self>) -> io::Result<()> {
        let pipeline = Arc::downgrade(self);
        let thread =
            thread::Builder::new().name("tracing-llm-export".to_owned()).spawn(move || {
                while pipeline.upgrade().map(|pipeline| pipeline.run_errands()).is_some() {
                    thread::park();
                }
            })?;
        self.errands.thread.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    pub(super) fn run_errands(&self) {
        while self.run_one_errand() || self.run_next(&self.errands.long_queue) {}
    }

    /// Says whether there was one.
    pub(super) fn run_one_errand(&self) -> bool {
        self.run_next(&self.errands.queue)
    }

    fn run_next(&self, queue: &Mutex<VecDeque<Errand>>) -> bool {
        // From before an errand leaves the queue, so that shutdown finds it here or there.
        let _at_work = self.progress.begin();
        let errand = lock(queue).pop_front();
        errand.map(|errand| contained(|| errand(self))).is_some()
    }
}
