//! Finds the live call that a logged call repeats, where one of the two has no response id to say so.
//!
//! The two are taken for one if they agree on model and counts, and the log's time is near the time
//! in which the live call ran. Each live call stands for one logged call at most.

use std::{
    collections::{HashMap, HashSet},
    iter,
    ops::ControlFlow,
    path::Path,
};

use jiff::{SignedDuration, Timestamp};

use super::findings::digest;
use crate::{
    account::{Books, Entry, Key, Line, Position},
    model::{Count, Name, Record, Source, State},
    store::{LedgerError, read_ledgers},
};

/// How far a log's time may be outside the live call's. A tool may write a call down only after it
/// has acted on the reply, and the clocks of two machines differ.
const TIME_MARGIN: SignedDuration = SignedDuration::from_mins(5);

/// The ledger's measured live calls.
#[derive(Default)]
pub(super) struct LiveCalls {
    /// Empty until they are needed. Finding them takes a second read of the ledger, which most imports can do
    /// without. Each list is in the order in which its calls ended.
    by_input_and_output: HashMap<(u64, u64), Vec<LiveCall>>,
    longest_duration: SignedDuration,
    has_read_ledger: bool,
    /// `None` until the first logged call is looked for.
    census: Option<Census>,
    /// The calls that a logged call has joined, in this import or in an earlier one.
    taken: HashSet<Position>,
    /// For those that this import has joined by their counts: the time of the logged call.
    logged_at: HashMap<Position, Timestamp>,
}

/// Which kinds of measured live call the books have.
#[derive(Clone, Copy, Default)]
struct Census {
    has_any: bool,
    has_any_without_response_id: bool,
}

struct LiveCall {
    position: Position,
    id: Name,
    provider: Option<Name>,
    response_id: Option<Name>,
    /// Whether the response id is long enough to tell one call from another.
    has_identity: bool,
    started: Timestamp,
    ended: Timestamp,
}

struct Match<'a> {
    /// The live call that no logged call had.
    free: &'a LiveCall,
    /// Empty if that is near the new logged call. Otherwise, the taken calls that lead to it, in order.
    handed_on: Vec<Position>,
}

/// What makes every reader of the ledger count a logged call and a live one as one.
pub(super) struct Link {
    /// For the logged call's record.
    pub(super) response_id: Name,
    /// Set if the live call lacks that response id. A further line with this id must then give it one.
    pub(super) live_id: Option<Name>,
}

impl Census {
    fn of(books: &Books) -> Self {
        let mut census = Self::default();
        for position in 0..books.next_position() {
            let (_, call) = books.call_at(position);
            if !call.is_only_imported() && call.measure.state == State::Measured {
                census.has_any = true;
                census.has_any_without_response_id |= !books.has_response_at(position);
            }
        }
        census
    }

    /// Two response ids that differ never belong to one call.
    fn may_have_match_for(self, logged: &Record) -> bool {
        if logged.identity().is_some() { self.has_any_without_response_id } else { self.has_any }
    }
}

impl LiveCalls {
    /// Reads the ledger once more, since `books` keep only the hashes of ids, and no durations.
    fn read(&mut self, ledger: &Path, books: &Books) -> Result<(), LedgerError> {
        self.has_read_ledger = true;
        read_ledgers(
            &[ledger.to_owned()],
            |_| {},
            |line, _| {
                if let Line::Record(record) = line {
                    self.add(record, books);
                }
                ControlFlow::Continue(())
            },
        )?;
        for alike in self.by_input_and_output.values_mut() {
            alike.sort_by_key(|live| live.ended);
        }
        Ok(())
    }

    fn add(&mut self, record: Record, books: &Books) {
        let Some((position, call)) = books.call_with_id(Key::of_id(&record.id)) else { return };
        if record.source == Source::Import {
            if !call.is_only_imported() {
                self.taken.insert(position);
            }
            return;
        }
        let Some(counts) = final_counts(&record) else { return };
        let has_identity = record.identity().is_some();
        if !has_identity && books.has_response(&record.id) {
            // Another line of this call has its response id, and stands for it.
            return;
        }
        let duration = SignedDuration::from_millis(record.duration_ms.unwrap_or(0).cast_signed());
        self.longest_duration = self.longest_duration.max(duration);
        self.by_input_and_output.entry(counts).or_default().push(LiveCall {
            position,
            id: record.id,
            provider: record.provider,
            response_id: record.response_id,
            has_identity,
            started: record.time,
            ended: record.time.checked_add(duration).unwrap_or(record.time),
        });
    }

    /// For a live call that a logged one has joined by its response id.
    pub(super) fn mark_as_taken(&mut self, position: Position) {
        self.taken.insert(position);
    }

