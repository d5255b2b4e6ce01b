//! Budgets' callbacks, and what is known of their scopes without asking the ledger.

use std::collections::{HashMap, HashSet};

use super::{Callbacks, callbacks::Callback};
use crate::account::{Budget, Entry, Scope, Spend, WatchId, Watches};

#[derive(Default)]
pub(super) struct Watching {
    watches: Watches<Callback>,
    /// For each scope that is watched.
    estimates: HashMap<Scope, Estimate>,
    /// The scopes that the history is to be asked about next.
    unsure: HashSet<Scope>,
}

/// A scope's spend in the history.
#[derive(Clone, Copy, Default)]
struct Estimate {
    /// As of the last reading.
    known: Spend,
    /// Our own calls that the reading under way will take in, and those written since it began.
    /// Some may be duplicates.
    being_read: Spend,
    unread: Spend,
}

impl Watching {
    pub(super) fn add(&mut self, budget: Budget, callback: Callback) -> WatchId {
        self.estimates.entry(budget.scope).or_default();
        self.unsure.insert(budget.scope);
        self.watches.add(budget, callback)
    }

    pub(super) fn remove(&mut self, id: WatchId) -> Option<Callback> {
        let callback = self.watches.remove(id);
        self.forget_if_unwatched(id.scope);
        callback
    }

    pub(super) fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    /// What the history held at the last reading. `None` if the scope is not watched.
    pub(super) fn known(&self, scope: Scope) -> Option<Spend> {
        Some(self.estimates.get(&scope)?.known)
    }

    /// Whether a watch on `scope` may come due, if `more` is added to all that the history may hold.
    pub(super) fn may_cross(&self, scope: Scope, mut more: Spend) -> bool {
        let Some(Estimate { known, being_read, unread }) = self.estimates.get(&scope) else {
            return false;
        };
        [known, being_read, unread].into_iter().for_each(|spend| more.add(1, *spend));
        self.watches.any_exceeded(scope, more)
    }

    /// Takes one of our own calls that has gone to the history.
    pub(super) fn expect(&mut self, call: &Entry) {
        for scope in Scope::all_of_call(call) {
            if let Some(estimate) = self.estimates.get_mut(&scope) {
                estimate.unread.add_calls(scope, [call].into_iter());
                self.unsure.insert(scope);
            }
        }
    }

    /// Says whether anything is watched.
    pub(super) fn begin_reading(&mut self) -> bool {
        for scope in &self.unsure {
            if let Some(estimate) = self.estimates.get_mut(scope) {
                estimate.being_read.add(1, std::mem::take(&mut estimate.unread));
            }
        }
        !self.is_empty()
    }

    pub(super) fn doubt(&mut self, scopes: impl Iterator<Item = Scope>) {
        self.unsure.extend(scopes.filter(|scope| self.estimates.contains_key(scope)));
    }

    pub(super) fn doubt_all(&mut self) {
        self.unsure.extend(self.estimates.keys());
    }

    pub(super) fn take_unsure(&mut self) -> HashSet<Scope> {
        std::mem::take(&mut self.unsure)
    }

    /// Takes the history's answer.
    pub(super) fn learn(&mut self, scope: Scope, known: Spend) {
        if let Some(estimate) = self.estimates.get_mut(&scope) {
            *estimate = Estimate { known, being_read: Spend::default(), ..*estimate };
            self.unsure.extend((estimate.unread != Spend::default()).then_some(scope));
        }
    }

    /// Moves to `due` the callbacks on `scope` whose limits `spend` is past.
    pub(super) fn take_exceeded(&mut self, scope: Scope, spend: Spend, due: &mut Callbacks) {
        self.watches.take_exceeded(scope, spend, &mut due.0);
        self.forget_if_unwatched(scope);
    }

    fn forget_if_unwatched(&mut self, scope: Scope) {
        if !self.watches.has(scope) {
            self.estimates.remove(&scope);
            self.unsure.remove(&scope);
        }
    }
}
