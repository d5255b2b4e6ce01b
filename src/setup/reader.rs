use std::{
    fmt,
    sync::{Arc, Weak},
};

use crate::{
    account::{Budget, BudgetStatus, Summary, WatchId},
    pipeline::Pipeline,
};

/// Answers what has been spent: by this process and, with a ledger, by every process that wrote to it.
///
/// It is cheap to clone. With a ledger, an answer first reads whatever of the file is still unread,
/// so the first one waits for a long history.
#[derive(Clone)]
pub struct Reader(pub(super) Arc<Pipeline>);

/// Keeps a budget's callback waiting.
#[must_use = "dropping this cancels the callback; keep it, or call `detach`"]
pub struct Watch {
    pipeline: Weak<Pipeline>,
    budget: Budget,
    /// `None` if there is nothing to cancel.
    id: Option<WatchId>,
}

impl Reader {
    /// The totals of all finished calls, by usage id.
    pub fn summary(&self) -> Summary {
        self.0.summary()
    }

    /// Whether finished calls are within a budget.
    pub fn check(&self, budget: &Budget) -> BudgetStatus {
        self.0.check(budget)
    }

    /// Calls `callback` once, when the budget is known to be exceeded, which may be at once.
    ///
    /// It runs on the thread that finished the call. For a call that is found in the ledger, it runs
    /// within a fifth of a second, on a thread of its own. It never runs inside a question to the
    /// reader. If one callback keeps the next waiting for 50 ms, another thread runs the rest.
    pub fn on_exceeded(&self, budget: Budget, callback: impl FnOnce() + Send + 'static) -> Watch {
        let id = self.0.watch(budget, Box::new(callback));
        Watch { pipeline: Arc::downgrade(&self.0), budget, id }
    }
}

impl Watch {
    /// Leaves the callback waiting for as long as the layer lives.
    pub fn detach(mut self) {
        self.id = None;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((pipeline, id)) = self.pipeline.upgrade().zip(self.id) {
            pipeline.unwatch(id);
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("budget", &self.budget).finish_non_exhaustive()
    }
}
