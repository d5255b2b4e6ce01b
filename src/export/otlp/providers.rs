//! The providers that this crate runs itself.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::{
    Resource,
    metrics::{Instrument, PeriodicReader, SdkMeterProvider, Stream, Temporality},
    trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider},
};

use super::{
    Destination, Otlp,
    counted::{Backlog, CountedMetrics, CountedQueue, CountedSpans},
    link::Link,
    prompter::{GATHERING, Prompter},
};
use crate::{
    export::{
        Backend, Export, LlmSpanProcessor, context::INSTANCE_ID, metrics::MAX_LABEL_SETS,
        shutdown::Finisher,
    },
    model::Error,
    pipeline::{Loss, Monitor},
    plumbing::env,
};

/// Four times the SDK's, which a burst of calls fills while one batch is on its way.
const DEFAULT_QUEUE_SIZE: usize = 8192;

/// One set of labels makes several series of a metric: by modality, state or error type.
const MAX_SERIES: usize = MAX_LABEL_SETS * 5;

/// The shutdown deadline is kept elsewhere, so the SDK need not keep one.
const NO_TIMEOUT: Duration = Duration::from_secs(3600);

pub(in crate::export) fn resource(service_name: Option<String>, instance: u64) -> Resource {
    let detected = Resource::builder().build();
    let get = |key| detected.get(&Key::from_static_str(key));
    let is_unnamed =
        get("service.name").is_none_or(|name| name.as_str().starts_with("unknown_service"));
    let name = service_name.filter(|_| is_unnamed).map(|name| KeyValue::new("service.name", name));
    let instance =
        get(INSTANCE_ID).is_none().then(|| KeyValue::new(INSTANCE_ID, format!("{instance:016x}")));
    Resource::builder().with_attributes(name.into_iter().chain(instance)).build()
}

impl Otlp {
    /// Gives `export` a provider for each signal that has none.
    pub(in crate::export) fn start(
        self,
        export: &mut Export,
        resource: Resource,
        monitor: &Arc<Monitor>,
    ) -> Result<(), Error> {
        if let (None, Some(destination)) = (&export.traces, self.traces) {
            let (provider, finisher) = traces(destination, resource.clone(), monitor)?;
            export.traces = Some(provider);
            export.finishers.push(finisher);
        }
        if let (None, Some(destination)) = (&export.metrics, self.metrics) {
            let interval = self.metrics_interval.unwrap_or(Self::DEFAULT_METRICS_INTERVAL);
            let (provider, finisher) =
                metrics(destination, interval, export.backend, resource, monitor)?;
            if self.metrics_interval.is_none() {
                let prompter = Prompter::start(provider.clone(), Arc::clone(monitor));
                let prompter =
                    prompter.map_err(|error| Error::new("cannot start a thread").because(error))?;
                export.sinks.push(Box::new(prompter));
            }
            export.metrics = Some(provider);
            export.finishers.push(finisher);
        }
        Ok(())
    }
}

fn traces(
    destination: Destination,
    resource: Resource,
    monitor: &Arc<Monitor>,
) -> Result<(SdkTracerProvider, Finisher), Error> {
    let capacity = env::text("OTEL_BSP_MAX_QUEUE_SIZE").and_then(|size| size.parse().ok());
    let capacity = capacity.filter(|size| *size > 0).unwrap_or(DEFAULT_QUEUE_SIZE);
    let backlog = Arc::new(Backlog {
        capacity: capacity as u64,
        spans: 0.into(),
        monitor: Arc::clone(monitor),
    });
    let link = Link::connect(destination)?;
    let delay = super::env::milliseconds("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(GATHERING);
    let config =
        BatchConfigBuilder::default().with_max_queue_size(capacity).with_scheduled_delay(delay);
    let batches = BatchSpanProcessor::builder(CountedSpans {
        link,
        resource: resource.clone(),
        backlog: Arc::clone(&backlog),
    })
    .with_batch_config(config.build())
    .build();
    let queue = LlmSpanProcessor::new(CountedQueue { batches, backlog: Arc::clone(&backlog) });
    let provider =
        SdkTracerProvider::builder().with_resource(resource).with_span_processor(queue).build();

    let report = move |_| {
        backlog.monitor.lose(Loss::Span, backlog.take(u64::MAX));
        let lost = backlog.monitor.health().lost_spans;
        (lost > 0).then(|| {
            format!("{lost} span{} not delivered", if lost == 1 { " was" } else { "s were" })
        })
    };
    let (finished, monitor) = (provider.clone(), Arc::clone(monitor));
    let deliver = Box::new(move || {
        monitor.takes_no_spans.store(true, Ordering::SeqCst);
        monitor.is_closed.store(true, Ordering::SeqCst);
        finished.shutdown_with_timeout(NO_TIMEOUT)
    });
    Ok((provider, Finisher { deliver, report: Box::new(report) }))
}

fn metrics(
    destination: Destination,
    interval: Duration,
    backend: Backend,
    resource: Resource,
    monitor: &Arc<Monitor>,
) -> Result<(SdkMeterProvider, Finisher), Error> {
    let link = Link::connect(destination)?;
    let usual =
        if backend == Backend::Datadog { Temporality::Delta } else { Temporality::Cumulative };
    let temporality = super::env::temporality().unwrap_or(usual);
    let is_behind = Arc::new(AtomicBool::new(false));
    let exporter = CountedMetrics {
        link,
        temporality,
        monitor: Arc::clone(monitor),
        is_behind: Arc::clone(&is_behind),
    };
    let provider = SdkMeterProvider::builder()
        .with_resource(resource)
        .with_reader(PeriodicReader::builder(exporter).with_interval(interval).build())
        .with_view(|_: &Instrument| {
            Stream::builder().with_cardinality_limit(MAX_SERIES).build().ok()
        })
        .build();

    let (finished, closing) = (provider.clone(), Arc::clone(monitor));
    let deliver = Box::new(move || {
        closing.is_closed.store(true, Ordering::SeqCst);
        finished.shutdown()
    });
    let monitor = Arc::clone(monitor);
    let report = move |is_finished: bool| {
        monitor.lose(Loss::MetricExport, (!is_finished).into());
        let is_lost = !is_finished || is_behind.load(Ordering::Relaxed);
        is_lost.then(|| "the last metrics were not delivered".to_owned())
    };
    Ok((provider, Finisher { deliver, report: Box::new(report) }))
}
