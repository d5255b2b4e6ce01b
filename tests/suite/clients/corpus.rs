//! The recordings of real providers, replayed to reqwest through the middleware.

use std::{convert::Infallible, fs};

use axum::{Router, body::Body};
use http::{HeaderMap, Response};
use serde_json::{Value, json};
use tracing_llm::{Outcome, State};

use super::driver::{http_builder, middleware_client};
use crate::support::{Metered, Server, count_on_spans};

const COUNTS: [(&str, &str); 5] = [
    ("input", "input_tokens"),
    ("cache_read", "cache_read.input_tokens"),
    ("cache_write", "cache_write.input_tokens"),
    ("output", "output_tokens"),
    ("reasoning", "reasoning.output_tokens"),
];

fn read(file: &str) -> Vec<u8> {
    fs::read(crate::support::repository().join("../shared/corpus").join(file)).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Answers with the case that the request brings along, in pieces.
async fn replay(request: HeaderMap) -> Response<Body> {
    let case: Value = serde_json::from_slice(request["x-case"].as_bytes()).unwrap();
    let mut response = Response::builder().status(case["status"].as_u64().unwrap() as u16);
    for (name, value) in case["headers"].as_object().unwrap() {
        response = response.header(name, text(value));
    }
    if let Some(media_type) = case["content_type"].as_str() {
        response = response.header("content-type", media_type);
    }
    let pieces: Vec<_> = read(text(&case["file"]))
        .chunks(211)
        .map(|piece| Ok::<_, Infallible>(piece.to_vec()))
        .collect();
    response.body(Body::from_stream(futures::stream::iter(pieces))).unwrap()
}

#[tokio::test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
async fn spans_metrics_and_the_reader_agree_with_every_recorded_response() {
    let cases = String::from_utf8(read("cases.jsonl")).unwrap();
    let cases = cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<_> = cases
        .filter(|case| {
            matches!(text(&case["format"]), "openai-chat" | "openai-responses" | "anthropic")
        })
        .collect();
    assert_eq!(cases.len(), 198);

    // As the proxy, the server gets the request whatever its host.
    let server = Server::start(Router::new().fallback(replay));
    let client = middleware_client(
        http_builder().proxy(reqwest::Proxy::all(&server.url).unwrap()).build().unwrap(),
    );
    for case in &cases {
        // One each, since recordings share their ids.
        let metered = Metered::start();
        let (file, url) = (text(&case["file"]), text(&case["url"]).replacen("https:", "http:", 1));
        let head =
            ["file", "status", "headers", "content_type"].map(|key| (key, case[key].clone()));
        let request = client.request(text(&case["method"]).parse().unwrap(), url);
        let request = request.header("x-case", Value::from_iter(head).to_string());
        let response = request.json(&json!({"model": case["request_model"]})).send().await.unwrap();

        assert_eq!(response.status().as_u16(), case["status"], "{file}");
        assert!(response.bytes().await.unwrap() == read(file), "{file}: the bytes differ");
        check(&metered, case);
    }
}

fn check(metered: &Metered, case: &Value) {
    let (file, expect) = (text(&case["file"]), &case["expect"]);
    let record = metered.records().remove(0);
    let state = match (record.outcome, record.state) {
        (Outcome::Error, state) if state != State::Unreadable => "failed",
        (_, state) => state.as_str(),
    };
    assert_eq!(state, expect["state"], "{file}");
    let counts = [
        record.input_tokens,
        record.cache_read_tokens,
        record.cache_write_tokens,
        record.output_tokens,
        record.reasoning_tokens,
    ];
    assert_eq!(counts, COUNTS.map(|(key, _)| expect[key].as_u64()), "{file}");

    // This also has the metrics and the spans agree with the reader.
    let exported = metered.finish();
    let [span] = &exported.spans[..] else { panic!("{file}: {:#?}", exported.spans) };
    assert_eq!(span.attributes["gen_ai.response.id"], expect["response_id"], "{file}");
    assert_eq!(span.attributes["gen_ai.response.model"], expect["response_model"], "{file}");
    let advisors = case["catalog"]["plus"].as_array().into_iter().flatten();
    for (key, name) in COUNTS {
        let more = advisors.clone().filter_map(|advisor| advisor["usage"][name].as_u64());
        let expected = more.chain(expect[key].as_u64()).reduce(|sum, count| sum + count);
        let exported = span.attributes[format!("gen_ai.usage.{name}")].as_u64();
        assert_eq!(exported, count_on_spans(name, expected), "{file}: {name}");
    }
}
