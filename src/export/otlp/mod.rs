//! Export over OTLP, with every failure explained and every loss counted.
//!
//! The SDK gathers spans and metrics, and `opentelemetry-otlp` makes requests of them. It hands
//! those to an `HttpClient` of ours, because its own client does not pass on a receiver's answer,
//! drops a request when told to wait, and would choose rustls's crypto provider for the application.
//!
//! ```text
//! spans or metrics ─ opentelemetry-otlp ─ request ─ retry ─ link ─ http or grpc ─ connection
//! ```

mod connection;
mod connector;
mod destination;
mod env;
mod fault;
mod fork;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
mod link;
mod metrics;
mod probe;
mod request;
mod retry;
mod spans;
mod start;

use std::time::Duration;

use destination::{Destination, Protocol};
use env::Variables;
pub use fault::ExportFault;
pub use probe::Probe;
pub(super) use start::OwnExport;

use crate::{model::Error, plumbing::Env};

/// How long calls are gathered before they are sent: short enough that they arrive within a second.
const GATHERING: Duration = Duration::from_millis(500);

const USER_AGENT: &str = concat!("tracing-llm/", env!("CARGO_PKG_VERSION"));

/// Where spans and metrics are sent.
///
/// ```
/// let otlp = tracing_llm::Otlp::http("https://otlp.example.com").header("authorization", "Bearer TOKEN");
/// let builder = tracing_llm::builder().otlp(otlp);
/// ```
///
/// OpenTelemetry's own variables set what is not set here, such as certificates, compression and
/// sampling, unless the builder is told to [ignore them](crate::Builder::ignore_env).
#[derive(Clone, Debug)]
#[must_use = "nothing is exported until this is given to the builder"]
pub struct Otlp {
    traces: Option<Destination>,
    metrics: Option<Destination>,
    /// `None` leaves it to the default, which also sends them soon after each call.
    metrics_interval: Option<Duration>,
}

codes! {
    /// One of the two kinds of data that are exported.
    #[non_exhaustive]
    pub enum Signal {
        /// Spans.
        Traces = "traces",
        /// Counters and histograms.
        Metrics = "metrics",
    }
}

impl Otlp {
    /// How often metrics go out unless [told](Self::metrics_interval): every 60 seconds. A call has
    /// them sent sooner: within a second while an export is small.
    pub const DEFAULT_METRICS_INTERVAL: Duration = Duration::from_secs(60);

    /// How long one try at a request may take unless [told](Self::timeout): 10 seconds.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

    /// OTLP over HTTP, to `/v1/traces` and `/v1/metrics` beneath a URL such as `http://localhost:4318`.
    pub fn http(base_url: &str) -> Self {
        Self::to(|signal| Destination::beneath(base_url, signal, Protocol::Http))
    }

    /// OTLP over gRPC, to a URL such as `http://localhost:4317`.
    #[cfg(feature = "grpc")]
    pub fn grpc(url: &str) -> Self {
        Self::to(|signal| Destination::beneath(url, signal, Protocol::Grpc))
    }

    /// What the `OTEL_*` variables say: `None` if they name no endpoint, or turn export off.
    ///
    /// # Errors
    ///
    /// If one names a protocol that this build lacks.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let destination = |signal| Variables::new(Env::Process, signal).destination();
        let traces = destination(Signal::Traces)?;
        let metrics = destination(Signal::Metrics)?;
        if traces.is_none() && metrics.is_none() {
            return Ok(None);
        }
        Ok(Some(Self { traces, metrics, metrics_interval: None }))
    }

    /// Adds a header to each request. Its value is never printed.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.each(|destination| destination.headers.push((name.to_owned(), value.to_owned())))
    }

    /// Sets how long one try at a request may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.each(|destination| destination.timeout = Some(timeout))
    }

    /// Sets how often metrics go out. A call then no longer has them sent sooner.
    pub fn metrics_interval(self, metrics_interval: Duration) -> Self {
        Self { metrics_interval: Some(metrics_interval), ..self }
    }

    fn destination(&self, signal: Signal) -> Option<&Destination> {
        match signal {
            Signal::Traces => self.traces.as_ref(),
            Signal::Metrics => self.metrics.as_ref(),
        }
    }

    fn to(destination: impl Fn(Signal) -> Destination) -> Self {
        Self {
            traces: Some(destination(Signal::Traces)),
            metrics: Some(destination(Signal::Metrics)),
            metrics_interval: None,
        }
    }

    fn each(mut self, change: impl Fn(&mut Destination)) -> Self {
        for destination in self.traces.iter_mut().chain(&mut self.metrics) {
            change(destination);
        }
        self
    }
}
