//! Tries an endpoint once, through the same transport as real data.

use std::{thread, time::SystemTime};

use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry_sdk::{
    Resource,
    trace::{IdGenerator, RandomIdGenerator, SpanData},
};

use super::{Destination, ExportFault, Otlp, Signal, link::Link, request::Request};
use crate::model::Error;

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
    /// If a URL, a header or a certificate is malformed, so that nothing can be sent.
    pub fn probe(&self) -> Result<Vec<Probe>, Error> {
        thread::scope(|scope| {
            let start = |destination| scope.spawn(move || probe(destination));
            let running: Vec<_> = self.traces.iter().chain(&self.metrics).map(start).collect();
            running
                .into_iter()
                .map(|probe| probe.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }
}

fn probe(destination: &Destination) -> Result<Probe, Error> {
    let request = match destination.signal {
        Signal::Traces => {
            let resource = Resource::builder_empty().with_service_name("tracing-llm-probe").build();
            Request::of_spans(vec![span()], &resource).pop().map(|(request, _)| request)
        }
        Signal::Metrics => Some(Request::Metrics(Default::default())),
    };
    let link = Link::connect(destination.clone())?;
    let rejection = request.and_then(|it| link.send_once(&it, destination.timeout).err());
    let fault = rejection.map(|rejection| rejection.explain(&link.destination));
    Ok(Probe { signal: destination.signal, endpoint: destination.to_string(), fault })
}

fn span() -> SpanData {
    let (ids, now) = (RandomIdGenerator::default(), SystemTime::now());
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
