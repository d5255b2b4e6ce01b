//! Keeps a family short when one response is seen again and again, as from a gateway's cache.
//!
//! A *twin* says all that an earlier sighting does, but for whose it is. It can only ever add one to
//! a call's duplicates, so the earlier one carries its count, and it is not read again.

use std::collections::HashMap;

use super::Parcel;
use crate::model::Record;

/// How many twins each member stands for from now on. `None` for one that has become a twin.
pub(super) fn fold(family: &[&Parcel]) -> Vec<Option<u32>> {
    let mut twins: Vec<_> = family.iter().map(|member| member.twins).collect();
    if family.len() == 1 {
        return twins;
    }
    let mut lines_by_id = HashMap::<_, u32>::new();
    for member in family {
        *lines_by_id.entry(&member.id).or_default() += 1;
    }
    // Lines that share an id amend each other, so none of them can be a twin.
    let mut records = Vec::new();
    for (place, member) in family.iter().enumerate() {
        if lines_by_id[&member.id] == 1
            && let Some(record) = member.record()
        {
            records.push((place, record));
        }
    }
    records.sort_by_key(|(_, record)| record.time);

    let mut earliest = HashMap::new();
    for (place, record) in records {
        let Some(likeness) = likeness(record) else { continue };
        let time = record.time.as_microsecond();
        let (first, first_time) = *earliest.entry(likeness).or_insert((place, time));
        if first_time < time {
            let count = twins[place].take().unwrap_or(0).saturating_add(1);
            twins[first] = twins[first].map(|own| own.saturating_add(count));
        }
    }
    twins
}

/// The record without what may differ between twins.
///
/// `None` for a request, which is a call of its own, for a batch's marker, which is looked up for its
/// names, and for one that a report may yet price by its time.
fn likeness(record: &Record) -> Option<Vec<u8>> {
    if record.is_generation()
        || record.is_batch()
        || record.cost_usd.is_none()
        || !record.cost_gaps.is_empty()
    {
        return None;
    }
    let mut bare = record.clone();
    (bare.id, bare.time, bare.duration_ms, bare.trace_id, bare.span_id, bare.request_id) =
        Default::default();
    (bare.usage_id, bare.conversation_id, bare.tags, bare.service, bare.agent) = Default::default();
    serde_json::to_vec(&bare).ok()
}
