use std::{
    fmt,
    sync::{Arc, Weak},
};

use jiff::Timestamp;

use crate::{
    account::{Balance, Budget, BudgetStatus, Summary, WatchId},
    pipeline::{Pipeline, Which},
    plumbing::block_on,
};

/// Answers what has been spent: by this process, or by every process that shares its ledger or its store.
///
/// It is cheap to clone. With a ledger, an answer waits until our thread has read the lines that the
/// ledger's index lacks. With a store, it waits for the store's reply, and is `partial` if none comes in
/// time. The `_async` methods wait without blocking their thread.
#[derive(Clone)]
pub struct Reader(pub(super) Arc<Pipeline>);

/// Keeps the callback of [`Reader::on_exceeded`] registered.
#[must_use = "dropping this cancels the callback; keep it, or call `detach`"]
pub struct Watch {
    pipeline: Weak<Pipeline>,
    budget: Budget,
    /// `None` if there is nothing to cancel.
    id: Option<WatchId>,
}

impl Reader {
    /// The totals of all finished calls, by usage id, with the calls in flight beside them.
    pub fn summary(&self) -> Summary {
        block_on(self.summary_async())
    }

    /// As [`Reader::summary`], without blocking the thread. It works on any runtime.
    pub async fn summary_async(&self) -> Summary {
        self.0.summary().await
    }

    /// As [`Reader::check`], without blocking the thread. It works on any runtime.
    pub async fn check_async(&self, budget: &Budget) -> BudgetStatus {
        self.0.balance(*budget, Timestamp::now(), Which::WithUsage).await.status
    }

    /// Whether finished calls, and the usage that open spans hold already, are within a budget.
    pub fn check(&self, budget: &Budget) -> BudgetStatus {
        block_on(self.check_async(budget))
    }

    /// What is spent, in flight and left of a budget. One for a day or a month is of the current one.
    ///
    /// ```
    /// use tracing_llm::{Budget, Usd};
    /// # let (_layer, telemetry) =
    /// #     tracing_llm::builder().ignore_env().build::<tracing_subscriber::Registry>()?;
    ///
    /// let cap = Usd::from_cents(5000);
    /// let balance = telemetry.reader().balance(&Budget::cost(cap).for_tag("tenant", "acme").per_month());
    /// assert_eq!(balance.remaining_usd, Some(cap));
    /// # Ok::<(), tracing_llm::Error>(())
    /// ```
    pub fn balance(&self, budget: &Budget) -> Balance {
        self.balance_at(budget, Timestamp::now())
    }

    /// As [`Reader::balance`], for the day or the month that `time` is in. Without a ledger, only the
    /// latest in which the budget had a call is known.
    pub fn balance_at(&self, budget: &Budget, time: Timestamp) -> Balance {
        block_on(self.0.balance(*budget, time, Which::All))
    }

    /// As [`Reader::balance`], without blocking the thread. It works on any runtime.
    pub async fn balance_async(&self, budget: &Budget) -> Balance {
        self.0.balance(*budget, Timestamp::now(), Which::All).await
    }

    /// Calls `callback` once, when the budget is known to be exceeded, which may be at once.
    ///
    /// Where and when it runs depends on the call that exceeds the budget:
    ///
    /// - One that this process finished: on the thread that finished it.
    /// - One that is found in the ledger, or whose span is still open: on a thread of ours, within a
    ///   fifth of a second.
    /// - Another replica's: on a thread of ours, within about a second.
    ///
    /// It never runs inside a question to the reader. If one callback keeps the next waiting for 50 ms,
    /// another thread runs the rest.
    pub fn on_exceeded(&self, budget: Budget, callback: impl FnOnce() + Send + 'static) -> Watch {
        let id = self.0.watch(budget, Box::new(callback));
        Watch { pipeline: Arc::downgrade(&self.0), budget, id: Some(id) }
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
        if let Some(id) = self.id
            && let Some(pipeline) = self.pipeline.upgrade()
        {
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
