//! The AWS SDK, with static credentials and the scripted provider as its endpoint.

use std::time::Duration;

use aws_sdk_bedrockruntime::{
    Client, Config,
    config::{
        BehaviorVersion, Builder, Credentials, Region, retry::RetryConfig, timeout::TimeoutConfig,
    },
    primitives::Blob,
    types::{ContentBlock, ConversationRole, Message},
};
use scripted::{Provider, Reply, Twist};
use tracing_llm::{Coverage, Outcome, State, bedrock::MeterInterceptor};

use super::{failures::closed_port, metered, until};

const MODEL: &str = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";

pub fn config(url: &str, key: &str) -> Builder {
    Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new(key, key, Some(key.to_owned()), None, "test"))
        .endpoint_url(url)
        .retry_config(RetryConfig::disabled())
        .interceptor(MeterInterceptor::new())
}

fn client(url: &str) -> Client {
    Client::from_conf(config(url, "key").build())
}

fn message(text: &str) -> Message {
    Message::builder()
        .role(ConversationRole::User)
        .content(ContentBlock::Text(text.into()))
        .build()
        .unwrap()
}

/// The reply's text, if there is one.
pub async fn converse(client: &Client, prompt: &str) -> Option<String> {
    let response = client.converse().model_id(MODEL).messages(message(prompt)).send().await.ok()?;
    response.output?.as_message().ok()?.content[0].as_text().ok().cloned()
}

fn cached() -> Reply {
    Reply::new(1210, 50).cached(1000, 200)
}

#[tokio::test]
async fn converse_and_invoke_model_are_counted() {
    let (metered, provider) = (metered(), Provider::start([cached()]));
    let client = client(&provider.url);
    assert_eq!(converse(&client, "Hi").await.unwrap(), "Hello there");
    assert_eq!(metered.counts(), provider.count());

    let body = r#"{"max_tokens": 64, "messages": []}"#;
    let response =
        client.invoke_model().model_id(MODEL).body(Blob::new(body)).send().await.unwrap();
    assert!(String::from_utf8_lossy(response.body.as_ref()).contains("Hello there"));
    assert_eq!(provider.requests()[1].body, body);
    assert_eq!(metered.counts(), provider.count());

    assert_eq!(
        (metered.total().cache_read_tokens, metered.total().coverage),
        (Some(2000), Coverage::Complete)
    );
    let exported = metered.finish();
    let names: Vec<_> = exported.spans.iter().map(|span| span.proto.name.clone()).collect();
    assert_eq!(names, vec![format!("chat {MODEL}"); 2]);
}

#[tokio::test]
async fn streams_are_counted_at_their_last_event() {
    let (metered, provider) = (metered(), Provider::start([cached().with(Twist::Linger)]));
    let client = client(&provider.url);
    let mut converse =
        client.converse_stream().model_id(MODEL).messages(message("Hi")).send().await.unwrap();
    while !converse.stream.recv().await.unwrap().unwrap().is_metadata() {}
    assert_eq!(metered.counts(), provider.count());

    let request = client.invoke_model_with_response_stream().model_id(MODEL).body(Blob::new("{}"));
    let mut invoke = request.send().await.unwrap();
    while let Some(event) = invoke.body.recv().await.unwrap() {
        if String::from_utf8_lossy(event.as_chunk().unwrap().bytes().unwrap().as_ref())
            .contains("message_stop")
        {
            break;
        }
    }
    assert_eq!(metered.counts(), provider.count());
    assert_eq!(metered.total().coverage, Coverage::Complete);
    metered.finish();
}

#[tokio::test]
async fn a_dropped_stream_keeps_what_was_seen() {
    let (metered, provider) = (metered(), Provider::start([cached().with(Twist::Stall)]));
    let request = client(&provider.url)
        .invoke_model_with_response_stream()
        .model_id(MODEL)
        .body(Blob::new("{}"));
    request.send().await.unwrap().body.recv().await.unwrap();

    let record = metered.record();
    assert_eq!(
        (record.state, record.outcome, record.input_tokens),
        (State::Partial, Outcome::Cancelled, Some(1210))
    );
    metered.finish();
}

#[tokio::test]
async fn each_attempt_is_one_record_though_the_interceptor_is_added_twice() {
    let (metered, provider) =
        (metered(), Provider::start([Reply::refusal(429), Reply::refusal(429), cached()]));
    let retries = RetryConfig::standard().with_max_backoff(Duration::ZERO);
    let config =
        config(&provider.url, "key").retry_config(retries).interceptor(MeterInterceptor::new());
    converse(&Client::from_conf(config.build()), "Hi").await.unwrap();

    assert_eq!(metered.counts(), (3, Some(1210), Some(50)));
    assert_eq!(metered.total().coverage, Coverage::Complete);
    metered.finish();
}

#[tokio::test]
async fn a_call_without_a_response_says_why() {
    let metered = metered();
    let (_socket, closed) = closed_port();
    assert!(converse(&client(&closed), "Hi").await.is_none());

    let provider = Provider::start([cached().with(Twist::NoAnswer)]);
    let patient = client(&provider.url);
    tokio::select! {
        _ = converse(&patient, "Hi") => panic!("it ended"),
        () = until(|| !provider.requests().is_empty()) => {}
    }
    let (timeouts, limit) = (TimeoutConfig::builder, Duration::from_millis(1000));
    for timeouts in [
        timeouts().operation_timeout(limit),
        timeouts().operation_attempt_timeout(limit),
        timeouts().read_timeout(limit),
    ] {
        let config = config(&provider.url, "key").timeout_config(timeouts.build());
        assert!(converse(&Client::from_conf(config.build()), "Hi").await.is_none());
    }

    let records = metered.records();
    let errors: Vec<_> = records.iter().map(|record| record.error_type.as_deref()).collect();
    assert_eq!(errors, [Some("not_sent"), None, Some("timeout"), Some("timeout"), Some("timeout")]);
    assert_eq!(records[1].outcome, Outcome::Cancelled);
    metered.finish();
}
