//! What export makes of a receiver's answers, over either protocol.

use std::{
    convert::Infallible,
    io::Read,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use tracing_llm::{Health, Otlp};

use crate::support::{
    Metered, Receiver, Server,
    process::{child, init, role, succeed},
    responses::*,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Http,
    Grpc,
}

const PROTOCOLS: [Protocol; 2] = [Protocol::Http, Protocol::Grpc];

impl Protocol {
    /// Takes a request, less so many spans.
    fn accept(self, rejected_spans: i64, error_message: &str) -> Response {
        let partial =
            ExportTracePartialSuccess { rejected_spans, error_message: error_message.into() };
        let answer = ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec();
        if self == Self::Http {
            return answer.into_response();
        }
        let framed = [&[0][..], &(answer.len() as u32).to_be_bytes(), &answer].concat();
        let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, 0.into())]);
        let body = Full::from(framed).with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
        ([("content-type", "application/grpc")], Body::new(body)).into_response()
    }

    fn refuse(self, message: &str) -> Response {
        let status = tonic_types::Status { message: message.into(), ..Default::default() };
        let kind = [("content-type", "application/x-protobuf")];
        match self {
            Self::Http => (StatusCode::BAD_REQUEST, kind, status.encode_to_vec()).into_response(),
            Self::Grpc => Status::invalid_argument(message).into_http(),
        }
    }

    fn ask_to_wait(self, seconds: u64) -> Response {
        let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(seconds)));
        match self {
            Self::Http => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())])
                .into_response(),
            Self::Grpc => {
                Status::with_error_details(Code::ResourceExhausted, "", details).into_http()
            }
        }
    }

    /// Exports `work`'s spans. `answer` gets the number of each request of them. Also gives each
    /// request's time and its length without compression.
    fn export(
        self,
        timeout: Duration,
        answer: impl Fn(usize) -> Response + Clone + Send + Sync + 'static,
        work: impl FnOnce(),
    ) -> (Health, Vec<(Instant, usize)>) {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = Arc::clone(&requests);
        let take = async move |uri: Uri, body: Bytes| {
            if !uri.path().contains("trace") {
                return self.accept(0, "");
            }
            let mut seen = seen.lock().unwrap();
            let framing = if self == Self::Grpc { 5 } else { 0 };
            let mut plain = Vec::new();
            flate2::read::GzDecoder::new(&body[framing..]).read_to_end(&mut plain).unwrap();
            seen.push((Instant::now(), plain.len()));
            answer(seen.len())
        };
        let server = Server::start(Router::new().fallback(take).layer(DefaultBodyLimit::disable()));
        let otlp =
            if self == Self::Http { Otlp::http(&server.url) } else { Otlp::grpc(&server.url) };
        let otlp = otlp.timeout(timeout).header("authorization", "Bearer SECRET");
        let metered = Metered::with(|builder| builder.otlp(otlp));
        work();
        (metered.telemetry.shutdown(), requests.lock().unwrap().clone())
    }
}

const PATIENT: Duration = Duration::from_secs(60);

#[test]
fn a_wait_longer_than_the_timeout_is_kept_to_and_loses_nothing() {
    for protocol in PROTOCOLS {
        let answer = move |number| {
            if number == 1 { protocol.ask_to_wait(3) } else { protocol.accept(0, "") }
        };
        let (health, requests) =
            protocol.export(Duration::from_secs(2), answer, || call_chat("", 1, 1));

        assert_eq!(
            (health.exported_spans, health.lost_spans, requests.len()),
            (1, 0, 2),
            "{protocol:?}"
        );
        assert!(requests[1].0 - requests[0].0 >= Duration::from_secs(3));
    }
}

#[test]
fn the_receivers_explanation_is_passed_on_without_the_key() {
    for protocol in PROTOCOLS {
        let answer = move |_| protocol.refuse("no project for SECRET:\n\u{1b}[1mcreate one");
        let (health, _) = protocol.export(PATIENT, answer, || call_chat("", 1, 1));

        let words = "(it said: no project for [masked]: [1mcreate one)";
        assert!(health.warnings[0].contains(words) && health.lost_spans == 1, "{health:?}");
    }
}

#[test]
fn spans_that_a_receiver_drops_from_a_request_are_lost() {
    for protocol in PROTOCOLS {
        let answer = move |number| protocol.accept((number == 1).into(), "span too old");
        let (health, _) =
            protocol.export(PATIENT, answer, || (0..3).for_each(|_| call_chat("", 1, 1)));

        assert_eq!((health.exported_spans, health.lost_spans), (2, 1), "{protocol:?}");
        assert!(health.warnings[0].contains("span too old"), "{health:?}");
    }
}

#[test]
fn a_batch_of_large_spans_goes_in_requests_that_a_receiver_takes() {
    let text = "x".repeat(50_000);
    let work = || (0..200).for_each(|_| drop(tracing::info_span!("page", text)));
    for protocol in PROTOCOLS {
        let (health, requests) = protocol.export(PATIENT, move |_| protocol.accept(0, ""), work);

        assert_eq!(health.exported_spans, 200);
        assert!(requests.iter().all(|(_, length)| *length < 4 << 20), "{requests:?}");
    }
}

#[test]
fn a_405_on_metrics_means_that_the_receiver_takes_none() {
    let receiver = Receiver::answering(|path, _| match path {
        "/v1/metrics" => StatusCode::METHOD_NOT_ALLOWED,
        _ => StatusCode::OK,
    });
    let probes = Otlp::http(&receiver.server.url).probe().unwrap();

    let fault = probes[1].fault.as_ref().unwrap();
    assert!(probes[0].fault.is_none() && fault.is_unsupported, "{probes:?}");
    assert!(fault.cause.contains("it takes no metrics") && !fault.mend.contains("4318"), "{fault}");
}

#[test]
fn a_signals_own_variable_comes_first_unless_it_is_empty() {
    if role().is_some() {
        let _telemetry = init();
        return call_chat("", 1, 1);
    }
    for (own, expected) in [("", "general key"), ("x-key = own", "own")] {
        let taken = Arc::<Mutex<Vec<_>>>::default();
        let seen = Arc::clone(&taken);
        let take = async move |headers: HeaderMap, body: Bytes| {
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&*body).read_to_end(&mut unpacked).unwrap();
            let resources =
                ExportTraceServiceRequest::decode(&*unpacked).unwrap().resource_spans.len();
            seen.lock().unwrap().push((headers["x-key"].to_str().unwrap().to_owned(), resources));
        };
        let server = Server::start(Router::new().fallback(take));
        succeed(child("agent").envs([
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &*server.url),
            ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=general%20key"),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", own),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", ""),
        ]));
        assert_eq!(*taken.lock().unwrap(), [(expected.to_owned(), 1)]);
    }
}
