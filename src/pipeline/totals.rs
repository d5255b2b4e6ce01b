//! The running totals of a live process, and the questions that they answer.
//!
//! An answer has up to three parts: the ledger's history, the calls that are in no history, and
//! the calls in flight. They are asked in that order, so a call that ends meanwhile never counts twice.

use std::{
    collections::HashSet,
    sync::{Arc, Weak, atomic::Ordering},
};

use super::{Callbacks, Pipeline, callbacks::Callback, watching::Watching};
use crate::{
    account::{
        Arrival, Books, Breakdown, Budget, BudgetStatus, Entry, Increase, Item, Line,
        MAX_USAGE_IDS, Scope, Spend, Spending, Summary, WatchId,
    },
    model::{Note, Record},
    plumbing::lock,
};

/// How many of its own responses a process remembers, at least: with no history, and with one.
const RESPONSES_ALONE: usize = 65_536;
const RESPONSES_WITH_HISTORY: usize = 8192;

/// Whatever knows of the calls that have begun, and have not been submitted.
pub(crate) trait Unfinished: Send + Sync {
    /// Each as it would be submitted now.
    fn calls(&self, only_with_usage: bool) -> Vec<Record>;
}

pub(super) struct LiveTotals {
    /// They know our recent sightings, for export. Only what no history has is in their totals.
    pub(super) books: Books,
    spending: Spending,
    pub(super) watching: Watching,
}

impl LiveTotals {
    pub(super) fn new(has_history: bool) -> Self {
        let responses = if has_history { RESPONSES_WITH_HISTORY } else { RESPONSES_ALONE };
        Self {
            books: Books::bounded(Breakdown::by_usage_id(), responses),
            spending: Spending::new(MAX_USAGE_IDS),
            watching: Watching::default(),
        }
    }

    pub(super) fn enter_note(&mut self, note: Note) {
        self.books.enter(&Line::Note(note), Arrival::Own);
        self.spending.apply(self.books.last_change());
    }

    pub(super) fn enter(
        &mut self,
        record: &Record,
        arrival: Arrival,
        counts_here: bool,
        due: &mut Callbacks,
    ) -> Increase {
        self.books.tally.breakdown.learn_names_of(record);
        self.books.admit(&Item::of_record(record), arrival);
        if counts_here {
            self.books.count_last_change();
            self.spending.apply(self.books.last_change());
        }
        match counts_here {
            _ if self.watching.is_empty() => {}
            true => Vec::from_iter(self.books.last_change().scopes())
                .into_iter()
                .for_each(|it| self.watch(it, due)),
            false => self.watching.expect(&Entry::of(record)),
        }
        self.books.increase(record)
    }

    pub(super) fn may_cross<'a>(&self, records: impl Iterator<Item = &'a Record>) -> bool {
        if self.watching.is_empty() {
            return false;
        }
        let calls: Vec<_> = records.map(Entry::of).collect();
        calls.iter().take(1).flat_map(Scope::all_of_call).any(|scope| {
            let mut more = self.spending.get(scope);
            more.add_calls(scope, calls.iter());
            self.watching.may_cross(scope, more)
        })
    }

    /// Takes what the history says of some watched scopes.
    pub(super) fn learn(&mut self, spends: Vec<(Scope, Spend)>, due: &mut Callbacks) {
        for (scope, spend) in spends {
            self.watching.learn(scope, spend);
            self.watch(scope, due);
        }
    }

    fn watch(&mut self, scope: Scope, due: &mut Callbacks) {
        if let Some(spend) = self.watched_spend(scope) {
            self.watching.take_exceeded(scope, spend, due);
        }
    }

    fn watched_spend(&self, scope: Scope) -> Option<Spend> {
        let mut spend = self.watching.known(scope)?;
        spend.add(1, self.spending.get(scope));
        Some(spend)
    }
}

impl Pipeline {
    pub(crate) fn set_unfinished(&self, unfinished: Weak<dyn Unfinished>) {
        self.unfinished.get_or_init(|| unfinished);
    }

    pub(crate) fn summary(&self) -> Summary {
        let mut due = Callbacks::default();
        let history = self.ask(&mut due, |answers| answers.tally());
        due.run_elsewhere();
        let own = lock(&self.totals).books.tally.clone();
        let mut tally = match history {
            Some(mut history) => {
                history.add(&own);
                history
            }
            None => own,
        };
        for call in self.calls_in_flight(false) {
            tally.breakdown.learn_names_of(&call);
            tally.add_in_flight(&Entry::of(&call));
        }
        tally.summary()
    }

    pub(crate) fn check(&self, budget: &Budget) -> BudgetStatus {
        let (mut due, scope) = (Callbacks::default(), budget.scope);
        let history =
            self.ask(&mut due, |answers| Ok((answers.spend(scope)?, answers.missing.any())));
        due.run_elsewhere();
        let (mut spend, mut has_losses) = history.unwrap_or_default();
        let totals = lock(&self.totals);
        spend.add(1, totals.spending.get(scope));
        has_losses |= totals.books.tally.missing.any();
        drop(totals);
        spend.add_in_flight(scope, self.usage_in_flight().iter());
        budget.status(spend, has_losses)
    }

    /// If the budget is exceeded already, the callback runs at once, unless a long history is unread.
    pub(crate) fn watch(self: &Arc<Self>, budget: Budget, callback: Callback) -> WatchId {
        let ledger = self.ledger.as_ref().filter(|ledger| ledger.is_quick.load(Ordering::Acquire));
        let mut history = ledger.and_then(|ledger| Some((ledger, lock(ledger.history.as_ref()?))));
        let (mut others, mut due) = (Callbacks::default(), Callbacks::default());
        let known = history.as_mut().map(|(ledger, history)| {
            self.read(ledger, history, &mut others, |answers| answers.spend(budget.scope))
        });
        let mut totals = lock(&self.totals);
        let id = totals.watching.add(budget, callback);
        totals.learn(Vec::from_iter(known.map(|known| (budget.scope, known))), &mut due);
        totals.watch(budget.scope, &mut due);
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
        if lock(&self.totals).watching.is_empty() {
            return;
        }
        let scopes: HashSet<_> =
            self.usage_in_flight().iter().flat_map(Scope::all_of_call).collect();
        let totals = lock(&self.totals);
        let spends =
            scopes.into_iter().filter_map(|scope| Some((scope, totals.watched_spend(scope)?)));
        let spends: Vec<_> = spends.collect();
        drop(totals);
        // Again, for those that are still in flight now that the totals have been taken.
        let calls = if spends.is_empty() { Vec::new() } else { self.usage_in_flight() };
        for (scope, mut spend) in spends {
            spend.add_in_flight(scope, calls.iter());
            lock(&self.totals).watching.take_exceeded(scope, spend, due);
        }
    }

    fn usage_in_flight(&self) -> Vec<Entry> {
        self.calls_in_flight(true).iter().map(Entry::of).collect()
    }

    fn calls_in_flight(&self, only_with_usage: bool) -> Vec<Record> {
        let unfinished = self.unfinished.get().and_then(Weak::upgrade);
        let mut calls = unfinished.map(|it| it.calls(only_with_usage)).unwrap_or_default();
        let totals = lock(&self.totals);
        calls.retain(|call| !totals.books.knows_response_of(call));
        drop(totals);
        for call in calls.iter_mut().filter(|call| call.counts().known().next().is_some()) {
            call.set_cost(self.prices.quote(call).cost);
        }
        calls
    }
}
