//! Enforced budgets, through each client.

use std::{sync::Arc, time::Duration};

use aws_sdk_bedrockruntime::{config::retry::RetryConfig, primitives::Blob};
use futures::future::join_all;
use scripted::{Provider, Reply, Twist};
use serde_json::Value;
use tracing_llm::{
    Budget, Coverage, Dimension, Outcome, Usd, is_refusal, reqwest::RequestBuilderExt,
};

use super::{
    bedrock,
    driver::{APIS, Api, Client, Mode, Way, http, ways},
    prices, records_of, until,
};
use crate::support::Metered;

/// Each usage id has a cent, and a call costs $0.003.
fn capped() -> (Metered, Provider) {
    let cent = Budget::cost(Usd::from_cents(1));
    let metered =
        Metered::with(|builder| builder.prices(prices()).enforce_each(Dimension::UsageId, cent));
    (metered, Provider::start([Reply::new(1450, 10)]))
}

#[tokio::test]
async fn of_many_calls_at_once_one_passes_the_limit_and_the_rest_get_their_clients_own_error() {
    let (metered, provider) = capped();
    let ways = ways(&APIS, &[Mode::Whole, Mode::Stream]);
    for way in &ways {
        let sent_before = provider.count().0;
        // Each answer is dropped as it comes: a stream that is kept may keep its hold.
        let results =
            join_all((0..7).map(|_| async { way.ask(&provider.url).await.map(drop) })).await;
        let errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        assert_eq!((provider.count().0 - sent_before, errors.len()), (4, 3), "{way}: {errors:?}");
        for error in errors {
            assert!(is_refusal(&*error), "{way}: {error:?}");
            // `error_for_status` drops the body.
            assert!(
                matches!(
                    way.client,
                    Client::Reqwest
                        | Client::Middleware
                        | Client::Reqwest012
                        | Client::Middleware04
                ) || format!("{error:?}").contains(&format!("$0.01 for usage_id={way}")),
                "{way}: {error:?}"
            );
        }

        let records = records_of(&metered, &way.to_string());
        let refused = records.iter().filter(|record| record.outcome == Outcome::Error);
        let refused: Vec<_> = refused
            .map(|it| (it.http_status, it.error_type.as_deref(), it.may_have_been_billed()))
            .collect();
        assert_eq!(
            refused,
            [(Some(402), Some("budget_refused"), false); 3],
            "{way} must not retry"
        );
    }
    let refusals = 3 * ways.len() as u64;
    assert_eq!(
        (metered.total().coverage, metered.telemetry.health().refused_calls),
        (Coverage::Complete, refusals)
    );
    assert_eq!(metered.finish().metric("tracing_llm.refusals"), refusals as f64);
}

#[tokio::test]
async fn a_providers_own_402_is_no_refusal_of_ours() {
    let (_metered, provider) = (capped().0, Provider::start([Reply::refusal(402)]));
    for way in ways(&[Api::Chat], &[Mode::Whole]) {
        assert!(!is_refusal(&*way.ask(&provider.url).await.err().unwrap()), "{way}");
    }
}

#[tokio::test]
async fn a_plain_client_sees_402_the_header_and_a_body_in_its_providers_shape() {
    let _metered = Metered::with(|builder| builder.prices(prices()).enforce(Budget::tokens(0)));
    let provider = Provider::start([Reply::new(1, 1)]);
    for (path, kind) in [
        ("/v1/chat/completions", ("/error/code", "budget_refused")),
        ("/v1/messages", ("/type", "error")),
        ("/v1beta/models/m:generateContent", ("/error/status", "FAILED_PRECONDITION")),
    ] {
        let body = Way::new(Client::Reqwest, Api::Chat, Mode::Whole).body();
        let response = http()
            .post(format!("{}{path}", provider.url))
            .json(&body)
            .send_metered()
            .await
            .unwrap();
        assert!(
            response.status() == 402 && response.headers().contains_key("x-tracing-llm-refused")
        );
        assert!(is_refusal(&response.error_for_status_ref().unwrap_err()));
        let body: Value = response.json().await.unwrap();
        assert_eq!(body.pointer(kind.0).unwrap(), kind.1);
        assert!(
            body["error"]["message"].as_str().unwrap().contains("the budget of 0 tokens is spent")
        );
    }
    assert_eq!(provider.count().0, 0);
}

