//! Tries an endpoint once, through the same transport as real data.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_sdk::{
    Resource,
    trace::{IdGenerator, RandomIdGenerator, SpanData, SpanExporter},
};

use super::{
    Destination, ExportFault, Otlp, Signal, fault::Rejection, link::Link, request::Request,
};
use crate::{
    model::Error,
    pipeline::Monitor,
    plumbing::{Env, wait_for},
};

/// What came of [probing](Otlp::probe) one signal's endpoint.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Probe {
    /// What was sent.
    pub signal: Signal,
    /// Where to, without credentials or query.
    pub endpoint: String,
    /// `None` if the endpoint took it.
    pub fault: Option<ExportFault>,
}

impl Otlp {
    /// Sends one span, as the service `tracing-llm-probe`, and an export of no metrics.
    ///
    /// It blocks for at most the [timeout](Self::timeout).
    ///
    /// # Errors
    ///
    /// If a URL, a header or a certificate is malformed or cannot be read, so that nothing can be sent.
    pub fn probe(&self) -> Result<Vec<Probe>, Error> {
        thread::scope(|scope| {
            let start = |destination| scope.spawn(move || probe(destination));
            let running: Vec<_> = self.traces.iter().chain(&self.metrics).map(start).collect();
            let mut probes = Vec::new();
            for thread in running {
                match thread.join() {
                    Ok(probe) => probes.push(probe?),
                    Err(panic) => std::panic::resume_unwind(panic),
                }
            }
            Ok(probes)
        })
    }
}

fn probe(destination: &Destination) -> Result<Probe, Error> {
    let link = Link::new(destination.clone(), Env::Process, &Monitor::default())?;
    let client = Arc::new(OneTry { link, rejection: OnceLock::new() });
    match destination.signal {
        Signal::Traces => export_one_span(&client).map_err(|error| destination.error(error))?,
        // An export of nothing is a message of no bytes.
        Signal::Metrics => client.send(&Request::default()),
    }
    let fault = client.rejection.get().map(|rejection| rejection.explain(&client.link.destination));
    Ok(Probe { signal: destination.signal, endpoint: destination.to_string(), fault })
}

fn export_one_span(client: &Arc<OneTry>) -> Result<(), HttpError> {
    let builder = opentelemetry_otlp::SpanExporter::builder().with_http();
    let mut exporter = client.link.configure(builder, client.clone()).build()?;
    exporter
        .set_resource(&Resource::builder_empty().with_service_name("tracing-llm-probe").build());
    // No limit is needed here, since the link enforces the timeout.
    wait_for(exporter.export(vec![span()]), Duration::MAX).transpose()?;
    Ok(())
}

/// Sends without retries, and keeps what went wrong.
struct OneTry {
    link: Link,
    rejection: OnceLock<Rejection>,
}

impl OneTry {
    fn send(&self, request: &Request) {
        if let Err(rejection) = self.link.send(request) {
            self.rejection.get_or_init(|| rejection);
        }
    }
}

#[async_trait::async_trait]
impl HttpClient for OneTry {
    async fn send_bytes(
        &self,
        exported: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, HttpError> {
        for request in Request::split(exported)? {
            self.send(&request);
        }
        Ok(http::Response::default())
    }
}

impl fmt::Debug for OneTry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.link.destination.fmt(f)
    }
}

fn span() -> SpanData {
    let ids = RandomIdGenerator::default();
    let now = SystemTime::now();
    SpanData {
        span_context: SpanContext::new(
            ids.new_trace_id(),
            ids.new_span_id(),
            TraceFlags::SAMPLED,
            false,
            TraceState::NONE,
        ),
        parent_span_id: SpanId::INVALID,
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: "probe".into(),
        start_time: now,
        end_time: now,
        attributes: Vec::new(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: Status::Unset,
        instrumentation_scope: crate::export::scope(),
    }
}
