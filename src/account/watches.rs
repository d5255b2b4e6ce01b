//! The budgets that someone is waiting on, in order of their limits.

use std::{collections::BTreeMap, ops::Range};

use super::{Budget, Limit, Scope, Spend};

/// Holds a `T` for each budget until it is exceeded. No step looks at watches that it leaves alone.
pub(crate) struct Watches<T> {
    waiting: BTreeMap<WatchId, T>,
    added: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WatchId {
    pub(crate) scope: Scope,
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
        let id = WatchId { scope: budget.scope(), limit: budget.limit, number: self.added };
        self.waiting.insert(id, waiter);
        id
    }

    pub(crate) fn remove(&mut self, id: WatchId) -> Option<T> {
        self.waiting.remove(&id)
    }

    pub(crate) fn has(&self, scope: Scope) -> bool {
        let first = WatchId { scope, limit: Limit::ZERO[0], number: 0 };
        self.waiting.range(first..).next().is_some_and(|(id, _)| id.scope == scope)
    }

    /// Whether `spend` is past the limit of any watch on `scope`.
    pub(crate) fn any_exceeded(&self, scope: Scope, spend: Spend) -> bool {
        exceeded(scope, spend).any(|ids| self.waiting.range(ids).next().is_some())
    }

    /// Moves to `due` the waiters on `scope` whose limits `spend` is past.
    pub(crate) fn take_exceeded(&mut self, scope: Scope, spend: Spend, due: &mut Vec<T>) {
        for ids in exceeded(scope, spend) {
            let ids: Vec<_> = self.waiting.range(ids).map(|(id, _)| *id).collect();
            due.extend(ids.iter().filter_map(|id| self.waiting.remove(id)));
        }
    }
}

fn exceeded(scope: Scope, spend: Spend) -> impl Iterator<Item = Range<WatchId>> {
    let below = move |limit| WatchId { scope, limit, number: 0 };
    Limit::ZERO.into_iter().zip(spend.amounts()).map(move |(none, spent)| below(none)..below(spent))
}
