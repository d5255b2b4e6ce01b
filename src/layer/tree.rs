//! The nodes of one layer, and what they share.

use std::{
    ptr,
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use tracing::{
    Dispatch, Level, Subscriber,
    dispatcher::{self, WeakDispatch},
    span,
};
use tracing_subscriber::{
    Registry,
    registry::{LookupSpan, SpanRef},
};

use super::{
    Attribution, ExportedSpan, HiddenScope, MeteringLayer, Node, SpanSink,
    callsite::{Callsite, SpanKind},
    entered,
    fields::Fields,
    node::Subject,
    probe::OtherBridge,
};
use crate::{
    account::{Strays, nesting::Role},
    model::{Ending, Record},
    pipeline::{Pipeline, RunHandle, Topic},
    plumbing::{ShardedMap, lock},
};

type Adoption = fn(&Node) -> Option<Arc<RunHandle>>;

pub(crate) struct Tree {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(super) spans: Option<Box<dyn SpanSink>>,
    /// What a parent process handed down.
    pub(super) inherited: Attribution,
    /// By span id, until the span closes. They are not in the spans' extensions, which other layers
    /// keep locked while they format the application's values, and those may open spans.
    pub(super) nodes: ShardedMap<Arc<Node>>,
    /// The nodes in which the reader looks for usage in flight: those that hold some, and calls that
    /// have no span. They are kept by number, until they are settled.
    pub(super) listed_for_reader: ShardedMap<Weak<Node>>,
    /// Requests that were made outside any metered span, and that an open span may describe too.
    pub(super) strays: Mutex<Strays>,
    /// How many spans of other code are among the nodes.
    open_spans: AtomicUsize,
    /// Set once a run has been started. Until then no call need look for one.
    has_runs: AtomicBool,
    /// Finds a run for a node that opens, though it is not beneath that run's span.
    pub(crate) adoption: OnceLock<Adoption>,
    pub(crate) other_bridge: OtherBridge,
    /// Set if the subscriber and its export are all ours. Our span processor then writes a call's result,
    /// and nothing would read it in the span's fields.
    pub(crate) has_no_other_readers: AtomicBool,
    dispatch: OnceLock<WeakDispatch>,
}

impl Tree {
    pub(crate) fn new(
        pipeline: Arc<Pipeline>,
        spans: Option<Box<dyn SpanSink>>,
        inherited: Attribution,
    ) -> Arc<Self> {
        let tree = Arc::new(Self {
            pipeline,
            spans,
            inherited,
            nodes: ShardedMap::default(),
            listed_for_reader: ShardedMap::default(),
            strays: Mutex::default(),
            open_spans: AtomicUsize::new(0),
            has_runs: AtomicBool::new(false),
            adoption: OnceLock::new(),
            other_bridge: OtherBridge::default(),
            has_no_other_readers: AtomicBool::new(false),
            dispatch: OnceLock::new(),
        });
        tree.pipeline.set_unfinished(Arc::<Self>::downgrade(&tree));
        tree
    }

    pub(super) fn open_span(&self, parent: Option<Arc<Node>>, id: &span::Id, fields: Box<Fields>) {
        self.open_spans.fetch_add(1, Ordering::Relaxed);
        self.open(parent, Some(id.clone()), Subject::Span(fields)).review_fields(self);
    }

    pub(super) fn close_span(&self, id: &span::Id, is_foreign: bool) {
        if let Some(node) = self.nodes.remove(id.into_u64()) {
            if is_foreign {
                self.open_spans.fetch_sub(1, Ordering::Relaxed);
            }
            node.close(self);
        }
        if let Some(spans) = &self.spans {
            spans.release(id);
        }
    }

    /// The first time, it may [probe](super::probe) the subscriber.
    #[inline]
    pub(crate) fn has_other_bridge(&self) -> bool {
        self.other_bridge.exists(|| self.dispatch())
    }

    /// The application's bridge may stand before this layer, and end the span before we see it close.
    pub(super) fn watch(&self, span: &span::Id) {
        if let Some(spans) = self.spans.as_ref()
            && self.other_bridge.may_exist()
            && let Some(dispatch) = self.dispatch()
        {
            self.pipeline.monitor.run_span_processor(|| spans.watch(span, &dispatch));
        }
    }

    /// Puts all that is beneath `span` in `run`. Says whether the layer has seen that span.
    pub(crate) fn start_run(&self, span: Option<span::Id>, run: &Arc<RunHandle>) -> bool {
        self.has_runs.store(true, Ordering::Relaxed);
        let node = span.and_then(|span| self.nodes.get(span.into_u64()));
        node.is_some_and(|node| node.run.set(Arc::clone(run)).is_ok())
    }

    /// Whether anything needs to know that a call begins.
    pub(crate) fn opens_calls(&self) -> bool {
        self.pipeline.opens_calls() || self.has_runs()
    }

    /// Whether an uploaded file is worth measuring: a budget may need the size of the batch made of it.
    #[cfg(feature = "_adapter")]
    pub(crate) fn watches_uploads(&self) -> bool {
        self.pipeline.has_budgets() || self.has_runs()
    }

    #[inline]
    pub(super) fn has_runs(&self) -> bool {
        self.has_runs.load(Ordering::Relaxed)
    }

    pub(super) fn has_open_spans(&self) -> bool {
        self.open_spans.load(Ordering::Relaxed) > 0
    }

    /// Opens the node of a call whose span is `span`, unless a global filter has disabled that.
    pub(crate) fn open_call(
        &self,
        parent: Option<Arc<Node>>,
        span: Option<span::Id>,
        operation: &str,
    ) -> Arc<Node> {
        self.open(parent, span, Subject::Call(Role::of_operation(operation)))
    }

    fn open(
        &self,
        parent: Option<Arc<Node>>,
        span: Option<span::Id>,
        subject: Subject,
    ) -> Arc<Node> {
        let key = span.as_ref().map(span::Id::into_u64);
        let node = Node::open(self.pipeline.next_id(), parent, span, subject);
        if self.has_runs()
            && let Some(run) = entered::innermost()
        {
            node.join(run);
        }
        if let Some(adopt) = self.adoption.get()
            && matches!(lock(&node.inner).role(), Role::Inference { .. })
            && let Some(run) = adopt(&node)
        {
            node.run.get_or_init(|| run);
        }
        match key {
            Some(key) => self.nodes.insert(key, Arc::clone(&node)),
            None => node.list_for_reader(self, &mut lock(&node.inner)),
        }
        node
    }

    /// The node of the current span, or of the nearest above it that has one.
    pub(crate) fn current(&self, dispatch: &Dispatch) -> Option<Arc<Node>> {
        let registry = dispatch.downcast_ref::<Registry>();
        self.nearest(registry.and_then(|registry| registry.span(registry.current_span().id()?)))
    }

    /// The node of `span` or of the nearest span above it. Inside a call whose span is
    /// [hidden](HiddenScope), the search stops at that call.
    pub(super) fn nearest<'a, R: LookupSpan<'a>>(
        &self,
        span: Option<SpanRef<'a, R>>,
    ) -> Option<Arc<Node>> {
        let hidden = HiddenScope::current();
        let is_inside =
            |span: &SpanRef<'a, R>| !hidden.as_ref().is_some_and(|call| call.ends_at(&span.id()));
        let spans = span.iter().flat_map(SpanRef::scope).take_while(is_inside);
        let mut metered =
            spans.filter(|span| Callsite::of(span.metadata()).kind != SpanKind::Unmetered);
        let node = metered.find_map(|span| self.nodes.get(span.id().into_u64()));
        node.or_else(|| Some(hidden.as_ref()?.node()))
    }

    /// Gives `record` the names that apply beneath `node`, and returns the runs that are there.
    pub(crate) fn attribute(
        &self,
        node: Option<&Node>,
        record: &mut Record,
    ) -> Vec<Arc<RunHandle>> {
        let mut names = match node {
            Some(node) => node.attribution(self),
            None => self.inherited.clone(),
        };
        if let Some(run) = entered::innermost() {
            names.inherit(&run.attribution(self));
        }
        names.write_to(record)
    }

    /// What a child process is to inherit if it is started beneath `node`.
    pub(crate) fn hand_down(&self, node: Option<&Node>) -> Attribution {
        node.map_or_else(|| self.inherited.clone(), |node| node.start_child_process(self))
    }

    pub(super) fn exported(&self, span: &span::Id) -> Option<Box<dyn ExportedSpan>> {
        let spans = self.spans.as_ref()?;
        let dispatch = self.dispatch()?;
        self.pipeline.monitor.run_span_processor(|| spans.find(span, &dispatch))?
    }

    /// Records every span that is still open as cancelled.
    pub(crate) fn cancel_open_spans(&self) {
        for node in self.nodes.values() {
            node.end_span(self, Ending::Cancelled);
        }
    }

    pub(super) fn set_dispatch(&self, dispatch: &Dispatch) {
        self.dispatch.get_or_init(|| dispatch.downgrade());
    }

    /// The subscriber that holds the layer.
    pub(crate) fn dispatch(&self) -> Option<Dispatch> {
        // A subscriber in a `Box` or an `Arc` does not tell its layers.
        if self.dispatch.get().is_none() && self.is_in_default_subscriber() {
            dispatcher::get_default(|dispatch| self.set_dispatch(dispatch));
        }
        self.dispatch.get()?.upgrade()
    }

    pub(crate) fn is_in_default_subscriber(&self) -> bool {
        let is_ours = |MeteringLayer(tree): &MeteringLayer| ptr::eq(&**tree, self);
        dispatcher::get_default(|dispatch| dispatch.downcast_ref().is_some_and(is_ours))
    }

    /// Finds out whether a global filter has been hiding spans, in case no call of ours noticed.
    pub(crate) fn probe_global_filter(&self) {
        let Some(dispatch) = self.dispatch() else { return };
        dispatcher::with_default(&dispatch, || {
            if !tracing::span_enabled!(target: "tracing_llm::probe", Level::INFO, usage_id) {
                self.warn_of_global_filter();
            }
        });
    }

    pub(crate) fn warn_of_global_filter(&self) {
        self.pipeline.monitor.warn(Topic::GlobalFilter, (), || {
            "a global filter hides INFO spans, so their usage ids and tags, and calls that only a \
             client's span reports, are missed. Put it on your log layer: \
             `fmt::layer().with_filter(filter)`"
                .to_owned()
        });
    }
}
