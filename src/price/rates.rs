//! A plan's arithmetic, in whole trillionths of a dollar.

use super::{Unpriced, error::Fault};
use crate::model::{Detail, Record, Usd};

const MILLION: u128 = 1_000_000;

/// Your own rates, in US dollars per million tokens.
///
/// Cached input costs the input rate unless it has its own.
///
/// ```
/// let rates = tracing_llm::Rates::per_million(3.0, 15.0).cache_read(0.3).cache_write(3.75);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use = "rates do nothing until they are given to `Plan::rates`"]
pub struct Rates {
    pub(super) input: Option<f64>,
    pub(super) output: Option<f64>,
    pub(super) cache_read: Option<f64>,
    pub(super) cache_write: Option<f64>,
    pub(super) cache_write_1h: Option<f64>,
    pub(super) cache_write_12h: Option<f64>,
    pub(super) per_web_search: Option<f64>,
}

impl Rates {
    pub(super) const BLANK: Self = Self {
        input: None,
        output: None,
        cache_read: None,
        cache_write: None,
        cache_write_1h: None,
        cache_write_12h: None,
        per_web_search: None,
    };

    /// The dollars that a million input tokens and a million output tokens cost.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input: Some(input), output: Some(output), ..Self::BLANK }
    }

    /// The rate of input that is read from a cache.
    pub fn cache_read(self, per_million: f64) -> Self {
        Self { cache_read: Some(per_million), ..self }
    }

    /// The rate of input that is written to a cache.
    pub fn cache_write(self, per_million: f64) -> Self {
        Self { cache_write: Some(per_million), ..self }
    }

    /// The rate of cache writes that live one hour, if it is not that of other writes.
    pub fn cache_write_1h(self, per_million: f64) -> Self {
        Self { cache_write_1h: Some(per_million), ..self }
    }

    /// The rate of cache writes that live twelve hours, if it is not that of other writes.
    pub fn cache_write_12h(self, per_million: f64) -> Self {
        Self { cache_write_12h: Some(per_million), ..self }
    }

    /// The dollars that one web search costs. Without it, a call that searched is unpriced.
    pub fn per_web_search(self, dollars: f64) -> Self {
        Self { per_web_search: Some(dollars), ..self }
    }
}

/// [`Rates`] that were checked, with each gap filled from the rate that it falls back on.
#[derive(Clone, Debug)]
pub(super) struct ExactRates {
    input: Usd,
    output: Option<Usd>,
    cache_read: Usd,
    cache_write: Usd,
    cache_write_1h: Usd,
    cache_write_12h: Usd,
    per_web_search: Option<Usd>,
}

impl ExactRates {
    pub(super) fn new(rates: Rates) -> Result<Self, Fault> {
        let exact = |key, rate: Option<f64>| {
            let cause = || format!("`{key}` must be between 0 and 10 million dollars");
            rate.map(|rate| Usd::for_one_call(rate).ok_or_else(|| Fault::at(key, cause())))
                .transpose()
        };
        let input = exact("input", rates.input)?
            .ok_or_else(|| Fault::of_plan("a plan with rates needs an `input` rate"))?;
        let cache_write = exact("cache_write", rates.cache_write)?.unwrap_or(input);
        Ok(Self {
            input,
            output: exact("output", rates.output)?,
            cache_read: exact("cache_read", rates.cache_read)?.unwrap_or(input),
            cache_write,
            cache_write_1h: exact("cache_write_1h", rates.cache_write_1h)?.unwrap_or(cache_write),
            cache_write_12h: exact("cache_write_12h", rates.cache_write_12h)?
                .unwrap_or(cache_write),
            per_web_search: exact("per_web_search", rates.per_web_search)?,
        })
    }

    pub(super) fn cost(&self, record: &Record) -> Result<Usd, Unpriced> {
        if record.input_tokens.or(record.output_tokens).is_none() {
            return Err(Unpriced::NoUsage);
        }
        let count = |count: Option<u64>| u128::from(count.unwrap_or(0));
        let detail = |detail| count(record.details.get(detail));
        let rest = |whole: u128, parts| whole.checked_sub(parts).ok_or(Unpriced::BadCounts);
        let needed = |count, rate: Option<Usd>, key| match rate {
            None if count > 0 => Err(Unpriced::PlanLacks(key)),
            rate => Ok((count, rate.unwrap_or(Usd::ZERO))),
        };

        let (read, written) = (count(record.cache_read_tokens), count(record.cache_write_tokens));
        let (for_1h, for_12h) = (detail(Detail::CacheWrite1h), detail(Detail::CacheWrite12h));
        let millionths = [
            (rest(count(record.input_tokens), read + written)?, self.input),
            (read, self.cache_read),
            (rest(written, for_1h + for_12h)?, self.cache_write),
            (for_1h, self.cache_write_1h),
            (for_12h, self.cache_write_12h),
            needed(count(record.output_tokens), self.output, "output")?,
            needed(detail(Detail::WebSearches) * MILLION, self.per_web_search, "per_web_search")?,
        ]
        .into_iter()
        .map(|(count, rate)| count.saturating_mul(rate.pico()))
        .fold(MILLION / 2, u128::saturating_add);
        let cost = Usd::from_pico(millionths / MILLION);
        if cost > Usd::MAX_PER_CALL { Err(Unpriced::BadCounts) } else { Ok(cost) }
    }
}

/// A share off the catalog's price.
#[derive(Clone, Copy, Debug)]
pub(super) struct Discount {
    millionths_paid: u128,
}

impl Discount {
    pub(super) fn new(percent: f64) -> Result<Self, Fault> {
        if !(0.0..=100.0).contains(&percent) {
            return Err(Fault::at("discount", "a discount must be between 0% and 100%"));
        }
        Ok(Self { millionths_paid: ((100.0 - percent) * 1e4).round() as u128 })
    }

    pub(super) fn apply(self, price: Usd) -> Usd {
        Usd::from_pico((price.pico() * self.millionths_paid + MILLION / 2) / MILLION)
    }
}
