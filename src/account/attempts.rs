//! The calls directly beneath an inference span, and what that span can add to the last of them.

use std::{borrow::BorrowMut, collections::VecDeque};

use super::{Entry, nesting::Tokens};
use crate::model::{Name, Outcome, Record, Sighting, Source, State, is_unique_response_id};

/// How many of the latest attempts an outer tap is compared with.
const MAX_RESPONSES: usize = 32;

pub(crate) struct Attempts<T> {
    responses: VecDeque<Response>,
    /// An attempt before the last got its final usage, so a wrapper's counts may be a sum.
    earlier_was_measured: bool,
    /// The last attempt, unless nothing could improve on it.
    pending: Option<T>,
}

impl<T> Default for Attempts<T> {
    fn default() -> Self {
        Self { responses: VecDeque::new(), earlier_was_measured: false, pending: None }
    }
}

impl<T: BorrowMut<Sighting>> Attempts<T> {
    /// One attempt. It is handed back at once if no wrapper could complete it.
    pub(super) fn of(sighting: T) -> (Self, Option<T>) {
        let record = &sighting.borrow().record;
        let responses = [Response::of(record)].into();
        let mut attempts = Self { responses, ..Self::default() };
        if record.state == State::Measured && record.source.is_wire() {
            return (attempts, Some(sighting));
        }
        attempts.pending = Some(sighting);
        (attempts, None)
    }

    /// Adds later attempts, and hands back the one that is no longer the last.
    pub(crate) fn extend(&mut self, later: Self) -> Option<T> {
        if later.responses.is_empty() {
            return None;
        }
        let last_was_measured = self.responses.back().is_some_and(|last| last.output.is_some());
        self.earlier_was_measured |= last_was_measured || later.earlier_was_measured;
        self.responses.extend(later.responses);
        self.responses.drain(..self.responses.len().saturating_sub(MAX_RESPONSES));
        std::mem::replace(&mut self.pending, later.pending)
    }

    /// The same attempts, with `copy` of the last.
    pub(crate) fn copied<U>(&self, copy: impl FnOnce(&T) -> U) -> Attempts<U> {
        Attempts {
            responses: self.responses.clone(),
            earlier_was_measured: self.earlier_was_measured,
            pending: self.pending.as_ref().map(copy),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.responses.is_empty()
    }

    /// Whether the last attempt is still to be recorded.
    pub(crate) fn has_pending(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn take_pending(&mut self) -> Option<T> {
        self.pending.take()
    }

    pub(super) fn pending_tokens(&self) -> Tokens {
        self.pending.as_ref().map(|last| Tokens::of(last.borrow())).unwrap_or_default()
    }

    /// Whether `outer` adds no call of its own.
    pub(super) fn are_wrapped_by(&self, outer: &Record) -> bool {
        let read_an_answer = outer.source.is_wire() && outer.state >= State::Partial;
        let outer = Response::of(outer);
        let mut candidates =
            self.responses.iter().filter(|inner| !(read_an_answer && inner.got_no_answer));
        candidates.any(|inner| !inner.differs_from(&outer))
    }

    /// Fills in what the last attempt lacks from what its wrapper saw. `counted` is the rest of
    /// what lies beneath the wrapper.
    pub(super) fn complete_with(&mut self, wrapper: &Sighting, counted: Tokens) {
        let Some(last) = self.pending.as_mut().map(BorrowMut::borrow_mut) else { return };
        let record = &mut last.record;
        let outer = &wrapper.record;
        let is_same_response = match (&record.response_id, &outer.response_id) {
            (Some(inner), Some(outer)) => inner == outer,
            _ => !self.earlier_was_measured,
        };
        if !is_same_response {
            return;
        }

        let knows_more = outer.state >= State::Partial || !record.source.is_wire();
        let explains_missing_counts = (record.source, record.state, outer.state)
            == (Source::Span, State::Unreported, State::Unreadable);
        // A tap reads one response, but a span's fields may add several up.
        let could_cover_other_calls = match (record.input_tokens, outer.input_tokens) {
            (Some(own), Some(claimed)) => {
                own != claimed && (record.state == State::Measured || counted.are_known())
            }
            _ => self.earlier_was_measured,
        };
        let may_be_a_sum = !outer.source.is_wire() && could_cover_other_calls;
        let is_better = || Entry::of(outer).measure > Entry::of(record).measure;
        if explains_missing_counts || (knows_more && !may_be_a_sum && is_better()) {
            record.take_usage_of(outer);
            record.set_cost(outer.cost());
            last.other_models.clone_from(&wrapper.other_models);
        }
        let was_cut_short = record.outcome == Outcome::Cancelled && outer.state == State::Measured;
        // Clients' spans often leave a failure unmarked.
        let is_unmarked = record.outcome == Outcome::Ok && record.source == Source::Span;
        // Where they do mark one, the wire knows its kind better.
        let is_vague = record.source == Source::Span
            && (outer.outcome == Outcome::Error && outer.source.is_wire());
        if was_cut_short || is_vague || (is_unmarked && record.state != State::Measured) {
            record.outcome = outer.outcome;
            record.error_type = outer.error_type.clone();
        }
        if record.source == Source::Span && outer.source.is_wire() {
            record.source = outer.source;
        }
        if record.server_address.is_none() && outer.server_address.is_some() {
            record.server_address = outer.server_address.clone();
            record.server_port = outer.server_port;
            record.provider.clone_from(&outer.provider);
        } else if outer.source.is_wire() && record.provider.is_none() {
            record.provider.clone_from(&outer.provider);
        }
        record.fill_from(outer);
        if last.demand.is_none() {
            last.demand.clone_from(&wrapper.demand);
            last.headway = wrapper.headway;
            last.outline.clone_from(&wrapper.outline);
        }
        last.timing.first_chunk = last.timing.first_chunk.or(wrapper.timing.first_chunk);
    }
}

/// Enough of a sighting to tell whether another tap read the same response.
#[derive(Clone)]
struct Response {
    tapped: bool,
    /// It was tapped, and was refused, lost or given up before it had an id or a count.
    got_no_answer: bool,
    id: Option<Name>,
    /// The final counts, if they were seen.
    input: Option<u64>,
    output: Option<u64>,
}

impl Response {
    fn of(record: &Record) -> Self {
        let is_final = |_: &u64| record.state == State::Measured;
        Self {
            tapped: record.source.is_wire(),
            got_no_answer: record.source.is_wire()
                && record.outcome != Outcome::Ok
                && record.state == State::Unreported
                && record.response_id.is_none(),
            id: record.response_id.clone(),
            input: record.input_tokens.filter(is_final),
            output: record.output_tokens.filter(is_final),
        }
    }

    fn differs_from(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_some() && b.is_some() && a != b
        }
        let by_counts = differ(&self.input, &other.input) || differ(&self.output, &other.output);
        // A client's typed chunks can lose counts, so a long id that agrees has the last word.
        let same_long_id =
            self.id == other.id && self.id.as_deref().is_some_and(is_unique_response_id);
        self.tapped && other.tapped && !same_long_id && (differ(&self.id, &other.id) || by_counts)
    }
}
