//! A budget that is enforced.

use jiff::tz::TimeZone;

use super::{
    Budget, Dimension, Layout, Limit,
    scope::{Condition, Period, Scope, number_of},
};
use crate::model::{Name, Record, text::digits};

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) limit: Limit,
    pub(crate) period: Period,
    /// A call is under it if it meets them all.
    pub(crate) conditions: Vec<Condition>,
    /// Each of its values has an allowance of its own.
    pub(crate) each: Option<Dimension>,
    /// It refuses calls while the store cannot be asked.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "there is no store"))]
    pub(crate) needs_store: bool,
}

impl Rule {
    pub(crate) fn new(budget: Budget, each: Option<Dimension>) -> Self {
        let Budget { limit, conditions, period, needs_store } = budget;
        Self { limit, period, conditions: conditions.as_slice().to_vec(), each, needs_store }
    }

    /// Whether a budget can be about this dimension.
    pub(crate) fn can_use(dimension: &Dimension) -> bool {
        number_of(dimension).is_some()
    }

    /// The accounts that `rules` need.
    pub(crate) fn layout(rules: &[Self], zone: TimeZone) -> Layout {
        Layout { zone, shapes: sorted(rules.iter().map(Self::dimensions).collect()) }
    }

    fn dimensions(&self) -> Vec<u64> {
        let conditions = self.conditions.iter().map(|condition| condition.dimension);
        sorted(conditions.chain(self.each.as_ref().and_then(number_of)).collect())
    }

    /// That of the scopes of its allowances.
    pub(super) fn shape(&self) -> u64 {
        self.dimensions().into_iter().fold(0, u64::wrapping_add)
    }

    /// The allowance that a call draws on. `None` if it is not under this rule.
    pub(crate) fn scope_of(&self, call: &Record) -> Option<Scope> {
        let mut met = 0;
        let mut has_each = self.each.is_none();
        let conditions = self.facts_of(call).map(|(dimension, _, condition)| {
            met += usize::from(self.conditions.contains(&condition));
            has_each |= self.each == Some(dimension);
            condition
        });
        let scope = Scope::of(conditions, self.period);
        (met == self.conditions.len() && has_each).then_some(scope)
    }

    /// The allowance that `call` draws on, for a store.
    #[cfg(feature = "postgres")]
    pub(crate) fn selection(&self, call: &Record, zone: &TimeZone) -> super::Selection {
        let facts =
            self.facts_of(call).map(|(by, _, condition)| (self.each != Some(by), condition.hash));
        let keys = sorted(facts.collect()).into_iter().map(|(_, key)| key).collect();
        super::Selection { keys, period: self.period.bounds(call.time, zone) }
    }

    /// The allowance that `call` draws on, for people.
    pub(crate) fn describe(&self, call: &Record) -> String {
        self.describe_for(self.facts_of(call).map(|(dimension, value, _)| (dimension, value)))
    }

    /// Such as `$50.00 a month for tag.plan=free, tag.tenant=acme`.
    pub(crate) fn describe_for<'a>(
        &self,
        facts: impl Iterator<Item = (Dimension, &'a Name)>,
    ) -> String {
        let limit = match self.limit {
            Limit::Cost(limit) => limit.to_string(),
            Limit::Tokens(limit) => format!("{} tokens", digits(limit)),
        };
        let period = match self.period {
            Period::AllTime => "",
            Period::Month => " a month",
            Period::Day => " a day",
        };
        let facts: Vec<_> =
            facts.map(|(dimension, value)| format!("{dimension}={value}")).collect();
        format!(
            "{limit}{period}{}{}",
            if facts.is_empty() { "" } else { " for " },
            facts.join(", ")
        )
    }

    /// What the call has that this rule asks for.
    fn facts_of<'a>(
        &self,
        call: &'a Record,
    ) -> impl Iterator<Item = (Dimension, &'a Name, Condition)> {
        let conversation = call.conversation_id.as_ref().map(|id| (Dimension::Conversation, id));
        let tags = call.tags.iter().map(|(key, value)| (Dimension::tag(key), value));
        let facts =
            [(Dimension::UsageId, &call.usage_id)].into_iter().chain(conversation).chain(tags);
        facts.filter_map(|(dimension, value)| {
            let condition = Condition::new(&dimension, value)?;
            let is_asked = self.each == Some(dimension) || self.conditions.contains(&condition);
            is_asked.then_some((dimension, value, condition))
        })
    }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
