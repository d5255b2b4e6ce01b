use std::{
    fmt,
    sync::{Arc, Weak},
};

use crate::{
    meter::Meter,
    totals::{Budget, BudgetStatus, Summary},
};

/// Answers what has been spent: by this process and, with a ledger, by every process that wrote to it.
///
/// It is cheap to clone. With a ledger, an answer first reads whatever of the file is still unread,
/// so the first one waits for a long history.
#[derive(Clone)]
pub struct Reader(pub(super) Arc<Meter>);

/// Keeps a budget's callback waiting.
#[must_use = "dropping this cancels the callback; keep it, or call `detach`"]
pub struct Watch {
    meter: Weak<Meter>,
    budget: Budget,
    ticket: u64,
}

impl Reader {
    /// The totals of all finished calls, by usage id.
    pub fn summary(&self) -> Summary {
        self.0.read(|books| books.snapshot())()
    }

    /// Whether finished calls are within a budget.
    pub fn check(&self, budget: &Budget) -> BudgetStatus {
        self.0.read(|books| books.check(budget))
    }

    /// Calls `callback` once, when the budget is known to be exceeded, which may be at once.
    ///
    /// It runs on the thread that finished the call. For another process's call it runs within a
    /// fifth of a second, on the thread that reads the ledger. Keep it short: set a flag, or cancel
    /// a task.
    pub fn on_exceeded(&self, budget: Budget, callback: impl FnOnce() + Send + 'static) -> Watch {
        let ticket = self.0.read_now(|books| books.watch(budget, Box::new(callback)));
        Watch { meter: Arc::downgrade(&self.0), budget, ticket }
    }
}

impl Watch {
    /// Leaves the callback waiting for as long as the layer lives.
    pub fn detach(mut self) {
        self.meter = Weak::new();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(meter) = self.meter.upgrade() {
            meter.read_now(|books| books.unwatch(&self.budget, self.ticket));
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
