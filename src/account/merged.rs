//! A call as one record.

use super::{Books, Entry, Owned, index::Position};
use crate::model::Record;

impl Books {
    /// If `record` is the best sighting of its call, gives it the call's own names, time and cost.
    /// Also returns the call's place among all. The breakdown must be [naming origins](super::Breakdown::naming_origins).
    pub(crate) fn merge_into(&self, record: &mut Record) -> Option<(Position, Owned)> {
        let call = self.call_with_id(&record.id)?;
        if call.entry.measure != Entry::of(record).measure || call.entry.is_settled_batch() {
            return None;
        }
        let owner = self.owner_of(&call.entry).clone();
        self.tally.breakdown.restore_origin(&call.entry, &owner, record);
        record.set_cost(call.entry.cost());
        Some((call.first, Owned { entry: call.entry, owner }))
    }
}

#[cfg(feature = "postgres")]
pub(crate) struct Merged {
    /// That of its best sighting, among those that were given.
    pub(crate) place: usize,
    pub(crate) record: Record,
    pub(crate) call: Owned,
}

#[cfg(feature = "postgres")]
pub(crate) struct Seen {
    pub(crate) record: Record,
    pub(crate) arrival: super::Arrival,
    /// Further sightings that are like it, and later.
    pub(crate) twins: u32,
}

/// The calls that some sightings make. No other sighting may bear on them.
#[cfg(feature = "postgres")]
pub(crate) fn calls_among(sightings: Vec<Seen>) -> Vec<Merged> {
    use std::collections::HashMap;

    use super::{Breakdown, Filter, Item};

    let sightings = match <[_; 1]>::try_from(sightings) {
        Ok([Seen { mut record, twins, .. }]) => {
            let mut call = Owned::of(&record);
            call.entry = call.entry.seen_again(twins);
            record.time = call.entry.origin.timestamp();
            record.set_cost(call.entry.cost());
            let is_call = !call.entry.is_settled_batch();
            return Vec::from_iter(is_call.then_some(Merged { place: 0, record, call }));
        }
        Err(several) => several,
    };
    let mut books = Books::new(Breakdown::new(&[], Filter::default()).naming_origins());
    for Seen { record, arrival, .. } in &sightings {
        books.tally.breakdown.learn_names_of(record);
        books.admit(&Item::of_record(record), *arrival);
    }
    let mut unlisted = HashMap::<_, u32>::new();
    for (call, twins) in
        sightings.iter().filter_map(|it| Some((books.call_with_id(&it.record.id)?, it.twins)))
    {
        unlisted
            .entry(call.first)
            .and_modify(|sum| *sum = sum.saturating_add(twins))
            .or_insert(twins);
    }
    let merge = |(place, Seen { mut record, .. })| {
        let (first, mut call) = books.merge_into(&mut record)?;
        call.entry = call.entry.seen_again(unlisted.remove(&first)?);
        Some(Merged { place, record, call })
    };
    sightings.into_iter().enumerate().filter_map(merge).collect()
}
