//! The life of one metered span: open, ended, and settled once everything beneath it has been.

use std::{
    iter, mem,
    sync::{Arc, Mutex, Weak},
    time::Instant,
};

use jiff::Timestamp;
use tracing::span;

use super::{
    Names, Tree,
    fields::{Fields, Role},
    nesting::{Attempts, Beneath},
    settlement::Settlement,
    tree::Ticket,
};
use crate::{
    call::Tap,
    export::ExportedSpan,
    meter::{self, Activity, Annotation, Mark, Sighting},
    model::{DEFAULT_USAGE_ID, Record},
    plumbing::{contained, lock},
    totals::Crossing,
};

/// Why a span's own part is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Complete,
    /// Dropped, or still open at shutdown.
    Cancelled,
    /// With the error type.
    Failed(&'static str),
}

pub(crate) struct Node {
    tree: Arc<Tree>,
    parent: Option<Arc<Node>>,
    /// Whether the parent waits for this node. It does not if it was settled before this one opened.
    holds_parent: bool,
    span: Option<span::Id>,
    ticket: Ticket,
    time: Timestamp,
    started: Instant,
    state: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    fields: Fields,
    /// Present on the spans that we open ourselves, until they end.
    tap: Option<Box<Tap>>,
    has_ended: bool,
    /// What this span said, kept from its end until it is settled.
    own: Option<Box<Sighting>>,
    /// One for the span itself and one for each child, until they are done.
    holds: usize,
    attempts: Attempts,
    beneath: Beneath,
    /// Present once a child process was started beneath: the ledger's mark at that moment.
    child_process: Option<Mark>,
    /// Kept only by the spans that we open ourselves.
    last_child: Weak<Node>,
}

