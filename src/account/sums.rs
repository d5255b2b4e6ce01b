//! Totals in a form that calls can also be taken out of, when a better sighting replaces them.

use super::{Entry, Totals};
use crate::model::{ByCount, Code, Keyed, State, Usd};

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
        self.cost.apply(sign, call.cost().map(|(cost, _)| cost.pico().cast_signed()));
        let sign = i64::from(sign);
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
        totals.with_coverage()
    }
}
