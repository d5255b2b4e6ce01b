//! What the reader asks.
//!
//! An answer has up to three parts: the ledger's history, the calls that are in no history, and
//! the calls in flight. They are asked in that order, so a call that ends meanwhile never counts twice.
//! A store stands in for the first two.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
};

use jiff::Timestamp;

use super::{Callbacks, Pipeline, RunBooks, Topic, callbacks::Callback};
use crate::{
    account::{Account, Balance, Budget, InFlight, Owned, Spend, Summary, Tally, WatchId},
    model::{Record, Sighting},
    plumbing::lock,
};

/// Whatever knows of the calls that have begun, and have not been submitted.
pub(crate) trait Unfinished: Send + Sync {
    /// Each as it would be submitted now.
    fn calls(&self, which: Which<'_>) -> Vec<Sighting>;
}

#[derive(Clone, Copy)]
pub(crate) enum Which<'a> {
    All,
    /// Those of which some usage is known. Finding them is quick.
    WithUsage,
    Beneath(&'a RunBooks),
}

impl Pipeline {
    pub(crate) fn set_unfinished(&self, unfinished: Weak<dyn Unfinished>) {
        self.unfinished.get_or_init(|| unfinished);
    }

    #[cfg(feature = "bedrock")]
    pub(crate) fn has_store(&self) -> bool {
        self.fleet.is_some()
    }

    pub(crate) fn summary(&self) -> Summary {
        self.with_calls_in_flight(self.fleet_tally(|| self.tally_here()), Which::All)
    }

    fn tally_here(&self) -> Tally {
        let mut due = Callbacks::default();
        let history = self.ask(&mut due, |answers| answers.tally());
        due.run_elsewhere();
        let own = lock(&self.totals).books.tally.clone();
        match history {
            Some(mut history) => {
                history.add(&own);
                history
            }
            None => own,
        }
    }

    pub(super) fn with_calls_in_flight(&self, mut tally: Tally, which: Which<'_>) -> Summary {
        for call in self.calls_in_flight(which) {
            tally.breakdown.learn_names_of(&call);
            tally.add_in_flight(&Owned::of(&call));
        }
        tally.summary()
    }

    /// In the period that `time` is in. Of our own calls in flight, it has only these.
    pub(crate) fn balance(&self, budget: &Budget, time: Timestamp, which: Which<'_>) -> Balance {
        let day = self.layout.day(time);
        let account = budget.scope().on(day);
        let here = || match self.layout.keeps(budget) {
            true => self.sums_here(account),
            false => self.bounds_here(budget, day),
        };
        let (spend, in_flight, has_losses) = match budget {
            #[cfg(feature = "postgres")]
            _ if budget.is_combination() => self.fleet_sums_of_combination(budget, time, here),
            _ => self.fleet_sums(account, time, here),
        };
        let own_calls = self.owned_in_flight(which);
        let in_flight = self.layout.including(budget).in_flight(account, &own_calls, in_flight);
        budget.balance(spend, in_flight, has_losses)
    }

    /// As [`Pipeline::sums_here`], for a combination that has no account.
    fn bounds_here(&self, budget: &Budget, day: i32) -> (Spend, InFlight, bool) {
        let mut parts = Vec::new();
        for scope in budget.single_scopes() {
            let (spend, in_flight, _) = self.sums_here(scope.on(day));
            parts.push((spend, in_flight));
        }
        let (all, _, has_losses) = self.sums_here(budget.widest_scope().on(day));
        let (spend, in_flight) = budget.overlap(&parts, all);
        (spend, in_flight, has_losses)
    }

    /// Spend, other processes' calls in flight, and whether records are missing.
    fn sums_here(&self, account: Account) -> (Spend, InFlight, bool) {
        let mut due = Callbacks::default();
        let history = self.ask(&mut due, |answers| {
            Ok((answers.spend(account)?, answers.in_flight(account), answers.missing.any()))
        });
        due.run_elsewhere();
        let (mut spend, in_flight, mut has_losses) = history.unwrap_or_default();
        let totals = lock(&self.totals);
        spend.add(1, totals.spending.get(account));
        has_losses |= totals.books.tally.missing.any();
        (spend, in_flight, has_losses)
    }

    /// If the budget is exceeded already, the callback runs at once, unless a long history is unread.
    pub(crate) fn watch(self: &Arc<Self>, budget: Budget, callback: Callback) -> WatchId {
        if !self.layout.keeps(&budget) && self.fleet.is_none() && self.has_history() {
            self.monitor.warn(Topic::Budgets, "unkept combination", || {
                "a watch on a budget with several conditions counts only this process's calls from now on, and \
                 not the rest of the ledger. Enforce a budget with the same dimensions to have all counted"
                    .to_owned()
            });
        }
        let mut history = self.history_if_quick();
        let (mut others, mut due) = (Callbacks::default(), Callbacks::default());
        let today = budget.scope().on(self.layout.day(Timestamp::now()));
        let known = history.as_mut().map(|(ledger, history)| {
            (today, self.read(ledger, history, &mut others, |answers| answers.spend(today)))
        });
        let mut totals = lock(&self.totals);
        totals.turn_to_today();
        let (id, account) = totals.add_watch(budget, callback);
        totals.learn(Vec::from_iter(known), &mut due);
        totals.watch(account, &mut due);
        drop((totals, history));
        // Without the thread, a call that is in flight is seen only when it ends.
        let _ = self.start_polling();
        others.run_elsewhere();
        due.run();
        id
    }

    pub(crate) fn unwatch(&self, id: WatchId) {
        // Dropping a callback runs the application's code, so the lock goes first.
        let callback = lock(&self.totals).watching.remove(id);
        drop(callback);
    }

    /// Finds the budgets that are crossed by usage which open spans hold.
    pub(super) fn watch_calls_in_flight(&self, due: &mut Callbacks) {
        if !lock(&self.totals).is_watching() {
            return;
        }
        let calls = self.owned_in_flight(Which::WithUsage);
        let accounts =
            calls.iter().flat_map(|call| self.layout.accounts(&call.entry.origin, &call.owner));
        let totals = lock(&self.totals);
        let spends = HashSet::<_>::from_iter(accounts)
            .into_iter()
            .filter_map(|it| Some((it, totals.watched_spend(it)?)));
        let spends: Vec<_> = spends.collect();
        drop(totals);
        // Again, for those that are still in flight now that the totals have been taken.
        let calls =
            if spends.is_empty() { Vec::new() } else { self.owned_in_flight(Which::WithUsage) };
        for (account, mut spend) in spends {
            spend.least =
                spend.least + self.layout.in_flight(account, &calls, InFlight::default()).used;
            lock(&self.totals).watching.take_exceeded(account.scope, spend, due);
        }
    }

    pub(super) fn owned_in_flight(&self, which: Which<'_>) -> Vec<Owned> {
        self.calls_in_flight(which).iter().map(Owned::of).collect()
    }

    fn calls_in_flight(&self, which: Which<'_>) -> Vec<Record> {
        let unfinished = self.unfinished.get().and_then(Weak::upgrade);
        let mut calls = unfinished.map(|it| it.calls(which)).unwrap_or_default();
        if !calls.is_empty() {
            let totals = lock(&self.totals);
            calls.retain(|call| !totals.books.knows_response_of(&call.record));
        }
        let priced = |Sighting { mut record, bounds, .. }| {
            if record.counts().known().next().is_some() {
                record.set_cost(self.prices.quote(&record).cost);
            }
            record.hold = Some(self.prices.hold(&record, bounds).0);
            record
        };
        calls.into_iter().map(priced).collect()
    }
}
