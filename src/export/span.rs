//! Ends the OpenTelemetry span behind a metered one, and tells the processor what it was.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use opentelemetry::{
    Context,
    trace::{SpanId, TraceContextExt},
};
use tracing::{Dispatch, span};

use crate::{
    content::Content,
    layer::{ExportedSpan, SpanSink},
    model::Name,
    pipeline::{Monitor, PendingVerdict},
};

thread_local! {
    /// Processors run on the thread that ends a span, before `end` returns.
    static HANDOVER: RefCell<Option<Handover>> = const { RefCell::new(None) };
}

struct Handover {
    span: SpanId,
    annotation: Annotation,
    was_read: bool,
}

/// All that the span processor needs to know about a metered span.
#[derive(Clone)]
pub(super) struct Annotation {
    pub(super) is_inference: bool,
    pub(super) content: Option<Content>,
    pub(super) verdict: Arc<PendingVerdict>,
}

/// Reaches the spans of any `tracing-opentelemetry` layer in the subscriber, ours or the application's.
pub(crate) struct BridgedSpans {
    content: Option<Content>,
    monitor: Arc<Monitor>,
    /// Our span processor has been seen at work.
    has_processor: AtomicBool,
}

struct BridgedSpan<'a> {
    context: Context,
    sink: &'a BridgedSpans,
}

impl BridgedSpans {
    pub(crate) fn new(content: Option<Content>, monitor: Arc<Monitor>) -> Self {
        Self { content, monitor, has_processor: AtomicBool::new(false) }
    }
}

impl SpanSink for BridgedSpans {
    fn find(&self, id: &span::Id, dispatch: &Dispatch) -> Option<Box<dyn ExportedSpan + '_>> {
        let context = tracing_opentelemetry::get_otel_context(id, dispatch)?;
        Some(Box::new(BridgedSpan { context, sink: self }))
    }

    /// Any metered span may hold content, which is kept only if it is known to be wanted.
    fn wants_scopes(&self) -> bool {
        self.content.is_some()
    }
}

impl ExportedSpan for BridgedSpan<'_> {
    fn ids(&self) -> Option<(Name, Name)> {
        let span = self.context.span();
        let ids = Some(span.span_context()).filter(|ids| ids.is_valid())?;
        Some((Name::hex(&ids.trace_id().to_bytes()), Name::hex(&ids.span_id().to_bytes())))
    }

    fn is_recording(&self) -> bool {
        self.context.span().is_recording()
    }

    fn end(&self, is_inference: bool, verdict: Arc<PendingVerdict>, time: SystemTime) {
        let (span, BridgedSpans { content, monitor, has_processor }) =
            (self.context.span(), self.sink);
        let annotation = Annotation { is_inference, content: content.clone(), verdict };
        let handover =
            Handover { span: span.span_context().span_id(), annotation, was_read: false };
        let replace =
            |handover| HANDOVER.try_with(|current| current.replace(handover)).ok().flatten();
        let outer = replace(Some(handover));
        let has_ended = monitor.run_span_processor(|| span.end_with_timestamp(time)).is_some();
        let Some(Handover { was_read, .. }) = replace(outer).filter(|_| has_ended) else { return };

        // A provider that has shut down calls no processor either, so one success settles it.
        if was_read {
            has_processor.store(true, Ordering::Relaxed);
        } else if !monitor.lose_span_if_late() && !has_processor.load(Ordering::Relaxed) {
            monitor.warn_once("processor", || {
                "your tracer provider exports spans with their content, without cost, and with usage \
                 that may count twice. Wrap its span processor: \
                 `.with_span_processor(tracing_llm::LlmSpanProcessor::new(processor))`"
                    .to_owned()
            });
        }
    }
}

/// What the layer says of the span that this thread is ending.
pub(super) fn annotation_of(span: SpanId) -> Option<Annotation> {
    let read = |handover: &RefCell<Option<Handover>>| {
        let mut handover = handover.borrow_mut();
        let handover = handover.as_mut().filter(|handover| handover.span == span)?;
        handover.was_read = true;
        Some(handover.annotation.clone())
    };
    HANDOVER.try_with(read).ok().flatten()
}
