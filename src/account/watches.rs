//! The budgets that someone is waiting on, in order of their limits.

use std::collections::BTreeMap;

use super::{
    Budget, Change, Spending,
    budget::{Limit, Scope},
};

/// Holds a `T` for each budget until it is exceeded. No step looks at watches that it leaves alone.
pub(crate) struct Watches<T> {
    waiting: BTreeMap<WatchId, T>,
    added: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WatchId {
    scope: Scope,
    limit: Limit,
    number: u64,
}

impl<T> Default for Watches<T> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), added: 0 }
    }
}

impl<T> Watches<T> {
    pub(crate) fn add(&mut self, budget: Budget, waiter: T) -> WatchId {
        self.added += 1;
        let id = WatchId { scope: budget.scope, limit: budget.limit, number: self.added };
        self.waiting.insert(id, waiter);
        id
    }

    pub(crate) fn remove(&mut self, id: WatchId) -> Option<T> {
        self.waiting.remove(&id)
    }

    /// Moves to `due` the waiters whose limits `change` has taken `spending` past.
    pub(crate) fn take_exceeded(&mut self, change: &Change, spending: &Spending, due: &mut Vec<T>) {
        if self.waiting.is_empty() {
            return;
        }
        for scope in change.added.iter().flat_map(|call| Scope::all_of(&call.origin)) {
            for (none, spent) in Limit::ZERO.into_iter().zip(spending.get(scope).amounts()) {
                let below = |limit| WatchId { scope, limit, number: 0 };
                let exceeded = self.waiting.extract_if(below(none)..below(spent), |_, _| true);
                due.extend(exceeded.map(|(_, waiter)| waiter));
            }
        }
    }
}
