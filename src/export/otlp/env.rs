//! The `OTEL_*` variables of the exporter.

use std::{fs, time::Duration};

use opentelemetry_proto::tonic::metrics::v1::AggregationTemporality as Temporality;
use percent_encoding::percent_decode_str;

use super::{Destination, Protocol, Signal};
use crate::{model::Error, plumbing::env::text};

pub(super) fn is_on(signal: Signal) -> bool {
    let names_otlp =
        |list: String| list.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
    let exporters = text(&format!("OTEL_{}_EXPORTER", signal.as_str().to_uppercase()));
    !is_true(text("OTEL_SDK_DISABLED")) && exporters.is_none_or(names_otlp)
}

pub(super) fn milliseconds(variable: &str) -> Option<Duration> {
    text(variable)?.parse().ok().filter(|count| *count > 0).map(Duration::from_millis)
}

/// `None` if the signal is off or has no endpoint. There is no default endpoint.
pub(super) fn destination(signal: Signal) -> Result<Option<Destination>, Error> {
    let variable = |setting| variable(signal, setting);
    let endpoint = variable("ENDPOINT");
    let Some(mut url) = text(&endpoint).filter(|_| is_on(signal)) else { return Ok(None) };
    let protocol = protocol(&variable("PROTOCOL"))?;
    if protocol != Protocol::Http && !url.contains("://") {
        url.insert_str(
            0,
            if is_true(text(&variable("INSECURE"))) { "http://" } else { "https://" },
        );
    }

    let mut destination = match endpoint != "OTEL_EXPORTER_OTLP_ENDPOINT" {
        true => Destination::at(url, signal, protocol),
        false => Destination::beneath(&url, signal, protocol),
    };
    destination.timeout = milliseconds(&variable("TIMEOUT")).unwrap_or(destination.timeout);
    destination.authorities = file(&variable("CERTIFICATE"))?;
    destination.identity =
        match (file(&variable("CLIENT_CERTIFICATE"))?, file(&variable("CLIENT_KEY"))?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => {
                return Err(
                    destination.error("a client certificate needs both its variable and its key's")
                );
            }
        };
    Ok(Some(destination))
}

pub(super) fn headers(signal: Signal) -> Vec<(String, String)> {
    let list = text(&variable(signal, "HEADERS")).unwrap_or_default();
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (decoded(name), decoded(value))).collect()
}

pub(super) fn is_gzipped(signal: Signal) -> bool {
    text(&variable(signal, "COMPRESSION")).is_some_and(|name| name.eq_ignore_ascii_case("gzip"))
}

pub(super) fn temporality() -> Option<Temporality> {
    match text("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE")?.to_lowercase().as_str() {
        "cumulative" => Some(Temporality::Cumulative),
        "delta" | "lowmemory" => Some(Temporality::Delta),
        _ => None,
    }
}

/// The name of the signal's own variable if that is set, else that of the general one.
fn variable(signal: Signal, setting: &str) -> String {
    match format!("OTEL_EXPORTER_OTLP_{}_{setting}", signal.as_str().to_uppercase()) {
        own if text(&own).is_some() => own,
        _ => format!("OTEL_EXPORTER_OTLP_{setting}"),
    }
}

fn protocol(variable: &str) -> Result<Protocol, Error> {
    match text(variable).map(|name| name.to_ascii_lowercase()).as_deref() {
        // Whatever takes OTLP as JSON takes it as protobuf too.
        None | Some("http/protobuf" | "http/json" | "http") => Ok(Protocol::Http),
        #[cfg(feature = "grpc")]
        Some("grpc") => Ok(Protocol::Grpc),
        #[cfg(not(feature = "grpc"))]
        Some("grpc") => Err(Error::new(format!(
            "{variable} is `grpc`, but tracing-llm was built without its `grpc` feature: turn that \
             on, or use `http/protobuf` and the endpoint's HTTP port, usually 4318"
        ))),
        Some(other) => {
            Err(Error::new(format!("{variable} is {other:?}: use `http/protobuf` or `grpc`")))
        }
    }
}

fn file(variable: &str) -> Result<Option<Vec<u8>>, Error> {
    let read = |path: String| {
        fs::read(&path).map_err(|error| {
            Error::new(format!("cannot read {path}, which {variable} names")).because(error)
        })
    };
    text(variable).map(read).transpose()
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
