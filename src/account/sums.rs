//! Totals in a form that calls can also be taken out of, when a better sighting replaces them.

use serde::{Deserialize, Serialize};

use super::{Coverage, Drawn, Entry, Totals};
use crate::model::{ByCount, Code, CostGap, CostParts, Keyed, State, Usd};

/// A running sum that counts its terms, so that a sum of none is unknown and not zero.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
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

    fn add(&mut self, sign: i8, other: Self) {
        self.value += i128::from(sign) * other.value;
        self.terms += i64::from(sign) * other.terms;
    }

    fn known(self) -> Option<u128> {
        (self.terms > 0).then_some(self.value.unsigned_abs())
    }
}

/// The store keeps these as JSON, so a field may be added and none renamed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sums {
    tokens: ByCount<Sum>,
    cost: Sum,
    most: Sum,
    unbounded: i64,
    gaps: Keyed<CostGap, i64, { CostGap::ALL.len() }>,
    /// In the order of [`CostParts::iter`].
    parts: [i128; 5],
    itemised: i64,
    uncached: Sum,
    uncovered: i64,
    calls: Keyed<State, i64, { State::ALL.len() }>,
    unmeasured: i64,
    cancelled: i64,
    unpriced: i64,
    duplicates: i64,
    pub(super) unattributed: i64,
    in_flight: i64,
    in_flight_cost: Sum,
    /// Only a report on budgets keeps it. It is not stored, and [`Sums::add`] leaves it out.
    #[serde(skip)]
    pub(super) drawn: Drawn,
}

impl Sums {
    /// Adds a call if `sign` is 1, and takes it out if that is -1.
    pub(crate) fn apply(&mut self, sign: i8, call: &Entry) {
        if call.is_settled_batch() {
            return;
        }
        for (count, tokens) in call.counts().entries() {
            self.tokens[count].apply(sign, tokens.map(i128::from));
        }
        let cost = call.cost();
        self.cost.apply(sign, pico(cost.least));
        self.most.apply(sign, pico(cost.upper_bound()));
        self.uncached.apply(sign, pico(cost.uncached));
        let sign = i64::from(sign);
        if let Some(parts) = cost.parts {
            for (sum, (_, part)) in self.parts.iter_mut().zip(parts.iter()) {
                *sum += i128::from(sign) * part.pico().cast_signed();
            }
            self.itemised += sign;
        }
        if !cost.gaps.is_empty() {
            cost.gaps.iter().for_each(|gap| self.gaps[gap] += sign);
            self.unbounded += sign * i64::from(cost.most.is_none());
        }
        self.uncovered += sign * i64::from(call.is_uncovered());
        self.calls[call.measure.state] += sign;
        self.unmeasured += sign * i64::from(call.is_unmeasured());
        self.cancelled += sign * i64::from(call.is_unmeasured() && call.was_cancelled());
        self.unpriced += sign * i64::from(call.is_unpriced());
        self.duplicates += sign * i64::from(call.duplicates);
    }

    pub(super) fn add_in_flight(&mut self, call: &Entry) {
        self.in_flight += 1;
        self.in_flight_cost.apply(1, pico(call.cost().least));
    }

    /// Adds other sums if `sign` is 1, and takes them out if that is -1.
    pub(crate) fn add(&mut self, sign: i8, other: &Self) {
        other.tokens.entries().for_each(|(count, sum)| self.tokens[count].add(sign, sum));
        self.cost.add(sign, other.cost);
        self.most.add(sign, other.most);
        self.uncached.add(sign, other.uncached);
        self.in_flight_cost.add(sign, other.in_flight_cost);
        for (sum, part) in self.parts.iter_mut().zip(other.parts) {
            *sum += i128::from(sign) * part;
        }
        let sign = i64::from(sign);
        other.gaps.entries().for_each(|(gap, calls)| self.gaps[gap] += sign * calls);
        other.calls.entries().for_each(|(state, calls)| self.calls[state] += sign * calls);
        self.unbounded += sign * other.unbounded;
        self.itemised += sign * other.itemised;
        self.uncovered += sign * other.uncovered;
        self.unmeasured += sign * other.unmeasured;
        self.cancelled += sign * other.cancelled;
        self.unpriced += sign * other.unpriced;
        self.duplicates += sign * other.duplicates;
        self.unattributed += sign * other.unattributed;
        self.in_flight += sign * other.in_flight;
    }

    pub(crate) fn totals(&self) -> Totals {
        let [input, cache_read, cache_write, output, fees] =
            self.parts.map(|part| Usd::from_pico(part.unsigned_abs()));
        let calls = self.calls.map(i64::unsigned_abs);
        let all_calls = calls.values().sum();
        let coverage = if self.uncovered > 0 || self.unattributed > 0 {
            Coverage::Partial
        } else if all_calls == 0 {
            Coverage::NoData
        } else {
            Coverage::Complete
        };
        let has_bound = self.unbounded == 0 && self.unattributed == 0;
        let mut totals = Totals {
            calls: all_calls,
            cost_usd: self.cost.known().map(Usd::from_pico),
            cost_max_usd: if has_bound { self.most.known().map(Usd::from_pico) } else { None },
            cost_gaps: self
                .gaps
                .entries()
                .filter(|(_, calls)| *calls > 0)
                .map(|(gap, calls)| (gap, calls.unsigned_abs()))
                .collect(),
            cost_parts: (self.itemised > 0).then_some(CostParts {
                input,
                cache_read,
                cache_write,
                output,
                fees,
            }),
            uncached_usd: self.uncached.known().map(Usd::from_pico),
            coverage,
            measured: calls[State::Measured],
            partial: calls[State::Partial],
            unreported: calls[State::Unreported],
            unreadable: calls[State::Unreadable] + calls[State::Other],
            unmeasured: self.unmeasured.unsigned_abs(),
            cancelled: self.cancelled.try_into().unwrap_or(0),
            unpriced: self.unpriced.unsigned_abs(),
            interrupted: calls[State::Interrupted],
            in_flight: self.in_flight.unsigned_abs(),
            in_flight_usd: self.in_flight_cost.known().map(Usd::from_pico),
            unattributed: self.unattributed.unsigned_abs(),
            duplicates: self.duplicates.unsigned_abs(),
            drawn: self.drawn,
            ..Totals::default()
        };
        totals.set_counts(
            self.tokens.map(|sum| sum.known().map(|sum| sum.try_into().unwrap_or(u64::MAX))),
        );
        totals
    }
}

fn pico(cost: Option<Usd>) -> Option<i128> {
    cost.map(|cost| cost.pico().cast_signed())
}
