//! A budget that the layer keeps: one that stops calls, warns, or both.

use std::sync::Arc;

use jiff::{Timestamp, tz::TimeZone};

use super::{
    Budget, Dimension, Layout, Limit, Thresholds,
    scope::{Condition, Period, Scope, number_of, shape_of},
};
use crate::model::{Name, Record};

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) limit: Limit,
    pub(crate) period: Period,
    /// A call is under it if it meets them all.
    pub(crate) conditions: Vec<Condition>,
    /// Each of its values has an allowance of its own.
    pub(crate) each: Option<Dimension>,
    /// It refuses calls while the store cannot be asked, or the ledger cannot be written.
    pub(crate) refuses_offline: bool,
    /// If not, it only warns.
    pub(crate) is_enforced: bool,
    pub(crate) thresholds: Thresholds,
}

/// Where a rule puts a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placing {
    Under(Scope),
    /// It meets the conditions, and has no value for `each`.
    Unplaced,
    Outside,
}

/// The share of a budget that one tenant, say, has in one period.
#[derive(Clone)]
pub(crate) struct Allowance {
    pub(crate) rule: Arc<Rule>,
    /// The values of the rule's conditions and of its `each`.
    facts: Vec<(Dimension, Name)>,
    /// Any time in its period.
    time: Timestamp,
}

impl Rule {
    pub(crate) fn new(budget: Budget, each: Option<Dimension>) -> Self {
        let Budget { limit, conditions, period, refuses_offline, is_enforced, thresholds } = budget;
        let conditions = conditions.as_slice().to_vec();
        Self { limit, period, conditions, each, refuses_offline, is_enforced, thresholds }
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

    /// The shape that the scopes of all its allowances have.
    pub(super) fn shape(&self) -> u64 {
        shape_of(&self.dimensions())
    }

    /// The scope of the allowance that a call draws on, if any.
    pub(crate) fn scope_of(&self, call: &Record) -> Option<Scope> {
        match self.placing_of(call) {
            Placing::Under(scope) => Some(scope),
            Placing::Unplaced | Placing::Outside => None,
        }
    }

    pub(crate) fn placing_of(&self, call: &Record) -> Placing {
        let mut met = 0;
        let mut has_each = self.each.is_none();
        let conditions = self.facts_of(call).map(|(dimension, _, condition)| {
            met += usize::from(self.conditions.contains(&condition));
            has_each |= self.each == Some(dimension);
            condition
        });
        let scope = Scope::of(conditions, self.period);
        match (met == self.conditions.len(), has_each) {
            (true, true) => Placing::Under(scope),
            (true, false) => Placing::Unplaced,
            (false, _) => Placing::Outside,
        }
    }

    /// Such as `$50.00 a month for tag.plan=free, tag.tenant=acme`. If `facts` lack its `each`, the end
    /// is `each tag.tenant`.
    pub(crate) fn describe<'a>(
        &self,
        facts: impl Iterator<Item = (Dimension, &'a Name)>,
    ) -> String {
        let period = match self.period {
            Period::AllTime => "",
            Period::Month => " a month",
            Period::Week => " a week",
            Period::Day => " a day",
        };
        let mut each = self.each;
        let mut phrases = Vec::new();
        for (dimension, value) in facts {
            each.take_if(|each| *each == dimension);
            phrases.push(format!("{dimension}={value}"));
        }
        phrases.extend(each.map(|each| format!("each {each}")));
        let joint = if phrases.is_empty() { "" } else { " for " };
        format!("{}{period}{joint}{}", self.limit, phrases.join(", "))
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

impl Allowance {
    /// The one that `call` draws on.
    pub(crate) fn of(rule: &Arc<Rule>, call: &Record) -> Self {
        let facts = rule.facts_of(call).map(|(dimension, value, _)| (dimension, value.clone()));
        Self { rule: Arc::clone(rule), facts: facts.collect(), time: call.time }
    }

    pub(crate) fn describe(&self) -> String {
        self.rule.describe(self.facts.iter().map(|(dimension, value)| (*dimension, value)))
    }

    /// The same for all the allowances of its budget.
    pub(crate) fn describe_budget(&self) -> String {
        let conditions = self.facts.iter().filter(|(by, _)| Some(*by) != self.rule.each);
        self.rule.describe(conditions.map(|(dimension, value)| (*dimension, value)))
    }

    /// Its value of the budget's `each`.
    pub(crate) fn holder(&self) -> Option<&Name> {
        self.facts.iter().find(|(by, _)| Some(*by) == self.rule.each).map(|(_, value)| value)
    }

    /// `None` for all time.
    pub(crate) fn period(&self, zone: &TimeZone) -> Option<(Timestamp, Timestamp)> {
        self.rule.period.bounds(self.time, zone)
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn selection(&self, zone: &TimeZone) -> super::Selection {
        let key = |(by, value): &(Dimension, Name)| {
            Some((self.rule.each != Some(*by), Condition::new(by, value)?.hash))
        };
        let keys = sorted(self.facts.iter().filter_map(key).collect());
        super::Selection {
            keys: keys.into_iter().map(|(_, key)| key).collect(),
            period: self.period(zone),
        }
    }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
