//! The providers that this crate runs itself.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use opentelemetry::{Key, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::AggregationTemporality as Temporality;
use opentelemetry_sdk::{
    Resource,
    trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider},
};

use super::{
    Destination, GATHERING, Otlp,
    counted::{Backlog, CountedQueue, CountedSpans},
    link::Link,
    metrics::MetricsExport,
};
use crate::{
    export::{
        Backend, Export, LlmSpanProcessor, context::INSTANCE_ID, metrics, shutdown::Finisher,
    },
    model::{Error, Name},
    pipeline::{Loss, Monitor},
    plumbing::env,
};

/// Four times the SDK's, which a burst of calls fills while one batch is on its way.
const DEFAULT_QUEUE_SIZE: usize = 8192;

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
    /// Exports each signal that has no provider of the application's.
    pub(in crate::export) fn start(
        self,
        export: &mut Export,
        resource: Resource,
        (backend, tags): (Backend, Vec<Name>),
        monitor: &Arc<Monitor>,
    ) -> Result<(), Error> {
        if let (None, Some(destination)) = (&export.traces, self.traces) {
            let (provider, finisher) = traces(destination, resource.clone(), monitor)?;
            export.traces = Some(provider);
            export.finishers.push(finisher);
        }
        if let Some(destination) = self.metrics.filter(|_| export.sinks.is_empty()) {
            let usual = if backend == Backend::Datadog {
                Temporality::Delta
            } else {
                Temporality::Cumulative
            };
            let temporality = super::env::temporality().unwrap_or(usual);
            let own = MetricsExport::new(
                Link::connect(destination)?,
                temporality,
                resource,
                Arc::clone(monitor),
            );
            let interval = self.metrics_interval.filter(|interval| !interval.is_zero());
            let prompter = own.start(interval.unwrap_or(Self::DEFAULT_METRICS_INTERVAL));
            let prompter =
                prompter.map_err(|error| Error::new("cannot start a thread").because(error))?;
            export.sinks.push(metrics::sink(Arc::clone(&own.sums), backend, tags, monitor));
            if interval.is_none() {
                export.sinks.push(Box::new(prompter));
            }
            export.finishers.push(own.finisher());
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
