//! Counts what the SDK would drop in silence: spans past its queue, and exports that fail.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use opentelemetry::Context;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
    trace::{BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor},
};

use super::{Destination, fault::Failure, link::Link};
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
    pub(super) link: Link<opentelemetry_otlp::SpanExporter>,
    pub(super) backlog: Arc<Backlog>,
}

impl SpanExporter for CountedSpans {
    /// Never fails: the SDK would log an error for each batch, where we warn once.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len() as u64;
        let sent = self.link.send(self.link.exporter.export(batch));
        let (count, monitor) = (self.backlog.take(count), &self.backlog.monitor);
        let lost = match &sent {
            Ok(()) => 0,
            Err(Failure::Rejected(rejected)) => count.min(*rejected),
            Err(_) => count,
        };
        monitor.exported_spans.fetch_add(count - lost, Relaxed);
        monitor.lose(Loss::Span, lost);
        sent.unwrap_or_else(|failure| warn_of(&failure, &self.link.destination, monitor));
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.link.exporter.set_resource(resource);
    }
}

pub(super) struct CountedMetrics {
    pub(super) link: Link<opentelemetry_otlp::MetricExporter>,
    pub(super) monitor: Arc<Monitor>,
    /// The latest export failed, where one might have succeeded.
    pub(super) is_behind: Arc<AtomicBool>,
}

impl PushMetricExporter for CountedMetrics {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        let started = Instant::now();
        let sent = self.link.send(self.link.exporter.export(metrics));
        // Prometheus keeps one sample a millisecond, and the export at shutdown can follow at once.
        thread::sleep(Duration::from_millis(1).saturating_sub(started.elapsed()));
        self.is_behind.store(!matches!(sent, Ok(()) | Err(Failure::NotFound)), Relaxed);
        match sent {
            Ok(()) => drop(self.monitor.metric_exports.fetch_add(1, Relaxed)),
            Err(failure) => {
                self.monitor.lose(Loss::MetricExport, 1);
                warn_of(&failure, &self.link.destination, &self.monitor);
            }
        }
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        self.link.exporter.temporality()
    }
}

/// Once for each kind of failure: a dead collector fails both signals in the same way.
fn warn_of(failure: &Failure, destination: &Destination, monitor: &Monitor) {
    let signal = (*failure == Failure::NotFound).then_some(destination.signal);
    let topic = (std::mem::discriminant(failure), signal);
    monitor.warn_once(topic, || destination.error(failure.explain(destination)).to_string());
}

impl fmt::Debug for Backlog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backlog").field("spans", &self.spans).finish_non_exhaustive()
    }
}