#[tokio::test]
async fn a_retry_does_not_wait_for_the_hold_of_the_attempt_before_it() {
    let (metered, _) = capped();
    let provider = Provider::start([Reply::refusal(503), Reply::new(1450, 10)]);
    let way = Way::new(Client::Reqwest, Api::Chat, Mode::Whole);
    let attempts = async {
        let send = || {
            http()
                .post(format!("{}{}", provider.url, way.path()))
                .json(&json_without_limit(&way))
                .send_metered()
        };
        assert_eq!(send().await.unwrap().text().await.map(drop).ok(), Some(()));
        send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    };
    let wrapper = tracing::info_span!("chat", gen_ai.operation.name = "chat");
    tokio::time::timeout(
        Duration::from_secs(30),
        tracing::Instrument::instrument(attempts, wrapper),
    )
    .await
    .unwrap();
    assert_eq!((metered.total().calls, metered.total().measured), (2, 1));
}

/// Such a request holds all that is left of a small budget.
fn json_without_limit(way: &Way) -> Value {
    let mut body = way.body();
    body.as_object_mut().unwrap().remove("max_tokens");
    body
}

#[tokio::test]
async fn bedrock_refuses_through_its_interceptor_and_waits_through_a_wrapped_client() {
    let invoke = async |client: &aws_sdk_bedrockruntime::Client| {
        let body = Blob::new(r#"{"max_tokens": 1000, "messages": []}"#);
        client
            .invoke_model()
            .model_id("anthropic.claude")
            .body(body)
            .send()
            .await
            .map(drop)
            .map_err(Box::new)
    };
    for may_wait in [false, true] {
        let (metered, provider) = capped();
        let mut config =
            bedrock::config(&provider.url, "key").retry_config(RetryConfig::standard());
        if may_wait {
            let http = aws_smithy_http_client::Builder::new().build_http();
            config = config.http_client(tracing_llm::bedrock::waiting(http));
        }
        let client = aws_sdk_bedrockruntime::Client::from_conf(config.build());
        let mut results = join_all((0..7).map(|_| invoke(&client))).await;
        while results.last().is_some_and(|last| last.is_ok() || provider.count().0 < 4) {
            results.push(invoke(&client).await);
        }

        let errors: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
        assert!(errors.iter().all(|error| is_refusal(&***error)), "{errors:?}");
        assert_eq!((provider.count().0, results.len() == 7), (4, may_wait));
        assert_eq!(metered.total().calls, results.len() as u64, "none is retried");
    }
}

#[tokio::test]
async fn a_call_that_is_dropped_while_it_waits_was_never_sent() {
    let (metered, _) = capped();
    let provider = Arc::new(Provider::start([Reply::new(1450, 10).with(Twist::NoAnswer)]));
    let way = Way::new(Client::Reqwest, Api::Chat, Mode::Whole);
    let send = || {
        http()
            .post(format!("{}{}", provider.url, way.path()))
            .json(&json_without_limit(&way))
            .send_metered()
    };
    tokio::select! {
        _ = send() => panic!("the provider never answers"),
        () = async {
            until(|| provider.count().0 == 1).await;
            assert!(tokio::time::timeout(Duration::from_millis(50), send()).await.is_err());
            assert_eq!(metered.record().error_type.as_deref(), Some("not_sent"));
            assert_eq!((metered.total().in_flight, metered.total().coverage), (1, Coverage::Complete));
        } => {}
    }
}
