//! A cost is a range: the least that it can be, the most, and why the two differ.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Code, CostSource, Usd};

codes! {
    /// Why a call may have cost more than its `cost_usd`.
    #[non_exhaustive]
    pub enum CostGap else Other {
        /// Its final usage was not seen.
        Usage = "usage",
        /// Its counts contradict each other, or can be read in two ways.
        Counts = "counts",
        /// No plan or list has its model at its provider.
        Model = "model",
        /// The model has prices, but none for something that was counted.
        Rate = "rate",
        /// Its service tier has no known price.
        Tier = "tier",
        /// Its speed has no known price.
        Speed = "speed",
        /// Its region has no known price, or is not known.
        Region = "region",
        /// It ran on capacity that is paid for in advance.
        Prepaid = "prepaid",
        /// It has a fee that is charged only once a free allowance is spent.
        Allowance = "allowance",
        /// It has a fee that is billed by time, across calls.
        TimedFee = "timed_fee",
        /// It used a tool or an endpoint whose fee is not known.
        UnknownFee = "unknown_fee",
        /// A long-context rate may or may not apply.
        LongContext = "long_context",
        /// The price lists disagree about it, or the provider's rule for billing it is not confirmed.
        Unverified = "unverified",
        /// It created a batch, and not all of that batch's results were seen.
        Batch = "batch",
        /// A reason that this release does not know.
        Other = "other",
    }
}

impl CostGap {
    /// What is the matter with such calls, and what closes the gap: the rest of "3 calls ...".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Usage => {
                "ended without final usage. Read streams to their end, and ask them for usage"
            }
            Self::Counts => "had counts that contradict each other or can be read in two ways",
            Self::Model => "went to a model that no price list has. Give a plan its rates",
            Self::Rate => {
                "used something that the model has no listed rate for. Give a plan that rate"
            }
            Self::Tier => {
                "ran in a service tier with no known price. Write a plan with that `service_tier`"
            }
            Self::Speed => "ran at a speed with no known price. Write a plan with that `speed`",
            Self::Region => {
                "ran in a region whose price is not known. Give a plan the rates that you pay there"
            }
            Self::Prepaid => {
                "ran on prepaid capacity. Write a plan with that `service_tier`, and rates or `free = true`"
            }
            Self::Allowance => {
                "had a fee that starts after a free allowance. Say `allowance_spent = true` or `false` in a plan"
            }
            Self::TimedFee => {
                "used a container, which is billed by time across calls. A plan can set `per_container`"
            }
            Self::UnknownFee => {
                "used a tool or an endpoint with an unknown fee. A plan can set `per_unknown_fee`"
            }
            Self::LongContext => {
                "may or may not have paid a long-context rate. Write a plan with `above_input_tokens`"
            }
            Self::Unverified => {
                "had a price that the lists disagree on, or that is not confirmed. A plan's own rates replace it"
            }
            Self::Batch => {
                "created a batch whose results were not all seen. Download them through an adapter, or use `import batch`"
            }
            Self::Other => "had a gap that this release does not know. Upgrade tracing-llm",
        }
    }
}

/// A set of [`CostGap`]s. It serializes as a list of their codes.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CostGaps(u16);

impl CostGaps {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    /// Whether `gap` is one of them.
    pub fn contains(self, gap: CostGap) -> bool {
        self.0 & Self::from(gap).0 != 0
    }

    /// In the order of [`CostGap`].
    pub fn iter(self) -> impl Iterator<Item = CostGap> {
        CostGap::ALL.iter().copied().filter(move |gap| self.contains(*gap))
    }

    pub(crate) fn insert(&mut self, gaps: impl Into<Self>) {
        self.0 |= gaps.into().0;
    }
}

impl From<CostGap> for CostGaps {
    fn from(gap: CostGap) -> Self {
        const { assert!(CostGap::ALL.len() <= u16::BITS as usize) };
        Self(1 << gap.index())
    }
}

impl fmt::Debug for CostGaps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

impl Serialize for CostGaps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_seq(self.iter()),
            false => self.0.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for CostGaps {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u16::deserialize(deserializer).map(Self);
        }
        let mut gaps = Self::default();
        Vec::<CostGap>::deserialize(deserializer)?.into_iter().for_each(|gap| gaps.insert(gap));
        Ok(gaps)
    }
}

/// What a cost was for. The parts add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CostParts {
    /// Input that no cache held.
    pub input: Usd,
    /// Input that was read from a cache.
    pub cache_read: Usd,
    /// Input that was written to a cache.
    pub cache_write: Usd,
    /// Output, with reasoning.
    pub output: Usd,
    /// All that is not billed by the token: searches, seconds, pages and the like.
    pub fees: Usd,
}

impl CostParts {
    /// Each part with its name, as it is serialized.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, Usd)> + use<> {
        let Self { input, cache_read, cache_write, output, fees } = *self;
        [
            ("input", input),
            ("cache_read", cache_read),
            ("cache_write", cache_write),
            ("output", output),
            ("fees", fees),
        ]
        .into_iter()
    }

    pub(crate) fn total(&self) -> Usd {
        self.iter().map(|(_, cost)| cost).sum()
    }

    /// Combines two sets of parts, part by part.
    pub(crate) fn zip(self, other: Self, combine: impl Fn(Usd, Usd) -> Usd) -> Self {
        Self {
            input: combine(self.input, other.input),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
            output: combine(self.output, other.output),
            fees: combine(self.fees, other.fees),
        }
    }
}

/// The fields of a record that say what it cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cost {
    pub(crate) least: Option<Usd>,
    pub(crate) source: Option<CostSource>,
    /// Only if there are gaps, and they have a bound.
    pub(crate) most: Option<Usd>,
    pub(crate) gaps: CostGaps,
    pub(crate) parts: Option<CostParts>,
    /// What the cached input would have cost as plain input.
    pub(crate) uncached: Option<Usd>,
}

impl Cost {
    pub(crate) fn exact(cost: Usd, source: CostSource) -> Self {
        Self { least: Some(cost), source: Some(source), ..Self::default() }
    }

    pub(crate) fn unknown(gap: CostGap) -> Self {
        Self { gaps: gap.into(), ..Self::default() }
    }

    /// The most that it can be, which is the cost itself if that is exact.
    pub(crate) fn upper_bound(&self) -> Option<Usd> {
        if self.gaps.is_empty() { self.least } else { self.most }
    }
}
