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
use opentelemetry_sdk::trace::SpanData;
use tracing::{Dispatch, span};

use super::{Backend, watched::Watched};
use crate::{
    content::Content,
    layer::{ExportedSpan, SpanSink},
    model::Name,
    pipeline::{Monitor, PendingVerdict, Topic},
    plumbing::ShardedMap,
};

thread_local! {
    /// Processors run on the thread that ends a span, before `end` returns.
    static HANDOVER: RefCell<Option<Handover>> = const { RefCell::new(None) };
}

/// Carries an annotation past the SDK, from the layer that ends a span to our span processor.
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
    pub(super) backend: Backend,
    pub(super) verdict: Arc<PendingVerdict>,
}

/// Reaches the spans of any `tracing-opentelemetry` layer in the subscriber, ours or the application's.
#[derive(Clone)]
pub(crate) struct BridgedSpans(Arc<Shared>);

struct Shared {
    content: Option<Content>,
    backend: Backend,
    monitor: Arc<Monitor>,
    /// Our span processor has been seen at work.
    has_processor: AtomicBool,
    /// By `tracing`'s id.
    watched: ShardedMap<Arc<Watched>>,
}

struct BridgedSpan {
    context: Context,
    watched: Option<Arc<Watched>>,
    shared: Arc<Shared>,
}

impl BridgedSpans {
    pub(super) fn new(content: Option<Content>, backend: Backend, monitor: Arc<Monitor>) -> Self {
        let has_processor = AtomicBool::new(false);
        let watched = ShardedMap::default();
        Self(Arc::new(Shared { content, backend, monitor, has_processor, watched }))
    }

    /// Makes a span known that cannot be found through the subscriber.
    pub(super) fn remember(&self, id: &span::Id, context: Context) {
        self.0.watched.insert(id.into_u64(), Watched::start(context));
    }
}

impl SpanSink for BridgedSpans {
    fn find(&self, id: &span::Id, dispatch: &Dispatch) -> Option<Box<dyn ExportedSpan>> {
        let watched = self.0.watched.get(id.into_u64());
        let context = watched.as_ref().map(|watched| watched.context.clone());
        let context = context.or_else(|| tracing_opentelemetry::get_otel_context(id, dispatch))?;
        Some(Box::new(BridgedSpan { context, watched, shared: Arc::clone(&self.0) }))
    }

    fn watch(&self, id: &span::Id, dispatch: &Dispatch) {
        if self.0.watched.get(id.into_u64()).is_none()
            && let Some(context) = tracing_opentelemetry::get_otel_context(id, dispatch)
        {
            self.remember(id, context);
        }
    }

    fn release(&self, id: &span::Id) {
        let watched = self.0.watched.remove(id.into_u64());
        if let Some((span, process)) = watched.and_then(|watched| watched.stop()) {
            self.0.monitor.run_span_processor(|| process(span));
        }
    }

    fn is_processed(&self) -> bool {
        self.0.has_processor.load(Ordering::Relaxed)
    }

    /// Any metered span may hold content, which is kept only if it is known to be wanted.
    fn wants_scopes(&self) -> bool {
        self.0.content.is_some()
    }
}

impl ExportedSpan for BridgedSpan {
    fn ids(&self) -> Option<(Name, Name)> {
        let span = self.context.span();
        let ids = Some(span.span_context()).filter(|ids| ids.is_valid())?;
        Some((Name::hex(&ids.trace_id().to_bytes()), Name::hex(&ids.span_id().to_bytes())))
    }

    fn is_recording(&self) -> bool {
        self.context.span().is_recording()
            || self.watched.as_ref().is_some_and(|it| it.is_set_aside())
    }

    fn end(&self, is_inference: bool, verdict: Arc<PendingVerdict>, time: SystemTime) {
        let span = self.context.span();
        let Shared { content, backend, monitor, has_processor, .. } = &*self.shared;
        let annotation =
            Annotation { is_inference, content: content.clone(), backend: *backend, verdict };
        let end = || match self.watched.as_ref().and_then(|watched| watched.stop()) {
            Some((ended, process)) => process(SpanData { end_time: time, ..ended }),
            None => span.end_with_timestamp(time),
        };
        let handover =
            Handover { span: span.span_context().span_id(), annotation, was_read: false };
        let replace =
            |handover| HANDOVER.try_with(|current| current.replace(handover)).ok().flatten();
        // A processor may end another span, so the handover of the one around it is put back after.
        let outer = replace(Some(handover));
        let has_ended = monitor.run_span_processor(end).is_some();
        let Some(Handover { was_read, .. }) = replace(outer) else { return };
        if !has_ended {
            return;
        }

        // A provider that has shut down calls no processor either, so one success settles it.
        if was_read {
            has_processor.store(true, Ordering::Relaxed);
        } else if !monitor.lose_span_if_late() && !has_processor.load(Ordering::Relaxed) {
            monitor.warn(Topic::SpanProcessor, "not wrapped", || {
                "your tracer provider exports other crates' spans with their content, without cost, and \
                 with usage that may count twice. Wrap its span processor: \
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
