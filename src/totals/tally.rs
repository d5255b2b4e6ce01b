use super::{Coverage, Totals};
use crate::{
    identity::Entry,
    model::{State, Usd},
};

/// Whether an entry is being added to a sum, or taken out because a better one replaces it.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Add = 1,
    Remove = -1,
}

/// A running sum that knows whether anything is under it.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: i128,
    terms: i64,
}

impl Sum {
    fn apply(&mut self, sign: Sign, term: Option<i128>) {
        if let Some(term) = term {
            self.value += sign as i128 * term;
            self.terms += sign as i64;
        }
    }

    fn known(self) -> Option<u128> {
        (self.terms > 0).then_some(self.value.unsigned_abs())
    }
}

/// The running form of [`Totals`].
#[derive(Clone, Default)]
pub(crate) struct Tally {
    tokens: [Sum; 5],
    cost: Sum,
    by_state: [i64; 5],
    unmeasured: i64,
    unpriced: i64,
    duplicates: i64,
    pub(crate) unattributed: u64,
}

/// What is missing from the totals without being known to belong to any one group.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gaps {
    pub(crate) lost_records: u64,
    pub(crate) damaged_lines: u64,
}

impl Gaps {
    pub(super) fn any(self) -> bool {
        self.lost_records > 0 || self.damaged_lines > 0
    }
}

impl Tally {
    pub(crate) fn add(&mut self, entry: &Entry) {
        self.apply(Sign::Add, entry);
    }

    pub(super) fn apply(&mut self, sign: Sign, entry: &Entry) {
        for (sum, count) in self.tokens.iter_mut().zip(entry.counts().values()) {
            sum.apply(sign, count.map(i128::from));
        }
        self.cost.apply(sign, entry.cost().map(|(cost, _)| cost.pico().cast_signed()));
        let sign = sign as i64;
        self.by_state[entry.measure.state as usize] += sign;
        self.unmeasured += sign * i64::from(entry.is_unmeasured());
        self.unpriced += sign * i64::from(entry.is_unpriced());
        self.duplicates += sign * i64::from(entry.duplicates);
    }

    pub(crate) fn totals(&self) -> Totals {
        let [input, cache_read, cache_write, output, reasoning] =
            self.tokens.map(|sum| sum.known().map(|sum| sum.try_into().unwrap_or(u64::MAX)));
        let calls = |state: State| self.by_state[state as usize].unsigned_abs();
        let totals = Totals {
            calls: self.by_state.iter().sum::<i64>().unsigned_abs(),
            input_tokens: input,
            cache_read_tokens: cache_read,
            cache_write_tokens: cache_write,
            output_tokens: output,
            reasoning_tokens: reasoning,
            cost_usd: self.cost.known().map(Usd::from_pico),
            measured: calls(State::Measured),
            partial: calls(State::Partial),
            unreported: calls(State::Unreported),
            unreadable: calls(State::Unreadable) + calls(State::Other),
            unmeasured: self.unmeasured.unsigned_abs(),
            unpriced: self.unpriced.unsigned_abs(),
            unattributed: self.unattributed,
            duplicates: self.duplicates.unsigned_abs(),
            lost_records: 0,
            damaged_lines: 0,
            coverage: Coverage::NoData,
        };
        totals.with_coverage()
    }
}
