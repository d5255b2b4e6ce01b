//! Which spans the layer asks for.

use tracing::{Level, Metadata, Subscriber, level_filters::LevelFilter, subscriber::Interest};
use tracing_subscriber::{
    Layer,
    layer::{Context, Filter},
    registry::LookupSpan,
};

use crate::model::{TAG_PREFIX, attribute::USAGE_ID};

pub(crate) type BoxedLayer<S> = Box<dyn Layer<S> + Send + Sync>;

#[inline]
pub(crate) fn has_our_fields(metadata: &Metadata<'_>) -> bool {
    let mut fields = metadata.fields().iter().map(|field| field.name());
    !metadata.is_event()
        && fields.any(|name| {
            name == USAGE_ID || name.starts_with("gen_ai.") || name.starts_with(TAG_PREFIX)
        })
}

/// Their spans are many, and no task of the application's runs in one.
const TRANSPORT_CRATES: [&str; 6] = ["h2", "hyper", "hyper_util", "rustls", "tokio", "tokio_util"];

/// Whether a span must exist, whatever the log level.
///
/// A task that is given a disabled span has no parent, so its calls would lose their usage id. That
/// is why spans from `INFO` up are kept. Those below are not: one that exists only for us would be
/// `Span::current()` in the place of the span that the application means to record on.
fn is_needed(metadata: &Metadata<'_>) -> bool {
    let crate_name = metadata.target().split("::").next().unwrap_or_default();
    let is_visible = metadata.is_span() && *metadata.level() <= Level::INFO;
    (is_visible && !TRANSPORT_CRATES.contains(&crate_name)) || has_our_fields(metadata)
}

/// Enables the spans that metering [needs](is_needed), and no events.
pub(crate) struct ForMetering;

impl<S> Filter<S> for ForMetering {
    /// Any other span that gets here exists for another layer, and seeing it does no harm.
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        metadata.is_span() || has_our_fields(metadata)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        // With `always`, a span would inherit the filters' answer to a preceding `enabled!`.
        if is_needed(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    /// A span with our fields may be at any level.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::TRACE)
    }
}

/// Gives `layer` a filter of its own, where the subscriber allows that.
pub(crate) fn filtered<S>(
    layer: impl Layer<S> + Send + Sync,
    filter: impl Filter<S> + Send + Sync + 'static,
) -> BoxedLayer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    // One that allows none has a global filter, so ours is not needed to keep other spans off.
    if allows_filters::<S>() { layer.with_filter(filter).boxed() } else { layer.boxed() }
}

/// `tracing_subscriber::fmt().finish()` panics when it is given a filtered layer, and only its name
/// says so.
pub(crate) fn allows_filters<S>() -> bool {
    !std::any::type_name::<S>().contains("tracing_subscriber::fmt::Subscriber")
}
