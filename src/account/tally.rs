//! Sums without the sightings that they came from. Several can be added up to one summary.

use std::ops::RangeInclusive;

use super::{
    Amount, Breakdown, Change, Digest, Drawn, Entry, Owner, Spend, Summary, Totals, digest::Kind,
    summary::Missing,
};

#[derive(Clone)]
pub(crate) struct Tally {
    pub(crate) breakdown: Breakdown,
    pub(crate) missing: Missing,
    /// The times, in microseconds, of each of the ledger's files that is gone or cut.
    pub(crate) missing_files: Vec<RangeInclusive<i64>>,
}

impl Tally {
    pub(crate) fn new(breakdown: Breakdown) -> Self {
        Self { breakdown, missing: Missing::default(), missing_files: Vec::new() }
    }

    /// One with the same groups and filter, and no calls.
    pub(crate) fn emptied(&self) -> Self {
        Self::new(self.breakdown.emptied())
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        for (sign, call) in change.terms() {
            self.count_call(sign, call, change.owner_of(&call.origin));
        }
        if let Some(origin) = &change.unattributed {
            self.breakdown.add_unattributed(1, origin, change.owner_of(origin));
        }
        self.lose_records(change.lost_records);
    }

    /// Adds a call or a note that no books hold if `sign` is 1, and takes it out if that is -1.
    pub(crate) fn count(&mut self, sign: i8, digest: &Digest) {
        self.breakdown.learn_names(digest);
        if let Some(entry) = digest.entry() {
            self.count_call(sign, entry, &digest.owner);
        } else if let Kind::Unattributed(origin) = &digest.kind {
            self.breakdown.add_unattributed(sign, origin, &digest.owner);
        }
    }

    fn count_call(&mut self, sign: i8, call: &Entry, owner: &Owner) {
        let is_for_budgets = self.breakdown.is_for_budgets;
        self.breakdown.update(call, owner, |sums| {
            sums.apply(sign, call);
            if is_for_budgets {
                let mut spend = Spend::default();
                spend.add(sign, Spend::of_call(call, owner));
                sums.drawn = sums.drawn + Drawn::of(spend);
            }
        });
    }

    /// Shows a call that has not ended beside the totals, with whatever cost it is known to have.
    pub(crate) fn add_in_flight(&mut self, call: &Digest) {
        self.breakdown.learn_names(call);
        if let Some(entry) = call.entry() {
            let is_for_budgets = self.breakdown.is_for_budgets;
            self.breakdown.update(entry, &call.owner, |sums| {
                sums.add_in_flight(entry);
                if is_for_budgets {
                    sums.drawn = sums.drawn + Drawn::holding(Amount::held_by(call));
                }
            });
        }
    }

    /// Lowers coverage for records of which nothing is known.
    pub(crate) fn lose_records(&mut self, count: u64) {
        self.missing.lost_records = self.missing.lost_records.saturating_add(count);
    }

    /// Adds another tally. Both must be by usage id.
    pub(crate) fn add(&mut self, other: &Self) {
        other.breakdown.usage_ids().for_each(|(name, sums)| self.breakdown.add_group(name, sums));
        self.lose_records(other.missing.lost_records);
        self.missing.damaged_lines += other.missing.damaged_lines;
        self.missing_files.extend_from_slice(&other.missing_files);
    }

    /// For a tally of some of the calls of `whole`, which alone knows what is missing.
    pub(crate) fn summary_within(&self, whole: &Summary) -> Summary {
        let Totals { lost_records, damaged_lines, missing_files, .. } = whole.total;
        let mut groups = self.breakdown.groups(&[]);
        for group in whole.groups.iter().filter(|group| group.totals.unattributed > 0) {
            let mut totals =
                Totals { unattributed: group.totals.unattributed, ..Totals::default() };
            totals.mark_as_lower_bound();
            groups.push((group.key.clone(), totals));
        }
        if missing_files > 0 {
            groups.iter_mut().for_each(|(_, totals)| totals.mark_as_lower_bound());
        }
        let missing =
            Missing { lost_records, damaged_lines, accepted_losses: whole.accepted_losses };
        Summary::new(groups, missing, missing_files)
    }

    pub(crate) fn summary(&self) -> Summary {
        let mut missing_files = self.missing_files.clone();
        missing_files.retain(|times| self.breakdown.covers_any_of(times));
        Summary::new(
            self.breakdown.groups(&missing_files),
            self.missing,
            missing_files.len() as u64,
        )
    }
}
