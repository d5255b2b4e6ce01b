//! Spans and metrics for OpenTelemetry.
//!
//! The bridge turns `tracing` spans into OpenTelemetry ones. Their attributes can only be added to
//! until they end, so the layer ends each metered span itself and the span processor rewrites it.

mod annotate;
mod bridge;
mod context;
mod keys;
mod metrics;
#[cfg(feature = "otlp")]
mod otlp;
mod privacy;
mod processor;
mod repair;
mod shutdown;
mod span;

use std::{sync::Arc, time::Duration};

use opentelemetry::{
    InstrumentationScope,
    metrics::MeterProvider,
    trace::{SpanContext, TracerProvider},
};
use opentelemetry_sdk::{metrics::SdkMeterProvider, trace::SdkTracerProvider};
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

pub(crate) use context::child_env;
#[cfg(feature = "otlp")]
pub use otlp::{ExportFault, Otlp, Probe, Signal};
pub use processor::LlmSpanProcessor;
use shutdown::Finisher;
pub(crate) use shutdown::Shutdown;
pub(crate) use span::BridgedSpans;

use crate::{
    layer::{self, BoxedLayer, InContext},
    model::{Error, Name},
    pipeline::{Monitor, Sink},
};

/// What the application has asked for.
#[derive(Default)]
pub(crate) struct ExportSettings {
    pub(crate) tracer_provider: Option<SdkTracerProvider>,
    pub(crate) meter_provider: Option<SdkMeterProvider>,
    /// The keys of the tags that are labels of metrics.
    pub(crate) metric_tags: Vec<Name>,
    #[cfg(feature = "otlp")]
    pub(crate) otlp: Option<Otlp>,
    #[cfg(feature = "otlp")]
    pub(crate) service_name: Option<String>,
}

pub(crate) struct Export {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    remote_parent: Option<SpanContext>,
    finishers: Vec<Finisher>,
    /// Has our own metrics sent soon after each call.
    prompter: Option<Box<dyn Sink>>,
}

impl Export {
    #[cfg_attr(not(feature = "otlp"), expect(unused_variables, unused_mut))]
    pub(crate) fn start(
        settings: ExportSettings,
        reads_env: bool,
        instance: u64,
        monitor: &Arc<Monitor>,
    ) -> Result<Self, Error> {
        let (traces, metrics) = (settings.tracer_provider, settings.meter_provider);
        let flush_traces =
            traces.clone().map(|traces| Finisher::flush("tracer", move || traces.force_flush()));
        let flush_metrics =
            metrics.clone().map(|metrics| Finisher::flush("meter", move || metrics.force_flush()));
        let mut export = Self {
            traces,
            metrics,
            remote_parent: reads_env.then(context::inherited).flatten(),
            finishers: flush_traces.into_iter().chain(flush_metrics).collect(),
            prompter: None,
        };
        #[cfg(feature = "otlp")]
        if let Some(otlp) = Otlp::choose(settings.otlp, reads_env)? {
            otlp.start(&mut export, otlp::resource(settings.service_name, instance), monitor)?;
        }
        Ok(export)
    }

    pub(crate) fn sinks(&mut self, tags: Vec<Name>, monitor: &Monitor) -> Vec<Box<dyn Sink>> {
        let meter = self.metrics.as_ref().map(|metrics| metrics.meter_with_scope(scope()));
        let metrics =
            meter.map(|meter| Box::new(metrics::Metrics::new(&meter, tags, monitor)) as _);
        metrics.into_iter().chain(self.prompter.take()).collect()
    }

    /// Puts the bridge, if there is to be one, behind `metering`, which must see a span close first.
    pub(crate) fn layer<S>(&self, metering: impl Layer<S> + Send + Sync) -> BoxedLayer<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        let Some(traces) = &self.traces else {
            return layer::filtered(metering, InContext);
        };
        let tracer = context::ChildTracer {
            tracer: traces.tracer_with_scope(scope()),
            remote_parent: self.remote_parent.clone(),
        };
        bridge::behind(metering, tracer)
    }

    pub(crate) fn into_shutdown(self, deadline: Duration) -> Shutdown {
        Shutdown::new(self.finishers, deadline)
    }
}

fn scope() -> InstrumentationScope {
    InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
        .with_version(env!("CARGO_PKG_VERSION"))
        .build()
}
