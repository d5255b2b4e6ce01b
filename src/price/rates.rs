use super::{Unit, unit::ByUnit};

/// Your own rates, in US dollars.
///
/// With a rate for input, they replace the price lists. Cached input then costs the input rate unless
/// it has its own. Without one, they are laid over the lists, as for a fee that those lack.
///
/// ```
/// use tracing_llm::{Rates, Unit};
///
/// let rates = Rates::per_million(3.0, 15.0).cache_read(0.3).cache_write(3.75);
/// let only_a_fee = Rates::default().with(Unit::Container, 0.03);
/// ```
#[derive(Clone, Copy, Default, PartialEq)]
#[must_use = "rates do nothing until they are given to `Plan::rates`"]
pub struct Rates(pub(super) ByUnit<Option<f64>>);

impl Rates {
    /// The dollars that a million input tokens and a million output tokens cost.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self::default().with(Unit::Input, input).with(Unit::Output, output)
    }

    /// The rate of any unit: for a million [tokens](Unit::is_tokens), or else for one piece.
    pub fn with(mut self, unit: Unit, dollars: f64) -> Self {
        self.0[unit] = Some(dollars);
        self
    }

    /// The rate of input that is read from a cache.
    pub fn cache_read(self, per_million: f64) -> Self {
        self.with(Unit::CacheRead, per_million)
    }

    /// The rate of input that is written to a cache.
    pub fn cache_write(self, per_million: f64) -> Self {
        self.with(Unit::CacheWrite, per_million)
    }

    /// The rate of cache writes that live one hour, if it is not that of other writes.
    pub fn cache_write_1h(self, per_million: f64) -> Self {
        self.with(Unit::CacheWrite1h, per_million)
    }

    /// The rate of cache writes that live twelve hours, if it is not that of other writes.
    pub fn cache_write_12h(self, per_million: f64) -> Self {
        self.with(Unit::CacheWrite12h, per_million)
    }

    /// The dollars that one web search costs. Without it, a call that searched has a gap.
    pub fn per_web_search(self, dollars: f64) -> Self {
        self.with(Unit::WebSearch, dollars)
    }

    pub(super) fn get(&self, unit: Unit) -> Option<f64> {
        self.0[unit]
    }

    /// Its own rate, or else that of the nearest kind of token that it is a finer kind of.
    pub(super) fn nearest(&self, unit: Unit) -> Option<f64> {
        self.get(unit).or_else(|| self.nearest(unit.parent()?))
    }

    #[cfg(feature = "catalog")]
    pub(super) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Unit, f64)> + use<> {
        self.0.entries().filter_map(|(unit, rate)| Some((unit, rate?)))
    }
}

impl std::fmt::Debug for Rates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
