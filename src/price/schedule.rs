//! A model's rates, with the steps that they take as the input gets longer.

use super::{Rates, Unit};

/// Never empty. The first step is above 0 tokens, and each applies to the whole of a call.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Schedule(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Step {
    pub(super) above: u64,
    pub(super) rates: Rates,
}

impl Default for Schedule {
    fn default() -> Self {
        Self::flat(Rates::default())
    }
}

impl Schedule {
    pub(super) fn flat(rates: Rates) -> Self {
        Self(vec![Step { above: 0, rates }])
    }

    /// The rates of the shortest calls.
    pub(super) fn base(&self) -> &Rates {
        self.at(0)
    }

    pub(super) fn at(&self, input_tokens: u64) -> &Rates {
        let steps_passed = self.0.partition_point(|step| step.above < input_tokens);
        &self.0[steps_passed.saturating_sub(1)].rates
    }

    pub(super) fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Gives a unit one rate at every step.
    pub(super) fn set(&mut self, unit: Unit, rate: f64) {
        self.change(|_, rates| rates.0[unit] = Some(rate));
    }

    /// Lets `change` alter each step's rates, given the shortest input that they apply to.
    pub(super) fn change(&mut self, mut change: impl FnMut(u64, &mut Rates)) {
        self.0.iter_mut().for_each(|step| change(step.above + 1, &mut step.rates));
    }

    /// Multiplies the rates of the units that `is_wanted`.
    pub(super) fn scale(&mut self, factor: f64, is_wanted: impl Fn(Unit) -> bool) {
        self.change(|_, rates| {
            for (unit, rate) in rates.iter().filter(|(unit, _)| is_wanted(*unit)) {
                rates.0[unit] = Some(rate * factor);
            }
        });
    }
}

#[cfg(feature = "catalog")]
impl Schedule {
    /// Adds a step beyond the others.
    pub(super) fn push(&mut self, above: u64, rates: Rates) {
        self.0.push(Step { above, rates });
    }

    /// Whether both have the same rates for plain input and output, in short calls.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        [Unit::Input, Unit::Output].into_iter().all(|unit| {
            let (ours, theirs) = (self.base().get(unit), other.base().get(unit));
            (ours.unwrap_or(0.0) - theirs.unwrap_or(0.0)).abs() < 1e-6
        })
    }

    /// The rates of plain input and of plain output, in short calls.
    pub(super) fn plain_rates(&self) -> Option<(f64, f64)> {
        Some((self.base().get(Unit::Input)?, self.base().get(Unit::Output).unwrap_or(0.0)))
    }

    /// Whether the two give some kind of token different rates, in short calls.
    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.base()
            .iter()
            .any(|(unit, rate)| contradicting_rate(other.base(), unit, rate).is_some())
    }

    /// Where `other` contradicts a rate, puts the one that `choose` gives in its place.
    pub(super) fn choose_between(&mut self, other: &Self, choose: fn(f64, f64) -> f64) {
        let at_first = *self.base();
        self.change(|input, rates| {
            for (unit, rate) in rates.iter() {
                // A list that merely lacks a step does not contradict it.
                let first_rate = at_first.get(unit).unwrap_or(rate);
                if contradicting_rate(other.base(), unit, first_rate).is_some() {
                    rates.0[unit] = other.at(input).get(unit).map(|other| choose(rate, other));
                }
            }
        });
    }

    /// Changes each rate in the proportion in which `variant` differs from `standard`. For a unit or
    /// a step that `variant` lacks, the nearest that it has gives the proportion.
    pub(super) fn scale_like(&mut self, variant: &Self, standard: &Self) {
        self.change(|input, rates| {
            let step = variant.0.iter().rev().find(|step| step.above < input);
            let Some(Step { above, rates: changed }) = step else { return };
            let unchanged = standard.at(above + 1);
            for (unit, rate) in rates.iter() {
                let mut units = std::iter::successors(Some(unit), |unit| unit.parent());
                let factor = units.find_map(|unit| {
                    Some(changed.get(unit)? / unchanged.get(unit).filter(|it| *it > 0.0)?)
                });
                rates.0[unit] = Some(rate * factor.unwrap_or(1.0));
            }
        });
    }
}

/// The rate that `rates` have for a kind of token, if rounding does not explain how it differs from `ours`.
#[cfg(feature = "catalog")]
fn contradicting_rate(rates: &Rates, unit: Unit, ours: f64) -> Option<f64> {
    // A list puts 0 for what it does not know.
    let theirs = rates.get(unit).filter(|rate| unit.is_tokens() && *rate > 0.0)?;
    let difference = (ours - theirs).abs();
    let is_rounded_to_a_cent = difference < 0.0051 && difference < 0.04 * theirs;
    (!is_rounded_to_a_cent && difference > 0.001 * theirs).then_some(theirs)
}
