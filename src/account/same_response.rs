//! Divides the sightings that share one response id into calls.
//!
//! Each generating request is a call. Every other sighting, the most telling first, joins the best
//! call that it does not contradict, or else is a call itself. The division is worked out afresh
//! whenever the sightings change, so the order in which they came cannot matter.

use std::cmp::Reverse;

use super::{Change, Entry, call_table::Position, entry::Traits};

/// An id with more kinds of sighting than this comes from a mock or a gateway that gives one id to
/// everything. Only sightings with the very same input count are then compared.
pub(super) const MAX_KINDS: usize = 32;

/// Every method takes the index's entries, in which positions are looked up.
pub(super) struct SameResponse {
    /// In the order of their traits.
    kinds: Vec<Alike>,
}

/// Sightings with the same [`Traits`], which matching cannot tell apart.
struct Alike {
    /// Never empty. Requests have their best [`MAX_KINDS`] first; others are in order of arrival.
    members: Vec<Position>,
    /// The members combined, if they are several and are not requests.
    combined: Option<Box<Entry>>,
}

/// A call that has a sighting other than a request.
struct Match {
    first: Position,
    call: Entry,
    request: Option<(Position, Entry)>,
    others: Vec<Traits>,
}

impl SameResponse {
    pub(super) fn of(first: Position) -> Self {
        Self { kinds: vec![Alike::of(first)] }
    }

    pub(super) fn add(&mut self, entries: &mut [Entry], position: Position, change: &mut Change) {
        let entry = entries[position as usize];
        if entry.is_request() {
            change.added.push(entry);
        }
        self.edit(entries, entry.traits(), change, |kinds, entries, found| match found {
            Ok(kind) => kinds[kind].add(entries, position),
            Err(place) => kinds.insert(place, Alike::of(position)),
        });
    }

    pub(super) fn remove(
        &mut self,
        entries: &mut [Entry],
        position: Position,
        change: &mut Change,
    ) {
        let entry = entries[position as usize];
        if entry.is_request() {
            change.removed.push(entry);
        }
        self.edit(entries, entry.traits(), change, |kinds, entries, found| {
            let Ok(place) = found else { return };
            let mut rest = kinds.remove(place).members.into_iter().filter(|kept| *kept != position);
            if let Some(mut kind) = rest.next().map(Alike::of) {
                rest.for_each(|member| kind.add(entries, member));
                kinds.insert(place, kind);
            }
        });
    }

    /// Counts one more line that says the same as the sighting at `position`.
    pub(super) fn add_copy(
        &mut self,
        entries: &mut [Entry],
        position: Position,
        change: &mut Change,
    ) {
        let entry = entries[position as usize];
        if entry.is_request() {
            change.removed.push(entry);
            change.added.push(entry.seen_again(1));
        }
        self.edit(entries, entry.traits(), change, |kinds, entries, found| {
            entries[position as usize] = entry.seen_again(1);
            if let Some(combined) = found.ok().and_then(|kind| kinds[kind].combined.as_mut()) {
                **combined = combined.seen_again(1);
            }
        });
    }

    pub(super) fn any_member(&self) -> Option<Position> {
        self.kinds.first()?.members.first().copied()
    }

    /// `None` for a request that no other sighting has joined.
    pub(super) fn call_of(
        &self,
        entries: &[Entry],
        position: Position,
    ) -> Option<(Position, Entry)> {
        let traits = entries[position as usize].traits();
        let has_it = |found: &Match| {
            found.request.is_some_and(|(request, _)| request == position)
                || found.others.contains(&traits)
        };
        let found = self.matches(entries, traits, MAX_KINDS).into_iter().find(has_it)?;
        Some((found.first, found.call))
    }

    /// The call that a further sighting would join.
    #[cfg(feature = "import")]
    pub(super) fn call_for(&self, entries: &[Entry], entry: &Entry) -> Option<(Position, Entry)> {
        let kinds = self.near(entries, entry.traits(), MAX_KINDS);
        self.choose(entries, kinds, &self.matches(entries, entry.traits(), MAX_KINDS), entry)
    }

