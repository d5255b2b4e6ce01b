//! What one sighting added to the totals, which is all that may be exported.

use std::cmp::Ordering;

use super::{Change, Entry};
use crate::model::{Cost, CostSource, Counts, Name, Record, Tags, Usage, Usd};

#[derive(Clone)]
#[cfg_attr(not(feature = "otel"), expect(dead_code, reason = "only export reads it"))]
pub(crate) struct Increase {
    pub(crate) is_new_call: bool,
    /// Calls that were counted, and now turn out to be none of their own, as a settled batch does.
    pub(crate) withdrawn_calls: usize,
    /// No earlier sighting had counts, so `usage` is the call's whole usage.
    pub(crate) has_first_counts: bool,
    /// The call's own usage id and tags, which a later sighting does not change.
    pub(crate) usage_id: Name,
    pub(crate) tags: Tags,
    pub(crate) usage: Usage,
    pub(crate) cost: Option<(Usd, CostSource)>,
    /// The number of unpriced calls, beside what it was before.
    pub(crate) unpriced: Ordering,
    /// The same for the calls that lower coverage.
    pub(crate) uncovered: Ordering,
    /// The same for the calls whose cost has no upper bound.
    pub(crate) unbounded: Ordering,
    /// How far the most that the call can have cost lay above its cost, and how far it does now.
    pub(crate) margins: (Usd, Usd),
}

/// The sum of the calls that a change takes out of the totals, or of those that it puts in.
#[derive(Default)]
struct Subtotal {
    calls: usize,
    counts: Counts,
    cost: Option<(Usd, CostSource)>,
    unpriced: usize,
    uncovered: usize,
    unbounded: usize,
    margin: Usd,
}

impl Subtotal {
    /// Calls that are known only from imports have never been exported, so they are left out.
    fn of(calls: &[Entry]) -> Self {
        let live = calls.iter().filter(|call| !call.is_only_imported() && !call.is_settled_batch());
        live.fold(Self::default(), |sum, call| {
            let Cost { least, source, most, gaps, .. } = call.cost();
            Self {
                calls: sum.calls + 1,
                counts: sum.counts.plus(call.counts()),
                cost: plus(sum.cost, least.zip(source)),
                unpriced: sum.unpriced + usize::from(call.is_unpriced()),
                uncovered: sum.uncovered + usize::from(call.is_uncovered()),
                unbounded: sum.unbounded + usize::from(!gaps.is_empty() && most.is_none()),
                margin: sum.margin
                    + most.unwrap_or_default().saturating_sub(least.unwrap_or_default()),
            }
        })
    }
}

impl Increase {
    /// What `record` added, given the `change` that it made. Nothing goes down: counters cannot.
    pub(crate) fn of(record: &Record, change: &Change, usage_id: Name, tags: Tags) -> Self {
        let before = Subtotal::of(&change.removed);
        let met_only_imports =
            before.calls == 0 && change.removed.iter().any(Entry::is_only_imported);
        let after = if met_only_imports {
            Subtotal::of(&[Entry::of(record)])
        } else {
            Subtotal::of(&change.added)
        };

        let has_first_counts = before.counts == Counts::default();
        let usage = if has_first_counts && after.counts == record.counts() {
            record.usage()
        } else {
            let grown = |count| after.counts[count]?.checked_sub(before.counts[count].unwrap_or(0));
            Usage::from_counts(Counts::from_fn(|count| grown(count).filter(|grown| *grown > 0)))
        };
        let cost = match (before.cost, after.cost) {
            (Some((was, _)), Some((now, source))) => {
                (now > was).then(|| (now.saturating_sub(was), source))
            }
            (_, now) => now,
        };
        Self {
            is_new_call: after.calls > before.calls,
            withdrawn_calls: before.calls.saturating_sub(after.calls),
            has_first_counts,
            usage_id,
            tags,
            usage,
            cost,
            unpriced: after.unpriced.cmp(&before.unpriced),
            uncovered: after.uncovered.cmp(&before.uncovered),
            unbounded: after.unbounded.cmp(&before.unbounded),
            margins: (before.margin, after.margin),
        }
    }

    /// Adds the work that the same response bills to a further model.
    pub(crate) fn add(&mut self, other: &Self) {
        self.usage.add(&other.usage);
        self.cost = plus(self.cost, other.cost);
    }
}

fn plus(a: Option<(Usd, CostSource)>, b: Option<(Usd, CostSource)>) -> Option<(Usd, CostSource)> {
    a.into_iter().chain(b).reduce(|(sum, source), (cost, _)| (sum + cost, source))
}
