//! The `tracing` layer. It mirrors the spans that matter in a tree of [`Node`]s, and hands the
//! pipeline the sightings that nesting shows to be calls.
//!
//! A *sighting* is what one span or one request says of a call. Several can describe the same call, as
//! when a client's span surrounds the request that an adapter saw. The outer one is then the
//! *wrapper*, and each inner one an *attempt*. A node is *settled* once it and all beneath it have
//! ended, since only then can nesting tell which sightings are calls.

mod attribution;
mod call_span;
mod callsite;
mod entered;
mod fields;
mod filter;
mod finish;
mod hidden;
mod in_flight;
mod node;
mod older_rig;
mod opening;
mod probe;
mod settle;
mod spans;
mod tree;
mod value;

use std::sync::Arc;

use tracing::{Dispatch, Metadata, Subscriber, span};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

pub(crate) use attribution::Attribution;
pub(crate) use call_span::open_call_span;
use callsite::{Callsite, SpanKind};
pub(crate) use entered::RUN_TARGET;
#[cfg(feature = "otel")]
pub(crate) use filter::{BoxedLayer, allows_filters, has_our_fields};
pub(crate) use filter::{ForMetering, filtered};
pub(crate) use hidden::HiddenScope;
pub(crate) use node::{Node, Observation};
pub(crate) use opening::OpenRequest;
pub(crate) use spans::{ExportedSpan, SpanSink};
pub(crate) use tree::Tree;

fn kind_of(metadata: Option<&'static Metadata<'static>>) -> SpanKind {
    metadata.map_or(SpanKind::Unmetered, |metadata| Callsite::of(metadata).kind)
}

pub(crate) struct MeteringLayer(pub(crate) Arc<Tree>);

impl MeteringLayer {
    /// The span's node, if it is that of a run.
    #[inline(always)]
    fn run_of<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        context: &Context<'_, S>,
    ) -> Option<Arc<Node>> {
        if !self.0.has_runs() || context.metadata(id)?.target() != RUN_TARGET {
            return None;
        }
        self.0.nodes.get(id.into_u64())
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for MeteringLayer {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.0.set_dispatch(dispatch);
    }

    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let callsite = Callsite::of(attributes.metadata());
        if callsite.kind == SpanKind::Foreign {
            let parent = self.0.nearest(context.span(id).and_then(|span| span.parent()));
            self.0.open_span(parent, id, fields::Fields::of(&callsite, attributes));
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(callsite) = context.metadata(id).map(Callsite::of)
            && callsite.kind == SpanKind::Foreign
            && let Some(node) = self.0.nodes.get(id.into_u64())
        {
            node.record(&self.0, &callsite, values);
        }
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(run) = self.run_of(id, &context) {
            entered::enter(&run);
        }
        if self.0.other_bridge.may_exist() && kind_of(context.metadata(id)) == SpanKind::Foreign {
            self.0.watch(id);
        }
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(run) = self.run_of(id, &context) {
            entered::exit(&run);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        match kind_of(context.metadata(&id)) {
            SpanKind::Unmetered => {}
            kind => self.0.close_span(&id, kind == SpanKind::Foreign),
        }
    }
}
