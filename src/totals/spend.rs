//! The few sums that budgets need, for every usage id and conversation.

use std::mem;

use super::tally::Sign;
use crate::identity::{Entry, Label, LabelMap, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scope {
    Overall,
    UsageId(Label),
    Conversation(Label),
}

impl Scope {
    pub(super) fn all_of(origin: &Origin) -> impl Iterator<Item = Self> + use<> {
        let conversation = origin.conversation.map(Self::Conversation);
        [Self::Overall, Self::UsageId(origin.usage_id)].into_iter().chain(conversation)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Spend {
    pub(super) tokens: i128,
    pub(super) pico: i128,
    pub(super) unmeasured: i32,
    pub(super) unpriced: i32,
    /// Some usage was claimed but not counted, or earlier calls may have been forgotten.
    pub(super) incomplete: bool,
}

impl Spend {
    fn apply(&mut self, sign: Sign, entry: &Entry) {
        self.tokens += sign as i128 * i128::from(entry.tokens());
        self.pico += sign as i128 * entry.cost().map_or(0, |(cost, _)| cost.pico().cast_signed());
        let count = |flag: bool| sign as i32 * i32::from(flag);
        self.unmeasured = self.unmeasured.saturating_add(count(entry.is_unmeasured()));
        self.unpriced = self.unpriced.saturating_add(count(entry.is_unpriced()));
    }
}

pub(super) struct SpendByScope {
    overall: Spend,
    usage_ids: Recent,
    conversations: Recent,
}

impl SpendByScope {
    /// Keeps at least the `capacity` most recently used usage ids, and as many conversations.
    pub(super) fn new(capacity: usize) -> Self {
        let recent = || Recent { capacity, ..Recent::default() };
        Self { overall: Spend::default(), usage_ids: recent(), conversations: recent() }
    }

    pub(super) fn apply(&mut self, sign: Sign, entry: &Entry) {
        Scope::all_of(&entry.origin).for_each(|scope| self.get_mut(scope).apply(sign, entry));
    }

    pub(super) fn get(&self, scope: Scope) -> Spend {
        match scope {
            Scope::Overall => self.overall,
            Scope::UsageId(label) => self.usage_ids.get(label),
            Scope::Conversation(label) => self.conversations.get(label),
        }
    }

    pub(super) fn get_mut(&mut self, scope: Scope) -> &mut Spend {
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
        let unseen = Spend { incomplete: self.has_forgotten, ..Spend::default() };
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
