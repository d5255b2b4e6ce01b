//! Budgets' callbacks, and what is known of their scopes without asking the ledger.

use std::collections::{HashMap, HashSet};

use super::{Callbacks, callbacks::Callback};
use crate::account::{Account, Amount, Budget, Change, Layout, Scope, Spend, WatchId, Watches};

/// Only the accounts of today are watched.
#[derive(Default)]
pub(super) struct Watching {
    watches: Watches<Callback>,
    today: i32,
    /// For each account that is watched.
    estimates: HashMap<Account, Estimate>,
    /// Those that the history is to be asked about next.
    unsure: HashSet<Account>,
    /// A budget on each watched scope that has several conditions.
    combinations: HashMap<Scope, Combination>,
    /// Has the accounts of all those that are not kept. `None` if there are none.
    unkept_layout: Option<Layout>,
}

struct Combination {
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "there is no store"))]
    budget: Budget,
    /// Whether the totals and the history have its accounts.
    is_kept: bool,
}

/// An account's spend in the history.
#[derive(Clone, Copy, Default)]
struct Estimate {
    /// As of the last reading.
    known: Spend,
    /// Our own calls that the reading under way will take in, and those written since it began.
    /// Some may be duplicates.
    being_read: Spend,
    unread: Spend,
    /// For an account that is not kept: what was proven when the watch began, and our own calls since.
    counted_here: Spend,
}

impl Watching {
    pub(super) fn add(
        &mut self,
        budget: Budget,
        callback: Callback,
        layout: &Layout,
    ) -> (WatchId, Account) {
        if budget.is_combination() {
            let is_kept = layout.keeps(&budget);
            self.combinations.insert(budget.scope(), Combination { budget, is_kept });
            if !is_kept {
                let so_far = self.unkept_layout.as_ref().unwrap_or(layout);
                self.unkept_layout = Some(so_far.including(&budget).into_owned());
            }
        }
        let account = budget.scope().on(self.today);
        self.estimates.entry(account).or_default();
        self.unsure.insert(account);
        (self.watches.add(budget, callback), account)
    }

    pub(super) fn remove(&mut self, id: WatchId) -> Option<Callback> {
        let callback = self.watches.remove(id);
        self.forget_if_unwatched(id.scope);
        callback
    }

    pub(super) fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    #[cfg(feature = "postgres")]
    pub(super) fn selections(
        &self,
        now: jiff::Timestamp,
        zone: &jiff::tz::TimeZone,
    ) -> impl Iterator<Item = (Account, crate::account::Selection)> {
        self.estimates.keys().map(move |account| match self.combinations.get(&account.scope) {
            Some(combination) => (*account, combination.budget.selection(now, zone)),
            None => (*account, account.scope.selection(now, zone)),
        })
    }

    /// Takes what an account that is not kept is proven to hold already.
    pub(super) fn count_at_least(&mut self, account: Account, least: Amount) {
        if let Some(estimate) = self.estimates.get_mut(&account) {
            estimate.counted_here.least = estimate.counted_here.least.max(least);
        }
    }

    /// Adds one of our own calls to the watched accounts that nothing else keeps, and gives those.
    pub(super) fn count_in_unkept(&mut self, change: &Change) -> Vec<Account> {
        let mut touched = Vec::new();
        for (account, spend) in self.unkept_layout.iter().flat_map(|it| it.changes(change)) {
            if self.combinations.get(&account.scope).is_some_and(|it| !it.is_kept)
                && let Some(estimate) = self.estimates.get_mut(&account)
            {
                estimate.counted_here.add(1, spend);
                touched.push(account);
            }
        }
        touched
    }

    /// Moves the watches on to the accounts of a new day.
    pub(super) fn set_day(&mut self, today: i32) {
        if std::mem::replace(&mut self.today, today) != today {
            let over = self.estimates.extract_if(|account, _| account.scope.on(today) != *account);
            let next: Vec<_> = over.map(|(account, _)| account.scope.on(today)).collect();
            self.estimates.extend(next.iter().map(|account| (*account, Estimate::default())));
            self.unsure.extend(next);
        }
    }

    /// What the history held at the last reading, or what was counted here for want of an account.
    /// `None` if the account is not watched.
    pub(super) fn known(&self, account: Account) -> Option<Spend> {
        let estimate = self.estimates.get(&account)?;
        let mut spend = estimate.known;
        spend.add(1, estimate.counted_here);
        Some(spend)
    }

    /// Whether a watch may come due, if `more` is added to all that the history may hold.
    pub(super) fn may_cross(&self, account: Account, more: impl FnOnce() -> Spend) -> bool {
        let Some(Estimate { known, being_read, unread, .. }) = self.estimates.get(&account) else {
            return false;
        };
        let mut spend = more();
        [known, being_read, unread].into_iter().for_each(|part| spend.add(1, *part));
        self.watches.any_exceeded(account.scope, spend)
    }

    /// Takes one of our own calls that has gone to the history.
    pub(super) fn expect(&mut self, account: Account, spend: Spend) {
        if let Some(estimate) = self.estimates.get_mut(&account) {
            estimate.unread.add(1, spend);
            self.unsure.insert(account);
        }
    }

    pub(super) fn begin_reading(&mut self) {
        for account in &self.unsure {
            if let Some(estimate) = self.estimates.get_mut(account) {
                estimate.being_read.add(1, std::mem::take(&mut estimate.unread));
            }
        }
    }

    pub(super) fn doubt(&mut self, accounts: impl Iterator<Item = Account>) {
        self.unsure.extend(accounts.filter(|account| self.estimates.contains_key(account)));
    }

    pub(super) fn doubt_all(&mut self) {
        self.unsure.extend(self.estimates.keys());
    }

    pub(super) fn take_unsure(&mut self) -> HashSet<Account> {
        std::mem::take(&mut self.unsure)
    }

    /// Takes the history's answer.
    pub(super) fn learn(&mut self, account: Account, known: Spend) {
        if let Some(estimate) = self.estimates.get_mut(&account) {
            *estimate = Estimate { known, being_read: Spend::default(), ..*estimate };
            self.unsure.extend((estimate.unread != Spend::default()).then_some(account));
        }
    }

    /// Moves to `due` the callbacks on `scope` whose limits `spend` is past.
    pub(super) fn take_exceeded(&mut self, scope: Scope, spend: Spend, due: &mut Callbacks) {
        self.watches.take_exceeded(scope, spend, &mut due.0);
        self.forget_if_unwatched(scope);
    }

    fn forget_if_unwatched(&mut self, scope: Scope) {
        if !self.watches.has(scope) {
            self.estimates.remove(&scope.on(self.today));
            self.unsure.remove(&scope.on(self.today));
            self.combinations.remove(&scope);
            if self.combinations.is_empty() {
                self.unkept_layout = None;
            }
        }
    }
}
