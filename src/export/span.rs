//! Ends the OpenTelemetry span behind a metered one, and passes the processor its annotation.

use std::{
    cell::RefCell,
    sync::{Arc, atomic::Ordering},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use opentelemetry::{
    Context,
    trace::{SpanId, TraceContextExt},
};
use tracing::span;

use crate::{
    layer::Tree,
    meter::{Annotation, Vitals},
    model::Name,
};

thread_local! {
    /// Processors run on the thread that ends a span, before `end` returns.
    static ENDING: RefCell<Option<Ending>> = const { RefCell::new(None) };
}

struct Ending {
    span: SpanId,
    annotation: Arc<Annotation>,
    was_read: bool,
}

pub(crate) struct ExportedSpan(Context);

impl ExportedSpan {
    /// `None` if the subscriber has no bridge, or the bridge does not see this span.
    pub(crate) fn find(id: &span::Id, tree: &Tree) -> Option<Self> {
        tracing_opentelemetry::get_otel_context(id, &tree.dispatch()?).map(Self)
    }

    /// The trace id and the span id.
    pub(crate) fn ids(&self) -> Option<(Name, Name)> {
        let span = self.0.span();
        let ids = Some(span.span_context()).filter(|ids| ids.is_valid())?;
        Some((Name::hex(&ids.trace_id().to_bytes()), Name::hex(&ids.span_id().to_bytes())))
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.0.span().is_recording()
    }

    pub(crate) fn end(
        self,
        annotation: Arc<Annotation>,
        (time, duration): (Timestamp, Duration),
        vitals: &Vitals,
    ) {
        let span = self.0.span();
        let ending = Ending { span: span.span_context().span_id(), annotation, was_read: false };
        let replace = |ending| ENDING.try_with(|current| current.replace(ending)).ok().flatten();
        let outer = replace(Some(ending));
        span.end_with_timestamp(
            SystemTime::try_from(time).map_or_else(|_| SystemTime::now(), |time| time + duration),
        );
        let Some(Ending { was_read, .. }) = replace(outer) else { return };

        // A provider that has shut down calls no processor either, so one success settles it.
        if vitals.has_span_processor.load(Ordering::Relaxed) {
        } else if was_read {
            vitals.has_span_processor.store(true, Ordering::Relaxed);
        } else {
            vitals.warn_once("processor", || {
                "your tracer provider exports spans with their content, without cost, and with usage \
                 that may count twice. Wrap its span processor: \
                 `.with_span_processor(tracing_llm::LlmSpanProcessor::new(processor))`"
                    .to_owned()
            });
        }
    }
}

/// What the layer says of the span that this thread is ending.
pub(super) fn annotation_of(span: SpanId) -> Option<Arc<Annotation>> {
    let read = |ending: &RefCell<Option<Ending>>| {
        let mut ending = ending.borrow_mut();
        let ending = ending.as_mut().filter(|ending| ending.span == span)?;
        ending.was_read = true;
        Some(Arc::clone(&ending.annotation))
    };
    ENDING.try_with(read).ok().flatten()
}
