//! The names that back ends read beside the conventions' own. `tests/backends/run` runs two of them.

use serde_json::{Value, json};
use tracing::{info, info_span};
use tracing_llm::{Backend, Call, Content, Format, agent_span, tool_span};

use crate::support::{
    Exported, Metered, Receiver,
    process::{child, init, role, succeed},
    responses::*,
};

/// 10 fresh tokens at $3 a million, 1,000 read at $0.30, 200 written at $3.75 and 50 out at $15.
const USD: f64 = 0.00183;

fn exported_for(backend: Backend) -> Exported {
    let metered = Metered::with(|builder| builder.backend(backend));
    let events: String = anthropic_events(&long_id(1)).iter().map(sse).collect();
    let user = info_span!("request", tag.user = "ada").entered();
    post("https://api.anthropic.com/v1/messages").body(events.as_bytes());
    fetch(&long_id(2), None);
    drop(user);
    metered.finish()
}

#[test]
fn each_back_end_finds_its_names_by_default_and_when_it_is_named() {
    let langfuse =
        r#"{"input":10,"input_cached_tokens":1000,"input_cache_creation":200,"output":50}"#;
    let by_default = exported_for(Backend::Any);
    let plain = exported_for(Backend::OpenTelemetry);
    for (backend, key, value) in [
        (Backend::Datadog, "gen_ai.cost.estimated_total", json!(USD)),
        (Backend::Langfuse, "gen_ai.usage.cost", json!(USD)),
        (Backend::Langfuse, "langfuse.observation.usage_details", json!(langfuse)),
        (Backend::Langfuse, "user.id", json!("ada")),
        (Backend::Logfire, "operation.cost", json!(USD)),
        (Backend::Mlflow, "mlflow.llm.cost", json!(r#"{"total_cost":0.00183}"#)),
        (Backend::Phoenix, "gen_ai.usage.cache_creation.input_tokens", json!(200)),
        (Backend::Signoz, "gen_ai.usage.cache_creation.input_tokens", json!(200)),
    ] {
        let found = [&by_default, &exported_for(backend), &plain]
            .map(|it| it.span("chat").attributes[key].clone());
        assert_eq!(found, [value.clone(), value, Value::Null], "{key}");
    }
    for exported in [&by_default, &exported_for(Backend::GrafanaCloud)] {
        let tokens = exported.points("gen_ai.client.token.usage");
        let mut tokens: Vec<_> =
            tokens.map(|it| (it.labels["gen_ai.token.type"].to_string(), it.sum as u64)).collect();
        tokens.sort();
        assert_eq!(tokens, [("\"input\"".to_owned(), 1210), ("\"output\"".to_owned(), 50)]);
        assert_eq!(exported.metric("gen_ai.usage.cost"), USD);
        assert_eq!(exported.points("gen_ai.client.operation.duration").count(), 2);
    }
    assert_eq!(plain.points("gen_ai.client.token.usage").count(), 0);
    assert!(plain.holds("https://opentelemetry.io/schemas/semconv-genai-dev/0.1.0-dev"));
}

#[test]
fn datadog_alone_gets_deltas() {
    if role().is_some() {
        let _telemetry = init();
        return call_chat("", 100, 20);
    }
    for (name, is_delta) in [("Datadog", true), ("grafana_cloud", false), ("", false)] {
        let receiver = Receiver::start();
        let variables =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.server.url), ("TRACING_LLM_BACKEND", name)];
        succeed(child("agent").envs(variables));
        assert_eq!(receiver.exported().has_deltas, is_delta, "{name}");
    }
}

#[test]
fn calls_and_tools_have_their_agent_and_conversation() {
    let metered = Metered::start();
    let agent = agent_span("lead");
    agent.record("gen_ai.conversation.id", "thread-7");
    agent.in_scope(|| tool_span("search").in_scope(|| call_chat("", 1, 1)));
    drop(agent);

    let exported = metered.finish();
    for name in ["execute_tool search", "chat"] {
        let names = ["gen_ai.agent.name", "gen_ai.conversation.id"]
            .map(|key| &exported.span(name).attributes[key]);
        assert_eq!(names, ["lead", "thread-7"], "{name}");
    }
}

#[test]
fn no_value_is_too_long_for_a_store_and_each_cut_is_marked() {
    let metered = Metered::with(|builder| builder.content(Content::new().max_bytes(1 << 20)));
    let long = "é".repeat(35_000);
    info_span!("page", text = long, short = "kept").in_scope(|| info!(detail = long, "{long}"));
    let body = json!({"messages": [{"role": "user", "content": long}]}).to_string();
    Call::builder(Format::OpenAiChat).request_body(body.as_bytes()).start().finish();

    let exported = metered.finish();
    let (page, call) = (&exported.span("page").attributes, &exported.span("chat").attributes);
    assert_eq!(page["text"], "é".repeat((60_000 - "…[cut]".len()) / 2) + "…[cut]");
    assert_eq!((&page["short"], &page["tracing_llm.cut_values"]), (&json!("kept"), &json!(3)));
    assert!(!exported.holds(&"é".repeat(30_001)));
    let messages: Value =
        serde_json::from_str(call["gen_ai.input.messages"].as_str().unwrap()).unwrap();
    assert_eq!(messages[0]["role"], "user");
}

#[test]
fn an_application_named_like_a_client_keeps_its_events_and_attributes() {
    let metered = Metered::start();
    info_span!(target: "rig_demo", "turn", topic = "tides").in_scope(|| {
        info!(target: "genai_bot::chat", "asked");
        info!(target: "aws_agent", "answered");
    });

    let exported = metered.finish();
    let turn = exported.span("turn");
    assert_eq!((&turn.attributes["topic"], turn.proto.events.len()), (&json!("tides"), 2));
}

#[test]
fn stop_sequences_are_content() {
    for content in [None, Some(Content::new().redact(|text| text.replace("Heron", "[project]")))] {
        let expected = content.as_ref().map(|_| json!(["[project] ends"])).unwrap_or_default();
        let metered =
            Metered::with(|builder| content.into_iter().fold(builder, |it, on| it.content(on)));
        Call::builder(Format::OpenAiChat)
            .request_body(br#"{"stop": "Heron ends"}"#)
            .start()
            .finish();
        drop(info_span!("client", gen_ai.request.stop_sequences = ?["Heron ends"]));

        let exported = metered.finish();
        assert_eq!(exported.span("chat").attributes["gen_ai.request.stop_sequences"], expected);
        assert!(!exported.holds("Heron"));
    }
}