    /// Finds the live call that `logged` most likely repeats, and marks it as taken.
    pub(super) fn take(
        &mut self,
        logged: &Record,
        ledger: &Path,
        books: &Books,
    ) -> Result<Option<Link>, LedgerError> {
        if !self.census.get_or_insert_with(|| Census::of(books)).may_have_match_for(logged) {
            return Ok(None);
        }
        if !self.has_read_ledger {
            self.read(ledger, books)?;
        }
        let Some(Match { free, handed_on }) = self.best_match(logged, books) else {
            return Ok(None);
        };
        let link = free.link(logged);
        let free = free.position;
        self.taken.insert(free);
        // `logged` gets the first live call, whose logged call moves on to the second, and so on.
        let mut moving = logged.time;
        for position in handed_on {
            moving = self.logged_at.insert(position, moving).unwrap_or(moving);
        }
        self.logged_at.insert(free, moving);
        Ok(Some(link))
    }

    /// Prefers a free live call near `logged`. If all are taken, it looks for one that an earlier
    /// logged call could move to. Their counts are equal, so the totals are the same whichever has which.
    fn best_match(&self, logged: &Record, books: &Books) -> Option<Match<'_>> {
        let alike = self.by_input_and_output.get(&final_counts(logged)?)?;
        // The time of a logged call that needs a live one, and the live one that it would give up.
        let mut searches = vec![(logged.time, None)];
        // For each taken call that was reached: what the logged call that would get it gives up.
        let mut reached_from = HashMap::new();
        while let Some((time, given_up)) = searches.pop() {
            let near = self.ran_near(alike, time);
            let untaken = near.clone().filter(|live| !self.taken.contains(&live.position));
            let best = untaken
                .filter(|live| live.agrees_with(logged, books))
                .min_by_key(|live| live.unlikeness(logged));
            if let Some(free) = best {
                let mut handed_on: Vec<Position> =
                    iter::successors(given_up, |position| reached_from[position]).collect();
                handed_on.reverse();
                return Some(Match { free, handed_on });
            }
            for live in near {
                if let Some(other_time) = self.logged_at.get(&live.position)
                    && !reached_from.contains_key(&live.position)
                    && live.agrees_with(logged, books)
                {
                    reached_from.insert(live.position, given_up);
                    searches.push((*other_time, Some(live.position)));
                }
            }
        }
        None
    }

    fn ran_near<'a>(
        &self,
        alike: &'a [LiveCall],
        time: Timestamp,
    ) -> impl Iterator<Item = &'a LiveCall> + Clone + use<'a> {
        // A call that ended later than this after `time` cannot have started near it.
        let max_time_until_end = TIME_MARGIN.saturating_add(self.longest_duration);
        let first = alike.partition_point(|live| time.duration_since(live.ended) > TIME_MARGIN);
        alike[first..]
            .iter()
            .take_while(move |live| live.ended.duration_since(time) <= max_time_until_end)
            .filter(move |live| live.started.duration_since(time) <= TIME_MARGIN)
    }
}

impl LiveCall {
    fn agrees_with(&self, logged: &Record, books: &Books) -> bool {
        let (_, call) = books.call_at(self.position);
        call.may_be(&Entry::of(logged))
            && equal_if_known(call.counts()[Count::CacheRead], logged.cache_read_tokens)
            && equal_if_known(self.response_id.as_ref(), logged.response_id.as_ref())
    }

    /// Ranks the live calls that agree with `logged`: the least is the best match.
    ///
    /// None of these differences rules a call out, since a log may have another name for a gateway, and
    /// another machine's clock may be behind.
    fn unlikeness(&self, logged: &Record) -> impl Ord + use<> {
        let has_other_provider = self.provider != logged.provider;
        let ended_after_it_was_logged = self.ended > logged.time;
        let distance = logged.time.duration_since(self.ended).abs();
        (has_other_provider, ended_after_it_was_logged, distance)
    }

    fn link(&self, logged: &Record) -> Link {
        if self.has_identity
            && let Some(id) = &self.response_id
        {
            return Link { response_id: id.clone(), live_id: None };
        }
        let response_id = match logged.identity() {
            Some(id) => Name::from(&id[..]),
            None => Name::format(format_args!("live-{:032x}", digest(&self.id))),
        };
        Link { response_id, live_id: Some(self.id.clone()) }
    }
}

/// The input and output of a whole call that was measured.
fn final_counts(record: &Record) -> Option<(u64, u64)> {
    if record.state != State::Measured || record.part.is_some() {
        return None;
    }
    record.input_tokens.zip(record.output_tokens)
}

fn equal_if_known<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}
