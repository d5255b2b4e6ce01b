//! A call as one record.

use super::{Books, Entry, Owned, index::Position};
use crate::model::Record;

impl Books {
    /// If `record` is the best sighting of its call, gives it the call's own names, time and cost.
    /// Also returns the call's place among all. The breakdown must be [naming origins](super::Breakdown::naming_origins).
    pub(crate) fn merge_into(&self, record: &mut Record) -> Option<(Position, Owned)> {
        let call = self.call_with_id(&record.id)?;
        if call.entry.measure != Entry::of(record).measure {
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

/// The calls that some sightings make. No other sighting may bear on them.
#[cfg(feature = "postgres")]
pub(crate) fn calls_among(sightings: Vec<(Record, super::Arrival)>) -> Vec<Merged> {
    use super::{Breakdown, Filter, Item};

    let sightings = match <[_; 1]>::try_from(sightings) {
        Ok([(mut record, _)]) => {
            let call = Owned::of(&record);
            record.time = call.entry.origin.timestamp();
            record.set_cost(call.entry.cost());
            return vec![Merged { place: 0, record, call }];
        }
        Err(several) => several,
    };
    let mut books = Books::new(Breakdown::new(&[], Filter::default()).naming_origins());
    for (record, arrival) in &sightings {
        books.tally.breakdown.learn_names_of(record);
        books.admit(&Item::of_record(record), *arrival);
    }
    let mut listed = std::collections::HashSet::new();
    let merge = |(place, (mut record, _))| {
        let (first, call) = books.merge_into(&mut record)?;
        listed.insert(first).then_some(Merged { place, record, call })
    };
    sightings.into_iter().enumerate().filter_map(merge).collect()
}
