//! Divides a change in cost by its causes, changing one at a time.

use serde::Serialize;
use tracing_llm::{Totals, Usd};

use super::{Pair, rounded, signed};

/// Where costs are not itemised, a hit rate that moved by this much is taken to explain the rest.
const MARKED_SHIFT: f64 = 0.05;

/// The parts add up to the change.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Split {
    /// More or fewer calls, at what one cost before.
    pub(super) calls_usd: f64,
    /// More or fewer tokens in each, at what a token cost before.
    pub(super) size_usd: f64,
    /// A smaller or larger share of the input's full price saved by caching.
    pub(super) cache_usd: f64,
    /// The rest: other rates, other models and fees.
    pub(super) price_usd: f64,
}

/// The cost of some calls by side, if all of it is itemised.
struct Sides {
    input: f64,
    /// What the input would have cost with no cache.
    plain_input: f64,
    output: f64,
}

impl Split {
    /// The sum of the groups' own splits, since in one split of all, a shift from cheap work to dear work
    /// would pass for a change of price. Groups that are in only one range may be renamed ones, and go together.
    pub(super) fn of_all<'a>(groups: impl Iterator<Item = &'a Pair>) -> Self {
        let mut splits = Vec::new();
        let mut in_one_range = Pair::default();
        for pair in groups {
            if pair.calls().contains(&0.0) {
                in_one_range.add(pair);
            } else {
                splits.push(Self::of(pair));
            }
        }
        splits.push(Self::of(&in_one_range));
        let sum = |part: fn(&Self) -> f64| rounded(splits.iter().map(part).sum());
        Self {
            calls_usd: sum(|split| split.calls_usd),
            size_usd: sum(|split| split.size_usd),
            cache_usd: sum(|split| split.cache_usd),
            price_usd: sum(|split| split.price_usd),
        }
    }

    /// Names the causes, the largest first. `None` if nothing changed.
    pub(super) fn sentence(&self) -> Option<String> {
        let mut causes = [
            (self.calls_usd, "more calls", "fewer calls"),
            (self.size_usd, "larger calls", "smaller calls"),
            (self.cache_usd, "fewer cache hits", "more cache hits"),
            (self.price_usd, "higher prices", "lower prices"),
        ];
        causes.sort_by(|one, other| other.0.abs().total_cmp(&one.0.abs()));
        let least = causes[0].0.abs() / 1000.0;
        let name = |(dollars, rise, fall): &(f64, &str, &str)| {
            format!("{} {}", if *dollars > 0.0 { rise } else { fall }, signed(*dollars))
        };
        let named: Vec<_> = causes.iter().filter(|cause| cause.0.abs() > least).map(name).collect();
        (!named.is_empty()).then(|| format!("Causes: {}.", named.join(", ")))
    }

    pub(super) fn of(pair: &Pair) -> Self {
        let (Pair { previous: before, current: now }, [cost_before, cost_now]) =
            (pair, pair.costs());
        // Calls that had no cost, such as refused ones, say nothing of what one costs.
        let calls = |totals: &Totals| (totals.measured + totals.partial) as f64;
        if calls(before) == 0.0 || calls(now) == 0.0 {
            return Self { calls_usd: rounded(pair.change()), ..Self::default() };
        }
        let as_many = cost_before * calls(now) / calls(before);
        let growth = |tokens: fn(&Totals) -> u64| match tokens(before) {
            0 => calls(now) / calls(before),
            earlier => tokens(now) as f64 / earlier as f64,
        };
        let (as_large, cache) = match Sides::of(before).zip(Sides::of(now)) {
            Some((was, is)) => {
                let fees = (cost_before - was.input - was.output) * calls(now) / calls(before);
                let input = was.input * growth(|totals| totals.input_tokens.unwrap_or(0));
                let output = was.output * growth(|totals| totals.output_tokens.unwrap_or(0));
                let paid_share =
                    if was.plain_input > 0.0 { was.input / was.plain_input } else { 1.0 };
                (input + output + fees, is.input - is.plain_input * paid_share)
            }
            None => {
                let all = |totals: &Totals| {
                    totals
                        .input_tokens
                        .unwrap_or(0)
                        .saturating_add(totals.output_tokens.unwrap_or(0))
                };
                let as_large = cost_before * growth(all);
                let lost_hits =
                    before.cache_hit_rate().unwrap_or(0.0) - now.cache_hit_rate().unwrap_or(0.0);
                let is_cache =
                    lost_hits.abs() >= MARKED_SHIFT && lost_hits * (cost_now - as_large) > 0.0;
                (as_large, if is_cache { cost_now - as_large } else { 0.0 })
            }
        };
        Self {
            calls_usd: rounded(as_many - cost_before),
            size_usd: rounded(as_large - as_many),
            cache_usd: rounded(cache),
            price_usd: rounded(cost_now - as_large - cache),
        }
    }
}

impl Sides {
    fn of(totals: &Totals) -> Option<Self> {
        let parts = totals.cost_parts?;
        let is_whole = totals.cost_usd == Some(parts.iter().map(|(_, part)| part).sum::<Usd>());
        let cached = parts.cache_read + parts.cache_write;
        let uncached = totals.uncached_usd.or((cached == Usd::ZERO).then_some(Usd::ZERO))?;
        is_whole.then(|| Self {
            input: (parts.input + cached).to_dollars(),
            plain_input: (parts.input + uncached).to_dollars(),
            output: parts.output.to_dollars(),
        })
    }
}