    /// Runs `edit` with the place of the kind that has these traits, and adds to `change` how the
    /// matches differ afterwards. A match stands in the totals in the place of its request.
    fn edit(
        &mut self,
        entries: &mut [Entry],
        traits: Traits,
        change: &mut Change,
        edit: impl FnOnce(&mut Vec<Alike>, &mut [Entry], Result<usize, usize>),
    ) {
        // An edit that takes the number of kinds across the limit can change every match.
        let limit = if self.kinds.len() > MAX_KINDS + 1 { 0 } else { usize::MAX };
        for found in self.matches(entries, traits, limit) {
            change.removed.push(found.call);
            change.added.extend(found.request.map(|(_, request)| request));
        }
        let place = self.kinds.binary_search_by_key(&traits, |kind| kind.entry(entries).traits());
        edit(&mut self.kinds, entries, place);
        for found in self.matches(entries, traits, limit) {
            change.added.push(found.call);
            change.removed.extend(found.request.map(|(_, request)| request));
        }
    }

    /// All the kinds, or if they are more than `limit`, those with the same input count as `traits`.
    fn near(&self, entries: &[Entry], traits: Traits, limit: usize) -> &[Alike] {
        if self.kinds.len() <= limit {
            return &self.kinds;
        }
        let input = |kind: &Alike| kind.entry(entries).input();
        let start = self.kinds.partition_point(|kind| input(kind) < traits.input);
        &self.kinds[start..self.kinds.partition_point(|kind| input(kind) <= traits.input)]
    }

    /// The matches among the kinds that are [near](Self::near) `traits`.
    fn matches(&self, entries: &[Entry], traits: Traits, limit: usize) -> Vec<Match> {
        let kinds = self.near(entries, traits, limit);
        let mut matches = Vec::<Match>::new();
        for kind in kinds.iter().rev().filter(|kind| !kind.entry(entries).is_request()) {
            let own_first = kind.members[0];
            let own = kind.entry(entries);
            let Some((first, call)) = self.choose(entries, kinds, &matches, &own) else {
                let others = vec![own.traits()];
                matches.push(Match { first: own_first, call: own, request: None, others });
                continue;
            };
            let place =
                matches.iter().position(|found| found.first == first).unwrap_or_else(|| {
                    matches.push(Match {
                        first,
                        call,
                        request: Some((first, call)),
                        others: Vec::new(),
                    });
                    matches.len() - 1
                });
            let joined = &mut matches[place];
            joined.others.push(own.traits());
            joined.first = first.min(own_first);
            joined.call = call.combine(own);
        }
        matches
    }

    /// Of the calls that `entry` may be, prefers one with the same input count, then the best.
    fn choose(
        &self,
        entries: &[Entry],
        kinds: &[Alike],
        matches: &[Match],
        entry: &Entry,
    ) -> Option<(Position, Entry)> {
        let is_free = |position: &&Position| {
            !matches.iter().any(|found| found.request.is_some_and(|(taken, _)| taken == **position))
        };
        let requests = kinds.iter().filter(|kind| kind.entry(entries).is_request());
        let requests = requests.filter_map(|kind| kind.members.iter().find(is_free));
        let requests = requests.map(|&first| (first, entries[first as usize]));
        let has_same_input = |call: &Entry| call.input() == entry.input();
        requests
            .chain(matches.iter().map(|found| (found.first, found.call)))
            .filter(|(_, call)| call.may_be(entry))
            .filter(|(_, call)| self.kinds.len() <= MAX_KINDS || has_same_input(call))
            .max_by_key(|(_, call)| (has_same_input(call), call.rank()))
    }
}

impl Alike {
    fn of(member: Position) -> Self {
        Self { members: vec![member], combined: None }
    }

    /// The members combined; of requests, the best.
    fn entry(&self, entries: &[Entry]) -> Entry {
        self.combined.as_deref().copied().unwrap_or(entries[self.members[0] as usize])
    }

    fn add(&mut self, entries: &[Entry], position: Position) {
        let entry = entries[position as usize];
        if entry.is_request() {
            // Only the best `MAX_KINDS` are kept in order. The new one is put just after those and sorted
            // with them, so the worst of them all ends up outside.
            self.members.push(position);
            let last = self.members.len() - 1;
            let behind = MAX_KINDS.min(self.members.len() - 1);
            self.members.swap(behind, last);
            self.members[..=behind].sort_by_key(|member| Reverse(entries[*member as usize].rank()));
        } else {
            self.combined = Some(Box::new(self.entry(entries).combine(entry)));
            self.members
                .insert(self.members.partition_point(|member| *member < position), position);
        }
    }
}
