//! Export over OTLP, with every failure explained and every loss counted.

mod counted;
mod destination;
mod env;
mod fault;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
mod link;
mod metrics;
mod probe;
mod providers;
mod request;
mod sums;

use std::time::Duration;

use destination::{Destination, Protocol};
pub use fault::ExportFault;
pub use probe::Probe;
pub(super) use providers::resource;

use crate::model::Error;

/// How long calls are gathered before they are sent. With the sending, that is under a second.
const GATHERING: Duration = Duration::from_millis(500);

const USER_AGENT: &str = concat!("tracing-llm/", env!("CARGO_PKG_VERSION"));

/// Where spans and metrics are sent.
///
/// ```
/// let otlp = tracing_llm::Otlp::http("https://otlp.example.com").header("authorization", "Bearer TOKEN");
/// let builder = tracing_llm::builder().otlp(otlp);
/// ```
///
/// OpenTelemetry's own variables for headers, compression, sampling and batching apply as well.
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
    /// How often metrics go out unless [told](Self::metrics_interval): every 5 seconds, and within a
    /// second of each call.
    pub const DEFAULT_METRICS_INTERVAL: Duration = Duration::from_secs(5);

    /// How long one export may take unless [told](Self::timeout): 10 seconds.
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
    /// If one names a protocol that this build lacks, or a certificate file that cannot be read.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let (traces, metrics) =
            (env::destination(Signal::Traces)?, env::destination(Signal::Metrics)?);
        let metrics_interval = env::milliseconds("OTEL_METRIC_EXPORT_INTERVAL");
        Ok((traces.is_some() || metrics.is_some()).then_some(Self {
            traces,
            metrics,
            metrics_interval,
        }))
    }

    /// Adds a header to each request. Its value is never printed.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.each(|destination| destination.headers.push((name.to_owned(), value.to_owned())))
    }

    /// Sets how long one export may take, with its retries but without waits that the receiver asks for.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.each(|destination| destination.timeout = timeout)
    }

    /// Sets how often metrics go out. A call then no longer has them sent sooner.
    pub fn metrics_interval(self, metrics_interval: Duration) -> Self {
        Self { metrics_interval: Some(metrics_interval), ..self }
    }

    /// The application's choice, else the environment's. The environment can turn off either.
    pub(super) fn choose(given: Option<Self>, reads_env: bool) -> Result<Option<Self>, Error> {
        match given {
            Some(Self { traces, metrics, metrics_interval }) if reads_env => {
                let is_on = |destination: &Destination| env::is_on(destination.signal);
                Ok(Some(Self {
                    traces: traces.filter(is_on),
                    metrics: metrics.filter(is_on),
                    metrics_interval,
                }))
            }
            None if reads_env => Self::from_env(),
            given => Ok(given),
        }
    }

    fn to(destination: impl Fn(Signal) -> Destination) -> Self {
        let (traces, metrics) =
            (Some(destination(Signal::Traces)), Some(destination(Signal::Metrics)));
        Self { traces, metrics, metrics_interval: None }
    }

    fn each(mut self, change: impl Fn(&mut Destination)) -> Self {
        self.traces.iter_mut().chain(&mut self.metrics).for_each(change);
        self
    }
}
