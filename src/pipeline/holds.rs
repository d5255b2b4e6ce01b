//! What this process's calls in flight hold of enforced budgets, and what it knows of their accounts.

use std::{collections::HashMap, time::Instant};

use crate::{
    account::{Account, Amount},
    model::{Name, QuickHash},
};

/// Past so many accounts, what the history said of them is forgotten, and asked for again.
const MAX_FOLLOWED: usize = 32_768;

#[derive(Default)]
pub(super) struct Holds {
    /// By the call's id.
    calls: HashMap<Name, Held>,
    /// With the number of calls that hold each.
    sums: HashMap<Purse, (Amount, usize), QuickHash>,
    followed: HashMap<Account, Followed, QuickHash>,
}

/// An account of all calls, or of those in the run with this number.
pub(super) type Purse = (Account, Option<u64>);

struct Held {
    purses: Vec<Purse>,
    amount: Amount,
    /// The id that the ledger has the call open under, if that is not its own.
    alias: Option<Name>,
}

#[derive(Default)]
struct Followed {
    /// All that our own calls have been charged since the account was first followed.
    own: Amount,
    reading: Option<Reading>,
}

/// An account as the history had it.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) charged: Amount,
    /// By other processes' calls in flight.
    pub(super) held: Amount,
    /// [`Followed::own`] before it was read.
    pub(super) own_before: Amount,
    /// While the ledger still gives this, no other process has written to it since.
    pub(super) others_writes: Option<u64>,
    pub(super) time: Instant,
}

/// A hold that has been let go of.
pub(super) struct Released {
    /// As [`Held::alias`]. The call's own record does not close that.
    pub(super) alias: Option<Name>,
}

impl Holds {
    pub(super) fn take(
        &mut self,
        id: Name,
        purses: Vec<Purse>,
        amount: Amount,
        alias: Option<Name>,
    ) {
        for purse in &purses {
            let (sum, calls) = self.sums.entry(*purse).or_default();
            (*sum, *calls) = (*sum + amount, *calls + 1);
        }
        self.calls.insert(id, Held { purses, amount, alias });
    }

    /// `None` if the call held nothing.
    pub(super) fn release(&mut self, id: &Name) -> Option<Released> {
        let Held { purses, amount, alias } =
            (!self.calls.is_empty()).then(|| self.calls.remove(id))??;
        for purse in purses {
            match self.sums.get_mut(&purse) {
                Some((sum, calls @ 2..)) => (*sum, *calls) = (*sum + amount.times(-1), *calls - 1),
                _ => _ = self.sums.remove(&purse),
            }
        }
        Some(Released { alias })
    }

    pub(super) fn held(&self, purse: Purse) -> Amount {
        self.sums.get(&purse).map(|(sum, _)| *sum).unwrap_or_default()
    }

    pub(super) fn follows_history(&self) -> bool {
        !self.followed.is_empty()
    }

    /// Takes one of our own calls that has gone to the history.
    pub(super) fn expect(&mut self, account: Account, charged: Amount) {
        if let Some(followed) = self.followed.get_mut(&account) {
            followed.own = followed.own + charged;
        }
    }

    /// To be called, with the history locked, before it is read for these accounts.
    pub(super) fn follow(&mut self, accounts: &[Account]) -> Vec<Amount> {
        if self.followed.len() >= MAX_FOLLOWED {
            self.followed.clear();
        }
        accounts.iter().map(|account| self.followed.entry(*account).or_default().own).collect()
    }

    pub(super) fn learn(&mut self, account: Account, reading: Reading) {
        if let Some(followed) = self.followed.get_mut(&account) {
            followed.reading = Some(reading);
        }
    }

    /// With what our own calls have been charged since it began, some of which it may have already.
    pub(super) fn reading(&self, account: Account) -> Option<(Reading, Amount)> {
        let Followed { own, reading } = self.followed.get(&account)?;
        reading.map(|reading| (reading, *own + reading.own_before.times(-1)))
    }
}
