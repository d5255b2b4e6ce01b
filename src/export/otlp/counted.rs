//! Counts what the SDK would drop in silence: spans past its queue, and exports that fail.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use opentelemetry::Context;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor},
};

use super::{
    Destination,
    fault::{Failure, Rejection},
    link::Link,
    request::Request,
};
use crate::pipeline::{Loss, Monitor};

/// The spans that are queued or on their way.
pub(super) struct Backlog {
    pub(super) capacity: u64,
    pub(super) spans: AtomicU64,
    pub(super) monitor: Arc<Monitor>,
}

impl Backlog {
    /// Takes up to `count` spans off. There are fewer if shutdown has given them up already.
    pub(super) fn take(&self, count: u64) -> u64 {
        let before =
            self.spans.fetch_update(Relaxed, Relaxed, |spans| Some(spans.saturating_sub(count)));
        before.unwrap_or(0).min(count)
    }
}

#[derive(Debug)]
pub(super) struct CountedQueue {
    pub(super) batches: BatchSpanProcessor,
    pub(super) backlog: Arc<Backlog>,
}

impl SpanProcessor for CountedQueue {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let Backlog { capacity, spans, monitor } = &*self.backlog;
        if monitor.lose_span_if_late() {
            return;
        }
        if spans
            .fetch_update(Relaxed, Relaxed, |spans| (spans < *capacity).then_some(spans + 1))
            .is_ok()
        {
            return self.batches.on_end(span);
        }
        monitor.lose(Loss::Span, 1);
        monitor.warn_once("queue", || {
            format!(
                "spans are being dropped, as {capacity} are waiting for the endpoint. Totals and metrics are \
                 unaffected. Raise OTEL_BSP_MAX_QUEUE_SIZE, or sample with OTEL_TRACES_SAMPLER"
            )
        });
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.batches.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.batches.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.batches.set_resource(resource);
    }
}

#[derive(Debug)]
pub(super) struct CountedSpans {
    pub(super) link: Link,
    pub(super) resource: Resource,
    pub(super) backlog: Arc<Backlog>,
}

impl SpanExporter for CountedSpans {
    /// Never fails: the SDK would log an error for each batch, where we warn once.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        for (request, count) in Request::of_spans(batch, &self.resource) {
            let sent = self.link.send(&request);
            let (count, monitor) = (self.backlog.take(count), &self.backlog.monitor);
            let lost = match sent.as_ref().map_err(|rejection| &rejection.failure) {
                Ok(()) => 0,
                Err(Failure::Rejected(rejected)) => count.min(*rejected),
                Err(_) => count,
            };
            monitor.exported_spans.fetch_add(count - lost, Relaxed);
            monitor.lose(Loss::Span, lost);
            sent.unwrap_or_else(|rejection| warn_of(&rejection, &self.link.destination, monitor));
        }
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.clone();
    }
}

/// Once for each kind of failure: a dead collector fails both signals in the same way.
pub(super) fn warn_of(rejection: &Rejection, destination: &Destination, monitor: &Monitor) {
    let failure = &rejection.failure;
    let signal = matches!(failure, Failure::Unsupported(_)).then_some(destination.signal);
    let topic = (std::mem::discriminant(failure), signal);
    monitor.warn_once(topic, || destination.error(rejection.explain(destination)).to_string());
}

impl fmt::Debug for Backlog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backlog").field("spans", &self.spans).finish_non_exhaustive()
    }
}
