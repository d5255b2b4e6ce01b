//! The life of one metered span: open, ended, and settled once everything beneath it has been.

use std::{
    iter, mem,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant, SystemTime},
};

use jiff::Timestamp;
use tracing::span;

use super::{
    Attribution, ExportedSpan, Tree,
    fields::{self, Fields},
    settle::Beneath,
};
use crate::{
    account::nesting::Role,
    model::{Ending, Name, Sighting},
    pipeline::{CallId, Callbacks, PendingVerdict, Step, Submission},
    plumbing::{contained, lock},
};

pub(crate) struct Node {
    pub(crate) id: CallId,
    pub(crate) started: Instant,
    time: Timestamp,
    span: Option<span::Id>,
    parent: Option<Arc<Node>>,
    /// Whether the parent waits for this node. It does not if it was settled before this one opened.
    holds_parent: bool,
    pub(super) inner: Mutex<Inner>,
}

/// No code of the application's runs while this is locked.
pub(super) struct Inner {
    subject: Subject,
    has_ended: bool,
    /// What the span will wait for, while one thread is ending it and another may close it.
    verdict: Option<Arc<PendingVerdict>>,
    last_child: Weak<Node>,
    pub(super) beneath: Beneath,
}

/// Where a node's sighting comes from.
pub(super) enum Subject {
    /// From the fields of a span that other code made.
    Span(Box<Fields>),
    /// From the tap of a [`Call`](crate::Call).
    Call(Role),
}

/// What is known of a span as it ends, for making its sighting.
pub(crate) struct Observation {
    pub(crate) time: Timestamp,
    pub(crate) duration: Duration,
    pub(crate) is_exported: bool,
}

impl Inner {
    pub(super) fn role(&self) -> Role {
        match &self.subject {
            Subject::Span(fields) => fields.role(),
            Subject::Call(role) => *role,
        }
    }

    fn fields(&mut self) -> Option<&mut Fields> {
        if let Subject::Span(fields) = &mut self.subject { Some(fields) } else { None }
    }
}

impl Node {
    pub(super) fn open(
        id: CallId,
        parent: Option<Arc<Self>>,
        span: Option<span::Id>,
        subject: Subject,
    ) -> Arc<Self> {
        let (verdict, last_child, beneath) = Default::default();
        Arc::new_cyclic(|node| Self {
            holds_parent: parent.as_ref().is_some_and(|parent| parent.adopt(node)),
            id,
            started: Instant::now(),
            time: Timestamp::now(),
            span,
            parent,
            inner: Mutex::new(Inner { subject, has_ended: false, verdict, last_child, beneath }),
        })
    }

    /// Says whether this node will wait for `child`.
    fn adopt(&self, child: &Weak<Self>) -> bool {
        let mut inner = lock(&self.inner);
        inner.last_child = Weak::clone(child);
        inner.beneath.wait_for_child()
    }

    pub(super) fn record(&self, values: &span::Record<'_>) {
        values.record(&mut fields::visitor(|update| {
            if let Some(fields) = lock(&self.inner).fields() {
                fields.apply(update);
            }
        }));
    }

    /// The names that apply here, from this span outwards.
    fn attribution(&self, tree: &Tree) -> Attribution {
        let mut names = Attribution::default();
        for node in self.lineage() {
            lock(&node.inner)
                .fields()
                .into_iter()
                .for_each(|fields| names.inherit(&fields.attribution));
        }
        names.inherit(&tree.inherited);
        names
    }

    pub(super) fn start_child_process(&self, tree: &Tree) -> Attribution {
        let writes = tree.pipeline.others_writes();
        self.lineage().for_each(|node| lock(&node.inner).beneath.start_child_process(writes));
        self.attribution(tree)
    }

    /// Ends the span that a client opened beneath this call, and keeps open past its response.
    #[cfg(feature = "genai")]
    pub(crate) fn end_last_child(&self, tree: &Tree) {
        let child = lock(&self.inner).last_child.upgrade();
        child.into_iter().for_each(|child| child.end_span(tree, Ending::Complete));
    }

    /// The span has closed, and whatever exports it is about to end it.
    pub(super) fn close(&self, tree: &Tree) {
        self.end_span(tree, Ending::Complete);
        // Shutdown may be ending it on another thread. It must not leave without the verdict.
        let inner = lock(&self.inner);
        let (verdict, role) = (inner.verdict.clone(), inner.role());
        drop(inner);
        if let Some(verdict) = verdict
            && let Some(span) = self.exported(tree).filter(|span| span.is_recording())
        {
            self.end_exported(&*span, role, verdict, self.started.elapsed());
        }
    }

