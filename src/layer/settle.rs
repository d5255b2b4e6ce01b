//! Carries out what [`nesting`] decides for a node, once it and all beneath it have ended.

use std::{iter, mem};

use super::{Node, Tree};
use crate::{
    account::{
        Attempts,
        nesting::{self, ChildProcess, Finished, Role, Tokens},
    },
    model::{Name, Sighting, Source},
    pipeline::{Callbacks, OthersWrites, Submission, Subtotal},
    plumbing::lock,
};

/// What a node gathers until it is settled.
pub(super) struct Beneath {
    /// One for the span itself and one for each child, until they are done.
    unfinished: usize,
    /// What the span itself said, if it ended before its children.
    own: Option<Submission>,
    attempts: Attempts<Submission>,
    /// The tokens of the calls that have been submitted beneath, and their cost.
    counted: Tokens,
    spent: Subtotal,
    /// Present once a child process was started beneath: how the ledger stood at that moment.
    child_process: Option<OthersWrites>,
    /// Openings that are to be withdrawn once the last attempt, which they stand for, is recorded.
    openings: Vec<Name>,
}

impl Default for Beneath {
    fn default() -> Self {
        Self {
            unfinished: 1,
            own: None,
            attempts: Attempts::default(),
            counted: Tokens::default(),
            spent: Subtotal::default(),
            child_process: None,
            openings: Vec::new(),
        }
    }
}

impl Beneath {
    /// `false` if the node is settled already.
    pub(super) fn wait_for_child(&mut self) -> bool {
        if self.is_settled() {
            return false;
        }
        self.unfinished += 1;
        true
    }

    pub(super) fn has_attempts(&self) -> bool {
        !self.attempts.is_empty()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.unfinished == 0
    }

    /// A copy for nesting to decide on ahead of time. `own` stands in until the span has ended.
    pub(super) fn preview(&self, role: Role, own: Option<Sighting>) -> Finished<Sighting> {
        let copy = |submission: &Submission| (*submission.sighting).clone();
        Finished {
            role,
            own: self.own.as_ref().map(copy).or(own),
            attempts: self.attempts.copied(copy),
            counted: self.counted,
            has_wrapper: false,
            child_process: ChildProcess::None,
        }
    }

    pub(super) fn start_child_process(&mut self, writes: OthersWrites) {
        self.child_process.get_or_insert(writes);
    }
}

impl Node {
    /// Takes what this node's span said, and settles every node that was waiting only for that.
    pub(super) fn settle(&self, tree: &Tree, mut own: Option<Submission>, due: &mut Callbacks) {
        // What the node that was settled last hands up to its parent.
        let mut counted = Tokens::default();
        let mut spent = Subtotal::default();
        for node in iter::once(self).chain(self.waiting_ancestors()) {
            let mut inner = lock(&node.inner);
            let beneath = &mut inner.beneath;
            if let Some(own) = own.take() {
                beneath.own.get_or_insert(own);
            }
            beneath.counted = beneath.counted.plus(counted);
            beneath.spent.add(spent);
            beneath.unfinished -= 1;
            if beneath.unfinished > 0 {
                return;
            }
            let beneath = mem::replace(beneath, Beneath { unfinished: 0, ..Beneath::default() });
            let role = inner.role();
            let was_opened = inner.opening.take();
            if inner.is_listed_for_reader {
                tree.listed_for_reader.remove(node.id.number);
            }
            drop(inner);
            (counted, spent) = node.carry_out(tree, role, beneath, was_opened, due);
        }
    }

    /// Records the last attempt now, as a further one is about to begin. Otherwise its hold would keep
    /// that one waiting.
    pub(super) fn release_last_attempt(&self, tree: &Tree) {
        let in_progress = tree.pipeline.ongoing.begin();
        let mut due = Callbacks::default();
        let mut inner = lock(&self.inner);
        let beneath = &mut inner.beneath;
        let Some(last) = beneath.attempts.take_pending() else { return };
        beneath.counted = beneath.counted.plus(Tokens::of(&last.sighting));
        let openings = mem::take(&mut beneath.openings);
        drop(inner);
        let spent = tree.pipeline.submit(last, &mut due);
        lock(&self.inner).beneath.spent.add(spent);
        for id in &openings {
            tree.pipeline.withdraw_call(id);
        }
        drop(in_progress);
        due.run();
    }

    /// Asks nesting which sightings are calls, submits those, and hands an attempt on to its wrapper.
    ///
    /// Returns the tokens that have been counted at or beneath this node, and their cost.
    fn carry_out(
        &self,
        tree: &Tree,
        role: Role,
        beneath: Beneath,
        was_opened: bool,
        due: &mut Callbacks,
    ) -> (Tokens, Subtotal) {
        let pipeline = &tree.pipeline;
        let Beneath { own, attempts, mut counted, mut spent, child_process, mut openings, .. } =
            beneath;
        let wrapper = self.wrapper();
        let is_silent = own.is_none();
        let child_process = match child_process {
            None => ChildProcess::None,
            Some(writes) if writes.is_the_same_as(pipeline.others_writes()) => {
                ChildProcess::RecordedNothing
            }
            Some(_) => ChildProcess::MayHaveRecorded,
        };
        let has_wrapper = wrapper.is_some();
        let decision =
            nesting::decide(Finished { role, own, attempts, counted, has_wrapper, child_process });

        // A call's own record has the id of its opening, and closes that.
        if was_opened && (is_silent || decision.not_a_call.is_some()) {
            openings.push(self.id.name());
        }
        spent.may_be_more |= decision.is_unattributed || child_process != ChildProcess::None;
        if let Some(mut own) = decision.not_a_call {
            if decision.is_unattributed {
                pipeline.note_unattributed(&own);
            }
            if matches!(role, Role::Agent | Role::Tool) || self.is_run(role) {
                own.beneath = spent;
            }
            pipeline.outlets.dismiss(own);
        }
        // The wrapper keeps only its last attempt, which it may still complete, and gives up the one before.
        let earlier_attempt = wrapper.and_then(|node| {
            let mut inner = lock(&node.inner);
            if decision.for_wrapper.has_pending() {
                inner.beneath.openings.append(&mut openings);
                node.list_for_reader(tree, &mut inner);
            }
            inner.beneath.attempts.extend(decision.for_wrapper)
        });
        for mut call in iter::once(earlier_attempt).chain(decision.calls).flatten() {
            counted = counted.plus(Tokens::of(&call.sighting));
            openings.extend(self.pair_with_stray(tree, &mut call));
            spent.add(pipeline.submit(call, due));
        }
        for id in &openings {
            pipeline.withdraw_call(id);
        }
        (counted, spent)
    }

    /// A *stray* is a request that was made outside the span that describes it. This gives such a span
    /// the request's id, so that the two count as one, and returns the id that the span had.
    /// A request with no parent is remembered, for a span to claim later.
    fn pair_with_stray(&self, tree: &Tree, call: &mut Submission) -> Option<Name> {
        let record = &mut call.sighting.record;
        if record.source == Source::Span {
            let id = lock(&tree.strays).claim(call.number, record)?;
            call.may_share_id = true;
            return Some(mem::replace(&mut record.id, id));
        }
        if call.number == self.id.number && !self.has_parent() && tree.has_open_spans() {
            call.may_share_id = lock(&tree.strays).offer(call.number, record);
        }
        None
    }
}
