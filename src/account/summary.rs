use std::{
    borrow::Borrow,
    cmp::Reverse,
    collections::BTreeMap,
    hash::BuildHasher,
    ops::{Add, AddAssign},
};

use hashbrown::HashTable;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{Dimension, Drawn};
use crate::model::{CostGap, CostParts, Name, QuickHash, Usd, text::digits};

codes! {
    /// Whether a total can be taken at face value.
    #[derive(Default)]
    pub enum Coverage {
        /// There are no records. That is not a spend of zero.
        #[default]
        NoData = "no_data",
        /// The cost is the stated, planned or listed price of everything that was billed.
        Complete = "complete",
        /// Something is missing, so the total is a range or a lower bound.
        Partial = "partial",
    }
}

/// Totals, overall and by group. It displays as a table and serializes as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The coverage of [`total`](Self::total).
    pub coverage: Coverage,
    /// All groups together.
    pub total: Totals,
    /// The costliest first, or in order of time when grouped first by a time.
    pub groups: Vec<Group>,
    /// Losses of a store that lower no coverage, since an operator has vouched that they hid no spend.
    #[serde(skip_serializing_if = "is_zero")]
    pub accepted_losses: u64,
}

/// The calls that share a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// What they share.
    pub key: GroupKey,
    /// Their totals.
    #[serde(flatten)]
    pub totals: Totals,
}

/// A value for each dimension that was grouped by; `None` where it is unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKey(pub(crate) Vec<(Dimension, Option<Name>)>);

/// Sums over calls. A sum with nothing known under it is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// Calls, each counted once.
    pub calls: u64,
    /// All input, including both cache counts.
    pub input_tokens: Option<u64>,
    /// The part of the input that was read from a cache.
    pub cache_read_tokens: Option<u64>,
    /// The part of the input that was written to a cache.
    pub cache_write_tokens: Option<u64>,
    /// All output, including reasoning.
    pub output_tokens: Option<u64>,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: Option<u64>,
    /// The least that the calls can have cost.
    pub cost_usd: Option<Usd>,
    /// The most: the same if every cost is exact, and `None` if anything has no bound.
    pub cost_max_usd: Option<Usd>,
    /// How many calls have each gap.
    pub cost_gaps: BTreeMap<CostGap, u64>,
    /// What `cost_usd` was for. Costs that were stated as a whole are in no part.
    pub cost_parts: Option<CostParts>,
    /// What the input that was read from or written to a cache would have cost as plain input.
    pub uncached_usd: Option<Usd>,
    /// Calls whose final usage was seen.
    pub measured: u64,
    /// Calls that ended after some counts.
    pub partial: u64,
    /// Calls for which the provider gave no counts.
    pub unreported: u64,
    /// Calls whose measurement failed.
    pub unreadable: u64,
    /// Calls whose process was gone before it had recorded their end.
    pub interrupted: u64,
    /// Calls that are still going on. They are in no other figure, and do not lower coverage.
    pub in_flight: u64,
    /// What those of them whose spans have their usage already are known to cost.
    pub in_flight_usd: Option<Usd>,
    /// Calls that may have been billed, and lack final usage or an input count.
    pub unmeasured: u64,
    /// Those of them that the application cancelled.
    #[serde(skip)]
    pub(crate) cancelled: u64,
    /// Calls that may have been billed, and lack a cost.
    pub unpriced: u64,
    /// Wrapper and agent spans that claimed more usage than the calls beneath them.
    pub unattributed: u64,
    /// Further sightings of these calls, which were not counted again.
    pub duplicates: u64,
    /// Records that could not be made or written. They show in the overall total, and lower every
    /// group's coverage.
    pub lost_records: u64,
    /// Ledger lines that could not be read. They are treated like lost records.
    pub damaged_lines: u64,
    /// Files that the ledger has had, and that are gone or cut. They show in the overall total, and
    /// lower the coverage of each group whose time they touch. JSON has it only if there are any.
    #[serde(skip_serializing_if = "is_zero")]
    pub missing_files: u64,
    /// Whether anything is missing.
    pub coverage: Coverage,
    /// What the calls draw on a budget. Only a report on budgets fills it in.
    #[serde(skip)]
    pub(crate) drawn: Drawn,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What is missing from the totals without being known to belong to any one group.
#[derive(Clone, Copy, Default)]
pub(crate) struct Missing {
    pub(crate) lost_records: u64,
    pub(crate) damaged_lines: u64,
    pub(crate) accepted_losses: u64,
}

impl Missing {
    pub(crate) fn any(self) -> bool {
        self.lost_records > 0 || self.damaged_lines > 0
    }
}

impl Summary {
    pub(super) fn new(
        parts: impl IntoIterator<Item = (GroupKey, impl Borrow<Totals>)>,
        missing: Missing,
        missing_files: u64,
    ) -> Self {
        let Missing { lost_records, damaged_lines, accepted_losses } = missing;
        let mut total = Totals { lost_records, damaged_lines, missing_files, ..Totals::default() };
        let mut groups: Vec<Group> = Vec::new();
        // The table holds only places in `groups`, since there can be a group for every call.
        let mut places = HashTable::<(u64, usize)>::new();
        for (key, totals) in parts {
            let totals = totals.borrow();
            if totals.coverage == Coverage::NoData && totals.in_flight == 0 {
                continue;
            }
            total += totals;
            let hash = QuickHash::default().hash_one(&key);
            let has_key = |(_, place): &(u64, usize)| groups[*place].key == key;
            let entry = places.entry(hash, has_key, |(hash, _)| *hash);
            let (_, place) = *entry.or_insert((hash, groups.len())).get();
            if place == groups.len() {
                groups.push(Group { key, totals: Totals::default() });
            }
            groups[place].totals += totals;
        }
        if missing.any() {
            for group in &mut groups {
                group.totals.mark_as_lower_bound();
            }
        }
        if missing.any() || missing_files > 0 {
            total.mark_as_lower_bound();
        }
        // Groups are large, and this sort moves each only once.
        groups.sort_by_cached_key(|group| (group.rank(), group.key.values()));
        Self { coverage: total.coverage, total, groups, accepted_losses }
    }

