//! A call as one digest, whatever the number of its sightings.

use super::{Books, Digest, Entry, digest::Kind};

impl Books {
    /// The call whose best sighting this is. One that the books have not seen is a call by itself. The
    /// breakdown must be [naming origins](super::Breakdown::naming_origins).
    pub(crate) fn call_best_seen_by(&self, sighting: Digest) -> Digest {
        match self.call_with_id(sighting.id) {
            Some((_, entry)) => self.digest_of_call(entry, sighting),
            None => sighting,
        }
    }

    fn digest_of_call(&self, entry: Entry, best_sighting: Digest) -> Digest {
        let breakdown = &self.tally.breakdown;
        Digest {
            kind: Kind::Sighting { response: best_sighting.response(), entry },
            owner: self.owner_of(&entry).clone(),
            usage_id: Some(breakdown.usage_id(&entry)),
            conversation_id: breakdown.conversation_id(&entry),
            ..best_sighting
        }
    }
}

#[cfg(feature = "postgres")]
impl Digest {
    /// Has it stand for so many further sightings that are like it.
    pub(crate) fn seen_again(mut self, times: u32) -> Self {
        if let Kind::Sighting { entry, .. } = &mut self.kind {
            *entry = entry.seen_again(times);
        }
        self
    }
}

/// The calls that some sightings make, each with the place of its best among them. No other sighting
/// may bear on them.
#[cfg(feature = "postgres")]
pub(crate) fn calls_among(mut sightings: Vec<(Digest, super::Arrival)>) -> Vec<(usize, Digest)> {
    use std::collections::HashSet;

    use super::{Breakdown, Filter};

    if sightings.len() == 1 {
        sightings.retain(|(only, _)| !only.entry().is_some_and(Entry::is_settled_batch));
        return sightings.into_iter().map(|(only, _)| (0, only)).collect();
    }
    let mut books = Books::new(Breakdown::new(&[], Filter::default()).naming_origins());
    for (sighting, arrival) in &sightings {
        books.admit(sighting, *arrival);
    }
    let mut listed = HashSet::new();
    let mut calls = Vec::new();
    for (place, (sighting, _)) in sightings.into_iter().enumerate() {
        if let Some((first, entry)) = books.call_with_id(sighting.id)
            && sighting.entry().is_some_and(|own| own.measure == entry.measure)
            && !entry.is_settled_batch()
            && listed.insert(first)
        {
            calls.push((place, books.digest_of_call(entry, sighting)));
        }
    }
    calls
}
