//! A rate card: all that pricing needs to know of one model at one seller, tier, region and time.

use super::{Lack, Unit, schedule::Schedule};
use crate::model::{CostGap, CostGaps};

#[derive(Clone, Debug, Default)]
pub(super) struct Card {
    /// The lowest rates that can apply.
    pub(super) least: Schedule,
    /// The highest. They differ from `least` only where a price is not known exactly.
    pub(super) most: Schedule,
    /// The two are the same. This is set once the card is cached.
    pub(super) has_one_price: bool,
    /// Why the two differ, or why `most` is no bound.
    pub(super) gaps: CostGaps,
    pub(super) is_unbounded: bool,
    /// What a plan would have to supply.
    pub(super) lack: Option<Lack>,
    pub(super) terms: BillingTerms,
    /// The most input and output that the model takes.
    pub(super) window: Option<u64>,
    pub(super) max_output: Option<u64>,
    /// The lists have a dearer step above this much input, and the plan has none.
    pub(super) unpriced_above: Option<u64>,
    pub(super) varies_within_day: bool,
}

/// How counts become billed units.
#[derive(Clone, Debug, Default)]
pub(super) struct BillingTerms {
    /// Fees that are charged only once a free allowance is spent.
    pub(super) after_allowance: Vec<Unit>,
    /// Fees that are charged once, however often a call uses them.
    pub(super) once_per_call: Vec<Unit>,
    pub(super) min_audio_seconds: u64,
    /// Input that each search may be billed as, whether or not the usage shows it.
    pub(super) input_per_search: u64,
    /// What a search retrieves is counted as tool input, and not billed.
    pub(super) search_results_are_free: bool,
}

/// What is known of a price beside the standard one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Factor {
    #[cfg_attr(not(feature = "catalog"), expect(dead_code, reason = "only the lists know one"))]
    Exactly(f64),
    Between(f64, f64),
    AtLeast(f64),
}

impl Card {
    pub(super) fn of(schedule: Schedule) -> Self {
        Self { most: schedule.clone(), least: schedule, ..Self::default() }
    }

    /// For a model that has no rates. Fees that do not depend on the model may still be added.
    pub(super) fn lacking(lack: Lack) -> Self {
        Self {
            gaps: CostGap::Model.into(),
            is_unbounded: true,
            lack: Some(lack),
            ..Self::default()
        }
    }

    /// The schedules of both ends of the range.
    pub(super) fn both(&mut self) -> [&mut Schedule; 2] {
        [&mut self.least, &mut self.most]
    }

    /// Lets the range hold another price too.
    #[cfg(feature = "catalog")]
    pub(super) fn widen_to(&mut self, other: &Schedule) {
        self.least.choose_between(other, f64::min);
        self.most.choose_between(other, f64::max);
        if self.least != self.most {
            self.gaps.insert(CostGap::Unverified);
        }
    }

    /// Multiplies what the model itself costs. The fees of tools stay as they are.
    pub(super) fn scale(&mut self, factor: Factor, gap: CostGap) {
        let (least, most) = match factor {
            Factor::Exactly(factor) => (factor, Some(factor)),
            Factor::Between(least, most) => (least, Some(most)),
            Factor::AtLeast(least) => (least, None),
        };
        let is_charged_for_the_model = |unit: Unit| unit.is_tokens() || unit.replaces_tokens();
        self.least.scale(least, is_charged_for_the_model);
        self.most.scale(most.unwrap_or(1.0), is_charged_for_the_model);
        self.is_unbounded |= most.is_none();
        if most != Some(least) {
            self.gaps.insert(gap);
            self.lack = self.lack.or(Lack::of_gap(gap));
        }
    }
}
