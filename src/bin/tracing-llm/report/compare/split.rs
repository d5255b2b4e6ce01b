//! Divides a change in cost by its causes.
//!
//! It goes from the earlier cost to the later one in steps: first the number of calls changes, then
//! their size, then the cache hits. What is left is put down to prices.

use serde::Serialize;
use tracing_llm::{Totals, Usd};

use super::{Pair, rounded, signed};

/// Where costs are not itemised, a hit rate that moved by this much is taken to explain whatever
/// the number and the size of the calls do not.
const MIN_HIT_RATE_SHIFT: f64 = 0.05;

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

/// What the input and the output of some calls cost, in dollars.
struct TokenCosts {
    input: f64,
    /// What the input would have cost with no cache.
    uncached_input: f64,
    output: f64,
}

impl Split {
    /// The sum of the groups' own splits. If all calls were split at once, a shift from cheap work to
    /// expensive work would look like a change of price.
    ///
    /// The groups that have calls in only one range are split as one, since they may have been renamed.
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
        causes.sort_by(|(one, ..), (other, ..)| other.abs().total_cmp(&one.abs()));
        let (largest, ..) = causes[0];
        let mut named = Vec::new();
        for (dollars, rise, fall) in causes {
            // A cause that is tiny beside the largest is not worth naming.
            if dollars.abs() > largest.abs() / 1000.0 {
                let cause = if dollars > 0.0 { rise } else { fall };
                named.push(format!("{cause} {}", signed(dollars)));
            }
        }
        (!named.is_empty()).then(|| format!("Causes: {}.", named.join(", ")))
    }

    pub(super) fn of(pair: &Pair) -> Self {
        let Pair { previous: before, current: now } = pair;
        let [cost_before, cost_now] = pair.costs();
        // Calls that had no cost, such as refused ones, say nothing of what one costs.
        let calls = |totals: &Totals| (totals.measured + totals.partial) as f64;
        if calls(before) == 0.0 || calls(now) == 0.0 {
            return Self { calls_usd: rounded(pair.change()), ..Self::default() };
        }
        let growth = |tokens: fn(&Totals) -> u64| match tokens(before) {
            0 => calls(now) / calls(before),
            earlier => tokens(now) as f64 / earlier as f64,
        };

        // What the earlier range would have cost with as many calls as the later one, and then with as
        // many tokens too.
        let with_as_many_calls = cost_before * calls(now) / calls(before);
        let with_as_many_tokens;
        let cache_change;
        if let Some(earlier) = TokenCosts::of(before)
            && let Some(later) = TokenCosts::of(now)
        {
            let fees = (cost_before - earlier.input - earlier.output) * calls(now) / calls(before);
            let input = earlier.input * growth(input_tokens);
            let output = earlier.output * growth(output_tokens);
            with_as_many_tokens = input + output + fees;

            let share_paid_before = if earlier.uncached_input > 0.0 {
                earlier.input / earlier.uncached_input
            } else {
                1.0
            };
            cache_change = later.input - later.uncached_input * share_paid_before;
        } else {
            with_as_many_tokens = cost_before * growth(all_tokens);

            let unexplained = cost_now - with_as_many_tokens;
            let lost_hits =
                before.cache_hit_rate().unwrap_or(0.0) - now.cache_hit_rate().unwrap_or(0.0);
            // Fewer hits can explain only a rise, and more hits only a fall.
            let has_same_sign = lost_hits * unexplained > 0.0;
            let is_due_to_cache = lost_hits.abs() >= MIN_HIT_RATE_SHIFT && has_same_sign;
            cache_change = if is_due_to_cache { unexplained } else { 0.0 };
        }
        Self {
            calls_usd: rounded(with_as_many_calls - cost_before),
            size_usd: rounded(with_as_many_tokens - with_as_many_calls),
            cache_usd: rounded(cache_change),
            price_usd: rounded(cost_now - with_as_many_tokens - cache_change),
        }
    }
}

fn input_tokens(totals: &Totals) -> u64 {
    totals.input_tokens.unwrap_or(0)
}

fn output_tokens(totals: &Totals) -> u64 {
    totals.output_tokens.unwrap_or(0)
}

fn all_tokens(totals: &Totals) -> u64 {
    input_tokens(totals).saturating_add(output_tokens(totals))
}

impl TokenCosts {
    /// `None` unless the whole cost is itemised.
    fn of(totals: &Totals) -> Option<Self> {
        let parts = totals.cost_parts?;
        let is_whole = totals.cost_usd == Some(parts.iter().map(|(_, part)| part).sum::<Usd>());
        let cached = parts.cache_read + parts.cache_write;
        let uncached = match totals.uncached_usd {
            Some(uncached) => uncached,
            None if cached == Usd::ZERO => Usd::ZERO,
            None => return None,
        };
        is_whole.then(|| Self {
            input: (parts.input + cached).to_dollars(),
            uncached_input: (parts.input + uncached).to_dollars(),
            output: parts.output.to_dollars(),
        })
    }
}
