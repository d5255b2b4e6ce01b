//! A call's units times a card's rates, at both ends of the range, in whole trillionths of a dollar.

use super::{
    Lack, Quote, Rates, Unit,
    card::Card,
    items::{End, Items},
};
use crate::model::{
    Code, Cost, CostGap, CostGaps, CostParts, CostSource, Detail, Hold, Limits, Record, State,
    Usage, Usd,
};

const MILLION: u128 = 1_000_000;

/// For a hold, where neither the request nor the lists give a bound. Few models go further.
const ASSUMED_WINDOW: u64 = 2_000_000;
const ASSUMED_OUTPUT: u64 = 400_000;

/// One end of the range.
#[derive(Default)]
struct Sum {
    /// In millionths of the smallest amount, so that only each part is rounded.
    parts: CostParts,
    uncached: Usd,
    has_priced_unit: bool,
    gaps: CostGaps,
    is_unbounded: bool,
    lack: Option<Lack>,
}

pub(super) fn bill(record: &Record, card: &Card, source: CostSource) -> Quote {
    let least = Sum::of(record, card, End::Least);
    let has_range = !card.has_one_price || !least.gaps.is_empty();
    let other_end = has_range.then(|| Sum::of(record, card, End::Most));
    let most = other_end.as_ref().unwrap_or(&least);
    let parts = least.rounded();
    let low = parts.total();
    if low > Usd::MAX_PER_CALL {
        return Quote { cost: Cost::unknown(CostGap::Counts), lack: None };
    }

    let is_unbounded = card.is_unbounded || most.is_unbounded;
    let mut upper = if is_unbounded { None } else { Some(most.rounded().total().max(low)) };
    let mut gaps = CostGaps::default();
    // A doubt that changes nothing is no gap.
    if upper != Some(low) {
        gaps.insert(card.gaps);
        gaps.insert(least.gaps);
        gaps.insert(most.gaps);
    }
    let is_final = has_final_usage(record);
    if !is_final {
        gaps.insert(CostGap::Usage);
        let ceiling = record.limits.and_then(|limits| ceiling(record, card, limits));
        let has_rates = |input: u64| card.unpriced_above.is_none_or(|above| input <= above);
        let ceiling = ceiling.and_then(|(input, most)| has_rates(input).then_some(most));
        upper = upper.zip(ceiling).map(|(so_far, ceiling)| so_far.max(ceiling));
    }
    // Nothing but "at least zero" is an unknown cost, and not a cost of zero.
    let is_priced = low > Usd::ZERO
        || (is_final && upper.is_some())
        || (least.has_priced_unit && gaps == CostGap::Usage.into());
    let cost = Cost {
        least: is_priced.then_some(low),
        source: is_priced.then_some(source),
        most: upper.filter(|most| !gaps.is_empty() && *most <= Usd::MAX_PER_CALL),
        gaps,
        parts: is_priced.then_some(parts),
        uncached: (is_priced && record.counts().cached() > 0).then(|| round(least.uncached)),
    };
    let has_counts = record.counts().known().next().is_some() || !record.details.is_empty();
    Quote { cost, lack: card.lack.or(most.lack).filter(|_| has_counts && !gaps.is_empty()) }
}

/// Whether the counts are all that the call is billed by.
fn has_final_usage(record: &Record) -> bool {
    let mut pieces = record.details.iter().filter_map(|(detail, _)| Unit::of_pieces(detail));
    match record.state {
        State::Measured => record.input_tokens.is_some(),
        State::Unreported if record.error_type.is_none() && !record.counts_tokens() => {
            pieces.any(|unit| {
                unit.replaces_tokens() || unit == Unit::UnknownFee || unit == Unit::Container
            })
        }
        _ => false,
    }
}

impl Sum {
    fn of(record: &Record, card: &Card, end: End) -> Self {
        let mut sum = Self::default();
        let input = record.input_tokens.unwrap_or(0);
        let schedule = if end == End::Least { &card.least } else { &card.most };
        let mut rates = schedule.at(input);
        // Providers seem to choose the long-context rate for each pass of the model. The counts add the
        // passes up, so no single one need have been long enough.
        if is_sum_of_passes(record) && rates != schedule.base() {
            sum.gaps.insert(CostGap::LongContext);
            if end == End::Least {
                rates = schedule.base();
            }
        }
        let items = Items::of(record, rates, &card.terms, end);
        sum.gaps.insert(items.doubts);
        sum.is_unbounded = items.is_unbounded;
        if card.unpriced_above.is_some_and(|above| input > above) {
            sum.gaps.insert(CostGap::LongContext);
            sum.is_unbounded = true;
        }
        let has_model = !card.gaps.contains(CostGap::Model);
        for (unit, count) in items.units {
            sum.add(unit, count, rates, has_model);
        }
        sum
    }

