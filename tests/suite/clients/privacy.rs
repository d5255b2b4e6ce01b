//! Markers in everything that is private, looked for in every byte that leaves.

use std::{fs, io};

use opentelemetry_proto::tonic::trace::v1::Span;
use rig_agent::AgentBuilder;
use scripted::{Provider, Reply, Twist};
use tracing::{Instrument, info_span};
use tracing_llm::{Builder, Call, Content};
use tracing_subscriber::{fmt, layer::SubscriberExt};

use super::{
    agents, bedrock,
    driver::{APIS, Api, Client, Mode, Way, rig_model, ways},
};
use crate::support::{Exported, Metered, responses::CHAT_URL};

const KEY: &str = "MARKER-key";
const QUERY: &str = "MARKER-query";
/// It quotes the credentials, which are in no format that masking would know.
const PROMPT: &str = "MARKER-prompt with MARKER-key";

fn replies() -> [Reply; 3] {
    [
        Reply::new(100, 20)
            .saying("MARKER-reply to MARKER-key")
            .calling("clock", r#"{"for": "MARKER-argument MARKER-key"}"#),
        Reply::refusal(401).saying("MARKER-error: MARKER-key is wrong"),
        Reply::new(100, 20).saying("{MARKER-unparsable").with(Twist::Garbage),
    ]
}

/// Makes every kind of call with all events on, and gives what was exported and the ledger.
async fn leaked(
    configure: impl FnOnce(Builder) -> Builder,
    has_adapter: bool,
) -> (Exported, String) {
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("ledger.jsonl");
    let metered = Metered::within(
        |builder| configure(builder.prices(super::prices()).ledger(&ledger)),
        |layer| {
            tracing_subscriber::registry()
                .with(layer)
                .with(fmt::layer().with_writer(io::sink))
                .into()
        },
    );
    let mut requests = 0;
    for reply in replies() {
        let provider = Provider::start([reply]);
        for way in ways(&APIS, &[Mode::Whole, Mode::StreamWithUsage]) {
            if has_adapter || matches!(way.client, Client::Rig | Client::Genai) {
                let query = Some(("key", QUERY));
                let _ = Way { prompt: PROMPT, key: KEY, query, has_adapter, ..way }
                    .ask(&provider.url)
                    .await;
            }
        }
        // An agent that puts the messages and the tool's arguments on its own spans.
        let way =
            Way { key: KEY, has_adapter, ..Way::new(Client::Rig, Api::Responses, Mode::Whole) };
        let agent =
            AgentBuilder::new(rig_model(&way, &provider.url)).record_content_telemetry(true);
        let _ = agent.dynamic_tool(agents::clock()).build().prompt(PROMPT).max_turns(2).await;
        if has_adapter {
            let client = aws_sdk_bedrockruntime::Client::from_conf(
                bedrock::config(&provider.url, KEY).build(),
            );
            bedrock::converse(&client, PROMPT).instrument(info_span!("application")).await;
        }
        let seen = provider.requests();
        assert!(seen.iter().all(|request| String::from_utf8_lossy(&request.body).contains(PROMPT)));
        assert!(seen.iter().any(|request| request.uri.to_string().contains(QUERY)));
        requests += seen.len() as u64;
    }
    let exported = metered.finish();
    let ledger = fs::read_to_string(ledger).unwrap();
    assert_eq!(
        (metered.total().calls, ledger.matches("duration_ms").count() as u64),
        (requests, requests)
    );
    (exported, ledger)
}

#[track_caller]
fn assert_nowhere(exported: &Exported, marker: &str) {
    let holds = |span: &&Span| format!("{span:?}").contains(marker);
    assert!(
        !exported.holds(marker),
        "{:#?}",
        exported.spans.iter().map(|span| &span.proto).find(holds)
    );
}

#[tokio::test]
async fn by_default_no_marker_is_exported_or_written() {
    for has_adapter in [true, false] {
        let (exported, ledger) = leaked(|builder| builder, has_adapter).await;
        assert_nowhere(&exported, "MARKER");
        assert!(!ledger.contains("MARKER"));
    }
}

#[tokio::test]
async fn with_content_on_messages_are_exported_but_no_key_and_no_error() {
    let (exported, ledger) = leaked(|builder| builder.content(Content::new()), true).await;

    for marker in [KEY, QUERY, "MARKER-error", "MARKER-unparsable"] {
        assert_nowhere(&exported, marker);
    }
    assert!(!ledger.contains("MARKER"));
    let tool =
        &exported.spans.iter().find(|span| span.proto.name == "execute_tool").unwrap().attributes;
    assert!(tool.to_string().contains("MARKER-argument [masked]"), "{tool}");
    for way in ways(&APIS, &[Mode::Whole, Mode::StreamWithUsage]) {
        let has_all = |span: &crate::support::ExportedSpan| {
            let text = |key: &str| span.attributes[key].as_str().unwrap_or_default();
            let output = text("gen_ai.output.messages");
            span.attributes["usage_id"] == way.to_string()
                && text("gen_ai.input.messages").contains("MARKER-prompt with [masked]")
                && output.contains("MARKER-reply to [masked]")
                && output.contains("MARKER-argument")
        };
        assert!(exported.spans.iter().any(has_all), "{way}");
    }
}

#[test]
fn a_call_made_by_hand_masks_its_credentials_but_no_ordinary_value() {
    let metered = Metered::with(|builder| builder.content(Content::new()));
    let url =
        CHAT_URL.replace("//", "//me:hunter2@") + "?api-version=preview&api_key=open%2Bsesame";
    let headers = [("x-api-key", "swordfish"), ("x-team", "blue-team")];
    let headers = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let body = br#"{"messages": [{"role": "user", "content": "hunter2 preview open+sesame swordfish blue-team"}]}"#;
    Call::for_request("POST", &url)
        .unwrap()
        .request_headers(&headers)
        .request_body(body)
        .start()
        .finish();

    assert!(metered.finish().holds("[masked] preview [masked] [masked] blue-team"));
}

/// What another crate's span exports if it has `key` in its messages.
fn quoted(metered: &Metered, key: &str) -> serde_json::Value {
    drop(info_span!("quoting", gen_ai.input.messages = format!("my key is {key}")));
    metered.finish().span("quoting").attributes["gen_ai.input.messages"].clone()
}

#[tokio::test]
async fn bedrocks_session_token_is_masked_and_its_signatures_push_out_no_other_key() {
    let metered = Metered::with(|builder| builder.content(Content::new()));
    let provider = Provider::start([Reply::new(100, 20)]);
    Call::for_request("POST", &format!("{CHAT_URL}?key={QUERY}")).unwrap().start().finish();
    let client =
        aws_sdk_bedrockruntime::Client::from_conf(bedrock::config(&provider.url, KEY).build());
    for number in 0..150 {
        bedrock::converse(&client, &number.to_string()).await.unwrap();
    }

    assert_eq!(quoted(&metered, &format!("{KEY} {QUERY}")), "my key is [masked] [masked]");
}

#[tokio::test]
async fn genais_key_is_masked_whatever_the_format() {
    use genai::{
        ModelIden, ServiceTarget,
        adapter::AdapterKind,
        chat::ChatRequest,
        resolver::{AuthData, Endpoint},
    };

    let provider = Provider::start([Reply::refusal(401)]);
    let client = genai::Client::builder().with_reqwest(super::driver::http()).build().unwrap();
    let client = tracing_llm::genai::meter(client);
    for kind in [AdapterKind::Cohere, AdapterKind::Gemini, AdapterKind::OpenAI] {
        for is_embedding in [false, true] {
            let metered = Metered::with(|builder| builder.content(Content::new()));
            let target = ServiceTarget {
                endpoint: Endpoint::from_owned(format!("{}/v1/", provider.url)),
                auth: AuthData::from_single(KEY),
                model: ModelIden::new(kind, "model"),
            };
            if is_embedding {
                client.embed(target, "Hi", None).await.unwrap_err();
            } else {
                client.exec_chat(target, ChatRequest::from_user("Hi"), None).await.unwrap_err();
            }
            assert_eq!(quoted(&metered, KEY), "my key is [masked]", "{kind} {is_embedding}");
        }
    }
}
