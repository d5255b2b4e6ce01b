//! What becomes of spans and metrics while a receiver is failing.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU16, AtomicUsize, Ordering},
};

use axum::{Router, body::Bytes};
use http::{HeaderMap, StatusCode};
use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest,
    metrics::v1::{metric::Data, number_data_point::Value},
};
use prost::Message;
use tracing_llm::{Backend, Otlp};

use crate::support::{Metered, Receiver, Server, process::eventually, responses::*, unpacked};

/// More than a request gets before its failure is warned of.
const MANY_TRIES: usize = 6;

#[test]
fn an_outage_is_warned_of_while_it_lasts_and_loses_nothing() {
    let tries = Arc::new(AtomicUsize::new(0));
    let receiver = Receiver::answering({
        let tries = Arc::clone(&tries);
        move |path, _| {
            if path == "/v1/traces" {
                tries.fetch_add(1, Ordering::SeqCst);
            }
            match tries.load(Ordering::SeqCst) {
                ..MANY_TRIES => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::OK,
            }
        }
    });
    let metered = Metered::with(|builder| builder.otlp(Otlp::http(&receiver.server.url)));
    call_chat("", 100, 20);
    eventually(|| metered.warnings().iter().any(|warning| warning.contains("503")));
    call_chat("", 100, 20);
    eventually(|| receiver.exported().spans.len() == 2);

    let health = metered.telemetry.shutdown();
    assert_eq!((health.exported_spans, health.lost_spans, health.warnings.len()), (2, 0, 1));
    receiver.exported().assert_metrics_sum_to(&metered.total());
}

#[test]
fn once_the_queue_is_full_the_oldest_spans_make_way() {
    const QUEUE: u64 = 8192;
    let status = Arc::new(AtomicU16::new(503));
    let receiver = Receiver::answering({
        let status = Arc::clone(&status);
        move |_, _| StatusCode::from_u16(status.load(Ordering::SeqCst)).unwrap()
    });
    let metered = Metered::with(|builder| builder.otlp(Otlp::http(&receiver.server.url)));
    drop(tracing::info_span!("oldest"));
    (1..QUEUE).for_each(|_| drop(tracing::info_span!("later")));
    eventually(|| metered.telemetry.health().lost_spans > 0);
    drop(tracing::info_span!("newest"));
    status.store(200, Ordering::SeqCst);

    let health = metered.telemetry.shutdown();
    let exported = receiver.exported();
    assert_eq!(health.exported_spans + health.lost_spans, QUEUE + 1);
    assert_eq!(exported.spans.len() as u64, health.exported_spans);
    assert!(exported.holds("newest") && !exported.holds("oldest"));
}

/// The calls in one export.
fn calls_in(export: &[u8]) -> i64 {
    let resources = ExportMetricsServiceRequest::decode(export).unwrap().resource_metrics;
    let scopes = resources.into_iter().flat_map(|resource| resource.scope_metrics);
    let mut calls = 0;
    for metric in scopes.flat_map(|scope| scope.metrics) {
        if let ("tracing_llm.calls", Some(Data::Sum(sum))) = (metric.name.as_str(), metric.data) {
            for point in sum.data_points {
                let Some(Value::AsInt(count)) = point.value else { panic!("{point:?}") };
                calls += count;
            }
        }
    }
    calls
}

#[test]
fn deltas_add_up_to_the_truth_whatever_the_receiver_failed_with() {
    #[derive(Default)]
    struct Books {
        refused: usize,
        calls: i64,
    }

    for failure in [503, 500, 401] {
        let books = Arc::<Mutex<Books>>::default();
        let kept = Arc::clone(&books);
        let take = async move |headers: HeaderMap, body: Bytes| {
            let mut books = kept.lock().unwrap();
            if books.refused < 5 {
                books.refused += 1;
                return StatusCode::from_u16(failure).unwrap();
            }
            books.calls += calls_in(&unpacked(&headers, &body));
            StatusCode::OK
        };
        let router = Router::new().route("/v1/metrics", axum::routing::post(take));
        let server = Server::start(router.fallback(async || ()));
        let metered =
            Metered::with(|it| it.backend(Backend::Datadog).otlp(Otlp::http(&server.url)));
        call_chat("", 100, 20);
        eventually(|| books.lock().unwrap().refused > 0);
        call_chat("", 100, 20);
        eventually(|| books.lock().unwrap().calls == 2);
        call_chat("", 100, 20);

        let health = metered.telemetry.shutdown();
        assert_eq!(
            (books.lock().unwrap().calls, health.failed_metric_exports),
            (3, 1),
            "{failure}"
        );
    }
}