impl Node {
    pub(super) fn open(
        tree: &Arc<Tree>,
        parent: Option<Arc<Self>>,
        span: Option<span::Id>,
        fields: Fields,
        tap: Option<Box<Tap>>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|node| Self {
            tree: Arc::clone(tree),
            holds_parent: parent.as_ref().is_some_and(|parent| parent.adopt(node)),
            parent,
            span,
            ticket: tree.register(node.clone()),
            time: Timestamp::now(),
            started: Instant::now(),
            state: Mutex::new(Progress { fields, tap, holds: 1, ..Progress::default() }),
        })
    }

    pub(crate) fn open_call(
        tree: &Arc<Tree>,
        parent: Option<Arc<Self>>,
        span: Option<span::Id>,
        tap: Box<Tap>,
    ) -> Arc<Self> {
        let mut fields = Fields::default();
        fields.claims.operation.clone_from(&tap.record.operation);
        Self::open(tree, parent, span, fields, Some(tap))
    }

    /// Says whether this node will wait for `child`.
    fn adopt(&self, child: &Weak<Self>) -> bool {
        let mut state = lock(&self.state);
        if state.tap.is_some() {
            state.last_child = Weak::clone(child);
        }
        state.holds += usize::from(state.holds > 0);
        state.holds > 0
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.tree
    }

    pub(super) fn record(&self, values: &span::Record<'_>) {
        values.record(&mut lock(&self.state).fields);
    }

    /// Runs `work` on the tap of a call that is still open.
    pub(crate) fn with_tap(&self, work: impl FnOnce(&mut Tap, Instant)) {
        if let Some(tap) = &mut lock(&self.state).tap
            && contained(|| work(tap, self.started)).is_none()
        {
            tap.give_up();
        }
    }

    /// The names that apply here, from this span outwards.
    pub(crate) fn names(&self) -> Names {
        let mut names = Names::default();
        self.lineage().for_each(|node| names.inherit(&lock(&node.state).fields.names));
        names.inherit(&self.tree.inherited);
        names
    }

    /// The calls of a child process are beneath these spans, but out of their sight.
    pub(crate) fn mark_child_process(&self) {
        let mark = self.tree.meter.ledger_mark();
        self.lineage().for_each(|node| _ = lock(&node.state).child_process.get_or_insert(mark));
    }

    /// Ends the span, once, and shows `inspect` what it said.
    pub(crate) fn end(&self, ending: Ending, inspect: impl FnOnce(&Record)) {
        let mut crossed = Vec::new();
        if contained(|| self.try_end(ending, inspect, &mut crossed)).is_none() {
            self.tree.meter.lose_call();
        }
        // Last, so that a callback which shuts down and exits leaves nothing half done.
        meter::call_back(crossed);
    }

    /// Ends a call's span as a mere scope: another tap has its response.
    #[cfg(any(feature = "bedrock", feature = "reqwest", feature = "rig", feature = "tower"))]
    pub(crate) fn withdraw(&self) {
        let mut state = lock(&self.state);
        (state.tap, state.fields.claims.operation) = (None, None);
        drop(state);
        self.end(Ending::Complete, |_| {});
    }

    /// Ends the span that a client opened beneath this call, and keeps open past its response.
    #[cfg(feature = "genai")]
    pub(crate) fn end_last_child(&self) {
        let child = lock(&self.state).last_child.upgrade();
        child.into_iter().for_each(|child| child.end(Ending::Complete, |_| {}));
    }

    fn try_end(&self, ending: Ending, inspect: impl FnOnce(&Record), crossed: &mut Vec<Crossing>) {
        let mut state = lock(&self.state);
        if mem::replace(&mut state.has_ended, true) {
            return;
        }
        self.tree.forget(self.ticket);
        let role = state.fields.role();
        if role == Role::Scope && self.tree.content.is_none() {
            drop(state);
            return self.release(None, crossed);
        }
        // The lock keeps the span from closing on another thread meanwhile.
        let exported = self.span.as_ref().and_then(|span| ExportedSpan::find(span, &self.tree));
        let (meter, duration) = (&self.tree.meter, self.started.elapsed());
        let tap = state
            .tap
            .take()
            .ok_or_else(|| state.fields.sighting(meter, ending, self.time, duration));
        let step_name = match role {
            Role::Tool => state.fields.tool_name.clone(),
            _ => state.fields.names.agent_name.clone(),
        };
        drop(state);

        let (mut sighting, description) = match tap {
            Ok(tap) => tap.finish(&self.tree, ending, self.time, duration),
            Err(from_fields) => (from_fields, None),
        };
        let record = &mut sighting.record;
        let Names { usage_id, agent_name, conversation_id } = self.names();
        record.usage_id = usage_id.or(agent_name).unwrap_or(DEFAULT_USAGE_ID);
        record.conversation_id = conversation_id;
        if meter.hands_out_records() {
            (record.trace_id, record.span_id) =
                exported.as_ref().and_then(ExportedSpan::ids).unzip();
        }
        inspect(record);
        if let (Role::Agent | Role::Tool, Some(sink)) = (role, &meter.sink) {
            sink.activity(&Activity {
                is_tool: role == Role::Tool,
                name: step_name.as_ref(),
                record,
                duration,
            });
        }

        let is_call = matches!(role, Role::Inference { .. });
        let exported = exported.filter(ExportedSpan::is_recording).map(|span| {
            (span, Arc::new(Annotation::new(is_call, description, self.tree.content.clone())))
        });
        sighting.annotation = exported.as_ref().map(|(_, annotation)| Arc::clone(annotation));
        self.release(Some(sighting), crossed);
        if let Some((span, annotation)) = exported {
            span.end(annotation, (self.time, duration), &meter.vitals);
        }
    }

    /// Lets go of the span's own hold, and settles every node that was waiting only for that.
    fn release(&self, mut own: Option<Box<Sighting>>, crossed: &mut Vec<Crossing>) {
        let (mut node, mut from_below) = (self, Beneath::default());
        loop {
            let mut state = lock(&node.state);
            state.beneath = state.beneath.plus(from_below);
            state.holds -= 1;
            if state.holds > 0 {
                state.own = state.own.take().or(own);
                return;
            }
            let settlement = Settlement {
                node,
                role: state.fields.role(),
                attempts: mem::take(&mut state.attempts),
                beneath: state.beneath,
                child_process: state.child_process,
                crossed,
            };
            let own = own.take().or(state.own.take());
            drop(state);
            from_below = settlement.run(own);
            let Some(parent) = node.held_parent() else { return };
            node = parent;
        }
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |node| node.parent.as_deref())
    }

    fn held_parent(&self) -> Option<&Self> {
        self.parent.as_deref().filter(|_| self.holds_parent)
    }

    /// Hands back the attempt that is no longer the last.
    pub(super) fn add_attempts(&self, attempts: Attempts) -> Option<Box<Sighting>> {
        lock(&self.state).attempts.extend(attempts)
    }

    /// The inference span that this one's calls are attempts of.
    pub(super) fn wrapper(&self, embedding: bool) -> Option<&Self> {
        let mut ancestors = iter::successors(self.held_parent(), |node| node.held_parent());
        let (nearest, role) = ancestors.find_map(|node| {
            Some((node, lock(&node.state).fields.role())).filter(|(_, role)| *role != Role::Scope)
        })?;
        (role == Role::Inference { embedding }).then_some(nearest)
    }
}
