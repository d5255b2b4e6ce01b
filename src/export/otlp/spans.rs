//! Our own export of spans. It counts what the SDK would drop in silence.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use opentelemetry::Context;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{
        BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracerProvider, Span, SpanData,
        SpanLimits, SpanProcessor,
    },
};

use super::{
    GATHERING, env,
    fault::{Failure, Rejection, Retry},
    fork,
    request::Request,
    retry::Sender,
};
use crate::{
    export::{LlmSpanProcessor, shutdown::Finisher},
    model::Error,
    pipeline::{Loss, Topic},
    plumbing::Env,
};

/// Four times the SDK's default, which a burst of calls can fill while one batch is being sent.
const DEFAULT_QUEUE_SIZE: u32 = 8192;
/// The SDK allocates the whole queue at the start, so a size that is meant as "no limit" must be cut.
const MAX_QUEUE_SIZE: u32 = 1 << 18;
const DEFAULT_BATCH_SIZE: u32 = 512;

/// The shutdown deadline is kept elsewhere, so the SDK need not keep one.
const NO_TIMEOUT: Duration = Duration::from_secs(3600);

pub(in crate::export) struct SpanExport {
    pub(in crate::export) provider: SdkTracerProvider,
    pub(in crate::export) finisher: Finisher,
}

pub(super) fn start(sender: Sender, resource: Resource, env: Env) -> Result<SpanExport, Error> {
    let monitor = &sender.monitor;
    let number =
        |variable, default| env::positive_number(env, variable, monitor).unwrap_or(default);
    let capacity = number("OTEL_BSP_MAX_QUEUE_SIZE", DEFAULT_QUEUE_SIZE).min(MAX_QUEUE_SIZE);
    let batch_size = number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", DEFAULT_BATCH_SIZE);
    let delay = env::milliseconds(env, "OTEL_BSP_SCHEDULE_DELAY", monitor).unwrap_or(GATHERING);
    let batching = BatchConfigBuilder::default()
        .with_max_queue_size(capacity as usize)
        .with_max_export_batch_size(batch_size as usize)
        .with_scheduled_delay(delay)
        .build();
    env::check_sampling_ratio(env, monitor);

    let client = Arc::new(SpanClient { sender, capacity: capacity.into(), waiting: 0.into() });
    let link = &client.sender.link;
    let exporter = link
        .configure(opentelemetry_otlp::SpanExporter::builder().with_http(), client.clone())
        .build()
        .map_err(|error| link.destination.error(error))?;
    let batches = BatchSpanProcessor::new(exporter, batching);
    let queue = CountedQueue { batches, client: Arc::clone(&client) };

    let mut provider = SdkTracerProvider::builder()
        .with_resource(resource)
        .with_span_processor(LlmSpanProcessor::under(env, queue));
    if env == Env::Ignored {
        // The SDK has read its variables for these.
        provider = provider
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::AlwaysOn)))
            .with_span_limits(SpanLimits::default());
    }
    let provider = provider.build();
    Ok(SpanExport { finisher: finisher(provider.clone(), client), provider })
}

fn finisher(provider: SdkTracerProvider, client: Arc<SpanClient>) -> Finisher {
    let for_report = Arc::clone(&client);
    let deliver = move || {
        client.sender.monitor.takes_no_spans.store(true, Ordering::SeqCst);
        client.sender.monitor.is_closed.store(true, Ordering::SeqCst);
        if client.sender.origin.has_forked() {
            return Ok(());
        }
        client.sender.begin_shutdown();
        provider.shutdown_with_timeout(NO_TIMEOUT)
    };
    let report = move |_| {
        // The spans that were waiting at the fork are the parent's to deliver.
        if for_report.sender.origin.has_forked() {
            return None;
        }
        let monitor = &for_report.sender.monitor;
        monitor.lose(Loss::Span, for_report.take_waiting(u64::MAX));
        match monitor.health().lost_spans {
            0 => None,
            1 => Some("1 span was not delivered".to_owned()),
            lost => Some(format!("{lost} spans were not delivered")),
        }
    };
    Finisher { deliver: Box::new(deliver), report: Box::new(report) }
}

/// Sends the exporter's requests, and keeps count of the spans from the queue to the receiver.
struct SpanClient {
    sender: Sender,
    /// How many spans may be waiting.
    capacity: u64,
    /// The spans that are queued or on their way.
    waiting: AtomicU64,
}

impl SpanClient {
    /// Counts one more span as waiting, if there is room for it.
    fn admit(&self) -> bool {
        let one_more = |waiting| (waiting < self.capacity).then_some(waiting + 1);
        self.waiting.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok()
    }

    /// Takes up to `count` spans off the waiting count, and returns how many that was. It is fewer
    /// if shutdown has already counted them as lost.
    fn take_waiting(&self, count: u64) -> u64 {
        let fewer = |waiting: u64| Some(waiting.saturating_sub(count));
        let before = self.waiting.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
        before.unwrap_or(0).min(count)
    }

    /// A failed request is tried again only while the queue has room. Once it is full, the request
    /// is dropped, so that the oldest spans make way for new ones.
    fn is_worth_keeping(&self, rejection: &Rejection) -> bool {
        rejection.retry != Retry::Never && self.waiting.load(Ordering::Relaxed) < self.capacity
    }
}

#[async_trait::async_trait]
impl HttpClient for SpanClient {
    /// Answers 200 whatever happened: the SDK would log an error for each batch, where we warn once.
    async fn send_bytes(
        &self,
        exported: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, HttpError> {
        for request in Request::split(exported)? {
            let sent = self.sender.send(&request, |rejection| self.is_worth_keeping(rejection));
            let spans = self.take_waiting(request.items);
            let lost = match sent.map_err(|rejection| rejection.failure) {
                Ok(()) => 0,
                Err(Failure::Rejected(rejected)) => spans.min(rejected),
                Err(_) => spans,
            };
            self.sender.monitor.exported_spans.fetch_add(spans - lost, Ordering::Relaxed);
            self.sender.monitor.lose(Loss::Span, lost);
        }
        Ok(http::Response::default())
    }
}

/// Stands before the SDK's queue, so that a span which finds it full is counted.
#[derive(Debug)]
struct CountedQueue {
    batches: BatchSpanProcessor,
    client: Arc<SpanClient>,
}

impl SpanProcessor for CountedQueue {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let monitor = &self.client.sender.monitor;
        if monitor.lose_span_if_late() {
            return;
        }
        if self.client.sender.origin.has_forked() {
            return fork::count_loss(monitor, Loss::Span);
        }
        if self.client.admit() {
            return self.batches.on_end(span);
        }
        monitor.lose(Loss::Span, 1);
        monitor.warn(Topic::Export, "full queue", || {
            format!(
                "spans are being dropped, as {} are waiting for the endpoint. Totals and metrics \
                 are unaffected. Raise OTEL_BSP_MAX_QUEUE_SIZE, or sample with OTEL_TRACES_SAMPLER",
                self.client.capacity
            )
        });
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.batches.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        // A provider also shuts down when it is dropped.
        if self.client.sender.origin.has_forked() {
            return Ok(());
        }
        self.batches.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.batches.set_resource(resource);
    }
}

impl fmt::Debug for SpanClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sender.link.destination.fmt(f)
    }
}
