//! The fleet's last known totals, with this process's calls since. They serve while the store is away.

use std::collections::HashMap;

use crate::{
    account::{Account, Change, Layout, Spend, Tally},
    model::{QuickHash, Record},
};

/// Past so many, all are forgotten, and learnt again as they are used.
const MAX_ACCOUNTS: usize = 114_688;

#[derive(Default)]
pub(in crate::pipeline) struct Known {
    accounts: HashMap<Account, Spend, QuickHash>,
    pub(super) tally: Option<Tally>,
}

impl Known {
    pub(in crate::pipeline) fn spend(&self, account: Account) -> Option<Spend> {
        self.accounts.get(&account).copied()
    }

    pub(super) fn learn(&mut self, account: Account, spend: Spend) {
        if self.accounts.len() >= MAX_ACCOUNTS && !self.accounts.contains_key(&account) {
            self.accounts.clear();
        }
        self.accounts.insert(account, spend);
    }

    /// For an answer that may lack our latest calls.
    pub(super) fn learn_at_least(&mut self, account: Account, spend: Spend) {
        if self.spend(account).is_none_or(|known| spend.charged.covers(known.charged)) {
            self.learn(account, spend);
        }
    }

    /// Takes what one of our own records did.
    pub(in crate::pipeline) fn add(&mut self, record: &Record, change: &Change, layout: &Layout) {
        if let Some(tally) = &mut self.tally {
            tally.breakdown.learn_names_of(record);
            tally.apply(change);
        }
        if !self.accounts.is_empty() {
            for (account, spend) in layout.changes(change) {
                self.accounts.entry(account).and_modify(|known| known.add(1, spend));
            }
        }
    }
}
