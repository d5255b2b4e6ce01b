//! The builder's methods for export.

use std::collections::BTreeSet;

use opentelemetry_sdk::{metrics::SdkMeterProvider, trace::SdkTracerProvider};

use super::{Builder, env};
use crate::{
    export::{Backend, ExportSettings},
    model::{Code, Name, TAG_PREFIX},
    pipeline::{Monitor, Topic},
    plumbing::Env,
};

impl Builder {
    /// Exports spans through your own provider, whose span processor must be wrapped in an
    /// [`LlmSpanProcessor`](crate::LlmSpanProcessor). Shutdown flushes it and leaves it running.
    ///
    /// The layer then does the work of `tracing_opentelemetry`'s, unless your subscriber has that too.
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

    /// Names where spans and metrics end up, in the place of `TRACING_LLM_BACKEND`.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.export.backend = Some(backend);
        self
    }

    /// Makes the tags with these keys labels of metrics. Each combination of values is a set of labels,
    /// and only 500 sets are kept apart, so name a plan or a feature and not a tenant.
    pub fn metric_tags<'a>(mut self, keys: impl IntoIterator<Item = &'a str>) -> Self {
        self.export.metric_tags = keys.into_iter().map(Into::into).collect();
        self
    }

    /// Exports spans and metrics to this endpoint, except those that go through a provider of your own.
    #[cfg(feature = "otlp")]
    pub fn otlp(mut self, otlp: crate::export::Otlp) -> Self {
        self.export.otlp = Some(otlp);
        self
    }

    /// Names the service in records and in what is exported, unless `OTEL_SERVICE_NAME` does.
    #[cfg(feature = "otlp")]
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.export.service_name = Some(name.into());
        self
    }
}

/// Adds the backend and the metric tags that the environment names.
pub(super) fn with_variables(
    settings: ExportSettings,
    env: Env,
    monitor: &Monitor,
) -> ExportSettings {
    ExportSettings {
        backend: settings.backend.or_else(|| backend(env, monitor)),
        metric_tags: metric_tags(&settings.metric_tags, env),
        ..settings
    }
}

fn backend(env: Env, monitor: &Monitor) -> Option<Backend> {
    let name = env.text(env::BACKEND)?;
    let backend = Backend::from_code(&name.to_lowercase().replace(['_', ' '], "-"));
    if backend.is_none() {
        monitor.warn_later(Topic::Settings, env::BACKEND, || {
            let known: Vec<_> = Backend::ALL.iter().map(|backend| backend.as_str()).collect();
            let known = known.join(", ");
            format!("{} is {name:?}, which is ignored: use one of {known}", env::BACKEND)
        });
    }
    backend
}

/// The keys that were named in code and in the environment, each once.
fn metric_tags(named: &[Name], env: Env) -> Vec<Name> {
    let listed = env.text("TRACING_LLM_METRIC_TAGS").unwrap_or_default();
    let keys = named.iter().map(Name::as_str).chain(listed.split(',')).map(str::trim);
    let keys = keys.filter_map(|key| Name::non_empty(key.strip_prefix(TAG_PREFIX).unwrap_or(key)));
    Vec::from_iter(BTreeSet::from_iter(keys))
}
