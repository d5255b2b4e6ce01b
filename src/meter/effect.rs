//! The difference that one sighting made, which is all that may be exported.

use super::Increase;
use crate::{
    identity::{Change, Entry},
    model::{Counts, Name, Record, Usage},
};

pub(crate) struct Effect {
    pub(crate) increase: Increase,
    /// No earlier sighting had counts, so the increase is the call's whole usage.
    pub(crate) has_first_counts: bool,
    pub(crate) unpriced: Gap,
    pub(crate) uncovered: Gap,
}

/// What became of something that lowers coverage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gap {
    Opened,
    Closed,
    Unchanged,
}

impl Effect {
    /// `usage_id` is the call's, where that is not the record's.
    pub(super) fn new(record: &Record, change: &Change, usage_id: Option<Name>) -> Self {
        let (before, after) = (change.before.iter().flatten().next(), &change.after);
        let earlier = before.map(Entry::counts).unwrap_or_default();
        let has_first_counts = earlier == Counts::default();
        let usage = if has_first_counts && after.counts() == record.counts() {
            record.usage()
        } else {
            let now = after.counts();
            let grown = |kind| now[kind]?.checked_sub(earlier[kind].unwrap_or(0));
            Usage::from_counts(Counts::from_fn(|kind| grown(kind).filter(|count| *count > 0)))
        };
        let cost = match (before.and_then(Entry::cost), after.cost()) {
            (Some((was, _)), Some((now, source))) => {
                (now > was).then(|| (now.saturating_sub(was), source))
            }
            (_, now) => now,
        };
        let gap = |is_open: fn(&Entry) -> bool| match (before.is_some_and(is_open), is_open(after))
        {
            (false, true) => Gap::Opened,
            (true, false) => Gap::Closed,
            _ => Gap::Unchanged,
        };
        let usage_id = usage_id.unwrap_or_else(|| record.usage_id.clone());
        Self {
            increase: Increase { is_new_call: before.is_none(), usage_id, usage, cost },
            has_first_counts,
            unpriced: gap(Entry::is_unpriced),
            uncovered: gap(|entry| entry.is_unpriced() || entry.is_unmeasured()),
        }
    }
}
