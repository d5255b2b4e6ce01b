//! The layer that makes OpenTelemetry spans of `tracing`'s.

use tracing::{Level, Metadata, Subscriber, level_filters::LevelFilter, subscriber::Interest};
use tracing_subscriber::{
    Layer,
    layer::{Context, Filter},
    registry::LookupSpan,
};

use super::{context::ChildTracer, privacy::is_client_crate};
use crate::layer::{self, BoxedLayer, carries_context, is_metered};

pub(super) fn behind<S>(metering: impl Layer<S> + Send + Sync, tracer: ChildTracer) -> BoxedLayer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
{
    let bridge = tracing_opentelemetry::layer()
        .with_tracer(tracer)
        .with_location(false)
        .with_threads(false)
        .with_tracked_inactivity(false);
    // One filter for both: each filtered layer looks every span up at each step of its life.
    layer::filtered(metering.and_then(bridge), Exported)
}

/// Metered spans at any level, and the application's spans and events from `INFO` up.
struct Exported;

fn is_exported(metadata: &Metadata<'_>) -> bool {
    if metadata.is_span() {
        return *metadata.level() <= Level::INFO || is_metered(metadata);
    }
    // A warning of ours must find a log layer, or else go to standard error.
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
        // The registry keeps a span that any filter is in doubt about, even if each then declines it.
        let is_wanted = is_exported(metadata) || carries_context(metadata);
        if is_wanted { Interest::sometimes() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::TRACE)
    }
}