#[test]
fn a_delta_that_is_refused_as_malformed_holds_up_no_later_one() {
    let exports = AtomicUsize::new(0);
    let receiver = Receiver::answering(move |path, _| {
        match path == "/v1/metrics" && exports.fetch_add(1, Ordering::SeqCst) == 0 {
            true => StatusCode::BAD_REQUEST,
            false => StatusCode::OK,
        }
    });
    let otlp = Otlp::http(&receiver.server.url);
    let metered = Metered::with(|builder| builder.backend(Backend::Datadog).otlp(otlp));
    call_chat("", 100, 20);
    eventually(|| metered.telemetry.health().failed_metric_exports == 1);
    call_chat("", 7, 20);

    metered.telemetry.shutdown();
    let exported = receiver.exported();
    assert_eq!(exported.metric("gen_ai.client.inference.usage.input_tokens"), 7.0);
    assert_eq!(exported.metric("tracing_llm.losses"), 1.0);
}

#[test]
fn a_connection_that_the_receiver_has_closed_is_no_failure() {
    let close = [("connection", "close")];
    let server = Server::start(Router::new().fallback(async move |_: Bytes| close));
    let metered = Metered::with(|builder| builder.otlp(Otlp::http(&server.url)));
    for calls in 1..=3 {
        call_chat("", 100, 20);
        eventually(|| metered.telemetry.health().exported_spans == calls);
    }
    let health = metered.telemetry.shutdown();
    assert_eq!((health.failed_metric_exports, health.warnings.len()), (0, 0), "{health:?}");
}

#[test]
fn a_delta_waits_for_a_receiver_that_is_being_replaced_and_is_not_repeated_to_one_that_took_it() {
    // The second export's answer, and how often that export is sent.
    for (status, content_type, sendings) in
        [(404, "text/plain", 2), (200, "text/html", 1), (422, "text/plain", 1)]
    {
        let calls = Arc::<Mutex<Vec<i64>>>::default();
        let kept = Arc::clone(&calls);
        let take = async move |headers: HeaderMap, body: Bytes| {
            let mut calls = kept.lock().unwrap();
            calls.push(calls_in(&unpacked(&headers, &body)));
            match calls.len() {
                2 => (StatusCode::from_u16(status).unwrap(), [("content-type", content_type)]),
                _ => (StatusCode::OK, [("content-type", "application/x-protobuf")]),
            }
        };
        let router = Router::new().route("/v1/metrics", axum::routing::post(take));
        let server = Server::start(router.fallback(async || ()));
        let metered =
            Metered::with(|it| it.backend(Backend::Datadog).otlp(Otlp::http(&server.url)));
        for exports in 1..=2 {
            call_chat("", 100, 20);
            eventually(|| calls.lock().unwrap().len() >= exports);
        }
        metered.telemetry.shutdown();
        assert_eq!(calls.lock().unwrap().iter().sum::<i64>(), 1 + sendings, "{status}");
    }
}

#[test]
fn spans_that_were_taken_are_not_sent_again_because_the_answers_body_stalls() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&requests);
    let take = async move |_: Bytes| {
        counted.fetch_add(1, Ordering::SeqCst);
        axum::body::Body::from_stream(futures::stream::pending::<Result<Bytes, std::io::Error>>())
    };
    let router = Router::new().route("/v1/traces", axum::routing::post(take));
    let server = Server::start(router.fallback(async || ()));
    let otlp = Otlp::http(&server.url).timeout(std::time::Duration::from_secs(1));
    let metered = Metered::with(|builder| builder.otlp(otlp));
    call_chat("", 100, 20);
    eventually(|| metered.telemetry.health().exported_spans == 1);
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}
