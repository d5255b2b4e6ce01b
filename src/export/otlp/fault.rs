//! Why an export failed, and what mends it.

use std::{error::Error, fmt, iter, time::Duration};

use super::{Destination, Protocol, Signal};
use crate::plumbing::tls::SetupError;

/// Why an endpoint did not take an export.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ExportFault {
    /// What happened.
    pub cause: String,
    /// What to do about it.
    pub mend: String,
    /// The endpoint answers, but has no place for this signal. Jaeger has none for metrics.
    pub is_unsupported: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Failure {
    Refused,
    UnknownHost,
    TimedOut,
    /// rustls has no crypto provider.
    NoProvider,
    /// No authority that we trust has signed the server's certificate.
    Untrusted,
    /// The server's certificate is for another name.
    OtherName,
    /// The server's certificate has expired, or is not yet valid.
    Expired,
    /// The server refused our certificate, or wanted one.
    ClientCertificate,
    /// We spoke TLS and the port does not.
    NotTls,
    /// The port speaks something else: the other protocol, or TLS.
    OtherProtocol,
    /// The answer was HTML, so the port is that of a web site.
    WebPage,
    Unauthorized(&'static str),
    /// It has no place for this signal, as this status says.
    Unsupported(&'static str),
    /// The request is past a limit of the receiver's, as this status says.
    TooMuch(&'static str),
    Status(u16),
    #[cfg(feature = "grpc")]
    Code(tonic::Code),
    /// It took the request, and said that it had dropped some of the data.
    Rejected(u64),
    Other(String),
}

const NOT_ALLOWED: &str = "405 Method Not Allowed";

/// A request that was not taken, or not whole.
#[derive(Clone, Debug)]
pub(super) struct Rejection {
    pub(super) failure: Failure,
    /// In the receiver's own words, if it has any.
    pub(super) explanation: String,
    pub(super) retry: Retry,
}

/// When OTLP lets a request be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    Never,
    Soon,
    After(Duration),
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        Self { failure, explanation: String::new(), retry: Retry::Never }
    }
}

impl Rejection {
    /// For a request that failed before any answer came.
    pub(super) fn of_transport(error: &(dyn Error + 'static)) -> Self {
        let failure = match error.downcast_ref() {
            Some(SetupError::NoProvider) => Failure::NoProvider,
            Some(unusable) => return Failure::Other(unusable.to_string()).into(),
            None => {
                let causes = iter::successors(Some(error), |cause| (*cause).source());
                let causes: Vec<_> = causes.map(ToString::to_string).collect();
                Failure::of_message(&causes.join(": "))
            }
        };
        Self { retry: Retry::Soon, ..failure.into() }
    }

    /// Whether sending the same request again is useless or harmful: the request itself is at
    /// fault, or some of it may have been taken already.
    pub(super) fn resending_cannot_help(&self) -> bool {
        match self.failure {
            Failure::Rejected(_) | Failure::WebPage | Failure::Status(400 | 422) => true,
            Failure::TooMuch(_) => self.retry == Retry::Never,
            #[cfg(feature = "grpc")]
            Failure::Code(tonic::Code::InvalidArgument) => true,
            _ => false,
        }
    }

    pub(super) fn explain(&self, destination: &Destination) -> ExportFault {
        let mut fault = self.failure.explain(destination);
        let words = one_line(&destination.without_credentials(&self.explanation));
        if !words.is_empty() {
            fault.cause = format!("{} (it said: {words})", fault.cause);
        }
        fault
    }
}

fn one_line(text: &str) -> String {
    let words = text.split(|it: char| it.is_control() || it == ' ').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").chars().take(300).collect()
}

impl Failure {
    pub(super) fn of_status(status: u16) -> Self {
        match status {
            401 => Self::Unauthorized("401 Unauthorized"),
            403 => Self::Unauthorized("403 Forbidden"),
            404 => Self::Unsupported("404 Not Found"),
            405 => Self::Unsupported(NOT_ALLOWED),
            413 => Self::TooMuch("413 Content Too Large"),
            415 | 505 => Self::OtherProtocol,
            status => Self::Status(status),
        }
    }

    /// Goes by the error's text, because the transports keep their error types private.
    fn of_message(message: &str) -> Self {
        let lowercase = message.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| lowercase.contains(word));
        if has(&["connection refused", "actively refused"]) {
            Self::Refused
        } else if has(&["dns error"]) {
            Self::UnknownHost
        } else if has(&["timed out", "timeout expired"]) {
            Self::TimedOut
        } else if has(&["alert: certificate", "alert: badcertificate", "alert: unknownca"]) {
            Self::ClientCertificate
        } else if has(&["not valid for name", "notvalidforname"]) {
            Self::OtherName
        } else if has(&["certificate"]) && has(&["expired", "not valid yet", "notvalidyet"]) {
            Self::Expired
        } else if has(&["certificate"]) {
            Self::Untrusted
        } else if has(&["corrupt message", "invalidcontenttype", "handshake eof"]) {
            Self::NotTls
        } else if has(&[
            "invalid http",
            "unexpected message",
            "operation was canceled",
            "h2 protocol",
            "http2 error",
            "connection closed",
            "channel closed",
            "connection reset",
            "broken pipe",
        ]) {
            Self::OtherProtocol
        } else {
            Self::Other(one_line(message))
        }
    }

    fn explain(&self, destination: &Destination) -> ExportFault {
        const PORTS: &str = "OTLP is usually on port 4318 over HTTP, and on 4317 over gRPC \
                             (OTEL_EXPORTER_OTLP_PROTOCOL=grpc)";
        let is_http = destination.protocol == Protocol::Http;
        let (cause, mend) = match self {
            Self::Refused => (
                "the connection was refused, so nothing listens on that port".to_owned(),
                format!("Start the collector, or correct the port: {PORTS}"),
            ),
            Self::UnknownHost => (
                "the host's name does not resolve".to_owned(),
                "Correct the host in OTEL_EXPORTER_OTLP_ENDPOINT".to_owned(),
            ),
            Self::TimedOut => (
                format!("there was no answer within the timeout of {:?}", destination.timeout()),
                "Check that the collector is healthy and that no firewall drops the traffic, or raise \
                 OTEL_EXPORTER_OTLP_TIMEOUT (in milliseconds)"
                    .to_owned(),
            ),
            Self::NoProvider => (SetupError::NO_PROVIDER.to_owned(), SetupError::INSTALL_A_PROVIDER.to_owned()),
            Self::Untrusted => (
                "TLS failed: the server's certificate is not trusted".to_owned(),
                "Name the PEM file of the authority that signed it in OTEL_EXPORTER_OTLP_CERTIFICATE".to_owned(),
            ),
            Self::OtherName => (
                "TLS failed: the server's certificate is for another name".to_owned(),
                "Write the endpoint's host as the certificate has it".to_owned(),
            ),
            Self::Expired => (
                "TLS failed: the server's certificate has expired, or is not yet valid".to_owned(),
                "Renew it, or correct this machine's clock".to_owned(),
            ),
            Self::ClientCertificate => (
                "TLS failed: the server wants a client certificate that it trusts".to_owned(),
                "Name yours in OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE, and its key in OTEL_EXPORTER_OTLP_CLIENT_KEY"
                    .to_owned(),
            ),
            Self::NotTls => (
                "TLS failed: the port does not speak it".to_owned(),
                "Write http:// instead of https://".to_owned(),
            ),
            Self::OtherProtocol => (
                format!("the port speaks another protocol than OTLP over {}", if is_http { "HTTP" } else { "gRPC" }),
                match destination.uses_tls() {
                    // A server that refuses us may hang up before its reason arrives.
                    true => format!("{PORTS}. If it wants a client certificate, set OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE"),
                    false => format!("{PORTS}. If the port expects TLS, write https://"),
                },
            ),
            Self::WebPage => (
                "the answer came from a web site, not from an OTLP receiver".to_owned(),
                format!("Use the receiver's port, not that of Jaeger's or Grafana's pages: {PORTS}"),
            ),
            Self::Unauthorized(status) => (
                format!("the answer was {status}"),
                "Set the backend's key in OTEL_EXPORTER_OTLP_HEADERS, as in `authorization=Bearer%20KEY`".to_owned(),
            ),
            Self::Unsupported(status) if destination.signal == Signal::Metrics => (
                format!("the answer was {status}: it takes no metrics, as is usual for Jaeger and other stores of traces"),
                "Traces are sent all the same. For metrics and the dashboard, export to a collector; \
                 or set OTEL_METRICS_EXPORTER=none"
                    .to_owned(),
            ),
            // A port that serves OTLP over HTTP answers a gRPC request with 404.
            Self::Unsupported(status) if !is_http => (
                format!("the answer was {status}, so the port takes no traces over gRPC"),
                format!("Check the port: {PORTS}"),
            ),
            Self::Unsupported(NOT_ALLOWED) => return Self::WebPage.explain(destination),
            Self::Unsupported(status) => (
                format!("the answer was {status}"),
                "Check the port and the path: /v1/traces is added to OTEL_EXPORTER_OTLP_ENDPOINT, while \
                 OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is used as it is"
                    .to_owned(),
            ),
            Self::TooMuch(status) => (
                format!("the answer was {status}, so the export is past a limit of the receiver's"),
                "Raise its limit on a request's size (a collector's max_recv_msg_size_mib or \
                 max_request_body_size). For spans, a lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE also helps"
                    .to_owned(),
            ),
            Self::Status(status @ 300..400) => (
                format!("the answer was a redirect ({status}), which is not followed"),
                "Set the endpoint to the receiver's final address".to_owned(),
            ),
            Self::Status(status) => (format!("the answer had the status {status}"), "See the receiver's log".to_owned()),
            #[cfg(feature = "grpc")]
            Self::Code(code) => (format!("the answer was {code:?}"), "See the receiver's log".to_owned()),
            Self::Rejected(count) => (format!("it rejected {count} items"), "See the receiver's log".to_owned()),
            Self::Other(message) => (message.clone(), format!("Check the endpoint: {PORTS}")),
        };
        ExportFault { cause, mend, is_unsupported: matches!(self, Self::Unsupported(_)) }
    }
}

impl fmt::Display for ExportFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.cause, self.mend)
    }
}
