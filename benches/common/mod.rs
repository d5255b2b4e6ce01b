//! Two subscribers that export to nowhere: one with the layer, one with the usual bridge alone.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod calls;
pub mod streams;

use std::{net::TcpListener, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    metrics::{SdkMeterProvider, Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
    trace::{BatchSpanProcessor, SdkTracerProvider, SpanData, SpanExporter},
};
use tracing::{Dispatch, Subscriber, level_filters::LevelFilter};
use tracing_llm::{Builder, LlmSpanProcessor, Otlp, Reader, Telemetry};
use tracing_subscriber::{Layer, Registry, layer::SubscriberExt, registry, registry::LookupSpan};

pub struct Pipeline {
    pub dispatch: Dispatch,
    pub traces: SdkTracerProvider,
}

impl Pipeline {
    pub fn with_layer() -> Self {
        let (pipeline, telemetry) =
            Self::built_by(tracing_llm::builder().meter_provider(&meters()));
        std::mem::forget(telemetry);
        pipeline
    }

    /// Metrics go to our own export, as under `init()`. Like the baseline's, they are not sent during a run.
    pub fn with_own_metrics(builder: Builder) -> (Self, Reader) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let otlp = Otlp::http(&format!("http://{}", listener.local_addr().unwrap()));
        let (pipeline, telemetry) =
            Self::built_by(builder.otlp(otlp.metrics_interval(Duration::MAX)));
        let reader = telemetry.reader();
        std::mem::forget((listener, telemetry));
        (pipeline, reader)
    }

    pub fn built_by(builder: Builder) -> (Self, Telemetry) {
        let traces = processed_traces();
        let (layer, telemetry) = builder.ignore_env().tracer_provider(&traces).build().unwrap();
        (Self { dispatch: registry().with(layer).into(), traces }, telemetry)
    }

    /// The global subscriber of `init()`.
    pub fn installed() -> Self {
        let traces = processed_traces();
        std::mem::forget(
            tracing_llm::builder().ignore_env().tracer_provider(&traces).init().unwrap(),
        );
        Self { dispatch: tracing::dispatcher::get_default(Dispatch::clone), traces }
    }

    pub fn by_hand() -> Self {
        let traces = SdkTracerProvider::builder().with_batch_exporter(Nowhere).build();
        Self { dispatch: registry().with(bridge(&traces)).into(), traces }
    }

    pub fn by_hand_with(log: impl Layer<Registry> + Send + Sync) -> Self {
        let traces = SdkTracerProvider::builder().with_batch_exporter(Nowhere).build();
        Self { dispatch: registry().with(log).with(bridge(&traces)).into(), traces }
    }

    /// Does `work` with 500 numbers, then waits until the export thread has dealt with its spans.
    pub fn batch(&self, work: impl FnMut(usize)) {
        tracing::dispatcher::with_default(&self.dispatch, || (0..500).for_each(work));
        self.traces.force_flush().unwrap();
    }
}

/// With its optional attributes off, as the layer has them.
fn bridge<S: Subscriber + for<'a> LookupSpan<'a>>(
    traces: &SdkTracerProvider,
) -> impl Layer<S> + use<S> {
    tracing_opentelemetry::layer()
        .with_tracer(traces.tracer("by-hand"))
        .with_location(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(LevelFilter::INFO)
}

fn processed_traces() -> SdkTracerProvider {
    let processor = LlmSpanProcessor::new(BatchSpanProcessor::builder(Nowhere).build());
    SdkTracerProvider::builder().with_span_processor(processor).build()
}

pub fn meters() -> SdkMeterProvider {
    SdkMeterProvider::builder().with_periodic_exporter(Nowhere).build()
}

#[derive(Debug)]
struct Nowhere;

impl SpanExporter for Nowhere {
    async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
        Ok(())
    }
}

impl PushMetricExporter for Nowhere {
    async fn export(&self, _: &ResourceMetrics) -> OTelSdkResult {
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        Temporality::Cumulative
    }
}
