//! The AWS SDK, with static credentials and the scripted provider as its endpoint.

use std::{error::Error, time::Duration};

use aws_sdk_bedrockruntime::{
    Client, Config,
    config::{
        BehaviorVersion, Builder, Credentials, HttpClient, Region, StalledStreamProtectionConfig,
        retry::RetryConfig, timeout::TimeoutConfig,
    },
    primitives::Blob,
    types::{ContentBlock, ConversationRole, Message},
};
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use scripted::{Provider, Reply, Twist};
use tracing_llm::{Budget, Coverage, Outcome, State, Usd, bedrock::MeterInterceptor, is_refusal};

use super::{failures::closed_port, metered, prices, until};
use crate::support::Metered;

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

async fn invoke(client: &Client) -> Result<(), Box<dyn Error>> {
    let body = Blob::new(r#"{"max_tokens": 1000, "messages": []}"#);
    client.invoke_model().model_id("anthropic.claude").body(body).send().await?;
    Ok(())
}

/// The test's runtime has one thread, so nothing else would run while that is parked.
#[tokio::test]
async fn other_tasks_run_while_the_store_is_asked_and_its_answer_decides() {
    for needs_store in [false, true] {
        let silent_store = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("postgres://me@{}/db?sslmode=disable", silent_store.local_addr().unwrap());
        let budget = Budget::tokens(1_000_000);
        let budget = if needs_store { budget.refuse_offline() } else { budget };
        let metered = Metered::with(|builder| {
            let builder = builder.store(url).store_timeout(Duration::from_secs(20));
            builder.prices(prices()).enforce(budget).shutdown_deadline(Duration::from_millis(100))
        });
        let provider = Provider::start([cached()]);
        let config = config(&provider.url, "key").retry_config(RetryConfig::standard());
        let client = Client::from_conf(config.build());

        let other_task = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let health = metered.telemetry.health();
            assert_eq!((health.offline_calls, health.refused_calls, provider.count().0), (0, 0, 0));
            drop(silent_store);
        };
        let (result, ()) = tokio::join!(invoke(&client), other_task);

        if needs_store {
            assert!(is_refusal(&*result.unwrap_err()));
            assert_eq!(metered.record().error_type.as_deref(), Some("budget_refused"));
            assert_eq!(provider.count().0, 0);
        } else {
            result.unwrap();
            assert_eq!(metered.record().input_tokens, Some(1210));
        }
    }
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_interceptor_alone_holds_a_cap_across_replicas() {
    let server = crate::support::Postgres::start();
    // A call costs $0.003, so the fourth passes a cent.
    let provider = Provider::start([Reply::new(1450, 10)]);
    let config = config(&provider.url, "key").retry_config(RetryConfig::standard());
    let client = Client::from_conf(config.build());
    for expected in [[true, true, true], [true, false, false], [false, false, false]] {
        let metered = Metered::with(|builder| {
            let builder = builder.store(server.url()).store_timeout(Duration::from_secs(60));
            builder.prices(prices()).enforce(Budget::cost(Usd::from_cents(1)))
        });
        for is_admitted in expected {
            match invoke(&client).await {
                Ok(()) => assert!(is_admitted),
                Err(error) => assert!(!is_admitted && is_refusal(&*error), "{error:?}"),
            }
        }
        assert_eq!(metered.records().len(), 3, "none is retried");
        metered.telemetry.shutdown();
    }
    assert_eq!(provider.count().0, 4);
}

/// With no grace, the SDK takes an upload for stalled after about a second.
fn impatient(url: &str, http: impl HttpClient + 'static) -> Client {
    let protection = StalledStreamProtectionConfig::enabled().grace_period(Duration::ZERO).build();
    let config = config(url, "key").stalled_stream_protection(protection);
    Client::from_conf(config.http_client(tracing_llm::bedrock::waiting(http)).build())
}

#[tokio::test]
async fn waiting_for_a_budget_is_not_taken_for_a_stalled_upload() {
    let _metered = Metered::with(|builder| builder.prices(prices()).enforce(Budget::tokens(2000)));
    let provider = Provider::start([cached()]);
    let client = impatient(&provider.url, aws_smithy_http_client::Builder::new().build_http());
    let in_the_way = crate::budgets::request().start();
    let make_room = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert_eq!(provider.count().0, 0);
        crate::budgets::answer(in_the_way);
    };

    tokio::join!(invoke(&client), make_room).0.unwrap();
    assert_eq!(provider.requests()[0].body, r#"{"max_tokens": 1000, "messages": []}"#);
}

#[tokio::test]
async fn a_call_that_need_not_wait_is_still_protected_from_a_stalled_upload() {
    let _metered = Metered::with(|builder| builder.prices(prices()).enforce(Budget::tokens(2000)));
    let never_reads = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    // The handshake gets no answer, so the request's body is never read.
    let url = format!("https://{}", never_reads.local_addr().unwrap());
    let tls = aws_smithy_http_client::tls::Provider::Rustls(CryptoMode::AwsLc);
    let http = aws_smithy_http_client::Builder::new().tls_provider(tls).build_https();

    let error = invoke(&impatient(&url, http)).await.unwrap_err();
    assert!(format!("{error:?}").contains("ThroughputBelowMinimum"), "{error:?}");
}
