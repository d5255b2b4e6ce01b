//! The builder's methods for export.

use opentelemetry_sdk::{metrics::SdkMeterProvider, trace::SdkTracerProvider};

use super::Builder;

impl Builder {
    /// Exports spans through your own provider, whose span processor must be wrapped in an
    /// [`LlmSpanProcessor`](crate::LlmSpanProcessor). Shutdown flushes it and leaves it running.
    ///
    /// The layer then does the work of `tracing_opentelemetry`'s, so do not add that as well. To keep
    /// yours instead, leave this method out and add yours after this crate's layer.
    pub fn tracer_provider(mut self, provider: &SdkTracerProvider) -> Self {
        self.export.tracer_provider = Some(provider.clone());
        self
    }

    /// Records metrics through your own provider. Shutdown flushes it and leaves it running.
    ///
    /// For exact sums, keep its temporality cumulative and give each process its own
    /// `service.instance.id`.
    pub fn meter_provider(mut self, provider: &SdkMeterProvider) -> Self {
        self.export.meter_provider = Some(provider.clone());
        self
    }

    /// Exports to this endpoint, each signal that has no provider of your own.
    #[cfg(feature = "otlp")]
    pub fn otlp(mut self, otlp: crate::export::Otlp) -> Self {
        self.export.otlp = Some(otlp);
        self
    }

    /// Names the service in what is exported, unless `OTEL_SERVICE_NAME` does.
    #[cfg(feature = "otlp")]
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.export.service_name = Some(name.into());
        self
    }
}
