//! What a live process keeps in memory of its own calls, under one lock.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Callbacks, callbacks::Callback, fleet::Known, holds::Holds, watching::Watching};
use crate::{
    account::{
        Account, Arrival, Books, Breakdown, Budget, InFlight, Increase, Item, Layout, Line, Owned,
        RecentSpending, Spend, WatchId,
    },
    model::{Note, Record, Source},
};

/// How many of its own responses a process remembers, at least: with no history, and with one.
pub(super) const RESPONSES_ALONE: usize = 65_536;
const RESPONSES_WITH_HISTORY: usize = 8192;

pub(super) struct LiveTotals {
    layout: Arc<Layout>,
    /// They know our recent sightings, for export. Only what no history has is in their totals.
    pub(super) books: Books,
    pub(super) spending: RecentSpending,
    pub(super) watching: Watching,
    pub(super) holds: Holds,
    pub(super) fleet: Known,
}

impl LiveTotals {
    pub(super) fn new(layout: &Arc<Layout>, has_history: bool) -> Self {
        let responses = if has_history { RESPONSES_WITH_HISTORY } else { RESPONSES_ALONE };
        Self {
            layout: Arc::clone(layout),
            books: Books::bounded(Breakdown::by_usage_id(), responses),
            spending: RecentSpending::new(Arc::clone(layout)),
            watching: Watching::default(),
            holds: Holds::default(),
            fleet: Known::default(),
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
        self.fleet.add(record, self.books.last_change(), &self.layout);
        if counts_here {
            self.books.count_last_change();
            self.spending.apply(self.books.last_change());
            if self.is_watching() {
                let accounts = Vec::from_iter(self.layout.accounts_in(self.books.last_change()));
                accounts.into_iter().for_each(|account| self.watch(account, due));
            }
        } else if self.is_watching() || self.holds.follows_history() {
            let Owned { entry, owner } = Owned::of(record);
            let spend = Spend::of(&entry, &owner);
            for account in self.layout.accounts(&entry.origin, &owner) {
                self.watching.expect(account, spend);
                self.holds.expect(account, spend.charged);
            }
        }
        // A fetch may be of a call that only the history knows, under other tags than the fetch has.
        let is_under_its_own_tags = counts_here || record.source != Source::Fetch;
        if is_under_its_own_tags && self.is_watching() {
            for account in self.watching.count_in_unkept(self.books.last_change()) {
                self.watch(account, due);
            }
        }
        self.books.increase(record)
    }

    pub(super) fn add_watch(&mut self, budget: Budget, callback: Callback) -> (WatchId, Account) {
        let (id, account) = self.watching.add(budget, callback, &self.layout);
        if !self.layout.keeps(&budget) {
            let spend_of = |scope| self.spending.get(Account { scope, ..account });
            let part = |scope| (spend_of(scope), InFlight::default());
            let parts: Vec<_> = budget.single_scopes().map(part).collect();
            let (so_far, _) = budget.overlap(&parts, spend_of(budget.widest_scope()));
            self.watching.count_at_least(account, so_far.least);
        }
        (id, account)
    }

    /// Also keeps the watches on the accounts of today.
    pub(super) fn is_watching(&mut self) -> bool {
        let is_watching = !self.watching.is_empty();
        if is_watching {
            self.turn_to_today();
        }
        is_watching
    }

    #[cfg(feature = "postgres")]
    pub(super) fn watched_accounts(
        &mut self,
        now: Timestamp,
    ) -> (Vec<Account>, Vec<crate::account::Selection>) {
        self.turn_to_today();
        self.watching.selections(now, &self.layout.zone).unzip()
    }

    pub(super) fn turn_to_today(&mut self) {
        self.watching.set_day(self.layout.day(Timestamp::now()));
    }

    pub(super) fn may_cross<'a>(&mut self, records: impl Iterator<Item = &'a Record>) -> bool {
        if !self.is_watching() {
            return false;
        }
        let calls: Vec<_> = records.map(Owned::of).collect();
        let mut accounts = calls
            .iter()
            .take(1)
            .flat_map(|call| self.layout.accounts(&call.entry.origin, &call.owner));
        accounts.any(|account| {
            self.watching.may_cross(account, || {
                let mut more = self.spending.get(account);
                more.add(1, self.layout.spend(account, &calls));
                more
            })
        })
    }

    /// Takes what the history says of some watched accounts.
    pub(super) fn learn(&mut self, spends: Vec<(Account, Spend)>, due: &mut Callbacks) {
        for (account, spend) in spends {
            self.watching.learn(account, spend);
            self.watch(account, due);
        }
    }

    pub(super) fn watch(&mut self, account: Account, due: &mut Callbacks) {
        if let Some(spend) = self.watched_spend(account) {
            self.watching.take_exceeded(account.scope, spend, due);
        }
    }

    pub(super) fn watched_spend(&self, account: Account) -> Option<Spend> {
        let mut spend = self.watching.known(account)?;
        spend.add(1, self.spending.get(account));
        Some(spend)
    }
}
