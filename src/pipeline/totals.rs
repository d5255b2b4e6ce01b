//! The running totals of a live process, and the questions that they answer.

use super::{Callbacks, Pipeline, callbacks::Callback};
use crate::{
    account::{
        Arrival, Books, Breakdown, Budget, BudgetStatus, Increase, Line, Spending, Summary,
        WatchId, Watches,
    },
    model::Record,
    plumbing::lock,
};

/// Further usage ids share a group. Without a ledger, budgets remember as many scopes of each kind.
const MAX_GROUPS: usize = 16_384;

pub(super) struct LiveTotals {
    pub(super) books: Books,
    spending: Spending,
    watches: Watches<Callback>,
}

impl LiveTotals {
    /// With a ledger everything is remembered. Without one, memory is bounded.
    pub(super) fn new(has_ledger: bool) -> Self {
        let groups = Breakdown::by_usage_id(MAX_GROUPS);
        Self {
            books: if has_ledger { Books::new(groups) } else { Books::bounded(groups) },
            spending: Spending::new(if has_ledger { usize::MAX } else { MAX_GROUPS }),
            watches: Watches::default(),
        }
    }

    pub(super) fn enter(&mut self, line: &Line, arrival: Arrival, due: &mut Callbacks) {
        self.books.enter(line, arrival);
        if let Line::Note(note) = line {
            self.spending.take_note(note);
        }
        self.update_budgets(due);
    }

    pub(super) fn enter_own(&mut self, record: &Record, due: &mut Callbacks) -> Increase {
        let call = self.books.enter_record(record, Arrival::Own);
        self.update_budgets(due);
        let usage_id = match call.has_usage_id(&record.usage_id) {
            true => record.usage_id.clone(),
            false => self.books.breakdown().usage_id(&call),
        };
        Increase::of(record, self.books.last_change(), usage_id)
    }

    fn update_budgets(&mut self, due: &mut Callbacks) {
        self.spending.apply(self.books.last_change());
        self.watches.take_exceeded(self.books.last_change(), &self.spending, &mut due.0);
    }

    fn check(&self, budget: &Budget) -> BudgetStatus {
        budget.status(&self.spending, self.books.has_losses())
    }
}

impl Pipeline {
    pub(crate) fn summary(&self) -> Summary {
        self.catch_up();
        let summary = lock(&self.totals).books.summary();
        summary()
    }

    pub(crate) fn check(&self, budget: &Budget) -> BudgetStatus {
        self.catch_up();
        lock(&self.totals).check(budget)
    }

    /// `None` if the budget is exceeded already, and the callback has been run.
    pub(crate) fn watch(&self, budget: Budget, callback: Callback) -> Option<WatchId> {
        let mut totals = lock(&self.totals);
        if totals.check(&budget) != BudgetStatus::Exceeded {
            return Some(totals.watches.add(budget, callback));
        }
        drop(totals);
        Callbacks(vec![callback]).run();
        None
    }

    pub(crate) fn unwatch(&self, id: WatchId) {
        // Dropping a callback runs the application's code, so the lock goes first.
        let callback = lock(&self.totals).watches.remove(id);
        drop(callback);
    }
}
