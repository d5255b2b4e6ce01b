//! What one token of a call's input costs, by where it comes from.

use super::{Prices, Unit};
use crate::model::{Record, Usd};

/// In dollars for one token.
#[derive(Clone, Copy, Default)]
pub(crate) struct InputRates {
    pub(crate) plain: f64,
    pub(crate) read: f64,
    /// What this call's own writes cost, whatever their lifetime.
    pub(crate) actual_write: f64,
    /// Writing for five minutes, and for an hour.
    pub(crate) short_write: f64,
    pub(crate) long_write: f64,
}

impl InputRates {
    /// What it added to a call to pay for `lost` tokens in place of reading them, if it wrote `written`.
    pub(crate) fn cost_of_losing(self, lost: u64, written: u64) -> Usd {
        let rewritten = lost.min(written);
        let dollars = rewritten as f64 * (self.actual_write - self.read)
            + (lost - rewritten) as f64 * (self.plain - self.read);
        Usd::from_dollars(dollars).unwrap_or_default()
    }
}

impl Prices {
    /// The rates that a call's own cost shows come first, since it may have been priced by a plan that
    /// these prices lack. The rest are in proportion. `None` if it has no rates.
    pub(crate) fn input_rates(&self, record: &Record) -> Option<InputRates> {
        let input = record.input_tokens.filter(|input| *input > 0)?;
        let Some(card) = self.card_unless_free(record) else { return Some(InputRates::default()) };
        let listed = |unit| Some(card.least.at(input).nearest(unit)? / 1e6);
        let per_token = |cost: Option<Usd>, tokens: Option<u64>| {
            Some(cost?.to_dollars() / tokens.filter(|tokens| *tokens > 0)? as f64)
        };

        let parts = record.cost_parts;
        let as_plain = parts.map(|parts| parts.input + record.uncached_usd.unwrap_or_default());
        let plain = per_token(as_plain, Some(input)).or_else(|| listed(Unit::Input))?;
        let in_proportion =
            |unit| match listed(Unit::Input).filter(|rate| *rate > 0.0).zip(listed(unit)) {
                Some((listed_plain, listed)) => plain * listed / listed_plain,
                None => plain,
            };
        let short_write = in_proportion(Unit::CacheWrite);
        let read = per_token(parts.map(|parts| parts.cache_read), record.cache_read_tokens);
        let written = per_token(parts.map(|parts| parts.cache_write), record.cache_write_tokens);
        Some(InputRates {
            plain,
            read: read.unwrap_or_else(|| in_proportion(Unit::CacheRead)),
            actual_write: written.unwrap_or(short_write),
            short_write,
            long_write: in_proportion(Unit::CacheWrite1h),
        })
    }
}
