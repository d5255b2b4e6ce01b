//! An account as a store finds it: by the keys that its calls have, and by their times.
//!
//! Unlike an [`Account`](super::Account), it means the same to processes with other budgets or zones.
//! The keys are stored, so their hashes must never change.

use jiff::{Timestamp, tz::TimeZone};

use super::{Budget, Condition, Digest};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Selection {
    /// A call needs them all. The one that the fewest accounts share is first.
    pub(crate) keys: Vec<u64>,
    /// `None` for all time.
    pub(crate) period: Option<(Timestamp, Timestamp)>,
}

impl Budget {
    /// Of the period that `time` is in.
    pub(crate) fn selection(&self, time: Timestamp, zone: &TimeZone) -> Selection {
        let mut keys: Vec<_> = self.conditions.as_slice().iter().map(|it| it.hash).collect();
        // In the order that an enforced rule has them, so that both share one account.
        keys.sort_unstable();
        Selection { keys, period: self.period.bounds(time, zone) }
    }
}

impl Digest {
    pub(crate) fn keys(&self) -> Vec<u64> {
        let Some(origin) = self.origin() else { return Vec::new() };
        Condition::all_of(origin, &self.owner).map(|it| it.hash).collect()
    }
}
