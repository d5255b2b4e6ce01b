//! Decides where each signal goes, and starts its export.

use std::{sync::Arc, time::Duration};

use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::{Resource, metrics::Temporality, resource::TelemetryResourceDetector};

use super::{
    Otlp, Signal, Variables, env,
    link::Link,
    metrics::{self, MetricExport},
    retry::Sender,
    spans::{self, SpanExport},
};
use crate::{
    export::{Backend, context::INSTANCE_ID},
    model::Error,
    pipeline::{Monitor, Topic},
    plumbing::{Env, catch_panic},
};

const SERVICE_NAME: &str = "service.name";

/// What our own export is started from. Each signal's method gives `None` if that signal goes
/// nowhere, or if a setting is wrong, which is then warned of.
pub(in crate::export) struct OwnExport<'a> {
    /// The endpoint that was named in code.
    pub(in crate::export) given: Option<Otlp>,
    pub(in crate::export) service_name: Option<String>,
    pub(in crate::export) instance: u64,
    pub(in crate::export) env: Env,
    pub(in crate::export) monitor: &'a Arc<Monitor>,
}

impl OwnExport<'_> {
    pub(in crate::export) fn traces(&self) -> Option<SpanExport> {
        self.start(Signal::Traces, |sender| spans::start(sender, self.resource(), self.env))
    }

    pub(in crate::export) fn metrics(&self, backend: Backend) -> Option<MetricExport> {
        self.start(Signal::Metrics, |sender| {
            metrics::start(
                sender,
                self.resource(),
                self.temporality(backend),
                self.metrics_interval(),
            )
        })
    }

    fn temporality(&self, backend: Backend) -> Temporality {
        env::temporality(self.env, self.monitor).unwrap_or(match backend {
            Backend::Datadog => Temporality::Delta,
            _ => Temporality::Cumulative,
        })
    }

    /// `None` if neither the code nor the environment sets one.
    fn metrics_interval(&self) -> Option<Duration> {
        match self.given.as_ref().and_then(|otlp| otlp.metrics_interval) {
            Some(interval) if !interval.is_zero() => Some(interval),
            _ => env::milliseconds(self.env, "OTEL_METRIC_EXPORT_INTERVAL", self.monitor),
        }
    }

    fn start<T>(
        &self,
        signal: Signal,
        start: impl FnOnce(Sender) -> Result<T, Error>,
    ) -> Option<T> {
        match self.try_start(signal, start) {
            Ok(started) => started,
            Err(error) => {
                let cause = error.to_string();
                self.monitor.warn_later(Topic::Export, &cause, || {
                    format!("{cause}. The reader and the ledger are unaffected")
                });
                None
            }
        }
    }

    fn try_start<T>(
        &self,
        signal: Signal,
        start: impl FnOnce(Sender) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let Some(link) = self.link(signal)? else { return Ok(None) };
        // The SDK panics if the system refuses it a thread.
        match catch_panic(|| start(Sender::new(link, Arc::clone(self.monitor)))) {
            Some(started) => started.map(Some),
            None => Err(Error::new("cannot start a thread for export")),
        }
    }

    /// Uses the endpoint that was set in code, else the environment's. The environment can turn off either.
    fn link(&self, signal: Signal) -> Result<Option<Link>, Error> {
        let variables = Variables::new(self.env, signal);
        let destination = match &self.given {
            Some(otlp) if variables.is_on() => otlp.destination(signal).cloned(),
            Some(_) => None,
            None => variables.destination()?,
        };
        destination.map(|destination| Link::new(destination, self.env, self.monitor)).transpose()
    }

    fn resource(&self) -> Resource {
        let builder = || match self.env {
            Env::Process => Resource::builder(),
            Env::Ignored => Resource::builder_empty()
                .with_detector(Box::new(TelemetryResourceDetector))
                .with_service_name("unknown_service"),
        };
        let detected = builder().build();
        let get = |key| detected.get(&Key::from_static_str(key));

        let mut resource = builder();
        let is_unnamed =
            get(SERVICE_NAME).is_none_or(|it| it.as_str().starts_with("unknown_service"));
        if is_unnamed && let Some(name) = self.service_name.clone() {
            resource = resource.with_service_name(name);
        }
        if get(INSTANCE_ID).is_none() {
            let instance = format!("{:016x}", self.instance);
            resource = resource.with_attribute(KeyValue::new(INSTANCE_ID, instance));
        }
        resource.build()
    }
}
