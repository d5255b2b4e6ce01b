//! What a response shows to be billed beside its tokens.

use std::{collections::BTreeSet, hash::Hash};

use xxhash_rust::xxh3::Xxh3Default;

use crate::model::{Detail, Details};

/// The most uses that are told apart in one response. Further ones are an unknown fee.
const MAX_USES: usize = 4096;

/// Counts of what has a fee of its own, such as web searches. They are kept apart from the token
/// counts, because each new usage object replaces those.
#[derive(Default)]
pub(super) struct Fees {
    counts: Details,
    /// A hash of each use that has been counted, since a stream shows one use in several events.
    uses: BTreeSet<u64>,
}

impl Fees {
    /// Counts one use, unless it has been counted.
    pub(super) fn once(&mut self, detail: Detail, identity: impl Hash) {
        let mut hasher = Xxh3Default::new();
        (detail, identity).hash(&mut hasher);
        if self.uses.len() == MAX_USES {
            self.at_least(Detail::UnknownFees, 1);
        } else if self.uses.insert(hasher.digest()) {
            self.add(detail, 1);
        }
    }

    /// Takes a running total.
    pub(super) fn at_least(&mut self, detail: Detail, count: u64) {
        if count > self.counts.count(detail) {
            self.counts.set(detail, count);
        }
    }

    pub(super) fn add(&mut self, detail: Detail, count: u64) {
        self.counts.add(detail, count);
    }

    /// Removes a count, and gives it.
    pub(super) fn take(&mut self, detail: Detail) -> u64 {
        self.counts.take(detail)
    }

    pub(super) fn add_to(self, details: &mut Details) {
        for (detail, count) in self.counts.iter() {
            details.add(detail, count);
        }
    }
}
