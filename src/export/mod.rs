//! Spans and metrics for OpenTelemetry.
//!
//! The bridge turns `tracing` spans into OpenTelemetry ones. Their attributes can only be added to
//! until they end, so the layer ends each metered span itself and the span processor rewrites it.

mod annotate;
mod backend;
mod bridge;
mod cap;
mod context;
mod metrics;
#[cfg(feature = "otlp")]
mod otlp;
mod privacy;
mod processor;
mod repair;
mod shutdown;
mod span;
mod standby;
mod variable;
mod watched;

use std::{sync::Arc, time::Duration};

use opentelemetry::{
    InstrumentationScope,
    trace::{SpanContext, TracerProvider},
};
use opentelemetry_sdk::{metrics::SdkMeterProvider, trace::SdkTracerProvider};
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

pub use backend::Backend;
pub(crate) use cap::max_value_bytes;
pub(crate) use context::child_env;
#[cfg(feature = "otlp")]
pub use otlp::{ExportFault, Otlp, Probe, Signal};
pub use processor::LlmSpanProcessor;
use shutdown::Finisher;
pub(crate) use shutdown::Shutdown;
use span::BridgedSpans;

use crate::{
    content::Content,
    layer::{self, BoxedLayer, ForMetering, SpanSink, Tree},
    model::Name,
    pipeline::{Monitor, Sink},
    plumbing::Env,
};

/// That of version 0.1.0 of the GenAI conventions.
const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/semconv-genai-dev/0.1.0-dev";

/// What the application has asked for.
#[derive(Default)]
pub(crate) struct ExportSettings {
    pub(crate) tracer_provider: Option<SdkTracerProvider>,
    pub(crate) meter_provider: Option<SdkMeterProvider>,
    pub(crate) backend: Option<Backend>,
    /// The keys of the tags that are labels of metrics.
    pub(crate) metric_tags: Vec<Name>,
    #[cfg(feature = "otlp")]
    pub(crate) otlp: Option<Otlp>,
    #[cfg(feature = "otlp")]
    pub(crate) service_name: Option<String>,
}

pub(crate) struct Export {
    spans: BridgedSpans,
    traces: Option<SdkTracerProvider>,
    remote_parent: Option<SpanContext>,
    finishers: Vec<Finisher>,
    pub(crate) sinks: Vec<Box<dyn Sink>>,
}

impl Export {
    /// A signal that cannot be exported is warned of, and the rest goes on.
    #[cfg_attr(not(feature = "otlp"), expect(unused_variables, unused_mut))]
    pub(crate) fn start(
        settings: ExportSettings,
        content: Option<Content>,
        env: Env,
        instance: u64,
        monitor: &Arc<Monitor>,
    ) -> Self {
        let mut traces = settings.tracer_provider;
        let mut metrics = settings.meter_provider;
        let backend = settings.backend.unwrap_or_default();
        let mut finishers = Vec::new();
        if let Some(provider) = traces.clone() {
            finishers.push(Finisher::flush("tracer", move || provider.force_flush()));
        }
        if let Some(provider) = metrics.clone() {
            finishers.push(Finisher::flush("meter", move || provider.force_flush()));
        }

        let mut export_sinks: Vec<Box<dyn Sink>> = Vec::new();
        #[cfg(feature = "otlp")]
        {
            let own = otlp::OwnExport {
                given: settings.otlp,
                service_name: settings.service_name,
                instance,
                env,
                monitor,
            };
            if traces.is_none()
                && let Some(started) = own.traces()
            {
                traces = Some(started.provider);
                finishers.push(started.finisher);
            }
            if metrics.is_none()
                && let Some(started) = own.metrics(backend)
            {
                metrics = Some(started.provider);
                finishers.push(started.finisher);
                export_sinks = started.sinks;
            }
        }

        let recorder =
            metrics.map(|metrics| metrics::sink(&metrics, backend, settings.metric_tags, monitor));
        Self {
            spans: BridgedSpans::new(content, backend, Arc::clone(monitor)),
            traces,
            remote_parent: context::inherited(env),
            finishers,
            // A call is measured before it prompts an export.
            sinks: recorder.into_iter().chain(export_sinks).collect(),
        }
    }

    pub(crate) fn spans(&self) -> Box<dyn SpanSink> {
        Box::new(self.spans.clone())
    }

    /// Adds the bridge, if there is to be one.
    pub(crate) fn layer<S>(
        &self,
        metering: impl Layer<S> + Send + Sync,
        tree: Arc<Tree>,
    ) -> BoxedLayer<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        let has_other_bridge = tree.other_bridge.known() == Some(true);
        let traces = match &self.traces {
            Some(traces) if !has_other_bridge => traces,
            _ => return layer::filtered(metering, ForMetering),
        };
        let tracer = context::ChildTracer {
            tracer: traces.tracer_with_scope(scope()),
            remote_parent: self.remote_parent.clone(),
        };
        bridge::behind(metering, tracer, tree, &self.spans)
    }

    pub(crate) fn into_shutdown(self, deadline: Duration) -> Shutdown {
        Shutdown::new(self.finishers, deadline)
    }
}

fn scope() -> InstrumentationScope {
    InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
        .with_version(env!("CARGO_PKG_VERSION"))
        .with_schema_url(SCHEMA_URL)
        .build()
}