    /// Sentences on what the total leaves out or takes on trust. Empty if there is nothing to say.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.total.caveats();
        if self.accepted_losses > 0 {
            caveats.push(format!(
                "An operator has vouched that no spend is hidden by the store's losses, which number {}.",
                digits(self.accepted_losses)
            ));
        }
        caveats
    }

    /// The totals of one usage id, in a summary that is grouped by usage id alone.
    pub fn usage_id(&self, usage_id: &str) -> Option<&Totals> {
        let key = GroupKey(vec![(Dimension::UsageId, Some(usage_id.into()))]);
        self.groups.iter().find(|group| group.key == key).map(|group| &group.totals)
    }

    /// The same calls under fewer dimensions. One that this summary lacks comes out as unknown.
    #[must_use]
    pub fn regroup(&self, by: &[Dimension]) -> Self {
        let groups = self.groups.iter().map(|group| (group.key.narrowed(by), &group.totals));
        let Totals { lost_records, damaged_lines, missing_files, .. } = self.total;
        let missing =
            Missing { lost_records, damaged_lines, accepted_losses: self.accepted_losses };
        let mut summary = Self::new(groups, missing, missing_files);
        // The missing calls may be of a time at which one of these groups had no others.
        if missing_files > 0 && !by.iter().any(|by| by.is_time()) {
            for group in &mut summary.groups {
                group.totals.mark_as_lower_bound();
            }
        }
        summary
    }
}

/// What puts groups in order before their keys do. All groups of a summary have the same variant.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// When the clocks go back, the later hour has the name that sorts first.
    Hour(Option<Timestamp>),
    /// The names of longer periods are in the order of time.
    ByName,
    Cost(Reverse<Option<Usd>>),
}

impl Group {
    fn rank(&self) -> Rank {
        match self.key.0.first() {
            Some((Dimension::Hour, hour)) => {
                Rank::Hour(hour.as_ref().and_then(|hour| hour.parse().ok()))
            }
            Some((dimension, _)) if dimension.is_time() => Rank::ByName,
            _ => Rank::Cost(Reverse(self.totals.cost_usd)),
        }
    }
}

impl GroupKey {
    /// The value of one dimension, if it was grouped by and is known.
    pub fn get(&self, dimension: Dimension) -> Option<&Name> {
        self.iter().find(|(held, _)| *held == dimension)?.1
    }

    /// The same under fewer dimensions. One that it lacks comes out as unknown.
    #[must_use]
    pub fn narrowed(&self, by: &[Dimension]) -> Self {
        Self(by.iter().map(|&dimension| (dimension, self.get(dimension).cloned())).collect())
    }

    fn values(&self) -> Box<[Option<Name>]> {
        self.0.iter().map(|(_, value)| value.clone()).collect()
    }

    /// The dimensions and their values, in the order of grouping.
    pub fn iter(&self) -> impl Iterator<Item = (Dimension, Option<&Name>)> {
        self.0.iter().map(|(dimension, value)| (*dimension, value.as_ref()))
    }
}

impl Serialize for GroupKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

has_counts!(Totals);

impl Totals {
    /// The share of the input that was read from a cache, from 0 to 1.
    pub fn cache_hit_rate(&self) -> Option<f64> {
        let input = self.input_tokens.filter(|input| *input > 0)?;
        Some(self.cache_read_tokens? as f64 / input as f64)
    }

    pub(super) fn mark_as_lower_bound(&mut self) {
        self.coverage = Coverage::Partial;
        self.cost_max_usd = None;
    }

    fn has_no_bound(&self) -> bool {
        self.cost_max_usd.is_none() && self.coverage == Coverage::Partial
    }
}

/// Adds other calls. Lost records, damaged lines and missing files belong to no group, so they are not added.
impl AddAssign<&Self> for Totals {
    fn add_assign(&mut self, other: &Self) {
        let has_bound = !self.has_no_bound() && !other.has_no_bound();
        self.set_counts(self.counts().plus(other.counts()));
        self.cost_usd = Usd::add_known(self.cost_usd, other.cost_usd);
        self.cost_max_usd =
            Usd::add_known(self.cost_max_usd, other.cost_max_usd).filter(|_| has_bound);
        self.uncached_usd = Usd::add_known(self.uncached_usd, other.uncached_usd);
        self.cost_parts =
            self.cost_parts.into_iter().chain(other.cost_parts).reduce(|a, b| a.zip(b, Usd::add));
        for (gap, calls) in &other.cost_gaps {
            *self.cost_gaps.entry(*gap).or_default() += calls;
        }
        self.calls += other.calls;
        self.measured += other.measured;
        self.partial += other.partial;
        self.unreported += other.unreported;
        self.unreadable += other.unreadable;
        self.interrupted += other.interrupted;
        self.in_flight += other.in_flight;
        self.in_flight_usd = Usd::add_known(self.in_flight_usd, other.in_flight_usd);
        self.unmeasured += other.unmeasured;
        self.cancelled += other.cancelled;
        self.unpriced += other.unpriced;
        self.unattributed += other.unattributed;
        self.duplicates += other.duplicates;
        self.drawn = self.drawn + other.drawn;
        self.coverage = self.coverage.max(other.coverage);
    }
}
