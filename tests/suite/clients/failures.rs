//! Calls that get no response, or one that cannot be read.

use std::time::Duration;

use scripted::{Provider, Reply, Twist};
use tokio::net::TcpSocket;
use tower::{Layer, ServiceExt};
use tracing_llm::{Coverage, Outcome, State, tower::MeterLayer};

use super::{
    driver::{Api, Client, Mode, Way, http_012_builder, http_builder, ways},
    metered, records_of, until, with_spans_on_and_off,
};

const MODES: [Mode; 2] = [Mode::Whole, Mode::Stream];

/// A port of ours on which nothing listens, and its URL.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[tokio::test]
async fn a_request_that_never_left_is_not_sent_and_lowers_no_coverage() {
    let (_socket, url) = closed_port();
    for metered in with_spans_on_and_off() {
        for way in ways(&[Api::Chat], &MODES) {
            assert!(way.ask(&url).await.is_err());

            let records = records_of(&metered, &way.to_string());
            let errors: Vec<_> =
                records.iter().map(|record| record.error_type.as_deref()).collect();
            let attempts = if way.client == Client::AsyncOpenAi { 4 } else { 1 };
            assert_eq!(errors, vec![Some("not_sent"); attempts], "{way}");
        }
        assert_eq!(metered.total().coverage, Coverage::Complete);
        metered.finish();
    }
}

#[tokio::test]
async fn a_key_that_cannot_be_a_header_is_not_sent() {
    let (metered, provider) = (metered(), Provider::start([Reply::new(100, 20)]));
    for mode in MODES {
        let way = Way { key: "line\nbreak", ..Way::new(Client::Genai, Api::Chat, mode) };
        assert!(way.ask(&provider.url).await.is_err());
        assert_eq!(
            records_of(&metered, &way.to_string())[0].error_type.as_deref(),
            Some("not_sent")
        );
    }
    assert!(provider.requests().is_empty());
}

#[tokio::test]
async fn a_timeout_before_the_response_or_within_it_is_a_timeout() {
    let metered = metered();
    let http = http_builder().timeout(Duration::from_millis(300)).build().unwrap();
    let http_012 = http_012_builder().timeout(Duration::from_millis(300)).build().unwrap();
    let ways = ways(&[Api::Chat], &MODES).into_iter().filter(|way| way.client != Client::Tower);
    let time_out = ways.map(async |way| {
        let twist = if way.mode == Mode::Whole { Twist::NoAnswer } else { Twist::Stall };
        let (way, provider) = (
            Way { http: http.clone(), http_012: http_012.clone(), ..way },
            Provider::start([Reply::new(100, 20).with(twist)]),
        );
        assert!(way.ask(&provider.url).await.is_err(), "{way}");

        let [record] = &records_of(&metered, &way.to_string())[..] else { panic!("{way}") };
        assert_eq!(record.error_type.as_deref(), Some("timeout"), "{way}");
    });
    futures::future::join_all(time_out).await;
    assert_eq!(metered.total().coverage, Coverage::Partial);
    metered.finish();
}

#[tokio::test]
async fn a_tower_services_timeout_is_a_timeout_and_reaches_the_application() {
    let metered = metered();
    let service = tower::service_fn(async |_: http::Request<String>| {
        let never = std::future::pending::<http::Response<http_body_util::Empty<bytes::Bytes>>>();
        tokio::time::timeout(Duration::ZERO, never).await.map_err(tower::BoxError::from)
    });
    let request = http::Request::post("/v1/chat/completions").header("host", "LLM.test:81");
    let result = MeterLayer::new()
        .layer(service)
        .oneshot(request.body(r#"{"model": "m"}"#.into()).unwrap())
        .await;

    assert!(result.unwrap_err().is::<tokio::time::error::Elapsed>());
    let record = metered.record();
    assert_eq!(
        (record.error_type.as_deref(), record.request_model.as_deref()),
        (Some("timeout"), Some("m"))
    );
    assert_eq!(
        (record.server_address.as_deref(), record.server_port),
        (Some("llm.test"), Some(81))
    );
}

#[tokio::test]
async fn a_future_dropped_before_the_response_is_cancelled() {
    for metered in with_spans_on_and_off() {
        for way in ways(&[Api::Chat], &MODES) {
            let provider = Provider::start([Reply::new(100, 20).with(Twist::NoAnswer)]);
            tokio::select! {
                _ = way.ask(&provider.url) => panic!("{way} ended"),
                () = until(|| !provider.requests().is_empty()) => {}
            }

            let [record] = &records_of(&metered, &way.to_string())[..] else { panic!("{way}") };
            assert_eq!(
                (record.outcome, record.state),
                (Outcome::Cancelled, State::Unreported),
                "{way}"
            );
        }
        metered.finish();
    }
}

#[tokio::test]
async fn a_body_that_is_not_json_is_unreadable() {
    let provider = Provider::start([Reply::new(100, 20).saying("<html>").with(Twist::Garbage)]);
    for metered in with_spans_on_and_off() {
        for way in ways(&[Api::Chat], &[Mode::Whole]) {
            assert!(way.ask(&provider.url).await.is_err());

            let [record] = &records_of(&metered, &way.to_string())[..] else { panic!("{way}") };
            assert_eq!(record.state, State::Unreadable, "{way}");
        }
        metered.finish();
    }
}
