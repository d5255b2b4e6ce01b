use std::{sync::Arc, time::Duration};

use opentelemetry::{Context, KeyValue, Value, trace::Status};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{Span, SpanData, SpanProcessor},
};

use super::{
    annotate::{annotate, is_rewritten},
    cap::{self, cap},
    privacy,
    repair::{is_plain, keep_last_of_each_key, repair},
    span::{Annotation, annotation_of},
    watched::Watched,
};
use crate::{content::is_content_key, pipeline::Monitor, plumbing::Env};

/// Wraps a span processor of your own, so that what it exports is right and private.
///
/// Spans reach it with integer counts under current names, each key once, cost added, duplicates'
/// usage taken off, content removed and long values cut. A processor that is merely added beside this one gets none
/// of that.
///
/// ```
/// use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider, SpanExporter};
/// use tracing_llm::LlmSpanProcessor;
///
/// fn install(exporter: impl SpanExporter + 'static) -> Result<tracing_llm::Telemetry, tracing_llm::Error> {
///     let batches = BatchSpanProcessor::builder(exporter).build();
///     let provider = SdkTracerProvider::builder().with_span_processor(LlmSpanProcessor::new(batches)).build();
///     tracing_llm::builder().tracer_provider(&provider).init()
/// }
/// ```
#[derive(Debug)]
pub struct LlmSpanProcessor<P> {
    inner: Arc<P>,
    max_value_bytes: usize,
}

impl<P> LlmSpanProcessor<P> {
    /// Wraps `processor`.
    pub fn new(processor: P) -> Self {
        Self::under(Env::Process, processor)
    }

    pub(super) fn under(env: Env, processor: P) -> Self {
        // The builder reads the same variables, and warns of a bad value.
        let max_value_bytes = cap::max_value_bytes(env, &Monitor::default());
        Self { inner: Arc::new(processor), max_value_bytes }
    }
}

impl<P: SpanProcessor + 'static> SpanProcessor for LlmSpanProcessor<P> {
    fn on_start(&self, span: &mut Span, context: &Context) {
        self.inner.on_start(span, context);
    }

    fn on_end(&self, mut span: SpanData) {
        let id = span.span_context.span_id();
        let max_value_bytes = self.max_value_bytes;
        let annotation = annotation_of(id);
        if annotation.is_none() && has_nothing_to_change(&span, max_value_bytes) {
            return self.inner.on_end(span);
        }
        let this = Self { inner: Arc::clone(&self.inner), max_value_bytes };
        let Some(annotation) = annotation else {
            if let Some(watched) = Watched::find(id) {
                return watched.set_aside(span, move |span| this.on_end(span));
            }
            privacy::scrub(&mut span, None);
            repair(&mut span.attributes);
            cap(&mut span, max_value_bytes);
            return self.inner.on_end(span);
        };
        prepare_for_verdict(&mut span, &annotation);
        let Annotation { is_inference, backend, verdict, .. } = annotation;
        verdict.then(move |verdict| {
            annotate(&mut span, is_inference, backend, verdict);
            cap(&mut span, max_value_bytes);
            this.inner.on_end(span);
        });
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        // Called while the provider is built, before any span can hold the processor.
        if let Some(processor) = Arc::get_mut(&mut self.inner) {
            processor.set_resource(resource);
        }
    }
}

/// Scrubs and repairs a metered span, and takes its usage off: only the verdict says what it adds to the totals.
fn prepare_for_verdict(span: &mut SpanData, annotation: &Annotation) {
    let mut has_only_plain_attributes = true;
    span.attributes.retain(|attribute| {
        if is_plain(attribute) {
            return true;
        }
        let is_kept = !is_rewritten(attribute.key.as_str());
        has_only_plain_attributes &= !is_kept;
        is_kept
    });
    let has_failed = matches!(span.status, Status::Error { .. });
    if has_only_plain_attributes && span.events.is_empty() && !has_failed {
        keep_last_of_each_key(&mut span.attributes);
    } else {
        privacy::scrub(span, Some(annotation));
        repair(&mut span.attributes);
    }
}

/// True of most of an application's spans, which one pass then lets through.
fn has_nothing_to_change(span: &SpanData, max_value_bytes: usize) -> bool {
    let may_change = |KeyValue { key, value, .. }: &KeyValue| {
        let key = key.as_str();
        let may_be_cut = match value {
            Value::String(text) => text.as_str().len() > max_value_bytes,
            other => matches!(other, Value::Array(_)),
        };
        may_be_cut
            || key.starts_with("gen_ai.")
            || is_content_key(key)
            || privacy::names_a_client(key, value)
    };
    let is_bare = span.events.is_empty()
        && span.links.is_empty()
        && !matches!(span.status, Status::Error { .. });
    is_bare && span.name.len() <= max_value_bytes && !span.attributes.iter().any(may_change)
}
