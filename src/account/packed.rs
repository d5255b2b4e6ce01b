//! Counts and costs in under half their usual size, since there is an entry for every call.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::model::{ByCount, Cost, CostGaps, CostParts, CostSource, Counts, Usd};

/// A number plus one, most significant byte first, so that 0 can stand for unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Option<u64>", into = "Option<u64>")]
struct PackedOption<const BYTES: usize>([u8; BYTES]);

/// Holds a trillion, the largest count that is believed.
type Tokens = PackedOption<5>;
/// Holds the most that a call is believed to cost.
type Whole = PackedOption<8>;
/// Holds $281. A call with a larger part is totalled as not itemised.
type Part = PackedOption<6>;

impl<const BYTES: usize> PackedOption<BYTES> {
    const MAX: u64 = (u64::MAX >> (64 - 8 * BYTES)) - 1;

    fn new(number: Option<u64>) -> Self {
        let bytes = number.map_or(0, |number| number.min(Self::MAX) + 1).to_be_bytes();
        Self(bytes.last_chunk().copied().unwrap_or([0; BYTES]))
    }

    fn get(self) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[8 - BYTES..].copy_from_slice(&self.0);
        u64::from_be_bytes(bytes).checked_sub(1)
    }

    fn of_cost(cost: Option<Usd>) -> Self {
        Self::new(cost.map(|cost| cost.pico().try_into().unwrap_or(u64::MAX)))
    }

    fn cost(self) -> Option<Usd> {
        self.get().map(|pico| Usd::from_pico(pico.into()))
    }
}

impl<const BYTES: usize> Default for PackedOption<BYTES> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<const BYTES: usize> From<Option<u64>> for PackedOption<BYTES> {
    fn from(number: Option<u64>) -> Self {
        Self::new(number)
    }
}

impl<const BYTES: usize> From<PackedOption<BYTES>> for Option<u64> {
    fn from(number: PackedOption<BYTES>) -> Self {
        number.get()
    }
}

/// The larger total is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PackedCounts(ByCount<Tokens>);

impl PackedCounts {
    pub(super) fn new(counts: Counts) -> Self {
        Self(counts.map(PackedOption::new))
    }

    pub(super) fn unpack(self) -> Counts {
        self.0.map(PackedOption::get)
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(Rust, packed)]
pub(super) struct PackedCost {
    least: Whole,
    gaps: CostGaps,
    most: Whole,
    // The fees are what these four leave of the cost.
    input: Part,
    cache_read: Part,
    cache_write: Part,
    output: Part,
    uncached: Part,
}

impl PackedCost {
    pub(super) fn new(cost: &Cost) -> Self {
        let fits = |part: Usd| part.pico() <= Part::MAX.into();
        let all_fit =
            |parts: &CostParts| parts.iter().map(|(_, part)| part).chain(cost.uncached).all(fits);
        let parts = cost.parts.filter(all_fit);
        let part = |part: fn(CostParts) -> Usd| PackedOption::of_cost(parts.map(part));
        Self {
            least: PackedOption::of_cost(cost.least),
            gaps: cost.gaps,
            most: PackedOption::of_cost(
                cost.most.map(|most| most.max(cost.least.unwrap_or_default())),
            ),
            input: part(|parts| parts.input),
            cache_read: part(|parts| parts.cache_read),
            cache_write: part(|parts| parts.cache_write),
            output: part(|parts| parts.output),
            uncached: PackedOption::of_cost(parts.and(cost.uncached)),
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
