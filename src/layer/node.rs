//! The life of one metered span: open, ended, and settled once everything beneath it has been.

use std::{
    iter, mem,
    sync::{Arc, Mutex, OnceLock, Weak, atomic::Ordering},
    time::{Duration, Instant, SystemTime},
};

use jiff::Timestamp;
use tracing::{Span, span};

use super::{
    Attribution, ExportedSpan, Tree,
    callsite::Callsite,
    fields::{self, Fields},
    finish::Finish,
    opening::{OpenRequest, Opening},
    settle::Beneath,
};
use crate::{
    account::nesting::Role,
    model::{Ending, Name, Sighting, TagKey, Tags},
    pipeline::{CallId, Callbacks, Loss, PendingVerdict, RunHandle, Step, Submission, Topic},
    plumbing::{catch_panic, lock},
};

pub(crate) struct Node {
    pub(crate) id: CallId,
    pub(crate) started: Instant,
    pub(crate) time: Timestamp,
    this: Weak<Node>,
    span: Option<span::Id>,
    parent: Option<Arc<Node>>,
    /// Whether the parent waits for this node. It does not if it was settled before this one opened.
    is_awaited_by_parent: bool,
    /// Present for a call that has a request.
    pub(crate) request: OnceLock<Weak<dyn OpenRequest>>,
    /// The run that starts at this node, or that [adoption](Tree::adoption) found for it.
    pub(super) run: OnceLock<Arc<RunHandle>>,
    /// The node of a run that was [entered](super::entered) when this opened, and is not above it.
    joined: OnceLock<Arc<Node>>,
    pub(super) inner: Mutex<Inner>,
}

/// No code of the application's runs while this is locked.
pub(super) struct Inner {
    subject: Subject,
    has_ended: bool,
    /// Set while one thread is ending the node. If another thread closes the span meanwhile, it holds
    /// the exported span back for this verdict.
    verdict: Option<Arc<PendingVerdict>>,
    last_child: Weak<Node>,
    pub(super) opening: Opening,
    /// It is [listed for the reader](Tree::listed_for_reader).
    pub(super) is_listed_for_reader: bool,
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

    /// What the span would say if it ended now. `None` if it has ended.
    pub(super) fn sighting_so_far(&mut self, node: &Node, tree: &Tree) -> Option<Sighting> {
        if self.has_ended {
            return None;
        }
        let seen = Observation { time: node.time, duration: Duration::ZERO, is_exported: false };
        let Some(fields) = self.fields() else {
            return node.request.get()?.upgrade()?.as_requested(node.time);
        };
        let mut sighting = fields.sighting(Ending::Complete, &seen);
        tree.pipeline.prices.name_provider(&mut sighting.record);
        Some(*sighting)
    }

    fn is_innermost_call(&self) -> bool {
        matches!(self.role(), Role::Inference { .. }) && !self.beneath.has_attempts()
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
        let inner = Inner {
            subject,
            has_ended: false,
            verdict: None,
            last_child: Weak::new(),
            opening: Opening::NotYet,
            is_listed_for_reader: false,
            beneath: Beneath::default(),
        };
        Arc::new_cyclic(|node| Self {
            is_awaited_by_parent: parent.as_ref().is_some_and(|parent| parent.add_child(node)),
            id,
            started: Instant::now(),
            time: Timestamp::now(),
            this: Weak::clone(node),
            span,
            parent,
            request: OnceLock::new(),
            run: OnceLock::new(),
            joined: OnceLock::new(),
            inner: Mutex::new(inner),
        })
    }

    /// Says whether this node will wait for `child`.
    fn add_child(&self, child: &Weak<Self>) -> bool {
        let mut inner = lock(&self.inner);
        inner.last_child = Weak::clone(child);
        inner.beneath.wait_for_child()
    }

    pub(super) fn record(&self, tree: &Tree, callsite: &Callsite, values: &span::Record<'_>) {
        values.record(&mut fields::visitor(callsite, |update| {
            if let Some(fields) = lock(&self.inner).fields() {
                fields.apply(update);
            }
        }));
        self.review_fields(tree);
    }

    /// Acts on what the span's fields say so far.
    pub(super) fn review_fields(&self, tree: &Tree) {
        let mut inner = lock(&self.inner);
        let has_counts = inner.fields().is_some_and(|fields| fields.has_counts());
        if has_counts {
            self.list_for_reader(tree, &mut inner);
        }
        drop(inner);
        if has_counts && let Some(span) = &self.span {
            tree.watch(span);
        }
        self.announce_span(tree);
    }

    /// Lets the reader find this node until it is settled.
    pub(super) fn list_for_reader(&self, tree: &Tree, inner: &mut Inner) {
        if !inner.beneath.is_settled() && !mem::replace(&mut inner.is_listed_for_reader, true) {
            tree.listed_for_reader.insert(self.id.number, Weak::clone(&self.this));
        }
    }