    /// Ends a span that other code made. A call's node is left to its tap.
    pub(super) fn end_span(&self, tree: &Tree, ending: Ending) {
        if lock(&self.inner).fields().is_some() {
            self.end(tree, |seen| {
                let mut sighting = lock(&self.inner).fields()?.sighting(ending, seen);
                tree.pipeline.prices.name_provider(&mut sighting.record);
                Some(sighting)
            });
        }
    }

    /// Ends the node, if nothing else has. `observe` gives what it saw, or `None` to say nothing.
    pub(crate) fn end(
        &self,
        tree: &Tree,
        observe: impl FnOnce(&Observation) -> Option<Box<Sighting>>,
    ) {
        let (at_work, mut due) = (tree.pipeline.progress.begin(), Callbacks::default());
        if contained(|| self.try_end(tree, observe, &mut due)).is_none() {
            tree.pipeline.lose_call();
        }
        drop(at_work);
        // Last, so that a callback which shuts down and exits leaves nothing half done.
        due.run();
    }

    fn try_end(
        &self,
        tree: &Tree,
        observe: impl FnOnce(&Observation) -> Option<Box<Sighting>>,
        due: &mut Callbacks,
    ) {
        let mut inner = lock(&self.inner);
        if mem::replace(&mut inner.has_ended, true) {
            return;
        }
        let role = inner.role();
        if role == Role::Scope && !tree.spans.as_ref().is_some_and(|spans| spans.wants_scopes()) {
            drop(inner);
            return self.settle(tree, None, due);
        }
        let step_name = inner.fields().and_then(|fields| fields.step_name(role));
        let verdict = tree.spans.as_ref().map(|_| Arc::clone(inner.verdict.insert(Arc::default())));
        drop(inner);

        let (exported, duration) = (self.exported(tree), self.started.elapsed());
        let is_exported = exported.as_ref().is_some_and(|span| span.is_recording());
        let own =
            observe(&Observation { time: self.time, duration, is_exported }).map(|mut sighting| {
                self.identify(tree, &mut sighting, exported.as_deref());
                report_step(tree, role, step_name.as_ref(), &sighting);
                Submission { sighting, verdict: verdict.clone() }
            });
        let is_silent = own.is_none();
        self.settle(tree, own, due);
        if let Some((span, verdict)) = exported.zip(verdict).filter(|_| is_exported && !is_silent) {
            self.end_exported(&*span, role, verdict, duration);
        }
        lock(&self.inner).verdict = None;
    }

    fn identify(
        &self,
        tree: &Tree,
        sighting: &mut Sighting,
        exported: Option<&(dyn ExportedSpan + '_)>,
    ) {
        let record = &mut sighting.record;
        record.id = self.id.name();
        self.attribution(tree).write_to(record);
        if tree.pipeline.hands_out_records() {
            (record.trace_id, record.span_id) = exported.and_then(|span| span.ids()).unzip();
        }
    }

    fn exported<'a>(&self, tree: &'a Tree) -> Option<Box<dyn ExportedSpan + 'a>> {
        tree.exported(self.span.as_ref()?)
    }

    fn end_exported(
        &self,
        span: &dyn ExportedSpan,
        role: Role,
        verdict: Arc<PendingVerdict>,
        duration: Duration,
    ) {
        let end = SystemTime::try_from(self.time)
            .map_or_else(|_| SystemTime::now(), |time| time + duration);
        span.end(matches!(role, Role::Inference { .. }), verdict, end);
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |node| node.parent.as_deref())
    }

    /// The nodes that wait for this one, from its parent outwards.
    pub(super) fn waiting_ancestors(&self) -> impl Iterator<Item = &Self> {
        self.lineage().map_while(|node| node.parent.as_deref().filter(|_| node.holds_parent))
    }
}

fn report_step(tree: &Tree, role: Role, name: Option<&Name>, sighting: &Sighting) {
    if matches!(role, Role::Agent | Role::Tool) {
        let (record, duration) = (&sighting.record, sighting.timing.duration);
        let step = Step { is_tool: role == Role::Tool, name, record, duration };
        tree.pipeline.each_sink(|sink| sink.step_ended(&step));
    }
}
