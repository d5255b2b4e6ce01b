//! The `OTEL_*` variables of the exporter.

use std::time::Duration;

use opentelemetry_sdk::metrics::Temporality;
use percent_encoding::percent_decode_str;

use super::{Destination, Protocol, Signal};
use crate::{
    export::variable,
    model::Error,
    pipeline::Monitor,
    plumbing::{Env, tls::PemFile},
};

/// The variables as they apply to one signal: its own come before the general ones.
#[derive(Clone, Copy)]
pub(super) struct Variables {
    env: Env,
    signal: Signal,
}

impl Variables {
    pub(super) fn new(env: Env, signal: Signal) -> Self {
        Self { env, signal }
    }

    pub(super) fn is_on(self) -> bool {
        if is_true(self.env.text("OTEL_SDK_DISABLED")) {
            return false;
        }
        match self.env.text(&format!("OTEL_{}_EXPORTER", self.signal_in_names())) {
            Some(list) => list.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
            None => true,
        }
    }

    /// `None` if the signal is off or has no endpoint. There is no default endpoint.
    pub(super) fn destination(self) -> Result<Option<Destination>, Error> {
        let Some(mut url) = self.setting("ENDPOINT") else { return Ok(None) };
        if !self.is_on() {
            return Ok(None);
        }
        let protocol = self.protocol()?;
        if protocol != Protocol::Http && !url.contains("://") {
            let scheme = if is_true(self.setting("INSECURE")) { "http://" } else { "https://" };
            url.insert_str(0, scheme);
        }
        // The general variable is a base for both signals' paths. A signal's own is used as it is.
        if self.name_of("ENDPOINT") == "OTEL_EXPORTER_OTLP_ENDPOINT" {
            Ok(Some(Destination::beneath(&url, self.signal, protocol)))
        } else {
            Ok(Some(Destination::at(url, self.signal, protocol)))
        }
    }

    pub(super) fn headers(self) -> Vec<(String, String)> {
        let list = self.setting("HEADERS").unwrap_or_default();
        let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (decoded(name), decoded(value))).collect()
    }

    pub(super) fn timeout(self, monitor: &Monitor) -> Option<Duration> {
        milliseconds(self.env, &self.name_of("TIMEOUT"), monitor)
            .or_else(|| milliseconds(self.env, "OTEL_EXPORTER_OTLP_TIMEOUT", monitor))
    }

    /// Every receiver must take gzip, so that stands in for any other compression too.
    pub(super) fn is_gzipped(self) -> bool {
        !self.setting("COMPRESSION").is_some_and(|name| name.eq_ignore_ascii_case("none"))
    }

    /// The file that a setting such as `CERTIFICATE` names.
    pub(super) fn file(self, setting: &str) -> Option<PemFile> {
        Some(PemFile { setting: self.name_of(setting), path: self.setting(setting)? })
    }

    fn protocol(self) -> Result<Protocol, Error> {
        let name = self.setting("PROTOCOL").map(|name| name.to_ascii_lowercase());
        let remedy = match name.as_deref() {
            // Whatever takes OTLP as JSON takes it as protobuf too.
            None | Some("http/protobuf" | "http/json" | "http") => return Ok(Protocol::Http),
            #[cfg(feature = "grpc")]
            Some("grpc") => return Ok(Protocol::Grpc),
            #[cfg(not(feature = "grpc"))]
            Some("grpc") => {
                "turn on tracing-llm's feature `grpc`, or use `http/protobuf` and the endpoint's \
                 HTTP port, usually 4318"
            }
            Some(_) => "use `http/protobuf` or `grpc`",
        };
        let variable = self.name_of("PROTOCOL");
        let name = name.unwrap_or_default();
        Err(Error::new(format!("cannot export, as {variable} is {name:?}: {remedy}")))
    }

    fn setting(self, setting: &str) -> Option<String> {
        self.env.text(&self.name_of(setting))
    }

    /// The name of the signal's own variable if that is set, else that of the general one.
    fn name_of(self, setting: &str) -> String {
        let own = format!("OTEL_EXPORTER_OTLP_{}_{setting}", self.signal_in_names());
        if self.env.text(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{setting}") }
    }

    fn signal_in_names(self) -> String {
        self.signal.as_str().to_uppercase()
    }
}

pub(super) fn temporality(env: Env, monitor: &Monitor) -> Option<Temporality> {
    let name = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
    variable::parsed(env, name, "`cumulative` or `delta`", monitor, |text| {
        match text.to_lowercase().as_str() {
            "cumulative" => Some(Temporality::Cumulative),
            "delta" | "lowmemory" => Some(Temporality::Delta),
            _ => None,
        }
    })
}

pub(super) fn milliseconds(env: Env, name: &str, monitor: &Monitor) -> Option<Duration> {
    let expected = "a whole number of milliseconds, from 1 to 4294967295";
    let count = variable::parsed(env, name, expected, monitor, parse_positive)?;
    Some(Duration::from_millis(count.into()))
}

pub(super) fn positive_number(env: Env, name: &str, monitor: &Monitor) -> Option<u32> {
    variable::parsed(env, name, "a whole number, from 1 to 4294967295", monitor, parse_positive)
}

/// The SDK reads the sampler's ratio itself, and keeps every trace if it cannot.
pub(super) fn check_sampling_ratio(env: Env, monitor: &Monitor) {
    if env.text("OTEL_TRACES_SAMPLER").is_some_and(|sampler| sampler.ends_with("traceidratio")) {
        let parse = |text: &str| text.parse::<f64>().ok();
        variable::parsed(env, "OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1", monitor, parse);
    }
}

fn parse_positive(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number| *number > 0)
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
