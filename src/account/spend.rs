//! The few sums that budgets need, for every usage id and conversation.

use std::mem;

use serde::{Deserialize, Serialize};

use super::{
    Change, Entry,
    budget::{Limit, Scope},
    hash::{Label, LabelMap},
};
use crate::model::Usd;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spend {
    pub(super) tokens: i128,
    pub(super) pico: i128,
    pub(super) unmeasured: i32,
    /// The most that the calls with a bound can have cost, and how many have none.
    pub(super) most_pico: i128,
    pub(super) unbounded: i32,
    /// Above 0 if some usage was claimed but not counted, or earlier calls may have been forgotten.
    pub(super) incomplete: i32,
}

impl Spend {
    /// What is known to be spent, in the units of [`Limit::ZERO`].
    pub(super) fn amounts(&self) -> [Limit; 2] {
        let cost = Usd::from_pico(self.pico.try_into().unwrap_or(0));
        [Limit::Cost(cost), Limit::Tokens(self.tokens.max(0).try_into().unwrap_or(u64::MAX))]
    }

    /// Adds other spend if `sign` is 1, and takes it out if that is -1.
    pub(crate) fn add(&mut self, sign: i8, other: Self) {
        self.tokens += i128::from(sign) * other.tokens;
        self.pico += i128::from(sign) * other.pico;
        self.most_pico += i128::from(sign) * other.most_pico;
        for (own, other) in [
            (&mut self.unmeasured, other.unmeasured),
            (&mut self.unbounded, other.unbounded),
            (&mut self.incomplete, other.incomplete),
        ] {
            *own = own.saturating_add(other.saturating_mul(sign.into()));
        }
    }

    /// Adds those of `calls` that `scope` covers.
    pub(crate) fn add_calls<'a>(&mut self, scope: Scope, calls: impl Iterator<Item = &'a Entry>) {
        let covered = calls.filter(|call| Scope::all_of_call(call).any(|its| its == scope));
        covered.for_each(|call| self.apply(1, call));
    }

    /// Adds only what they are known to have used: a call in flight leaves nothing in doubt.
    pub(crate) fn add_in_flight<'a>(
        &mut self,
        scope: Scope,
        calls: impl Iterator<Item = &'a Entry>,
    ) {
        let mut all = Self::default();
        all.add_calls(scope, calls);
        let Self { tokens, pico, .. } = all;
        self.add(1, Self { tokens, pico, most_pico: pico, ..Self::default() });
    }

    fn apply(&mut self, sign: i8, entry: &Entry) {
        self.tokens += i128::from(sign) * i128::from(entry.counts().total());
        let (cost, pico) =
            (entry.cost(), |cost: Option<Usd>| cost.unwrap_or_default().pico().cast_signed());
        self.pico += i128::from(sign) * pico(cost.least);
        self.most_pico += i128::from(sign) * pico(cost.upper_bound());
        let count = |flag: bool| i32::from(sign) * i32::from(flag);
        self.unmeasured = self.unmeasured.saturating_add(count(entry.is_unmeasured()));
        self.unbounded =
            self.unbounded.saturating_add(count(!cost.gaps.is_empty() && cost.most.is_none()));
    }
}

pub(crate) struct Spending {
    overall: Spend,
    usage_ids: Recent,
    conversations: Recent,
}

impl Spending {
    /// Keeps at least the `capacity` most recently used usage ids, and as many conversations.
    pub(crate) fn new(capacity: usize) -> Self {
        let recent = || Recent { capacity, ..Recent::default() };
        Self { overall: Spend::default(), usage_ids: recent(), conversations: recent() }
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        for (sign, call) in change.terms() {
            Scope::all_of(&call.origin).for_each(|scope| self.get_mut(scope).apply(sign, call));
        }
        for scope in change.unattributed.iter().flat_map(Scope::all_of) {
            self.get_mut(scope).add(1, Spend { incomplete: 1, ..Spend::default() });
        }
    }

    /// Of spending that has forgotten nothing.
    #[cfg(feature = "index")]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Scope, Spend)> {
        let usage_ids =
            self.usage_ids.newer.iter().map(|(id, spend)| (Scope::UsageId(*id), *spend));
        let conversations = self.conversations.newer.iter();
        let conversations = conversations.map(|(id, spend)| (Scope::Conversation(*id), *spend));
        usage_ids.chain(conversations).chain([(Scope::Overall, self.overall)])
    }

    pub(crate) fn get(&self, scope: Scope) -> Spend {
        match scope {
            Scope::Overall => self.overall,
            Scope::UsageId(label) => self.usage_ids.get(label),
            Scope::Conversation(label) => self.conversations.get(label),
        }
    }

    fn get_mut(&mut self, scope: Scope) -> &mut Spend {
        match scope {
            Scope::Overall => &mut self.overall,
            Scope::UsageId(label) => self.usage_ids.get_mut(label),
            Scope::Conversation(label) => self.conversations.get_mut(label),
        }
    }
}

/// Two generations: when the newer is full, whatever is still in the older is forgotten.
#[derive(Default)]
struct Recent {
    newer: LabelMap<Spend>,
    older: LabelMap<Spend>,
    capacity: usize,
    has_forgotten: bool,
}

impl Recent {
    fn get(&self, label: Label) -> Spend {
        let unseen = Spend { incomplete: self.has_forgotten.into(), ..Spend::default() };
        self.newer.get(&label).or_else(|| self.older.get(&label)).copied().unwrap_or(unseen)
    }

    fn get_mut(&mut self, label: Label) -> &mut Spend {
        let spend = self.get(label);
        if self.newer.len() >= self.capacity && !self.newer.contains_key(&label) {
            self.older.remove(&label);
            self.has_forgotten |= self.older.keys().any(|old| !self.newer.contains_key(old));
            mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.entry(label).or_insert(spend)
    }
}
