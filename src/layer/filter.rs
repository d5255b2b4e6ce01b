//! Which spans the layer asks for.

use tracing::{Metadata, Subscriber, level_filters::LevelFilter, subscriber::Interest};
use tracing_subscriber::{
    Layer,
    layer::{Context, Filter},
    registry::LookupSpan,
};

use crate::model::attribute::USAGE_ID;

pub(crate) type BoxedLayer<S> = Box<dyn Layer<S> + Send + Sync>;

#[inline]
pub(crate) fn is_metered(metadata: &Metadata<'_>) -> bool {
    let mut fields = metadata.fields().iter().map(|field| field.name());
    !metadata.is_event() && fields.any(|name| name == USAGE_ID || name.starts_with("gen_ai."))
}

/// Enables the spans that have a `usage_id` or `gen_ai.*` field, at any level, and nothing else.
pub(crate) struct OnlyMetered;

impl<S> Filter<S> for OnlyMetered {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        is_metered(metadata)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        // With `always`, a span would inherit the filters' answer to a preceding `enabled!`.
        if is_metered(metadata) { Interest::sometimes() } else { Interest::never() }
    }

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
    // `tracing_subscriber::fmt().finish()` panics when it is given a filtered layer, and only its
    // name says so. It always has a global filter, so ours is not needed to keep other spans off.
    if std::any::type_name::<S>().contains("tracing_subscriber::fmt::Subscriber") {
        layer.boxed()
    } else {
        layer.with_filter(filter).boxed()
    }
}
