//! Counts and costs in half their usual size, since there is an entry for every call.

use std::cmp::Ordering;

use crate::model::{ByCount, Cost, CostGaps, CostParts, CostSource, Counts, Usd};

/// A number plus one, so that 0 can stand for unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Maybe(u64);

impl Maybe {
    fn new(number: Option<u64>) -> Self {
        Self(number.map_or(0, |number| number.saturating_add(1)))
    }

    fn get(self) -> Option<u64> {
        self.0.checked_sub(1)
    }

    /// No call costs as much as does not fit.
    fn of_cost(cost: Option<Usd>) -> Self {
        Self::new(cost.map(|cost| cost.pico().try_into().unwrap_or(u64::MAX)))
    }

    fn cost(self) -> Option<Usd> {
        self.get().map(|pico| Usd::from_pico(pico.into()))
    }
}

/// The larger total is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PackedCounts(ByCount<Maybe>);

impl PackedCounts {
    pub(super) fn new(counts: Counts) -> Self {
        Self(counts.map(Maybe::new))
    }

    pub(super) fn unpack(self) -> Counts {
        self.0.map(Maybe::get)
    }

    pub(super) fn total(self) -> u64 {
        self.unpack().total()
    }
}

impl Ord for PackedCounts {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.total(), self.0).cmp(&(other.total(), other.0))
    }
}

impl PartialOrd for PackedCounts {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PackedCost {
    least: Maybe,
    gaps: CostGaps,
    most: Maybe,
    // The fees are what these four leave of the cost.
    input: Maybe,
    cache_read: Maybe,
    cache_write: Maybe,
    output: Maybe,
    uncached: Maybe,
}

impl PackedCost {
    pub(super) fn new(cost: &Cost) -> Self {
        let part = |part: fn(CostParts) -> Usd| Maybe::of_cost(cost.parts.map(part));
        Self {
            least: Maybe::of_cost(cost.least),
            gaps: cost.gaps,
            most: Maybe::of_cost(cost.most.map(|most| most.max(cost.least.unwrap_or_default()))),
            input: part(|parts| parts.input),
            cache_read: part(|parts| parts.cache_read),
            cache_write: part(|parts| parts.cache_write),
            output: part(|parts| parts.output),
            uncached: Maybe::of_cost(cost.uncached),
        }
    }

    pub(super) fn unpack(&self, source: CostSource) -> Cost {
        let least = self.least.cost();
        let parts = || {
            let tokens = CostParts {
                input: self.input.cost()?,
                cache_read: self.cache_read.cost()?,
                cache_write: self.cache_write.cost()?,
                output: self.output.cost()?,
                fees: Usd::ZERO,
            };
            Some(CostParts { fees: least?.saturating_sub(tokens.total()), ..tokens })
        };
        Cost {
            least,
            source: least.map(|_| source),
            most: self.most.cost(),
            gaps: self.gaps,
            parts: parts(),
            uncached: self.uncached.cost(),
        }
    }
}
