//! Spans and metrics for OpenTelemetry.
//!
//! The bridge turns `tracing` spans into OpenTelemetry ones. Their attributes can only be added to
//! until they end, so the layer ends each metered span itself and the span processor rewrites it.

mod annotate;
mod bridge;
mod context;
mod metrics;
#[cfg(feature = "otlp")]
mod otlp;
mod privacy;
mod processor;
mod repair;
mod settings;
mod span;

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use opentelemetry::{
    InstrumentationScope,
    metrics::MeterProvider,
    trace::{SpanContext, TracerProvider},
};
use opentelemetry_sdk::{
    error::OTelSdkResult, metrics::SdkMeterProvider, trace::SdkTracerProvider,
};
use tracing::Subscriber;
use tracing_subscriber::registry::LookupSpan;

pub(crate) use context::child_env;
#[cfg(feature = "otlp")]
pub use otlp::{ExportFault, Otlp, Probe, Signal};
pub use processor::LlmSpanProcessor;
pub(crate) use settings::Settings;
pub(crate) use span::ExportedSpan;

use crate::{
    layer::{BoxedLayer, MeteringLayer},
    meter::{Sink, Vitals},
    model::Error,
};

pub(crate) struct Export {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    remote_parent: Option<SpanContext>,
    finishers: Vec<Finisher>,
}

/// The last thing to do with one provider.
struct Finisher {
    /// Can block for any length of time.
    deliver: Box<dyn FnOnce() -> OTelSdkResult + Send>,
    /// Counts what was lost, and says so, given whether `deliver` succeeded by the deadline.
    report: Box<dyn FnOnce(bool) -> Option<String> + Send>,
}

impl Export {
    #[cfg_attr(not(feature = "otlp"), expect(unused_variables, unused_mut))]
    pub(crate) fn start(
        settings: Settings,
        reads_env: bool,
        instance: u64,
        vitals: &Arc<Vitals>,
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
        };
        #[cfg(feature = "otlp")]
        if let Some(otlp) = Otlp::choose(settings.otlp, reads_env)? {
            otlp.start(&mut export, otlp::resource(settings.service_name, instance), vitals)?;
        }
        Ok(export)
    }

    pub(crate) fn sink(&self, vitals: &Vitals) -> Option<Box<dyn Sink>> {
        let meter = self.metrics.as_ref()?.meter_with_scope(scope());
        Some(Box::new(metrics::Metrics::new(&meter, vitals)))
    }

    /// Puts the bridge, if there is to be one, behind `metering`, which must see a span close first.
    pub(crate) fn layer<S>(&self, metering: MeteringLayer) -> BoxedLayer<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        let Some(traces) = &self.traces else { return metering.alone() };
        let tracer = context::ChildTracer {
            tracer: traces.tracer_with_scope(scope()),
            remote_parent: self.remote_parent.clone(),
        };
        bridge::behind(metering, tracer)
    }

    /// The SDK's own time limits add up, and some are ignored. So each provider is finished on a
    /// thread that can be left behind.
    pub(crate) fn shutdown(self, deadline: Duration, vitals: &Vitals) {
        let started = Instant::now();
        let spawn = |Finisher { deliver, report }| {
            let (sender, delivered) = mpsc::channel();
            let thread = thread::Builder::new().name("tracing-llm-shutdown".to_owned());
            let _ = thread.spawn(move || sender.send(deliver().is_ok()).is_ok());
            (delivered, report)
        };
        let running: Vec<_> = self.finishers.into_iter().map(spawn).collect();
        let losses = running.into_iter().filter_map(|(delivered, report)| {
            report(delivered.recv_timeout(deadline.saturating_sub(started.elapsed())) == Ok(true))
        });
        let losses: Vec<_> = losses.collect();
        if !losses.is_empty() {
            let losses = losses.join("; ");
            vitals.warn_once("shutdown", || {
                format!("export ended, within {deadline:?}, with losses: {losses}. The reader and the ledger are unaffected")
            });
        }
    }
}

impl Finisher {
    /// The application's own provider is not ours to shut down.
    fn flush(kind: &'static str, flush: impl FnOnce() -> OTelSdkResult + Send + 'static) -> Self {
        use opentelemetry_sdk::error::OTelSdkError::AlreadyShutdown;

        let report =
            move |flushed: bool| (!flushed).then(|| format!("your {kind} provider did not flush"));
        let deliver = || {
            flush()
                .or_else(|error| if matches!(error, AlreadyShutdown) { Ok(()) } else { Err(error) })
        };
        Self { deliver: Box::new(deliver), report: Box::new(report) }
    }
}

fn scope() -> InstrumentationScope {
    InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
        .with_version(env!("CARGO_PKG_VERSION"))
        .build()
}
