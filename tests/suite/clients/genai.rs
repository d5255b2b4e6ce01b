//! The options that genai's adapter sets do not displace the application's.

use std::sync::Arc;

use axum::{Json, Router};
use futures::StreamExt;
use genai::{
    Client, ClientBuilder, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatOptions, ChatRequest, CollectorSink},
    resolver::Endpoint,
};
use scripted::{Provider, Reply};
use serde_json::json;
use tracing_llm::genai::{MeteredClient, meter};

use super::{
    driver::{self, Api, Mode, Way, genai_target, http},
    metered,
};
use crate::support::{Server, responses::sse};

fn start(
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> (MeteredClient, ServiceTarget, Provider) {
    let provider = Provider::start([Reply::new(100, 20)]);
    let target =
        genai_target(&Way::new(driver::Client::Genai, Api::Chat, Mode::Whole), &provider.url);
    (meter(configure(Client::builder().with_reqwest(http())).build().unwrap()), target, provider)
}

fn hi() -> ChatRequest {
    ChatRequest::from_user("Hi")
}

#[tokio::test]
async fn genais_span_is_a_child_of_the_call() {
    let metered = metered();
    let (client, target, _provider) = start(|builder| builder);
    client.exec_chat_stream(target, hi(), None).await.unwrap().stream.count().await;

    let exported = metered.finish();
    let [own, ours] = ["genai::otel::span", "tracing_llm::call"].map(|target| {
        exported.spans.iter().find(|span| span.attributes["target"] == target).unwrap()
    });
    assert!(own.is_child_of(ours));
    assert!(metered.record().response_id.unwrap().starts_with("chatcmpl-"));
}

#[tokio::test]
async fn a_sink_of_the_call_gets_every_frame_too() {
    let (metered, sink) = (metered(), Arc::new(CollectorSink::new()));
    let (client, target, provider) = start(|builder| builder);
    let options = ChatOptions { raw_frame_sink: Some(sink.clone()), ..Default::default() };
    client.exec_chat_stream(target, hi(), Some(&options)).await.unwrap().stream.count().await;

    assert_eq!(sink.frames().last().unwrap().data.as_text(), Some("[DONE]"));
    assert_eq!(metered.counts(), provider.count());
}

#[tokio::test]
async fn a_sink_of_the_client_is_kept_and_one_warning_names_the_fix() {
    let (metered, sink) = (metered(), Arc::new(CollectorSink::new()));
    let options = ChatOptions { raw_frame_sink: Some(sink.clone()), ..Default::default() };
    let (client, target, provider) = start(|builder| builder.with_chat_options(options));
    client.exec_chat_stream(target, hi(), None).await.unwrap().stream.count().await;

    assert_eq!(sink.frames().last().unwrap().data.as_text(), Some("[DONE]"));
    assert_eq!(metered.counts(), provider.count(), "from genai's own span");
    let [warning] = &metered.warnings()[..] else { panic!("{:?}", metered.warnings()) };
    assert!(warning.contains("each call's options"), "{warning}");
}

#[tokio::test]
async fn a_client_that_declines_usage_is_not_asked_for_it() {
    let metered = metered();
    let options = ChatOptions::default().with_capture_usage(false);
    let (client, target, provider) = start(|builder| builder.with_chat_options(options));
    client.exec_chat_stream(target, hi(), None).await.unwrap().stream.count().await;

    assert!(!String::from_utf8_lossy(&provider.requests()[0].body).contains("stream_options"));
    assert_eq!(metered.total().unreported, 1);
}

#[tokio::test]
async fn the_raw_body_is_returned_only_to_whoever_asked_for_it() {
    let _metered = metered();
    let raw = ChatOptions::default().with_capture_raw_body(true);
    for (of_client, of_call) in [(false, false), (false, true), (true, false)] {
        let (client, target, _provider) =
            start(
                |builder| if of_client { builder.with_chat_options(raw.clone()) } else { builder },
            );
        let response = client.exec_chat(target, hi(), of_call.then_some(&raw)).await.unwrap();
        assert_eq!(response.captured_raw_body.is_some(), of_client || of_call);
    }
}

#[tokio::test]
async fn a_target_resolver_is_not_applied_to_its_own_output() {
    let metered = metered();
    let prefix = |target: ServiceTarget| {
        let endpoint = Endpoint::from_owned(format!("{}team/", target.endpoint.base_url()));
        Ok(ServiceTarget { endpoint, ..target })
    };
    let (client, target, provider) =
        start(|builder| builder.with_service_target_resolver_fn(prefix));
    client.exec_chat(target, hi(), None).await.unwrap();

    assert_eq!(provider.requests()[0].uri, "/v1/team/chat/completions");
    assert_eq!(metered.counts(), provider.count());
}

#[tokio::test]
async fn an_embedding_is_one_call() {
    for metered in super::with_spans_on_and_off() {
        let (client, target, _provider) = start(|builder| builder);
        let response = client.embed(target, "Hi", None).await.unwrap();

        assert!(response.captured_raw_body.is_none());
        let record = metered.record();
        assert_eq!(
            (record.operation.as_deref(), record.input_tokens),
            (Some("embeddings"), Some(100))
        );
        metered.finish();
    }
}

#[tokio::test]
async fn gemini_and_ollama_are_read_in_their_own_formats() {
    let gemini = json!({
        "candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120},
    });
    let ollama = json!({
        "model": "scripted", "message": {"role": "assistant", "content": "Hi"}, "done": true,
        "prompt_eval_count": 100, "eval_count": 20,
    });
    for (kind, body, stream) in [
        (AdapterKind::Gemini, gemini.clone(), sse(&gemini)),
        (AdapterKind::Ollama, ollama.clone(), format!("{ollama}\n")),
    ] {
        let whole = Server::start(Router::new().fallback(async move || Json(body.clone())));
        let streaming = Server::start(Router::new().fallback(async move || stream.clone()));
        for metered in super::with_spans_on_and_off() {
            let (client, target, _) = start(|builder| builder);
            let at = |server: &Server| ServiceTarget {
                endpoint: Endpoint::from_owned(format!("{}/", server.url)),
                model: ModelIden::new(kind, "scripted"),
                ..target.clone()
            };
            client.exec_chat(at(&whole), hi(), None).await.unwrap();
            client.exec_chat_stream(at(&streaming), hi(), None).await.unwrap().stream.count().await;

            assert_eq!(metered.counts(), (2, Some(200), Some(40)), "{kind}");
            assert_eq!(metered.total().measured, 2, "{kind}");
        }
    }
}