    fn add(&mut self, unit: Unit, count: u64, rates: &Rates, has_model: bool) {
        let rate = rates.nearest(unit);
        if rate.is_none() || (unit.needs_own_rate() && rates.get(unit).is_none()) {
            self.is_unbounded = true;
            self.lack.get_or_insert(Lack::Rate(unit));
            match unit {
                Unit::Container => self.gaps.insert(CostGap::TimedFee),
                Unit::UnknownFee => self.gaps.insert(CostGap::UnknownFee),
                _ if has_model => self.gaps.insert(CostGap::Rate),
                _ => {}
            }
        }
        self.has_priced_unit |= rate.is_some();
        let part = match (unit, unit.parent()) {
            (Unit::CacheRead, _) | (_, Some(Unit::CacheRead)) => &mut self.parts.cache_read,
            (Unit::CacheWrite, _) | (_, Some(Unit::CacheWrite)) => &mut self.parts.cache_write,
            (Unit::Input, _) | (_, Some(Unit::Input)) => &mut self.parts.input,
            (Unit::Output, _) | (_, Some(Unit::Output)) => &mut self.parts.output,
            _ => &mut self.parts.fees,
        };
        *part = *part + millionths(unit, count, rate);
        let as_plain = match unit {
            Unit::CacheReadAudio => Unit::InputAudio,
            Unit::CacheReadImage => Unit::InputImage,
            Unit::CacheRead | Unit::CacheWrite | Unit::CacheWrite1h | Unit::CacheWrite12h => {
                Unit::Input
            }
            _ => return,
        };
        self.uncached = self.uncached + millionths(as_plain, count, rates.nearest(as_plain));
    }

    fn rounded(&self) -> CostParts {
        self.parts.zip(self.parts, |part, _| round(part))
    }
}

/// Whether the model ran several times in one call, as it does around a hosted tool.
pub(crate) fn is_sum_of_passes(record: &Record) -> bool {
    record.details.iter().any(|(detail, _)| {
        matches!(detail, Detail::FurtherPasses | Detail::InputTool)
            || Unit::of_pieces(detail).is_some_and(Unit::is_hosted_tool)
    })
}

/// The top of the range for this usage, of all that has a rate. `None` if nothing has.
pub(super) fn at_most(card: &Card, usage: Usage) -> Option<Usd> {
    let mut record = Record::default();
    record.set_usage(State::Measured, usage);
    let sum = Sum::of(&record, card, End::Most);
    sum.has_priced_unit.then(|| sum.rounded().total().min(Usd::MAX_PER_CALL))
}

/// The most input that a call can have by its request alone, and the most that its tokens can cost.
fn ceiling(record: &Record, card: &Card, limits: Limits) -> Option<(u64, Usd)> {
    let by_window = card.window.filter(|_| !record.is_embedding());
    let input = limits.input_tokens.into_iter().chain(by_window).min()?;
    let output = if record.is_embedding() {
        0
    } else {
        limits.output_tokens.or(card.max_output)?.saturating_mul(limits.choices.unwrap_or(1))
    };
    let rates = card.most.at(input);
    // A request with audio or video never has a limit on its input, so one with a limit has neither.
    let is_media = |unit: Unit| matches!(unit, Unit::InputAudio | Unit::InputVideo);
    let dearest = |kind: Unit, count: u64| {
        let is_kind = |unit: &Unit| {
            std::iter::successors(Some(*unit), |unit| unit.parent()).any(|unit| unit == kind)
        };
        let units = Unit::ALL
            .iter()
            .copied()
            .filter(is_kind)
            .filter(|unit| limits.input_tokens.is_none() || !is_media(*unit));
        let rate = units.filter_map(|unit| rates.get(unit)).reduce(f64::max);
        (count == 0 || rate.is_some()).then(|| millionths(kind, count, rate))
    };
    let on_top = millionths(Unit::Routing, input, rates.get(Unit::Routing))
        + millionths(Unit::Request, 1, rates.get(Unit::Request));
    Some((input, round(dearest(Unit::Input, input)? + dearest(Unit::Output, output)? + on_top)))
}

/// What a call holds of a budget: its [`ceiling`], with assumed limits where none are known.
pub(super) fn hold(record: &Record, card: &Card, mut limits: Limits) -> Hold {
    let window = card.window.filter(|_| !record.is_embedding());
    if window.is_none() {
        limits.input_tokens.get_or_insert(ASSUMED_WINDOW);
    }
    let output = *limits.output_tokens.get_or_insert(card.max_output.unwrap_or(ASSUMED_OUTPUT));
    let output =
        if record.is_embedding() { 0 } else { output.saturating_mul(limits.choices.unwrap_or(1)) };
    let input = limits.input_tokens.into_iter().chain(window).min().unwrap_or_default();
    let usd = ceiling(record, card, limits).map(|(_, usd)| usd.min(Usd::MAX_PER_CALL));
    Hold { usd, tokens: Some(input.saturating_add(output)) }
}

/// What `count` units cost, times a million. [`round`] makes a true amount of it.
fn millionths(unit: Unit, count: u64, rate: Option<f64>) -> Usd {
    let per_million = rate.map(|rate| if unit.is_tokens() { rate } else { rate * 1e6 });
    let per_million = per_million.and_then(Usd::from_dollars).unwrap_or_default();
    Usd::from_pico(per_million.pico().saturating_mul(count.into()))
}

fn round(millionths: Usd) -> Usd {
    Usd::from_pico(millionths.pico().saturating_add(MILLION / 2) / MILLION)
}
