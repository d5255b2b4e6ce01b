//! The layer that makes OpenTelemetry spans of `tracing`'s, unless the application has its own.

use std::sync::Arc;

use tracing::{Level, Metadata, Subscriber, level_filters::LevelFilter, subscriber::Interest};
use tracing_opentelemetry::OpenTelemetryLayer;
use tracing_subscriber::{
    Layer,
    layer::{Context, Filter},
    registry::LookupSpan,
};

use super::{
    BridgedSpans,
    context::ChildTracer,
    standby::{FilterGuard, Standby, UnlessOtherBridge},
};
use crate::{
    content::is_client_crate,
    layer::{self, BoxedLayer, Tree, allows_filters, has_our_fields},
};

pub(super) type Bridge<S> = OpenTelemetryLayer<S, ChildTracer>;

/// Puts a bridge behind `metering`, which must see a span close first.
pub(super) fn behind<S>(
    metering: impl Layer<S> + Send + Sync,
    tracer: ChildTracer,
    tree: Arc<Tree>,
    spans: &BridgedSpans,
) -> BoxedLayer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
{
    let bridge = tracing_opentelemetry::layer()
        .with_tracer(tracer)
        .with_location(false)
        .with_threads(false)
        .with_tracked_inactivity(false);
    if tree.other_bridge.known() == Some(false) {
        // One filter for both: each filtered layer looks every span up at each step of its life.
        layer::filtered(metering.and_then(bridge), Exported)
    } else if allows_filters::<S>() {
        let guard = FilterGuard(Arc::clone(&tree));
        let bridge = guard.and_then(bridge.with_filter(UnlessOtherBridge(tree)));
        layer::filtered(metering.and_then(bridge), Exported)
    } else {
        metering.and_then(Standby { bridge, tree, spans: spans.clone() }).boxed()
    }
}

/// Metered spans at any level, and the application's spans and events from `INFO` up.
struct Exported;

fn is_exported(metadata: &Metadata<'_>) -> bool {
    if metadata.is_span() {
        return *metadata.level() <= Level::INFO || has_our_fields(metadata);
    }
    // Our warnings are for the log, and one about export must not be exported in turn.
    let target = metadata.target();
    *metadata.level() <= Level::INFO
        && !target.starts_with("tracing_llm")
        && !is_client_crate(target)
}

impl<S> Filter<S> for Exported {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        is_exported(metadata)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        // With `always`, a span would inherit the filters' answer to a preceding `enabled!`.
        if is_exported(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::TRACE)
    }
}
