//! Our own export of metrics: at an interval, soon after a call, and once more at shutdown.
//!
//! The SDK's thread makes every export, one at a time. A call only sets a flag. [`EarlyFlush`] sees
//! the flag later, and asks the SDK to flush once an early export is due.

use std::{
    fmt, mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{
        Instrument, PeriodicReader, SdkMeterProvider, Stream, Temporality, data::ResourceMetrics,
        exporter::PushMetricExporter,
    },
};

use super::{
    GATHERING, Otlp,
    fault::{Failure, Rejection, Retry},
    fork::LostMetrics,
    request::Request,
    retry::Sender,
};
use crate::{
    export::{metrics::MAX_LABEL_SETS, shutdown::Finisher},
    model::Error,
    pipeline::{Loss, Sink, Submission},
    plumbing::lock,
};

/// One set of labels makes several series of a metric: by modality, state or error type.
const MAX_SERIES: usize = MAX_LABEL_SETS * 5;

/// The most that early exports may send on average, before compression. A cumulative export repeats
/// every series, so a process that has many series exports less often.
const EARLY_BYTES_A_SECOND: f64 = 40_000.0;

pub(in crate::export) struct MetricExport {
    pub(in crate::export) provider: SdkMeterProvider,
    pub(in crate::export) finisher: Finisher,
    /// These must come after the sink that records a call's metrics, or a flush could miss the call.
    pub(in crate::export) sinks: Vec<Box<dyn Sink>>,
}

/// If the user has set an `interval`, there are no early exports after calls.
pub(super) fn start(
    sender: Sender,
    resource: Resource,
    temporality: Temporality,
    interval: Option<Duration>,
) -> Result<MetricExport, Error> {
    let client = Arc::new(MetricClient {
        sender,
        temporality,
        next_early_flush: Mutex::new(Instant::now()),
        has_latest_failed: AtomicBool::new(false),
        has_sent_final: AtomicBool::new(false),
    });
    let link = &client.sender.link;
    let exporter = link
        .configure(MetricExporter::builder().with_http(), client.clone())
        .build()
        .map_err(|error| link.destination.error(error))?;
    let reader = PeriodicReader::builder(UntilShutdown { exporter, client: Arc::clone(&client) })
        .with_interval(interval.unwrap_or(Otlp::DEFAULT_METRICS_INTERVAL))
        .build();
    let provider = SdkMeterProvider::builder()
        .with_resource(resource)
        .with_reader(reader)
        .with_view(|_: &Instrument| {
            Stream::builder().with_cardinality_limit(MAX_SERIES).build().ok()
        })
        .build();

    let mut sinks =
        vec![LostMetrics::boxed(client.sender.origin, Arc::clone(&client.sender.monitor))];
    if interval.is_none() {
        sinks.push(EarlyFlush::boxed(provider.clone(), Arc::clone(&client)));
    }
    Ok(MetricExport { finisher: finisher(provider.clone(), client), provider, sinks })
}

fn finisher(provider: SdkMeterProvider, client: Arc<MetricClient>) -> Finisher {
    let for_report = Arc::clone(&client);
    let deliver = move || {
        client.sender.monitor.is_closed.store(true, Ordering::SeqCst);
        if client.sender.origin.has_forked() {
            // Dropping the last handle would wait for the parent's thread.
            mem::forget(provider);
            return Ok(());
        }
        client.sender.begin_shutdown();
        // The SDK waits 5 s for the export that its shutdown makes, whatever our deadline. For a
        // flush it waits as long as that takes, so the last export is a flush.
        let flushed = provider.force_flush();
        client.has_sent_final.store(true, Ordering::SeqCst);
        flushed.and(provider.shutdown())
    };
    let report = move |is_finished: bool| {
        if for_report.sender.origin.has_forked() {
            return None;
        }
        let has_latest_failed = for_report.has_latest_failed.load(Ordering::SeqCst);
        // An export that has failed has been counted.
        if !is_finished && !has_latest_failed {
            for_report.sender.monitor.lose(Loss::MetricExport, 1);
        }
        (!is_finished || has_latest_failed)
            .then(|| "the last metrics were not delivered".to_owned())
    };
    Finisher { deliver: Box::new(deliver), report: Box::new(report) }
}

/// Sends the exporter's requests, and notes how each export went.
struct MetricClient {
    sender: Sender,
    temporality: Temporality,
    /// A call sets off no export before this.
    next_early_flush: Mutex<Instant>,
    /// The latest export has failed, at a receiver that does take metrics.
    has_latest_failed: AtomicBool,
    /// Shutdown has made its final flush, so any further export would only repeat it.
    has_sent_final: AtomicBool,
}

impl MetricClient {
    /// No later export repeats a delta, so one is kept even where OTLP would have it dropped, as
    /// after a 401 or a 500. The SDK sums the next one meanwhile.
    fn is_worth_keeping(&self, rejection: &Rejection) -> bool {
        match self.temporality {
            Temporality::Cumulative => rejection.retry != Retry::Never,
            _ => self.takes_metrics(rejection) && !rejection.resending_cannot_help(),
        }
    }

