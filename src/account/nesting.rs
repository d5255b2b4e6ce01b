//! Decides what a span adds, once everything beneath it is known.
//!
//! An inference span with no other beneath it is a call. One that has others beneath it is a
//! *wrapper*, and they are its *attempts*. An agent's or a tool's usage repeats the calls beneath it.
//!
//! `T` is a [`Sighting`], with whatever the caller wants to have handed back beside it.

use std::borrow::BorrowMut;

use super::Attempts;
use crate::model::{Count, Counts, Detail, Record, Sighting, Source, State};

/// The part that a span plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It only names things.
    Scope,
    /// A call, or a wrapper around calls.
    Inference {
        embedding: bool,
    },
    /// An agent, a workflow or any other step that is not inference.
    Agent,
    Tool,
}

impl Role {
    pub(crate) fn of_operation(operation: &str) -> Self {
        match operation {
            "execute_tool" => Self::Tool,
            "create_agent" | "plan" | "retrieval" | "user_speech" => Self::Agent,
            _ if operation.starts_with("invoke_") || operation.contains("_memory") => Self::Agent,
            _ => Self::Inference { embedding: operation == "embeddings" },
        }
    }

    /// Picks, from a span's ancestors with their roles, the one that its calls are attempts of.
    pub(crate) fn wrapper<A>(self, mut ancestors: impl Iterator<Item = (A, Self)>) -> Option<A> {
        // What a tool spends is never an attempt of the call that ran it.
        let embedding = match self {
            Self::Scope | Self::Tool => return None,
            Self::Inference { embedding } => embedding,
            Self::Agent => false,
        };
        let (nearest, role) = ancestors.find(|(_, role)| *role != Self::Scope)?;
        (role == Self::Inference { embedding }).then_some(nearest)
    }
}

/// A span that has ended, and has nothing open beneath it.
pub(crate) struct Finished<T> {
    pub(crate) role: Role,
    /// What it said itself. A tap that found another on its response says nothing.
    pub(crate) own: Option<T>,
    pub(crate) attempts: Attempts<T>,
    /// The tokens of the calls beneath it that have been counted.
    pub(crate) counted: Tokens,
    pub(crate) has_wrapper: bool,
    pub(crate) child_process: ChildProcess,
}

/// A child process's calls are beneath the span that started it, but out of its sight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChildProcess {
    None,
    /// One was started, and no other process has written to the ledger since.
    RecordedNothing,
    MayHaveRecorded,
}

pub(crate) struct Decision<T> {
    /// The calls to count now, oldest first.
    pub(crate) calls: [Option<T>; 2],
    /// What goes to the span's wrapper, which may still complete the last attempt.
    pub(crate) for_wrapper: Attempts<T>,
    /// The span's own sighting, if that is no call.
    pub(crate) not_a_call: Option<T>,
    /// That sighting claims more usage than the calls beneath it have.
    pub(crate) is_unattributed: bool,
}

pub(crate) fn decide<T: BorrowMut<Sighting>>(mut span: Finished<T>) -> Decision<T> {
    let (call, not_a_call) = match span.own.take() {
        Some(own) if span.is_call(&own.borrow().record) => (Some(own), None),
        own => (None, own),
    };
    let Finished { mut attempts, counted, has_wrapper, child_process, .. } = span;
    let mut is_unattributed = false;
    if let Some(own) = &not_a_call {
        attempts.complete_with(own.borrow(), counted);
        let beneath = counted.plus(attempts.pending_tokens());
        is_unattributed = Tokens::surely_claimed_by(own.borrow()).exceed(beneath)
            && child_process != ChildProcess::MayHaveRecorded;
    }
    let calls = match call {
        Some(call) if has_wrapper => {
            let (attempt, complete) = Attempts::of(call);
            [attempts.extend(attempt), complete]
        }
        None if has_wrapper => [None, None],
        call => [attempts.take_pending(), call],
    };
    Decision { calls, for_wrapper: attempts, not_a_call, is_unattributed }
}

impl<T: BorrowMut<Sighting>> Finished<T> {
    fn is_call(&self, own: &Record) -> bool {
        match self.role {
            Role::Scope => false,
            Role::Agent | Role::Tool => {
                own.state != State::Unreported
                    && !self.counted.are_known()
                    && self.child_process == ChildProcess::None
            }
            Role::Inference { .. } => tells_of_a_call(own) && !self.attempts.are_wrapped_by(own),
        }
    }
}

/// Whether an inference span has said enough to be a call.
pub(crate) fn tells_of_a_call(span: &Record) -> bool {
    let says_something = match span.operation.as_deref() {
        // By the conventions, a fetch's span has no usage and is no spend.
        Some("fetch_response") => span.source.is_wire(),
        Some(_) => true,
        None => span.model().is_some() || span.response_id.is_some(),
    };
    says_something || span.state != State::Unreported
}

/// The tokens of some calls.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tokens(Counts);

impl Tokens {
    pub(crate) fn of(sighting: &Sighting) -> Self {
        let others = sighting.other_models.iter().map(|other| other.usage.counts());
        Self(others.fold(sighting.record.counts(), Counts::plus))
    }

    /// Leaves out what a client's span is known to overstate, which is no sign of a missed call.
    fn surely_claimed_by(sighting: &Sighting) -> Self {
        let mut tokens = Self::of(sighting);
        if sighting.record.source == Source::Span {
            for (count, detail) in
                [(Count::Input, Detail::DoubtfulInput), (Count::Output, Detail::DoubtfulOutput)]
            {
                let doubtful = sighting.record.details.count(detail);
                tokens.0[count] = tokens.0[count].map(|claimed| claimed.saturating_sub(doubtful));
            }
        }
        tokens
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0))
    }

    pub(super) fn are_known(self) -> bool {
        self.0[Count::Input].or(self.0[Count::Output]).is_some()
    }

    fn exceed(self, other: Self) -> bool {
        let is_more = |count: &Count| self.0[*count].unwrap_or(0) > other.0[*count].unwrap_or(0);
        [Count::Input, Count::Output].iter().any(is_more)
    }
}
