//! What never leaves.

use http::{HeaderMap, StatusCode};
use serde_json::json;
use tracing::{error, info, info_span};
use tracing_llm::{Call, Content, Socket};

use crate::support::{Metered, responses::*};

const MARKER: &str = "heron-marker";

#[test]
fn nothing_of_a_call_but_its_measurements_is_exported_or_written() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("ledger.jsonl");
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    let url = format!("https://me:{MARKER}@api.openai.com/v1/chat/completions?key={MARKER}");
    let request =
        json!({"model": "gpt-4o", "messages": [{"role": "user", "content": MARKER}]}).to_string();
    let error = json!({"error": {"message": MARKER, "code": MARKER, "type": MARKER}}).to_string();
    for (status, body) in [
        (200, chat("", 100, 20).to_string().replace("Hello", MARKER)),
        (200, format!("<html>{MARKER}")),
        (200, format!("data: {error}\n\n")),
        (400, error),
    ] {
        let mut call =
            Call::for_request("POST", &url).unwrap().request_body(request.as_bytes()).start();
        let headers = HeaderMap::from_iter([(http::header::SET_COOKIE, MARKER.parse().unwrap())]);
        call.head(StatusCode::from_u16(status).unwrap(), &headers);
        call.in_scope(|| error!(error = MARKER, "{MARKER}"));
        call.body(body.as_bytes());
    }

    let exported = metered.finish();
    assert_eq!(exported.spans.len(), 4);
    assert!(exported.holds("api.openai.com") && !exported.holds(MARKER));
    let written = std::fs::read_to_string(&ledger).unwrap();
    assert!(written.matches("duration_ms").count() == 4 && !written.contains(MARKER), "{written}");
}

#[test]
fn content_that_another_crate_wrote_is_removed() {
    let metered = Metered::start();
    let call = info_span!(
        "chat",
        gen_ai.operation.name = "chat",
        gen_ai.input.messages = MARKER,
        gen_ai.prompt = MARKER,
        "gen_ai.completion.0.content" = MARKER,
        url.full = format!("https://example.com/chat?key={MARKER}"),
        "error.type" = format!("bad prompt: {MARKER}"),
        otel.status_description = MARKER,
        error = &std::io::Error::other(MARKER) as &dyn std::error::Error,
    );
    drop(call);
    drop(info_span!("tool", gen_ai.tool.name = "search", gen_ai.tool.call.arguments = MARKER));
    drop(info_span!("scope", gen_ai.system_instructions = MARKER));
    drop(info_span!(target: "rig::agent", "clients own", prompt = MARKER));
    info_span!("plain", input.value = MARKER).in_scope(|| {
        info!(gen_ai.output.messages = MARKER, "replied");
        error!(target: "async_openai::error", error = MARKER, "failed to parse {MARKER}");
    });

    let exported = metered.finish();
    assert_eq!(exported.spans.len(), 5);
    assert!(!exported.holds(MARKER), "{:#?}", exported.spans);
}

#[test]
fn what_the_application_puts_on_its_own_spans_is_exported() {
    let metered = Metered::start();
    info_span!("handle", customer = "acme").in_scope(|| info!("started"));

    let exported = metered.finish();
    let span = exported.span("handle");
    assert_eq!(
        (&span.attributes["customer"], span.proto.events[0].name.as_str()),
        (&json!("acme"), "started")
    );
}

#[test]
fn with_content_on_another_crates_content_is_redacted_and_kept() {
    let content = Content::new().redact(|text| text.replace(MARKER, "[bird]"));
    let metered = Metered::with(|builder| builder.content(content));
    drop(info_span!(
        "chat",
        gen_ai.operation.name = "chat",
        gen_ai.input.messages = format!("a {MARKER}")
    ));
    drop(info_span!("scope", gen_ai.system_instructions = format!("no {MARKER}")));

    let exported = metered.finish();
    assert_eq!(exported.span("chat").attributes["gen_ai.input.messages"], "a [bird]");
    assert_eq!(exported.span("scope").attributes["gen_ai.system_instructions"], "no [bird]");
}

#[test]
fn the_credentials_of_any_kind_of_request_are_masked_where_another_crate_quotes_them() {
    let metered = Metered::with(|builder| builder.content(Content::new()));
    let requests = [
        ("POST", "https://api.cohere.com/v2/chat"),
        ("POST", "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"),
        ("POST", "https://ollama.com/api/chat"),
        ("POST", "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse"),
        ("POST", "https://api.openai.com/v1/embeddings"),
        ("GET", "https://api.anthropic.com/v1/messages/batches/msgbatch_1/results"),
    ];
    let mut keys = Vec::new();
    for (number, (method, url)) in requests.into_iter().enumerate() {
        let in_header = format!("{MARKER}-header-{number}");
        let in_query = format!("{MARKER}-query-{number}");
        let mut headers = HeaderMap::new();
        headers.insert("authorization", format!("Bearer {in_header}").parse().unwrap());
        let call = Call::for_request(method, &format!("{url}?key={in_query}")).unwrap();
        call.request_headers(&headers).start().finish();
        keys.extend([in_header, in_query]);
    }
    let of_socket = format!("{MARKER}-socket");
    let _socket = Socket::new(&format!("wss://api.openai.com/v1/realtime?api-key={of_socket}"));
    keys.push(of_socket);
    drop(info_span!("quoting", gen_ai.input.messages = keys.join(" ")));

    assert_eq!(
        metered.finish().span("quoting").attributes["gen_ai.input.messages"],
        vec!["[masked]"; keys.len()].join(" ")
    );
}