    /// `false` for a receiver that has no place for metrics, such as Jaeger. If it has taken some
    /// before, its refusal is taken to be temporary, as while it is being replaced.
    fn takes_metrics(&self, rejection: &Rejection) -> bool {
        !matches!(rejection.failure, Failure::Unsupported(_))
            || self.sender.monitor.metric_exports.load(Ordering::Relaxed) > 0
    }
}

#[async_trait::async_trait]
impl HttpClient for MetricClient {
    /// Answers 200 whatever happened: the SDK would log an error for each export, where we warn once.
    async fn send_bytes(
        &self,
        exported: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, HttpError> {
        let monitor = &self.sender.monitor;
        let requests = Request::split(exported)?;
        let mut has_failed = false;
        let mut is_delivered = true;
        for request in &requests {
            let sent = self.sender.send(request, |rejection| {
                // It counts now, and not when it is given up: an outage must show while it lasts.
                if !has_failed {
                    has_failed = true;
                    monitor.lose(Loss::MetricExport, 1);
                }
                self.has_latest_failed.store(self.takes_metrics(rejection), Ordering::SeqCst);
                self.is_worth_keeping(rejection)
            });
            is_delivered &= sent.is_ok();
        }
        if is_delivered {
            self.has_latest_failed.store(false, Ordering::SeqCst);
            monitor.metric_exports.fetch_add(1, Ordering::Relaxed);
        }

        let bytes = requests.iter().map(|request| request.plain_bytes).sum();
        *lock(&self.next_early_flush) = Instant::now() + rest_after(bytes);
        // Prometheus keeps only one sample per millisecond. The export at shutdown can follow this
        // one at once, and must not get the same timestamp.
        thread::sleep(Duration::from_millis(1));
        Ok(http::Response::default())
    }
}

/// How long to hold early exports back after an export of this size.
fn rest_after(bytes: usize) -> Duration {
    let rest = Duration::from_secs_f64(bytes as f64 / EARLY_BYTES_A_SECOND);
    rest.min(Otlp::DEFAULT_METRICS_INTERVAL)
}

/// Leaves out the export that the SDK's shutdown makes, which would repeat our last.
struct UntilShutdown {
    exporter: MetricExporter,
    client: Arc<MetricClient>,
}

impl PushMetricExporter for UntilShutdown {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        if self.client.has_sent_final.load(Ordering::SeqCst) {
            return Ok(());
        }
        self.exporter.export(metrics).await
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.client.temporality
    }
}

/// Has metrics exported soon after a call.
struct EarlyFlush {
    provider: SdkMeterProvider,
    client: Arc<MetricClient>,
    has_unsent_calls: AtomicBool,
    stage: Mutex<FlushStage>,
}

enum FlushStage {
    Idle,
    /// Calls that end by this time go in the same export.
    GatheringUntil(Instant),
    /// A flush blocks until the export is over, so it has a thread for as long as that takes.
    Flushing(JoinHandle<()>),
}

impl EarlyFlush {
    fn boxed(provider: SdkMeterProvider, client: Arc<MetricClient>) -> Box<dyn Sink> {
        let stage = Mutex::new(FlushStage::Idle);
        Box::new(Self { provider, client, has_unsent_calls: AtomicBool::new(false), stage })
    }

    fn start_flush(&self) -> FlushStage {
        self.has_unsent_calls.store(false, Ordering::SeqCst);
        let provider = self.provider.clone();
        let thread = thread::Builder::new().name("tracing-llm-flush".to_owned());
        match thread.spawn(move || drop(provider.force_flush())) {
            Ok(flush) => FlushStage::Flushing(flush),
            // The calls' metrics then go out with the next export at the interval.
            Err(_) => FlushStage::Idle,
        }
    }
}

impl Sink for EarlyFlush {
    fn counted(&self, _: &Submission) {
        self.has_unsent_calls.store(true, Ordering::SeqCst);
    }

    fn defers_work(&self) -> bool {
        true
    }

    fn do_deferred_work(&self) -> Option<Duration> {
        let is_closed = self.client.sender.monitor.is_closed.load(Ordering::SeqCst);
        let has_unsent_calls = self.has_unsent_calls.load(Ordering::SeqCst);
        if is_closed || !has_unsent_calls || self.client.sender.origin.has_forked() {
            return None;
        }
        let mut stage = lock(&self.stage);
        match &*stage {
            FlushStage::Flushing(flush) if !flush.is_finished() => Some(GATHERING),
            FlushStage::Idle | FlushStage::Flushing(_) => {
                *stage = FlushStage::GatheringUntil(Instant::now() + GATHERING);
                Some(GATHERING)
            }
            FlushStage::GatheringUntil(time) => {
                // An export at the interval can put the next early one off while we wait for it.
                let due = lock(&self.client.next_early_flush).max(*time);
                let rest = due.checked_duration_since(Instant::now());
                if rest.is_none() {
                    *stage = self.start_flush();
                }
                rest
            }
        }
    }
}

impl fmt::Debug for MetricClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sender.link.destination.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_export_is_followed_by_a_longer_rest_up_to_the_interval() {
        assert!(rest_after(6_000) < GATHERING);
        assert_eq!(rest_after(400_000), Duration::from_secs(10));
        assert_eq!(rest_after(5_000_000), Duration::from_secs(60));
    }
}
