//! Finds the request that a span repeats, when the request was made outside that span.
//!
//! A task that is spawned without `in_current_span` has no parent, so nesting cannot tell that its
//! request and its caller's span are one call. Where the span has no response id either, they are
//! taken for one if the request ran wholly within the span, with the same model and counts.

use std::collections::VecDeque;

use super::Entry;
use crate::model::{Count, Name, Record, Source, State};

/// How many requests are kept for spans to claim.
const MAX_STRAYS: usize = 1024;

/// The latest requests that had no span above them.
#[derive(Default)]
pub(crate) struct Strays(VecDeque<Stray>);

struct Stray {
    /// Spans and calls are numbered in the order in which they open.
    number: u64,
    id: Name,
    response_id: Option<Name>,
    host: Option<Name>,
    entry: Entry,
}

impl Strays {
    /// Says whether the call is one that a span may claim.
    pub(crate) fn offer(&mut self, number: u64, call: &Record) -> bool {
        if call.source != Source::Request || call.state != State::Measured {
            return false;
        }
        if self.0.len() == MAX_STRAYS {
            self.0.pop_front();
        }
        let response_id = call.response_id.clone();
        let host = call.server_address.clone();
        let id = call.id.clone();
        let entry = Entry::of(call);
        self.0.push_back(Stray { number, id, response_id, host, entry });
        true
    }

    /// The id of the request that `span` repeats. No other span can then claim it.
    pub(crate) fn claim(&mut self, number: u64, span: &Record) -> Option<Name> {
        let place = self.find(number, span)?;
        Some(self.0.remove(place)?.id)
    }

    pub(crate) fn find(&self, number: u64, span: &Record) -> Option<usize> {
        if self.0.is_empty() || span.identity().is_some() || span.state != State::Measured {
            return None;
        }
        let entry = Entry::of(span);
        self.0.iter().position(|stray| {
            let ours = entry.counts();
            let theirs = stray.entry.counts();
            let is_same = |count: &Count| ours[*count] == theirs[*count];
            stray.number > number
                && ours.total() > 0
                && [Count::Input, Count::Output].iter().all(is_same)
                && entry.has_the_model_of(&stray.entry)
                && agree(span.response_id.as_ref(), stray.response_id.as_ref())
                && agree(span.server_address.as_ref(), stray.host.as_ref())
        })
    }
}

fn agree(a: Option<&Name>, b: Option<&Name>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}
