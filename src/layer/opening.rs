//! Tells the ledger that a call has begun, once however many spans describe it.

use std::{iter, mem};

use super::{Node, Tree};
use crate::{
    account::nesting::{Role, tells_of_a_call},
    model::{Record, Source},
    plumbing::lock,
};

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
        if !tree.pipeline.has_ledger() {
            return;
        }
        let mut inner = lock(&self.inner);
        match (inner.role(), inner.opening) {
            (Role::Inference { .. }, Opening::NotYet) => {
                let record = inner.as_it_stands(self, tree).map(|sighting| sighting.record);
                drop(inner);
                record.filter(tells_of_a_call).into_iter().for_each(|it| self.announce(tree, it));
            }
            (Role::Agent | Role::Tool, Opening::OfSpan) => {
                inner.opening = Opening::Over;
                drop(inner);
                tree.pipeline.withdraw_call(&self.id.name());
            }
            _ => {}
        }
    }

    /// Opens this node's call in the place of its wrapper's, unless that knows more.
    pub(crate) fn announce(&self, tree: &Tree, mut record: Record) {
        let own = if record.source == Source::Span { Opening::OfSpan } else { Opening::OfRequest };
        let wrappers = || iter::successors(self.wrapper(), |node| node.wrapper());
        let is_covered = own == Opening::OfSpan
            && wrappers().any(|node| lock(&node.inner).opening == Opening::OfRequest);
        let mut inner = lock(&self.inner);
        if inner.opening != Opening::NotYet {
            return;
        }
        inner.opening = if is_covered { Opening::Over } else { own };
        drop(inner);
        if !is_covered {
            let replaced = wrappers().filter(|node| lock(&node.inner).opening.take());
            let replaced: Vec<_> = replaced.map(|node| node.id.name()).collect();
            record.id = self.id.name();
            self.attribution(tree).write_to(&mut record);
            tree.pipeline.open_call(record, &replaced);
        }
    }
}
