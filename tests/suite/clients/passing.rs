//! What the application gets is what the server sent.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use rig_core::http_client::{HttpClientExt, MultipartForm};
use scripted::{Provider, Reply, Twist};
use tower::{Layer, ServiceExt, service_fn};
use tracing_llm::{
    Outcome, State,
    reqwest::{RequestBuilderExt, ResponseExt},
    tower::MeterLayer,
};

use super::{
    driver::{http, middleware_client},
    metered,
};
use crate::support::{Server, responses::chat};

#[tokio::test]
async fn a_reqwest_response_keeps_all_that_it_had() {
    let metered = metered();
    for reply in [Reply::new(100, 20), Reply::refusal(429)] {
        let provider = Provider::start([reply]);
        let url = format!("{}/v1/chat/completions?api-version=1", provider.url);
        let describe = |response: &reqwest::Response| {
            let mut headers = response.headers().clone();
            headers.remove("date");
            let head = (response.status(), response.version(), headers, response.url().clone());
            let error = response.error_for_status_ref().err().map(|error| error.to_string());
            (head, response.content_length().unwrap(), response.remote_addr().unwrap(), error)
        };
        let plain = describe(&http().post(&url).send().await.unwrap());

        for response in [
            http().post(&url).send_metered().await.unwrap(),
            http().post(&url).send().await.unwrap().metered(),
            middleware_client(http()).post(&url).send().await.unwrap(),
        ] {
            assert_eq!(describe(&response), plain);
            assert_eq!(response.bytes().await.unwrap().len() as u64, plain.1);
        }
    }
    assert_eq!(metered.counts(), (6, Some(300), Some(60)));
    metered.finish();
}

#[tokio::test]
async fn an_error_in_the_body_is_of_the_kind_that_it_was() {
    let _metered = metered();
    for twist in [Twist::Cut, Twist::Stall] {
        let provider = Provider::start([Reply::new(100, 20).with(twist)]);
        let request = || {
            let request =
                http().post(format!("{}/v1/messages", provider.url)).body(r#"{"stream": true}"#);
            if twist == Twist::Stall {
                request.timeout(Duration::from_millis(500))
            } else {
                request
            }
        };
        let describe = async |response: reqwest::Result<reqwest::Response>| {
            let error = response.unwrap().bytes().await.unwrap_err();
            (
                error.to_string(),
                error.is_timeout(),
                error.is_decode(),
                error.is_body(),
                error.url().cloned(),
            )
        };
        assert_eq!(
            describe(request().send_metered().await).await,
            describe(request().send().await).await
        );
    }
}

#[tokio::test]
async fn other_requests_are_left_alone() {
    let (metered, provider) = (metered(), Provider::start([Reply::new(100, 20)]));
    let client = middleware_client(http());
    for (method, path) in [
        ("GET", "/v1/models"),
        ("GET", "/v1/chat/completions"),
        ("POST", "/v1/messages/count_tokens"),
        ("POST", "/v1/files"),
    ] {
        let request = client.request(method.parse().unwrap(), [&provider.url, path].concat());
        request.body(r#"{"stream": true}"#).send().await.unwrap().bytes().await.unwrap();
    }
    http()
        .get(format!("{}/v1/models", provider.url))
        .send()
        .await
        .unwrap()
        .metered()
        .bytes()
        .await
        .unwrap();

    assert!(provider.requests()[..4].iter().all(|request| request.body == r#"{"stream": true}"#));
    assert_eq!(metered.total().calls, 0);
    assert!(metered.finish().spans.is_empty());
}

#[tokio::test]
async fn a_path_that_only_looks_like_a_call_is_told_by_its_body() {
    let metered = metered();
    let answer = service_fn(async |_| Ok::<_, Infallible>(Response::new("{}".to_owned())));
    for (url, body, is_call) in [
        ("https://sms.example/v1/messages", r#"{"to": "1", "text": "Hello"}"#, false),
        ("https://forms.example/responses", "rating=5", false),
        ("https://proxy.example/v1/messages", r#"{"model": "m"}"#, true),
        ("https://proxy.example/v1/responses", r#"{"prompt": {"id": "p"}}"#, true),
        ("https://proxy.example/v1/messages", "", true),
        ("https://proxy.example/v1/chat/completions", "{}", true),
        ("https://llm.example/v1/messages", "{}", true),
        ("https://api.openai.com/v1/responses", "{}", true),
        ("http://localhost/v1/messages", "{}", true),
    ] {
        let before = metered.total().calls;
        let request = Request::post(url).body(body.to_owned()).unwrap();
        drop(MeterLayer::new().layer(answer).oneshot(request).await.unwrap());
        assert_eq!(metered.total().calls - before, u64::from(is_call), "{url} {body}");
    }
}

fn request(body: &str) -> Request<Full<Bytes>> {
    Request::post("http://127.0.0.1/v1/chat/completions").body(body.to_owned().into()).unwrap()
}

#[tokio::test]
async fn trailers_and_extensions_pass_through_tower_after_all_the_data() {
    let metered = metered();
    let trailers = HeaderMap::from_iter([("x-cost".parse().unwrap(), 7.into())]);
    let service = service_fn(async |_| {
        let frames = [Frame::data(Bytes::from("data: {\"un")), Frame::trailers(trailers.clone())];
        let body = StreamBody::new(futures::stream::iter(frames.map(Ok::<_, Infallible>)));
        Response::builder().extension(42_u8).body(body)
    });
    let mut response =
        MeterLayer::new().layer(service).oneshot(request(r#"{"stream": true}"#)).await.unwrap();

    assert_eq!(response.extensions().get(), Some(&42_u8));
    assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), "data: {\"un");
    assert_eq!(response.frame().await.unwrap().unwrap().into_trailers().unwrap(), trailers);
    assert!(response.frame().await.is_none());
    assert_eq!(metered.total().calls, 1);
}

#[tokio::test]
async fn a_body_of_known_length_need_not_be_polled_past_its_last_byte() {
    for (body, state) in
        [(chat("", 100, 20).to_string(), State::Measured), ("<html>".to_owned(), State::Unreadable)]
    {
        let metered = metered();
        let service =
            service_fn(async |_| Response::builder().body(Full::<Bytes>::from(body.clone())));
        let mut response = MeterLayer::new().layer(service).oneshot(request("{}")).await.unwrap();
        response.frame().await.unwrap().unwrap();

        assert_eq!((metered.record().state, metered.record().outcome), (state, Outcome::Ok));
    }
}

#[tokio::test]
async fn a_form_that_rig_sends_is_a_call_with_its_model() {
    const TRANSCRIPT: &str = r#"{"text": "Hi", "usage": {"input_tokens": 14, "output_tokens": 3}}"#;
    let metered = metered();
    let server = Server::start(axum::Router::new().fallback(async |_: Bytes| TRANSCRIPT));
    let form = MultipartForm::new().text("language", "en").text("model", "scripted");
    let request =
        Request::post(format!("{}/v1/audio/transcriptions", server.url)).body(form).unwrap();
    let client = tracing_llm::rig::meter(rig_reqwest::ReqwestClient::from(http()));

    assert_eq!(
        client.send_multipart::<Bytes>(request).await.unwrap().into_body().await.unwrap(),
        TRANSCRIPT
    );
    assert_eq!(metered.counts(), (1, Some(14), Some(3)));
    assert_eq!(metered.record().request_model.as_deref(), Some("scripted"));
}
