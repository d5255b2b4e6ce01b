//! Two ways to hold our bridge back if the subscriber turns out to have the application's own. Two
//! bridges of one version would panic, and two of any versions would export each span twice.
//!
//! `OpenTelemetrySpanExt` finds a bridge by a downcast, which only unsafe code could pass through a
//! wrapper of ours. So a filter does it where the subscriber allows one, and [`Standby`] elsewhere.

use std::sync::Arc;

use tracing::{Event, Metadata, Subscriber, span, subscriber::Interest};
use tracing_subscriber::{
    Layer,
    filter::Filtered,
    layer::{Context, Filter},
    registry::LookupSpan,
};

use super::{BridgedSpans, bridge::Bridge};
use crate::layer::{Tree, has_our_fields};

pub(super) struct UnlessOtherBridge(pub(super) Arc<Tree>);

impl<S> Filter<S> for UnlessOtherBridge {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        let tree = &self.0;
        // Only a span sets off the probe: an event may be logged from within `tracing`'s own locks.
        if !metadata.is_span() {
            return tree.other_bridge.known() != Some(true);
        }
        let was_known = tree.other_bridge.known().is_some();
        let has_other_bridge = tree.has_other_bridge();
        if !was_known
            && tree.other_bridge.known().is_some()
            && let Some(dispatch) = tree.dispatch()
        {
            // The probe has wiped what the filters before this one said of the span.
            dispatch.enabled(metadata);
        }
        !has_other_bridge
    }

    fn callsite_enabled(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }
}

/// Stands before the filtered bridge, and asks its filter about spans that were made without asking
/// any, as the probe is.
pub(super) struct FilterGuard(pub(super) Arc<Tree>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for FilterGuard {
    fn on_new_span(&self, span: &span::Attributes<'_>, _: &span::Id, context: Context<'_, S>) {
        if self.0.has_other_bridge()
            && let Some(dispatch) = self.0.dispatch()
            && let Some(bridge) =
                dispatch.downcast_ref::<Filtered<Bridge<S>, UnlessOtherBridge, S>>()
        {
            bridge.enabled(span.metadata(), context);
        }
    }
}

pub(super) struct Standby<S> {
    pub(super) bridge: Bridge<S>,
    pub(super) tree: Arc<Tree>,
    /// It cannot find this bridge, so it is handed the metered spans.
    pub(super) spans: BridgedSpans,
}

impl<S> Standby<S> {
    fn active(&self) -> Option<&Bridge<S>> {
        (self.tree.other_bridge.known() != Some(true)).then_some(&self.bridge)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Standby<S> {
    fn on_new_span(&self, span: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if self.tree.has_other_bridge() {
            return;
        }
        self.bridge.on_new_span(span, id, context.clone());
        if has_our_fields(span.metadata()) {
            // The bridge starts its span, and makes it current, only when the span is entered.
            self.bridge.on_enter(id, context.clone());
            self.spans.remember(id, opentelemetry::Context::current());
            self.bridge.on_exit(id, context);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(bridge) = self.active() {
            bridge.on_record(id, values, context);
        }
    }

    fn on_follows_from(&self, id: &span::Id, follows: &span::Id, context: Context<'_, S>) {
        if let Some(bridge) = self.active() {
            bridge.on_follows_from(id, follows, context);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if let Some(bridge) = self.active() {
            bridge.on_event(event, context);
        }
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(bridge) = self.active() {
            bridge.on_enter(id, context);
        }
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(bridge) = self.active() {
            bridge.on_exit(id, context);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(bridge) = self.active() {
            bridge.on_close(id, context);
        }
    }
}
