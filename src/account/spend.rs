//! The few sums that budgets need, for every account.

use std::{
    collections::BTreeMap,
    ops::{Add, Sub},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Account, Change, Digest, Entry, InFlight, Layout, Limit, Owner, entry::Origin};
use crate::model::{Record, Usd};

/// So many trillionths of a dollar, and so many tokens.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(crate) struct Amount {
    pub(crate) pico: i128,
    pub(crate) tokens: i64,
}

/// It is packed, since each tenant has three.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(crate) struct Spend {
    pub(crate) least: Amount,
    /// What enforced budgets count: the most, or for a call without final usage, its hold.
    pub(crate) charged: Amount,
    /// The most that the calls with a bound can have cost, and how many have none.
    pub(crate) most_pico: i128,
    pub(crate) unbounded: i32,
    /// Calls whose tokens have no bound.
    pub(crate) unmeasured: i32,
    /// Above 0 if some usage was claimed but not counted, or earlier calls may have been forgotten.
    pub(crate) incomplete: i32,
}

impl Amount {
    /// What a call with no bound holds. It is more than any limit, and a sum of many does not overflow.
    pub(super) const ALL: Self = Self { pico: 1 << 90, tokens: 1 << 44 };

    fn new(cost: Option<Usd>, tokens: u64) -> Self {
        Self {
            pico: cost.unwrap_or_default().pico().cast_signed(),
            tokens: tokens.min(Self::ALL.tokens.cast_unsigned()).cast_signed(),
        }
    }

    /// The least that a sighting has used.
    pub(crate) fn used_by(record: &Record) -> Self {
        Self::new(record.cost_usd, record.counts().total())
    }

    /// The most that a call in flight can use.
    pub(crate) fn held_by(call: &Digest) -> Self {
        let Some(entry) = call.entry() else { return Self::default() };
        let least = Spend::of(call).least;
        let Some((cost, tokens)) = call.owner.hold.filter(|_| entry.is_unmeasured()) else {
            return Self::new(entry.cost().upper_bound(), 0).max(least);
        };
        let pico = cost.map_or(Self::ALL.pico, |cost| cost.pico().cast_signed());
        Self { pico, ..tokens.map_or(Self::ALL, |tokens| Self::new(None, tokens)) }.max(least)
    }

    fn times(self, sign: i8) -> Self {
        Self { pico: self.pico * i128::from(sign), tokens: self.tokens.saturating_mul(sign.into()) }
    }

    /// Whether it is as much as `other`, in dollars and in tokens.
    pub(crate) fn covers(self, other: Self) -> bool {
        self.max(other) == self
    }

    pub(crate) fn max(self, other: Self) -> Self {
        Self { pico: self.pico.max(other.pico), tokens: self.tokens.max(other.tokens) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { pico: self.pico + other.pico, tokens: self.tokens.saturating_add(other.tokens) }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { pico: self.pico - other.pico, tokens: self.tokens.saturating_sub(other.tokens) }
    }
}

impl Spend {
    pub(crate) const INCOMPLETE: Self = {
        let none = Amount { pico: 0, tokens: 0 };
        Self {
            least: none,
            charged: none,
            most_pico: 0,
            unbounded: 0,
            unmeasured: 0,
            incomplete: 1,
        }
    };

    pub(crate) fn of(digest: &Digest) -> Self {
        match (digest.entry(), digest.origin()) {
            (Some(call), _) => Self::of_call(call, &digest.owner),
            (None, Some(_)) => Self::INCOMPLETE,
            (None, None) => Self::default(),
        }
    }

    fn of_call(call: &Entry, owner: &Owner) -> Self {
        let cost = call.cost();
        let is_unmeasured = call.is_unmeasured();
        let least = Amount::new(cost.least, call.counts().total());
        let most = Amount::new(cost.upper_bound(), 0);
        let (held, held_tokens) = owner.hold.filter(|_| is_unmeasured).unwrap_or_default();
        let is_unbounded = !cost.gaps.is_empty() && cost.most.is_none();
        Self {
            least,
            charged: Amount::new(held.or(cost.upper_bound()), held_tokens.unwrap_or(0)).max(least),
            most_pico: most.pico,
            unbounded: is_unbounded.into(),
            unmeasured: (is_unmeasured && (is_unbounded || held_tokens.is_none())).into(),
            incomplete: 0,
        }
    }

    /// What is known to be spent, in the units of [`Limit::ZERO`].
    pub(super) fn amounts(&self) -> [Limit; 2] {
        let Amount { pico, tokens } = self.least;
        [
            Limit::Cost(Usd::from_pico(pico.max(0).cast_unsigned())),
            Limit::Tokens(tokens.max(0).cast_unsigned()),
        ]
    }

