//! Sums without the sightings that they came from. Several can be added up to one summary.

use std::ops::RangeInclusive;

use super::{
    Amount, Breakdown, Change, Digest, Drawn, Entry, LinePlace, Spend, Summary,
    best_lines::Circumstances, breakdown::Subject, digest::Kind, summary::Missing,
};

#[derive(Clone)]
pub(crate) struct Tally {
    pub(crate) breakdown: Breakdown,
    pub(crate) missing: Missing,
    /// The times, in microseconds, of each of the ledger's files that is gone or cut.
    pub(crate) missing_files: Vec<RangeInclusive<i64>>,
    /// If its calls are to be listed: the line of each that has passed the filter.
    pub(crate) places: Option<Vec<LinePlace>>,
}

impl Tally {
    pub(crate) fn new(breakdown: Breakdown) -> Self {
        Self { breakdown, missing: Missing::default(), missing_files: Vec::new(), places: None }
    }

    /// One that also notes where the lines of its calls are.
    pub(crate) fn listing(breakdown: Breakdown) -> Self {
        Self { places: Some(Vec::new()), ..Self::new(breakdown.naming_origins()) }
    }

    /// One with the same groups and filter, and no calls.
    pub(crate) fn emptied(&self) -> Self {
        let places = self.places.is_some().then(Vec::new);
        Self { places, ..Self::new(self.breakdown.emptied()) }
    }

    /// Adds the calls of one that was made by [`Tally::emptied`].
    pub(crate) fn absorb(&mut self, other: Self) {
        self.breakdown.absorb(other.breakdown);
        if let Some(places) = &mut self.places {
            places.extend(other.places.unwrap_or_default());
        }
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        for (sign, call) in change.terms() {
            let subject =
                Subject::of_call(call, change.owner_of(&call.origin), Circumstances::NONE);
            self.count_call(sign, call, &subject, None);
        }
        self.apply_notes(change);
    }

    pub(super) fn apply_notes(&mut self, change: &Change) {
        if let Some(origin) = &change.unattributed {
            self.breakdown.add_unattributed(1, origin, change.owner_of(origin));
        }
        self.lose_records(change.lost_records);
    }

    /// For a call or a note that is in no books. A `sign` of 1 adds it, and one of -1 takes it out.
    pub(crate) fn count(&mut self, sign: i8, digest: &Digest) {
        self.breakdown.learn_names(digest);
        if let Some(entry) = digest.entry() {
            let subject = Subject::of_call(entry, &digest.owner, &digest.circumstances);
            self.count_call(sign, entry, &subject, Some(digest.place()));
        } else if let Kind::Unattributed(origin) = &digest.kind {
            self.breakdown.add_unattributed(sign, origin, &digest.owner);
        }
    }

    pub(super) fn count_call(
        &mut self,
        sign: i8,
        call: &Entry,
        subject: &Subject<'_>,
        place: Option<LinePlace>,
    ) {
        let is_for_budgets = self.breakdown.is_for_budgets;
        let Some(sums) = self.breakdown.sums(subject) else { return };
        sums.apply(sign, call);
        if is_for_budgets {
            let mut spend = Spend::default();
            spend.add(sign, Spend::of_call(call, subject.owner));
            sums.drawn = sums.drawn + Drawn::of(spend);
        }
        if let Some(places) = &mut self.places
            && !call.is_settled_batch()
        {
            places.extend(place);
        }
    }

    /// Shows a call that has not ended beside the totals, with whatever cost it is known to have.
    pub(crate) fn add_in_flight(&mut self, call: &Digest) {
        self.breakdown.learn_names(call);
        let Some(entry) = call.entry() else { return };
        let is_for_budgets = self.breakdown.is_for_budgets;
        let subject = Subject::of_call(entry, &call.owner, &call.circumstances);
        let Some(sums) = self.breakdown.sums(&subject) else { return };
        sums.add_in_flight(entry);
        if is_for_budgets {
            sums.drawn = sums.drawn + Drawn::holding(Amount::held_by(call));
        }
        if let Some(places) = &mut self.places {
            places.push(call.place());
        }
    }

    /// Lowers coverage for records of which nothing is known.
    pub(crate) fn lose_records(&mut self, count: u64) {
        self.missing.lost_records = self.missing.lost_records.saturating_add(count);
    }

    /// Adds another tally, with what it has lost. Both must be by usage id.
    pub(crate) fn add_by_usage_id(&mut self, other: &Self) {
        other.breakdown.usage_ids().for_each(|(name, sums)| self.breakdown.add_group(name, sums));
        self.lose_records(other.missing.lost_records);
        self.missing.damaged_lines += other.missing.damaged_lines;
        self.missing_files.extend_from_slice(&other.missing_files);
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