    /// The names that apply here, from this span outwards.
    pub(super) fn attribution(&self, tree: &Tree) -> Attribution {
        let mut names = Attribution::default();
        for node in self.context() {
            if let Some(fields) = lock(&node.inner).fields() {
                names.inherit(&fields.attribution);
            }
            if let Some(run) = node.run.get() {
                names.add_run(run);
            }
        }
        names.inherit(&tree.inherited);
        names
    }

    /// Notes that calls beneath this node may be made in another process, and gives the names for those.
    pub(super) fn start_child_process(&self, tree: &Tree) -> Attribution {
        let writes = tree.pipeline.others_writes();
        for node in self.lineage() {
            lock(&node.inner).beneath.start_child_process(writes);
        }
        let names = self.attribution(tree);
        for run in &names.runs {
            run.miss_calls();
        }
        names
    }

    /// Ends the span that a client opened beneath this call, and keeps open past its response.
    #[cfg(feature = "genai")]
    pub(crate) fn end_last_child(&self, tree: &Tree) {
        let child = lock(&self.inner).last_child.upgrade();
        if let Some(child) = child {
            child.end_span(tree, Ending::Complete);
        }
    }

    /// The span has closed, and whatever exports it is about to end it.
    pub(super) fn close(&self, tree: &Tree) {
        self.end_span(tree, Ending::Complete);
        // Shutdown may be ending it on another thread. It must not leave without the verdict.
        let inner = lock(&self.inner);
        let verdict = inner.verdict.clone();
        let role = inner.role();
        drop(inner);
        if let Some(verdict) = verdict
            && let Some(span) = self.exported(tree).filter(|span| span.is_recording())
        {
            let is_inference = matches!(role, Role::Inference { .. });
            span.end(is_inference, verdict, self.time_after(self.started.elapsed()));
        }
    }

    /// Ends a span that other code made. A call's node is left to its tap.
    pub(super) fn end_span(&self, tree: &Tree, ending: Ending) {
        if lock(&self.inner).fields().is_some() {
            self.end(tree, Span::none(), |seen| {
                let mut sighting = lock(&self.inner).fields()?.sighting(ending, seen);
                tree.pipeline.prices.name_provider(&mut sighting.record);
                Some(sighting)
            });
        }
    }

    /// Ends the node, if nothing else has. `observe` gives what it saw, or `None` to say nothing.
    /// `span` is a call's own, which gets the result in its fields.
    pub(crate) fn end(
        &self,
        tree: &Tree,
        span: Span,
        observe: impl FnOnce(&Observation) -> Option<Box<Sighting>>,
    ) {
        let in_progress = tree.pipeline.ongoing.begin();
        let mut due = Callbacks::default();
        if catch_panic(|| self.try_end(tree, span, observe, &mut due)).is_none() {
            tree.pipeline.lose_call();
            catch_panic(|| tree.pipeline.withdraw_call(&self.id.name()));
        }
        drop(in_progress);
        // Last, so that a callback which shuts down and exits leaves nothing half done.
        due.run();
    }

    fn try_end(
        &self,
        tree: &Tree,
        span: Span,
        observe: impl FnOnce(&Observation) -> Option<Box<Sighting>>,
        due: &mut Callbacks,
    ) {
        let mut inner = lock(&self.inner);
        if mem::replace(&mut inner.has_ended, true) {
            return;
        }
        let role = inner.role();
        let is_annotated =
            tree.spans.as_ref().is_some_and(|spans| spans.wants_scopes() || self.is_run(role));
        if role == Role::Scope && !is_annotated {
            drop(inner);
            return self.settle(tree, None, due);
        }
        let step_name = inner.fields().and_then(|fields| fields.step_name(role));
        let verdict = (tree.spans.is_some() || !span.is_disabled()).then(Arc::default);
        // While we hold the span ourselves, no other thread can close it.
        let may_close_elsewhere = span.is_disabled();
        if may_close_elsewhere {
            inner.verdict.clone_from(&verdict);
        }
        drop(inner);

        if !span.is_disabled() && tree.other_bridge.may_exist() {
            // That bridge starts a span when it is first entered, and ends it when it was last left.
            span.in_scope(|| {});
        }
        let exported = self.exported(tree);
        let duration = self.started.elapsed();
        let is_exported = exported.as_ref().is_some_and(|span| span.is_recording());
        let observation = Observation { time: self.time, duration, is_exported };
        let own = observe(&observation).map(|mut sighting| {
            let runs = self.identify(tree, &mut sighting, exported.as_deref());
            report_step(tree, role, step_name.as_ref(), &sighting);
            Submission::new(sighting, self.id.number, &runs, verdict.clone())
        });
        let is_silent = own.is_none();
        // Only a call's own span has fields for us to write, and a wrapper changes what they get.
        let wrapper = if span.is_disabled() { None } else { self.wrapper() };
        let attempt = match &own {
            Some(own) if wrapper.is_some() => Some(own.sighting.record.clone()),
            _ => None,
        };
        let leaves_counts = wrapper.is_some_and(|wrapper| wrapper.exports_its_own_counts(tree));
        self.settle(tree, own, due);
        // A span that is not recording was either not sampled, or opened after export had shut down.
        if exported.is_some() && !is_exported && !is_silent {
            tree.pipeline.monitor.lose_span_if_late();
        }
        if !is_silent && let Some(verdict) = verdict {
            let exported = if is_exported { exported } else { None };
            let time = self.time_after(duration);
            let is_inference = matches!(role, Role::Inference { .. });
            let writes_fields = !tree.has_no_other_readers.load(Ordering::Relaxed);
            Finish { span, writes_fields, exported, is_inference, time, leaves_counts }
                .run(&verdict, attempt);
        }
        if may_close_elsewhere {
            lock(&self.inner).verdict = None;
        }
    }