    /// Adds other spend if `sign` is 1, and takes it out if that is -1.
    pub(crate) fn add(&mut self, sign: i8, other: Self) {
        let count = |own: i32, other: i32| own.saturating_add(other.saturating_mul(sign.into()));
        *self = Self {
            least: self.least + other.least.times(sign),
            charged: self.charged + other.charged.times(sign),
            most_pico: self.most_pico + i128::from(sign) * other.most_pico,
            unbounded: count(self.unbounded, other.unbounded),
            unmeasured: count(self.unmeasured, other.unmeasured),
            incomplete: count(self.incomplete, other.incomplete),
        };
    }

    /// Each origin that `change` touches, with its owner, and what is added there.
    pub(super) fn changes(change: &Change) -> impl Iterator<Item = (&Origin, &Owner, Self)> {
        let calls = change.terms().map(|(sign, call)| {
            let owner = change.owner_of(&call.origin);
            let mut spend = Self::default();
            spend.add(sign, Self::of_call(call, owner));
            (&call.origin, owner, spend)
        });
        calls.chain(
            change
                .unattributed
                .iter()
                .map(|origin| (origin, change.owner_of(origin), Self::INCOMPLETE)),
        )
    }
}

impl Layout {
    /// The accounts that a call is in.
    pub(crate) fn accounts_of<'a>(&'a self, call: &'a Digest) -> impl Iterator<Item = Account> {
        call.origin().into_iter().flat_map(|origin| self.accounts(origin, &call.owner))
    }

    /// The accounts that `change` touches.
    pub(crate) fn accounts_in<'a>(&'a self, change: &'a Change) -> impl Iterator<Item = Account> {
        change
            .terms()
            .flat_map(|(_, call)| self.accounts(&call.origin, change.owner_of(&call.origin)))
    }

    /// What `change` adds to each account that it touches.
    pub(crate) fn changes<'a>(
        &'a self,
        change: &'a Change,
    ) -> impl Iterator<Item = (Account, Spend)> {
        Spend::changes(change).flat_map(|(origin, owner, spend)| {
            self.accounts(origin, owner).map(move |account| (account, spend))
        })
    }

    /// Of those `calls` that are in `account`.
    #[cfg(feature = "postgres")]
    pub(crate) fn spend<'a>(
        &self,
        account: Account,
        calls: impl IntoIterator<Item = &'a Digest>,
    ) -> Spend {
        let mut spend = Spend::default();
        for call in self.among(account, calls) {
            spend.add(1, Spend::of(call));
        }
        spend
    }

    /// Adds to `sum` those `calls` that are in `account`.
    pub(crate) fn in_flight<'a>(
        &self,
        account: Account,
        calls: impl IntoIterator<Item = &'a Digest>,
        sum: InFlight,
    ) -> InFlight {
        self.among(account, calls).fold(sum, |sum, call| InFlight {
            calls: sum.calls + 1,
            used: sum.used + Spend::of(call).least,
            held: sum.held + Amount::held_by(call),
            has_unknown: sum.has_unknown
                || (call.entry().is_some_and(Entry::is_unmeasured) && call.owner.hold.is_none()),
        })
    }

    fn among<'a>(
        &self,
        account: Account,
        calls: impl IntoIterator<Item = &'a Digest>,
    ) -> impl Iterator<Item = &'a Digest> {
        calls.into_iter().filter(move |call| {
            call.origin().is_some_and(|origin| self.covers(account, origin, &call.owner))
        })
    }
}

/// Each scope's spend on each day. A month or all time is summed when it is asked for.
pub(crate) struct DailySpending {
    pub(crate) layout: Arc<Layout>,
    /// By the scope's hash, and the day as [`Layout::day`] gives it.
    days: BTreeMap<(u64, i32), Spend>,
}

impl DailySpending {
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        Self { layout, days: BTreeMap::new() }
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        for (origin, owner, spend) in Spend::changes(change) {
            self.add(1, origin, owner, spend);
        }
    }

    /// Adds a call that no books hold if `sign` is 1, and takes it out if that is -1.
    pub(crate) fn count(&mut self, sign: i8, call: &Digest) {
        if let Some(origin) = call.origin() {
            self.add(sign, origin, &call.owner, Spend::of(call));
        }
    }

    fn add(&mut self, sign: i8, origin: &Origin, owner: &Owner, spend: Spend) {
        let day = self.layout.day_of(origin);
        for scope in self.layout.scopes(origin, owner) {
            self.days.entry((scope.hash, day)).or_default().add(sign, spend);
        }
    }

    pub(crate) fn get(&self, account: Account) -> Spend {
        let (first, last) = account.days().into_inner();
        let mut spend = Spend::default();
        for (_, day) in self.days.range((account.scope.hash, first)..=(account.scope.hash, last)) {
            spend.add(1, *day);
        }
        spend
    }

    #[cfg(feature = "index")]
    pub(crate) fn by_scope_and_day(&self) -> &BTreeMap<(u64, i32), Spend> {
        &self.days
    }
}
