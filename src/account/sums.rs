//! Totals in a form that calls can also be taken out of, when a better sighting replaces them.

use std::ops::Add;

use super::{Coverage, Entry, Totals};
use crate::model::{ByCount, Code, CostGap, CostParts, Keyed, State, Usd};

/// A running sum that knows whether anything is under it.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: i128,
    terms: i64,
}

impl Sum {
    fn apply(&mut self, sign: i8, term: Option<i128>) {
        if let Some(term) = term {
            self.value += i128::from(sign) * term;
            self.terms += i64::from(sign);
        }
    }

    fn known(self) -> Option<u128> {
        (self.terms > 0).then_some(self.value.unsigned_abs())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Sums {
    tokens: ByCount<Sum>,
    cost: Sum,
    most: Sum,
    unbounded: i64,
    gaps: Keyed<CostGap, i64, { CostGap::ALL.len() }>,
    /// Those added and those taken out, since an amount has no sign.
    parts: [CostParts; 2],
    itemised: i64,
    uncached: Sum,
    uncovered: i64,
    calls: Keyed<State, i64, { State::ALL.len() }>,
    unmeasured: i64,
    unpriced: i64,
    duplicates: i64,
    pub(super) unattributed: u64,
}

impl Sums {
    /// Adds a call if `sign` is 1, and takes it out if that is -1.
    pub(crate) fn apply(&mut self, sign: i8, call: &Entry) {
        for (count, tokens) in call.counts().entries() {
            self.tokens[count].apply(sign, tokens.map(i128::from));
        }
        let (cost, pico) =
            (call.cost(), |cost: Option<Usd>| cost.map(|cost| cost.pico().cast_signed()));
        self.cost.apply(sign, pico(cost.least));
        self.most.apply(sign, pico(cost.upper_bound()));
        self.uncached.apply(sign, pico(cost.uncached));
        let (sum, sign) = (&mut self.parts[usize::from(sign < 0)], i64::from(sign));
        if let Some(parts) = cost.parts {
            *sum = sum.zip(parts, Usd::add);
            self.itemised += sign;
        }
        if !cost.gaps.is_empty() {
            cost.gaps.iter().for_each(|gap| self.gaps[gap] += sign);
            self.unbounded += sign * i64::from(cost.most.is_none());
        }
        self.uncovered += sign * i64::from(call.is_uncovered());
        self.calls[call.measure.state] += sign;
        self.unmeasured += sign * i64::from(call.is_unmeasured());
        self.unpriced += sign * i64::from(call.is_unpriced());
        self.duplicates += sign * i64::from(call.duplicates);
    }

    pub(crate) fn totals(&self) -> Totals {
        let calls = self.calls.map(i64::unsigned_abs);
        let mut totals = Totals {
            calls: calls.values().sum(),
            cost_usd: self.cost.known().map(Usd::from_pico),
            cost_max_usd: self
                .most
                .known()
                .map(Usd::from_pico)
                .filter(|_| self.unbounded == 0 && self.unattributed == 0),
            cost_gaps: self
                .gaps
                .entries()
                .filter(|(_, calls)| *calls > 0)
                .map(|(gap, calls)| (gap, calls.unsigned_abs()))
                .collect(),
            cost_parts: (self.itemised > 0)
                .then(|| self.parts[0].zip(self.parts[1], Usd::saturating_sub)),
            uncached_usd: self.uncached.known().map(Usd::from_pico),
            coverage: match calls.values().sum() {
                _ if self.uncovered > 0 || self.unattributed > 0 => Coverage::Partial,
                0_u64 => Coverage::NoData,
                _ => Coverage::Complete,
            },
            measured: calls[State::Measured],
            partial: calls[State::Partial],
            unreported: calls[State::Unreported],
            unreadable: calls[State::Unreadable] + calls[State::Other],
            unmeasured: self.unmeasured.unsigned_abs(),
            unpriced: self.unpriced.unsigned_abs(),
            unattributed: self.unattributed,
            duplicates: self.duplicates.unsigned_abs(),
            ..Totals::default()
        };
        totals.set_counts(
            self.tokens.map(|sum| sum.known().map(|sum| sum.try_into().unwrap_or(u64::MAX))),
        );
        totals
    }
}