    /// Gives the sighting its ids and names, and returns the runs that it is beneath.
    fn identify(
        &self,
        tree: &Tree,
        sighting: &mut Sighting,
        exported: Option<&dyn ExportedSpan>,
    ) -> Vec<Arc<RunHandle>> {
        let record = &mut sighting.record;
        record.id = self.id.name();
        let names = self.attribution(tree);
        // Once for each call, and not again for the spans around it.
        if names.has_cut_tags && lock(&self.inner).is_innermost_call() {
            warn_of_cut_tags(tree);
        }
        if tree.pipeline.hands_out_records() {
            (record.trace_id, record.span_id) = exported.and_then(|span| span.ids()).unzip();
        }
        names.write_to(record)
    }

    fn exported(&self, tree: &Tree) -> Option<Box<dyn ExportedSpan>> {
        tree.exported(self.span.as_ref()?)
    }

    fn time_after(&self, duration: Duration) -> SystemTime {
        SystemTime::try_from(self.time).map_or_else(|_| SystemTime::now(), |time| time + duration)
    }

    /// Whether this span has fields for counts, and a bridge will export them as they are.
    fn exports_its_own_counts(&self, tree: &Tree) -> bool {
        let has_fields = lock(&self.inner).fields().is_some_and(|fields| fields.declares_usage);
        has_fields
            && !tree.spans.as_ref().is_some_and(|spans| spans.is_processed())
            && tree.has_other_bridge()
    }

    /// Puts this node in a run that is [entered](super::entered), unless it is beneath that already.
    pub(super) fn join(&self, run: Arc<Self>) {
        if !self.context().any(|node| node.id.number == run.id.number) {
            self.joined.get_or_init(|| run);
        }
    }

    /// The nodes whose names and runs apply here, the nearest first.
    fn context(&self) -> impl Iterator<Item = &Self> {
        let joined = self.lineage().filter_map(|node| node.joined.get());
        self.lineage().chain(joined.flat_map(|run| run.lineage()))
    }

    /// This node, and then its ancestors.
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |node| node.parent.as_deref())
    }

    pub(crate) fn is_beneath(&self, run: &RunHandle) -> bool {
        self.context().any(|node| node.run.get().is_some_and(|own| own.number == run.number))
    }

    /// Whether a run starts here. A call that a run has adopted also has one, and is no scope.
    pub(super) fn is_run(&self, own_role: Role) -> bool {
        own_role == Role::Scope && self.run.get().is_some()
    }

    pub(super) fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    /// The inference span that this one is an attempt of.
    pub(super) fn wrapper(&self) -> Option<&Self> {
        let role = lock(&self.inner).role();
        role.wrapper(self.waiting_ancestors().map(|node| (node, lock(&node.inner).role())))
    }

    /// Its wrapper, that one's wrapper, and so on.
    pub(super) fn wrappers(&self) -> impl Iterator<Item = &Self> {
        iter::successors(self.wrapper(), |node| node.wrapper())
    }

    /// The nodes that wait for this one, from its parent outwards.
    pub(super) fn waiting_ancestors(&self) -> impl Iterator<Item = &Self> {
        self.lineage()
            .map_while(|node| if node.is_awaited_by_parent { node.parent.as_deref() } else { None })
    }
}

fn warn_of_cut_tags(tree: &Tree) {
    tree.pipeline.monitor.lose(Loss::Tag, 1);
    tree.pipeline.monitor.warn(Topic::Tags, "cut", || {
        format!(
            "a call has more than {} tags, or one that is too long. It is counted with the outermost \
             tags, their keys cut at {} bytes and their values at {}",
            Tags::MAX,
            TagKey::MAX_LEN,
            Name::MAX_LEN
        )
    });
}

fn report_step(tree: &Tree, role: Role, name: Option<&Name>, sighting: &Sighting) {
    if matches!(role, Role::Agent | Role::Tool) {
        let record = &sighting.record;
        let duration = sighting.timing.duration;
        let step = Step { is_tool: role == Role::Tool, name, record, duration };
        tree.pipeline.outlets.each_sink(|sink| sink.step_ended(&step));
    }
}
