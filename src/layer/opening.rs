//! Tells the ledger and the budgets that a call has begun, once however many spans describe it.

use std::{iter, mem};

use jiff::Timestamp;

use super::{Node, Tree};
use crate::{
    account::nesting::{Role, tells_of_a_call},
    model::{Sighting, Source},
    pipeline::Claim,
    plumbing::lock,
};

/// A call that has a tap.
pub(crate) trait OpenRequest: Send + Sync {
    /// As its request alone describes it. `None` unless it is on its way and may be billed.
    fn as_requested(&self, started: Timestamp) -> Option<Sighting>;
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Opening {
    #[default]
    NotYet,
    /// From a span's fields.
    OfSpan,
    /// From a request, which gives it a ceiling.
    OfRequest,
    /// Another node stands for the call, or it has been settled.
    Over,
}

impl Opening {
    /// Ends it. Says whether the ledger has it.
    pub(super) fn take(&mut self) -> bool {
        matches!(mem::replace(self, Self::Over), Self::OfSpan | Self::OfRequest)
    }
}

impl Node {
    /// Opens the call that this span's fields tell of, as soon as they do.
    pub(super) fn announce_span(&self, tree: &Tree) {
        if !tree.pipeline.opens_calls() {
            return;
        }
        let mut inner = lock(&self.inner);
        match (inner.role(), inner.opening) {
            (Role::Inference { .. }, Opening::NotYet) => {
                let span = inner.as_it_stands(self, tree).filter(|it| tells_of_a_call(&it.record));
                drop(inner);
                let claim = span.and_then(|span| self.claim(tree, span));
                claim.into_iter().for_each(|claim| tree.pipeline.open_call(&claim));
            }
            (Role::Agent | Role::Tool, Opening::OfSpan) => {
                inner.opening = Opening::Over;
                drop(inner);
                tree.pipeline.withdraw_call(&self.id.name());
            }
            _ => {}
        }
    }

    /// Makes this node's call ready to be opened in the place of its wrapper's, unless that knows more.
    pub(crate) fn claim(
        &self,
        tree: &Tree,
        Sighting { mut record, demand, .. }: Sighting,
    ) -> Option<Claim> {
        let own = if record.source == Source::Span { Opening::OfSpan } else { Opening::OfRequest };
        let wrappers = || iter::successors(self.wrapper(), |node| node.wrapper());
        let is_covered = own == Opening::OfSpan
            && wrappers().any(|node| lock(&node.inner).opening == Opening::OfRequest);
        let mut inner = lock(&self.inner);
        if inner.opening != Opening::NotYet {
            return None;
        }
        inner.opening = if is_covered { Opening::Over } else { own };
        drop(inner);
        if is_covered {
            return None;
        }
        // Theirs go first, as the call must not wait for a hold that is its own.
        let replaced = wrappers().filter(|node| lock(&node.inner).opening.take());
        replaced.for_each(|node| tree.pipeline.withdraw_call(&node.id.name()));
        let runs = self.attribution(tree).write_to(&mut record);
        let claim = tree.pipeline.claim(self.id, record, demand.as_ref(), &runs);
        if claim.is_under_a_budget() {
            wrappers().for_each(|wrapper| wrapper.release_last_attempt(tree));
        }
        Some(claim)
    }
}
