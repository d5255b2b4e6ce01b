//! Asking a stream for its usage: the only change ever made to traffic.

use http_body_util::BodyExt;
use hyper_util::{client::legacy, rt::TokioExecutor};
use scripted::{Provider, Reply};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tracing_llm::{Builder, Plan, Prices, State, tower::MeterLayer};

use super::{
    driver::{APIS, Api, Client, Mode, http, http_builder, middleware_client, ways},
    metered,
};
use crate::support::{Metered, Server};

const STREAM: &str = r#"{ "model": "scripted", "stream": true, "top_p": 1.00, "messages": [] }"#;
const ASKING: &str = r#"{ "model": "scripted", "stream": true, "top_p": 1.00, "messages": [],"stream_options":{"include_usage":true} }"#;

/// What the provider gets of a request for `url`. It stands in as the proxy, so nothing leaves.
async fn sent(url: &str, body: &'static str, header: (&str, &str)) -> String {
    let provider = Provider::start([Reply::new(100, 20)]);
    let http = http_builder().proxy(reqwest::Proxy::all(&provider.url).unwrap()).build().unwrap();
    let request = middleware_client(http)
        .post(format!("{url}/v1/chat/completions"))
        .header(header.0, header.1);
    let response = request.header("content-length", body.len()).body(body).send().await.unwrap();
    response.bytes().await.unwrap();
    String::from_utf8(provider.requests()[0].body.to_vec()).unwrap()
}

const KEY: (&str, &str) = ("authorization", "Bearer key");
const UNKNOWN: &str = "http://llm.test";
/// Ollama, as its port tells.
const KNOWN: &str = "http://ollama.localhost:11434";

#[tokio::test]
async fn a_host_that_is_known_to_accept_it_is_asked_and_no_other_byte_changes() {
    let metered = Metered::start();
    assert_eq!(sent(KNOWN, STREAM, KEY).await, ASKING);
    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
}

#[tokio::test]
async fn another_host_is_not_asked_and_one_warning_names_the_fix() {
    let metered = Metered::start();
    for _ in 0..2 {
        assert_eq!(sent(UNKNOWN, STREAM, KEY).await, STREAM);
    }

    assert_eq!(metered.total().unreported, 2);
    let [warning] = &metered.warnings()[..] else { panic!("{:?}", metered.warnings()) };
    assert!(warning.contains("host = \"llm.test\"; include_usage = true"), "{warning}");
}

#[tokio::test]
async fn with_asking_off_the_warning_offers_no_plan() {
    let metered = Metered::with(|builder| builder.ask_for_usage(false));
    sent(UNKNOWN, STREAM, KEY).await;

    let [warning] = &metered.warnings()[..] else { panic!("{:?}", metered.warnings()) };
    assert!(warning.contains("Send `stream_options.include_usage` (see"), "{warning}");
}

#[tokio::test]
async fn the_users_word_on_a_host_holds_either_way() {
    let prices = Prices::default().with_plan(Plan::host("llm.test").include_usage(true)).unwrap();
    let prices = prices.with_plan(Plan::host("ollama.localhost").include_usage(false)).unwrap();
    let metered = Metered::with(|builder| builder.prices(prices));

    assert_eq!(sent(UNKNOWN, STREAM, KEY).await, ASKING);
    assert_eq!(sent(KNOWN, STREAM, KEY).await, STREAM);
    assert!(!metered.warnings().concat().contains("include_usage = true"), "the user has said no");
}

#[tokio::test]
async fn a_request_that_is_signed_or_declines_or_is_no_stream_is_not_altered() {
    let metered = Metered::start();
    let signature = ("authorization", "AWS4-HMAC-SHA256 Credential=a, Signature=b");
    assert_eq!(sent(KNOWN, STREAM, signature).await, STREAM);
    assert_eq!(metered.record().state, State::Unreported);

    for body in
        [r#"{"stream": true, "stream_options": {"include_usage": false}}"#, r#"{"stream": false}"#]
    {
        assert_eq!(sent(KNOWN, body, KEY).await, body);
    }
}

#[tokio::test]
async fn without_the_layer_no_request_is_altered() {
    assert_eq!(sent(KNOWN, STREAM, KEY).await, STREAM);
}

#[tokio::test]
async fn every_adapter_asks_chat_streams_alone_and_only_while_that_is_on() {
    for is_on in [true, false] {
        let _metered = Metered::with(|builder: Builder| {
            builder.prices(scripted::prices()).ask_for_usage(is_on)
        });
        for way in ways(&APIS, &[Mode::Whole, Mode::Stream]) {
            let provider = Provider::start([Reply::new(100, 20)]);
            way.text(&provider.url).await;

            let body: Value = serde_json::from_slice(&provider.requests()[0].body).unwrap();
            // rig asks by itself.
            let asks = (way.api, way.mode) == (Api::Chat, Mode::Stream)
                && (is_on || way.client == Client::Rig);
            let expected = if asks { json!({"include_usage": true}) } else { Value::Null };
            assert_eq!(body["stream_options"], expected, "{way}");
        }
    }
}

#[tokio::test]
async fn the_application_gets_every_chunk_but_the_one_that_we_caused() {
    const TEXT: &str =
        "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}\n\n";
    const USAGE: &str =
        "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":20}}\n\n";
    // Cut short, and with its length stated.
    const END: &str = "data: {\"cho";
    let metered = metered();
    let stream = async || ([("content-type", "text/event-stream")], [TEXT, USAGE, END].concat());
    let server = Server::start(axum::Router::new().fallback(stream));

    for (body, expected) in [(STREAM, [TEXT, END].concat()), (ASKING, [TEXT, USAGE, END].concat())]
    {
        let request = middleware_client(http()).post(format!("{}/v1/chat/completions", server.url));
        let response = request.body(body).send().await.unwrap();
        let length = (body == ASKING).then_some(expected.len() as u64);
        assert_eq!(response.content_length(), length);
        assert_eq!(response.headers().contains_key("content-length"), length.is_some());
        assert_eq!(response.text().await.unwrap(), expected);
    }
    assert_eq!(metered.counts(), (2, Some(200), Some(40)));
}

#[tokio::test]
async fn tower_asks_in_each_kind_of_body_that_it_can_read() {
    let (metered, provider) = (metered(), Provider::start([Reply::new(100, 20)]));
    let request = || http::Request::post(format!("{}/v1/chat/completions", provider.url));
    let hyper = legacy::Client::builder(TokioExecutor::new()).build_http();
    let response =
        MeterLayer::new().layer(hyper).oneshot(request().body(STREAM.to_owned()).unwrap());
    response.await.unwrap().collect().await.unwrap();

    let reqwest = tower::service_fn(async |request: http::Request<reqwest::Body>| {
        http().execute(request.try_into()?).await.map(http::Response::from)
    });
    let response = MeterLayer::new().layer(reqwest).oneshot(request().body(STREAM.into()).unwrap());
    response.await.unwrap().collect().await.unwrap();

    assert!(provider.requests().iter().all(|request| request.body == ASKING));
    assert_eq!(metered.counts(), (2, Some(200), Some(40)));
}
