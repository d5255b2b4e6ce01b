//! Tells the ledger and the budgets that a call has begun, once however many spans describe it.

use std::mem;

use jiff::Timestamp;

use super::{Node, Tree};
use crate::{
    account::nesting::{Role, tells_of_a_call},
    model::{Sighting, Source},
    pipeline::Claim,
    plumbing::lock,
};

/// A call in flight whose request was seen.
pub(crate) trait OpenRequest: Send + Sync {
    /// As its request alone describes it. `None` unless it is on its way and may be billed.
    fn as_requested(&self, started: Timestamp) -> Option<Sighting>;
}

/// Whether a node's call has been opened in the ledger, and from what.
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
    /// Marks it as over. Says whether the call had been opened, so that it must be recorded or withdrawn.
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
                let span =
                    inner.sighting_so_far(self, tree).filter(|it| tells_of_a_call(&it.record));
                drop(inner);
                if let Some(span) = span
                    && let Some(claim) = self.claim(tree, span)
                {
                    tree.pipeline.open_call(&claim);
                }
            }
            // A field that was recorded later has shown the span to be no call.
            (Role::Agent | Role::Tool, Opening::OfSpan) => {
                inner.opening = Opening::Over;
                drop(inner);
                tree.pipeline.withdraw_call(&self.id.name());
            }
            _ => {}
        }
    }

    /// Makes this node's call ready to be opened, and withdraws what its wrappers had opened for it.
    ///
    /// `None` if it is open already, or if this is a span and a wrapper has seen the request itself.
    pub(crate) fn claim(
        &self,
        tree: &Tree,
        Sighting { mut record, demand, .. }: Sighting,
    ) -> Option<Claim> {
        let own = if record.source == Source::Span { Opening::OfSpan } else { Opening::OfRequest };
        let is_covered = own == Opening::OfSpan
            && self.wrappers().any(|node| lock(&node.inner).opening == Opening::OfRequest);
        let mut inner = lock(&self.inner);
        if inner.opening != Opening::NotYet {
            return None;
        }
        inner.opening = if is_covered { Opening::Over } else { own };
        drop(inner);
        if is_covered {
            return None;
        }
        // The wrappers' openings are withdrawn first, or the call could wait for its own hold.
        for wrapper in self.wrappers() {
            let was_opened = lock(&wrapper.inner).opening.take();
            if was_opened {
                tree.pipeline.withdraw_call(&wrapper.id.name());
            }
        }
        let runs = self.attribution(tree).write_to(&mut record);
        let claim = tree.pipeline.claim(self.id, record, demand.as_ref(), &runs);
        if claim.is_under_a_budget() {
            for wrapper in self.wrappers() {
                wrapper.release_last_attempt(tree);
            }
        }
        Some(claim)
    }
}
