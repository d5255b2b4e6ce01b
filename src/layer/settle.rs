//! Carries out what [`nesting`] decides for a node, once it and all beneath it have ended.

use std::{iter, mem};

use super::{Node, Tree};
use crate::{
    account::{
        Attempts,
        nesting::{self, ChildProcess, Finished, Role, Tokens},
    },
    pipeline::{Callbacks, OthersWrites, Submission},
    plumbing::lock,
};

/// What a node gathers until it is settled.
pub(super) struct Beneath {
    /// One for the span itself and one for each child, until they are done.
    unfinished: usize,
    /// What the span itself said, if it ended before its children.
    own: Option<Submission>,
    attempts: Attempts<Submission>,
    counted: Tokens,
    /// Present once a child process was started beneath: how the ledger stood at that moment.
    child_process: Option<OthersWrites>,
}

impl Default for Beneath {
    fn default() -> Self {
        let (own, attempts, counted, child_process) = Default::default();
        Self { unfinished: 1, own, attempts, counted, child_process }
    }
}

impl Beneath {
    /// `false` if the node is settled already.
    pub(super) fn wait_for_child(&mut self) -> bool {
        self.unfinished += usize::from(self.unfinished > 0);
        self.unfinished > 0
    }

    pub(super) fn start_child_process(&mut self, writes: OthersWrites) {
        self.child_process.get_or_insert(writes);
    }
}

impl Node {
    /// Takes what this node's span said, and settles every node that was waiting only for that.
    pub(super) fn settle(&self, tree: &Tree, mut own: Option<Submission>, due: &mut Callbacks) {
        let mut counted = Tokens::default();
        for node in iter::once(self).chain(self.waiting_ancestors()) {
            let mut inner = lock(&node.inner);
            let beneath = &mut inner.beneath;
            beneath.own = beneath.own.take().or(own.take());
            beneath.counted = beneath.counted.plus(counted);
            beneath.unfinished -= 1;
            if beneath.unfinished > 0 {
                return;
            }
            let beneath = mem::replace(beneath, Beneath { unfinished: 0, ..Beneath::default() });
            let role = inner.role();
            drop(inner);
            counted = node.carry_out(tree, role, beneath, due);
        }
    }

    /// Returns the tokens that have been counted at or beneath this node.
    fn carry_out(&self, tree: &Tree, role: Role, beneath: Beneath, due: &mut Callbacks) -> Tokens {
        let (pipeline, Beneath { own, attempts, mut counted, child_process, .. }) =
            (&tree.pipeline, beneath);
        let wrapper =
            role.wrapper(self.waiting_ancestors().map(|node| (node, lock(&node.inner).role())));
        let child_process = match child_process {
            None => ChildProcess::None,
            Some(writes) if writes == pipeline.others_writes() => ChildProcess::RecordedNothing,
            Some(_) => ChildProcess::MayHaveRecorded,
        };
        let has_wrapper = wrapper.is_some();
        let decision =
            nesting::decide(Finished { role, own, attempts, counted, has_wrapper, child_process });

        if let Some(own) = decision.not_a_call {
            if decision.is_unattributed {
                pipeline.note_unattributed(&own.sighting.record);
            }
            pipeline.conclude(own, None);
        }
        let earlier = wrapper
            .and_then(|node| lock(&node.inner).beneath.attempts.extend(decision.for_wrapper));
        for call in iter::once(earlier).chain(decision.calls).flatten() {
            counted = counted.plus(Tokens::of(&call.sighting));
            pipeline.submit(call, due);
        }
        counted
    }
}
