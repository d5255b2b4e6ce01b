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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(crate) struct Amount {
    pub(crate) pico: i128,
    pub(crate) tokens: i64,
}

/// It is packed, since each tenant has four.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(crate) struct Spend {
    pub(crate) least: Amount,
    /// What enforced budgets count: the most, or for a call without usage or a price, its charge.
    pub(crate) charged: Amount,
    /// The most that the calls with a bound can have used, and how many have none in dollars.
    pub(crate) most: Amount,
    pub(crate) unbounded: i32,
    /// Calls whose tokens have no bound.
    pub(crate) unmeasured: i32,
    /// Above 0 if some usage was claimed but not counted, or earlier calls may have been forgotten.
    pub(crate) incomplete: i32,
}

impl Amount {
    /// A sum of many does not overflow.
    const MAX_TOKENS: u64 = 1 << 44;

    pub(super) fn new(cost: Option<Usd>, tokens: u64) -> Self {
        Self {
            pico: cost.unwrap_or_default().pico().cast_signed(),
            tokens: tokens.min(Self::MAX_TOKENS).cast_signed(),
        }
    }

    pub(crate) fn dollars(self) -> Usd {
        Usd::from_pico(self.pico.max(0).cast_unsigned())
    }

    pub(crate) fn whole_tokens(self) -> u64 {
        self.tokens.max(0).cast_unsigned()
    }

    /// The least that a sighting has used.
    pub(crate) fn used_by(record: &Record) -> Self {
        Self::new(record.cost_usd, record.counts().total())
    }

    /// What a call takes up while it is in flight.
    pub(crate) fn held_by(call: &Digest) -> Self {
        let is_unmeasured = call.entry().is_some_and(Entry::is_unmeasured);
        let ceiling = call.owner.stake.ceiling.filter(|_| is_unmeasured);
        ceiling.unwrap_or_default().max(Spend::of(call).charged)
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
        Self { least: none, charged: none, most: none, unbounded: 0, unmeasured: 0, incomplete: 1 }
    };

    pub(crate) fn of(digest: &Digest) -> Self {
        match (digest.entry(), digest.origin()) {
            (Some(call), _) => Self::of_call(call, &digest.owner),
            (None, Some(_)) => Self::INCOMPLETE,
            (None, None) => Self::default(),
        }
    }

    pub(super) fn of_call(call: &Entry, owner: &Owner) -> Self {
        let cost = call.cost();
        let is_unmeasured = call.is_unmeasured();
        let is_unbounded = !cost.gaps.is_empty() && cost.most.is_none();
        let least = Amount::new(cost.least, call.counts().total());
        let ceiling = owner.stake.ceiling.filter(|_| is_unmeasured);
        let most_tokens = ceiling.unwrap_or_default().max(least).whole_tokens();
        let most = Amount::new(cost.upper_bound(), most_tokens);
        let is_unknown = call.is_charged_by_presumption();
        // Usage that comes after a release is charged like any other.
        let is_released = call.is_released() && is_unknown;
        // A record that has a hold and no charge is charged its hold.
        let presumed = owner.stake.charge.filter(|_| is_unknown).or(ceiling);
        Self {
            least,
            charged: if is_released { least } else { presumed.unwrap_or(most).max(least) },
            most,
            unbounded: is_unbounded.into(),
            unmeasured: (is_unmeasured && (is_unbounded || ceiling.is_none())).into(),
            incomplete: 0,
        }
    }

    /// What is known to be spent, in the units of [`Limit::ZERO`].
    pub(super) fn amounts(&self) -> [Limit; 2] {
        [Limit::Cost(self.least.dollars()), Limit::Tokens(self.least.whole_tokens())]
    }

    /// Adds other spend if `sign` is 1, and takes it out if that is -1.
    pub(crate) fn add(&mut self, sign: i8, other: Self) {
        let count = |own: i32, other: i32| own.saturating_add(other.saturating_mul(sign.into()));
        *self = Self {
            least: self.least + other.least.times(sign),
            charged: self.charged + other.charged.times(sign),
            most: self.most + other.most.times(sign),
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
                || (call.entry().is_some_and(Entry::is_unmeasured)
                    && !call.owner.stake.has_ceiling_in_dollars),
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
