//! Budgets' callbacks, until their budgets are exceeded. Only the accounts of today are watched.

use std::collections::HashMap;

use jiff::Timestamp;

use super::totals::{Reach, Totals};
use crate::{
    account::{Account, Budget, InFlight, Layout, Scope, Spend, WatchId, Watches},
    model::{QuickHash, Record, Source},
    pipeline::callbacks::{Callback, Callbacks},
};

#[derive(Default)]
pub(super) struct Watching {
    watches: Watches<Callback>,
    /// One of the budgets on each scope that is watched.
    scopes: HashMap<Scope, Budget, QuickHash>,
    /// As [`Layout::day`] gives it.
    today: i32,
    /// Has the accounts of the watched combinations that nothing keeps. `None` if there are none.
    watch_only_layout: Option<Layout>,
}

impl Watching {
    pub(super) fn is_empty(&self) -> bool {
        self.scopes.is_empty()
    }

    pub(super) fn has(&self, account: Account) -> bool {
        self.scopes.contains_key(&account.scope) && account.is_of(self.today)
    }

    pub(super) fn accounts(&self) -> Vec<(Account, Budget)> {
        self.scopes.iter().map(|(scope, budget)| (scope.on(self.today), *budget)).collect()
    }

    pub(super) fn add(
        &mut self,
        budget: Budget,
        callback: Callback,
        now: Timestamp,
        totals: &mut Totals,
    ) -> (WatchId, Account) {
        self.move_to(totals.layout.day(now), totals);
        let account = budget.scope().on(self.today);
        if self.scopes.insert(budget.scope(), budget).is_none() {
            follow(account, totals);
            if !totals.layout.keeps(&budget) {
                let so_far = self.watch_only_layout.as_ref().unwrap_or(&totals.layout);
                self.watch_only_layout = Some(so_far.including(&budget).into_owned());
                totals.watch_only_spend.insert(account, proven_spend(&budget, account, totals));
            }
        }
        (self.watches.add(budget, callback), account)
    }

    pub(super) fn remove(&mut self, id: WatchId, totals: &mut Totals) -> Option<Callback> {
        let callback = self.watches.remove(id);
        self.forget_if_unwatched(id.scope, totals);
        callback
    }

    /// Moves the watches on to the accounts of a new day.
    pub(super) fn turn_to_day_of(&mut self, now: Timestamp, totals: &mut Totals) {
        if !self.is_empty() {
            self.move_to(totals.layout.day(now), totals);
        }
    }

    fn move_to(&mut self, today: i32, totals: &mut Totals) {
        let yesterday = std::mem::replace(&mut self.today, today);
        if yesterday == today {
            return;
        }
        for scope in self.scopes.keys().filter(|scope| scope.on(yesterday) != scope.on(today)) {
            totals.reports.set_watched(scope.on(yesterday), false);
            follow(scope.on(today), totals);
            if totals.watch_only_spend.remove(&scope.on(yesterday)).is_some() {
                totals.watch_only_spend.insert(scope.on(today), Spend::default());
            }
        }
    }

    /// The watched accounts that `record`, which was counted last, has touched. It is added to those
    /// that nothing else keeps.
    pub(super) fn take_last_change(&self, record: &Record, totals: &mut Totals) -> Vec<Account> {
        if self.is_empty() {
            return Vec::new();
        }
        // A fetch may be of a call that only the back end knows, under other tags than the fetch has.
        let is_under_its_own_tags =
            totals.reach == Reach::Process || record.source != Source::Fetch;
        let layout = self.watch_only_layout.as_ref().unwrap_or(&totals.layout);
        let mut accounts = Vec::new();
        for (account, spend) in layout.changes(totals.books.last_change()) {
            if is_under_its_own_tags
                && let Some(watch_only_spend) = totals.watch_only_spend.get_mut(&account)
            {
                watch_only_spend.add(1, spend);
            }
            if self.has(account) {
                accounts.push(account);
            }
        }
        accounts
    }

    /// Whether our lines that a report has yet to judge would take the account past a watch's limit.
    pub(super) fn may_be_exceeded(&self, account: Account, totals: &Totals) -> bool {
        let Some(reported) = totals.reports.get(account) else { return false };
        let mut spend = totals.spend(account);
        spend.add(1, reported.unsure);
        self.watches.any_exceeded(account.scope, spend)
    }

    /// Moves to `due` the callbacks whose limits the account is known to be past.
    pub(super) fn take_exceeded(
        &mut self,
        account: Account,
        totals: &mut Totals,
        due: &mut Callbacks,
    ) {
        if self.has(account) {
            let spend = totals.spend_with_open_spans(account);
            self.watches.take_exceeded(account.scope, spend, &mut due.0);
            self.forget_if_unwatched(account.scope, totals);
        }
    }

    fn forget_if_unwatched(&mut self, scope: Scope, totals: &mut Totals) {
        if !self.watches.has(scope) && self.scopes.remove(&scope).is_some() {
            totals.reports.set_watched(scope.on(self.today), false);
            totals.watch_only_spend.remove(&scope.on(self.today));
            if totals.watch_only_spend.is_empty() {
                self.watch_only_layout = None;
            }
        }
    }
}

pub(super) fn follow(account: Account, totals: &mut Totals) {
    totals.want(account);
    totals.reports.set_watched(account, true);
}

/// What the accounts of its single conditions prove that a combination has spent so far.
fn proven_spend(budget: &Budget, account: Account, totals: &Totals) -> Spend {
    let spend_of = |scope| totals.recent.get(Account { scope, ..account });
    let part = |scope| (spend_of(scope), InFlight::default());
    let parts: Vec<_> = budget.single_scopes().map(part).collect();
    let (bounds, _) = budget.overlap(&parts, spend_of(budget.widest_scope()));
    Spend { least: bounds.least, ..Spend::default() }
}
