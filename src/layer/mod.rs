//! The `tracing` layer: it mirrors the spans that matter in a tree of [`Node`]s, where nesting is
//! resolved, and hands the calls that remain to the meter.

mod fields;
mod filter;
mod hidden;
mod nesting;
mod node;
mod settlement;
mod tree;

use std::sync::Arc;

use tracing::{Dispatch, Metadata, Subscriber, span};
use tracing_subscriber::{
    Layer, Registry,
    layer::Context,
    registry::{LookupSpan, SpanRef},
};

pub(crate) use fields::Names;
pub(crate) use filter::{BoxedLayer, filtered, is_metered};
pub(crate) use hidden::HiddenScope;
pub(crate) use node::{Ending, Node};
pub(crate) use tree::Tree;

/// The target of the spans that [`Call`](crate::Call) opens, and builds the nodes of itself.
pub(crate) const CALL_TARGET: &str = "tracing_llm::call";

pub(crate) struct MeteringLayer(pub(crate) Arc<Tree>);

impl MeteringLayer {
    /// With no bridge behind it, and so with no use for any other span.
    pub(crate) fn alone<S: Subscriber + for<'a> LookupSpan<'a>>(self) -> BoxedLayer<S> {
        filtered(self, filter::Metered)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for MeteringLayer {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.0.dispatch.get_or_init(|| dispatch.downgrade());
    }

    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let metadata = attributes.metadata();
        if !is_foreign(metadata) {
            return;
        }
        let Some(span) = context.span(id) else { return };
        let mut fields = fields::Fields::declared_in(metadata);
        attributes.record(&mut fields);
        let node = Node::open(&self.0, nearest(span.parent()), Some(id.clone()), fields, None);
        span.extensions_mut().replace(node);
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(node) = foreign_node(id, &context) {
            node.record(values);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(node) = foreign_node(&id, &context) {
            node.end(Ending::Complete, |_| {});
        }
    }
}

/// The layer, the current span's registry and the nearest node, as code outside the layer finds them.
pub(crate) struct Position<'a> {
    pub(crate) tree: &'a Arc<Tree>,
    pub(crate) node: Option<Arc<Node>>,
    registry: Option<&'a Registry>,
}

impl<'a> Position<'a> {
    /// `None` if the subscriber does not have our layer.
    pub(crate) fn current(dispatch: &'a Dispatch) -> Option<Self> {
        let MeteringLayer(tree) = dispatch.downcast_ref()?;
        let registry = dispatch.downcast_ref::<Registry>();
        let span = registry.and_then(|registry| registry.span(registry.current_span().id()?));
        Some(Self { tree, node: nearest(span), registry })
    }

    /// Makes `node` the one that spans beneath `id` find.
    pub(crate) fn attach(&self, id: &span::Id, node: &Arc<Node>) {
        if let Some(span) = self.registry.and_then(|registry| registry.span(id)) {
            span.extensions_mut().replace(Arc::clone(node));
        }
    }
}

fn nearest<'a, R: LookupSpan<'a>>(span: Option<SpanRef<'a, R>>) -> Option<Arc<Node>> {
    let hidden = HiddenScope::current();
    for span in span.iter().flat_map(SpanRef::scope) {
        if hidden.as_ref().is_some_and(|hidden| hidden.ends_at(&span.id())) {
            break;
        }
        if let Some(node) = span.extensions().get::<Arc<Node>>() {
            return Some(Arc::clone(node));
        }
    }
    hidden.map(HiddenScope::into_node)
}

#[inline]
fn is_foreign(metadata: &Metadata<'_>) -> bool {
    metadata.target() != CALL_TARGET && is_metered(metadata)
}

/// Cloned out, because the span's extensions must not be locked while a node is at work.
fn foreign_node<S>(id: &span::Id, context: &Context<'_, S>) -> Option<Arc<Node>>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let span = context.span(id).filter(|span| is_foreign(span.metadata()))?;
    span.extensions().get::<Arc<Node>>().cloned()
}
