//! Decides what a span adds, once everything beneath it is known.

use std::mem;

use super::{
    Node,
    fields::Role,
    nesting::{Attempts, Beneath},
};
use crate::{
    meter::{Mark, Sighting},
    model::{Record, State},
    totals::Crossing,
};

pub(super) struct Settlement<'a> {
    pub(super) node: &'a Node,
    pub(super) role: Role,
    pub(super) attempts: Attempts,
    pub(super) beneath: Beneath,
    pub(super) child_process: Option<Mark>,
    pub(super) crossed: &'a mut Vec<Crossing>,
}

impl Settlement<'_> {
    /// Returns what was counted at or beneath the span.
    pub(super) fn run(mut self, own: Option<Box<Sighting>>) -> Beneath {
        let embedding = self.role == Role::Inference { embedding: true };
        // What a tool spends is never an attempt of the call that ran it.
        let may_be_wrapped = own.is_some() && self.role != Role::Tool;
        let wrapper = may_be_wrapped.then(|| self.node.wrapper(embedding)).flatten();
        // Oldest first, so that the ledger has the attempts in the order in which they were made.
        let (superseded, own) = match own {
            Some(own) if !self.is_call(&own.record) => {
                self.stand_aside(own);
                (None, None)
            }
            Some(own) if wrapper.is_some() => {
                let (attempt, finished) = Attempts::of(own);
                (self.attempts.extend(attempt), finished)
            }
            own => (self.attempts.take_open(), own),
        };
        let earlier = match wrapper {
            Some(wrapper) => wrapper.add_attempts(mem::take(&mut self.attempts)),
            None => self.attempts.take_open(),
        };
        earlier.into_iter().chain(superseded).chain(own).for_each(|call| self.count(call));
        self.beneath
    }

    fn is_call(&self, own: &Record) -> bool {
        let has_counts = own.state != State::Unreported;
        match self.role {
            Role::Scope => false,
            Role::Agent | Role::Tool => {
                has_counts && !self.beneath.has_usage && self.child_process.is_none()
            }
            Role::Inference { .. } => {
                let says_something = match own.operation.as_deref() {
                    // By the conventions, a fetch's span has no usage and is no spend.
                    Some("fetch_response") => own.source.is_wire(),
                    Some(_) => true,
                    None => own.model().is_some() || own.response_id.is_some(),
                };
                (has_counts || says_something) && !self.attempts.are_wrapped_by(own)
            }
        }
    }

    /// Settles a wrapper or a roll-up, which adds no call.
    fn stand_aside(&mut self, own: Box<Sighting>) {
        self.attempts.complete_with(&own, self.beneath);
        let meter = &self.node.tree().meter;
        let child_may_have_recorded_it =
            || self.child_process.is_some_and(|mark| mark != meter.ledger_mark());
        if Beneath::of(&own).exceeds(self.beneath.plus(self.attempts.open_usage()))
            && !child_may_have_recorded_it()
        {
            meter.note_unattributed(&own.record);
        }
        own.conclude(None);
    }

    fn count(&mut self, call: Box<Sighting>) {
        self.beneath = self.beneath.plus(Beneath::of(&call));
        self.crossed.extend(self.node.tree().meter.settle(call));
    }
}
