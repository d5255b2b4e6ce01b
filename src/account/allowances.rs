//! What is charged to each allowance of enforced budgets, in bounded memory.
//!
//! Every period has its own entry, so a call counts in its own day however late it ends, and whatever
//! the clock does in between.

use std::{collections::HashMap, mem};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Account, Amount, Change, Drawn, Layout, Rule, Scope, Spend, bloom::Bloom, scope::Period,
};
use crate::model::QuickHash;

/// How many allowances of each kind are remembered, at least. It is what a hash map holds just before it
/// doubles.
const CAPACITY: usize = 114_688;

const LONG_AGO: SignedDuration = SignedDuration::from_hours(48);

pub(crate) struct Allowances {
    layout: Layout,
    /// The shape and the period of each budget's scopes.
    kinds: Vec<(u64, Period)>,
    /// When the newer is full, whatever is still in the older is forgotten.
    newer: HashMap<Account, Charges, QuickHash>,
    older: HashMap<Account, Charges, QuickHash>,
    forgotten: Bloom,
    capacity: usize,
}

/// A [`Drawn`] less its holds, of which none are kept here.
#[derive(Clone, Copy)]
struct Charges {
    spent: Amount,
    presumed: Amount,
}

impl Allowances {
    pub(crate) fn new(rules: &[Rule], zone: TimeZone) -> Self {
        let mut kinds: Vec<_> = rules.iter().map(|rule| (rule.shape(), rule.period)).collect();
        kinds.sort_unstable();
        kinds.dedup();
        Self {
            layout: Rule::layout(rules, zone),
            capacity: CAPACITY * kinds.len(),
            kinds,
            newer: HashMap::default(),
            older: HashMap::default(),
            forgotten: Bloom::default(),
        }
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        if self.kinds.is_empty() {
            return;
        }
        for (origin, owner, spend) in Spend::changes(change) {
            let day = self.layout.day_of(origin);
            let mut accounts = Vec::new();
            for scope in self.layout.scopes(origin, owner) {
                for &(_, period) in self.kinds.iter().filter(|(shape, _)| *shape == scope.shape) {
                    accounts.push(Scope { period, ..scope }.on(day));
                }
            }
            for account in accounts {
                self.charge(account, Drawn::of(spend), origin.timestamp());
            }
        }
    }

    /// `None` if it has been forgotten. It must then not be taken for empty.
    pub(crate) fn get(&self, account: Account) -> Option<Drawn> {
        match self.newer.get(&account).or_else(|| self.older.get(&account)) {
            Some(&Charges { spent, presumed }) => {
                Some(Drawn { spent, presumed, ..Drawn::default() })
            }
            None if self.forgotten.may_contain(hash_of(account)) => None,
            None => Some(Drawn::default()),
        }
    }

    fn charge(&mut self, account: Account, more: Drawn, time: Timestamp) {
        let Some(so_far) = self.get(account) else { return };
        if self.newer.len() >= self.capacity && !self.newer.contains_key(&account) {
            self.older.remove(&account);
            mem::swap(&mut self.newer, &mut self.older);
            let long_ago = self.layout.day(time.saturating_sub(LONG_AGO).unwrap_or(time));
            for (forgotten, _) in self.newer.drain() {
                // No call begins in a period that is long over.
                if *forgotten.days().end() >= long_ago {
                    self.forgotten.insert(hash_of(forgotten));
                }
            }
        }
        self.older.remove(&account);
        let Drawn { spent, presumed, .. } = so_far + more;
        self.newer.insert(account, Charges { spent, presumed });
    }
}

fn hash_of(account: Account) -> u64 {
    let period = [account.date, account.scope.period as i32].map(i32::to_le_bytes);
    xxh3_64_with_seed(period.as_flattened(), account.scope.hash)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::account::Budget;

    #[test]
    fn one_that_is_forgotten_never_starts_afresh_and_a_new_one_is_not_taken_for_it() {
        let mut allowances = Allowances { capacity: 100, ..Allowances::new(&[], TimeZone::UTC) };
        let account =
            |tenant: u32| Budget::tokens(1).for_usage_id(&tenant.to_string()).scope().on(0);
        let token = Drawn { spent: Amount { pico: 0, tokens: 1 }, ..Drawn::default() };
        for tenant in (0..1000).chain([0, 999]) {
            allowances.charge(account(tenant), token, Timestamp::UNIX_EPOCH);
        }
        assert!(allowances.get(account(0)).is_none());
        assert!(allowances.get(account(999)) == Some(token + token));
        assert!((1000..100_000).all(|new| allowances.get(account(new)) == Some(Drawn::default())));
    }
}
