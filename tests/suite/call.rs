//! Wrapping a call by hand.

use futures::{StreamExt, executor::block_on, stream};
use http::{HeaderMap, StatusCode};
use serde_json::json;
use tracing_llm::{Call, Coverage, Format, Outcome, State, Unreadable, Usage};

use crate::support::{Metered, responses::*};

const MESSAGES_URL: &str = "https://api.anthropic.com/v1/messages";

fn anthropic_stream() -> Vec<Result<String, ()>> {
    anthropic_events(&long_id(1)).iter().map(sse).map(Ok).collect()
}

#[test]
fn a_span_has_the_request_the_response_and_the_cost() {
    let metered = Metered::with(|builder| builder.backend(tracing_llm::Backend::OpenTelemetry));
    let request = br#"{"model": "gpt-4o", "messages": [], "temperature": 0.5, "max_tokens": 64, "stop": ["END"]}"#;
    let mut call = Call::for_request("POST", CHAT_URL).unwrap().request_body(request).start();
    call.head(StatusCode::OK, &HeaderMap::new());
    call.body(chat("chatcmpl-1", 1000, 100).to_string().as_bytes());

    let exported = metered.finish();
    let span = exported.span("chat gpt-4o");
    assert_eq!(
        span.attributes,
        json!({
            "target": "tracing_llm::call",
            "usage_id": "default",
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "openai.api.type": "chat_completions",
            "server.address": "api.openai.com",
            "server.port": 443,
            "http.response.status_code": 200,
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.request.temperature": 0.5,
            "gen_ai.request.max_tokens": 64,
            "gen_ai.response.id": "chatcmpl-1",
            "gen_ai.response.model": "gpt-4o-2024-08-06",
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.usage.input_tokens": 1000,
            "gen_ai.usage.output_tokens": 100,
            // At $2.50 and $10 a million.
            "gen_ai.usage.cost.amount": 0.0035,
            "gen_ai.usage.cost.currency": "USD",
            "gen_ai.usage.cost.source": "catalog",
            "tracing_llm.state": "measured",
            "tracing_llm.outcome": "ok",
        })
    );
    assert_eq!(
        (span.proto.kind, span.proto.status.as_ref().unwrap().code),
        (3, 0),
        "client, unset"
    );
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let record = metered.record();
    assert_eq!(record.trace_id.as_deref(), Some(hex(&span.proto.trace_id).as_str()));
    assert_eq!(record.span_id.as_deref(), Some(hex(&span.proto.span_id).as_str()));
}

#[test]
fn a_stream_is_one_span_and_passes_through_unchanged() {
    let metered = Metered::start();
    let received: Vec<_> =
        block_on(post(MESSAGES_URL).bytes(stream::iter(anthropic_stream())).collect());

    assert_eq!(received, anthropic_stream());
    assert_eq!(metered.counts(), (1, Some(1210), Some(50)));
    let exported = metered.finish();
    let [span] = &exported.spans[..] else { panic!("{:#?}", exported.spans) };
    assert_eq!(span.attributes["gen_ai.request.stream"], true);
    let seconds = (span.proto.end_time_unix_nano - span.proto.start_time_unix_nano) as f64 / 1e9;
    assert!(span.attributes["gen_ai.response.time_to_first_chunk"].as_f64().unwrap() <= seconds);
    assert!((exported.metric("gen_ai.client.inference.duration") - seconds).abs() < 1e-9);
    assert_eq!(exported.points("gen_ai.client.inference.time_to_first_chunk").count(), 1);
    assert_eq!(exported.points("gen_ai.client.inference.time_per_output_chunk").count(), 0);
}

#[test]
fn chunks_are_timed_on_request() {
    let metered = Metered::with(|builder| builder.time_every_chunk());
    block_on(post(MESSAGES_URL).bytes(stream::iter(anthropic_stream())).count());

    let exported = metered.finish();
    let gaps: u64 = exported
        .points("gen_ai.client.inference.time_per_output_chunk")
        .map(|point| point.count)
        .sum();
    assert_eq!(gaps, 1, "between two pieces of text");
}

#[test]
fn a_stream_dropped_at_any_chunk_is_one_record_of_what_was_seen() {
    for taken in 0..=anthropic_stream().len() {
        let metered = Metered::start();
        block_on(post(MESSAGES_URL).bytes(stream::iter(anthropic_stream())).take(taken).count());

        let record = metered.record();
        let expected = match taken {
            0 => (State::Unreported, Outcome::Cancelled, None),
            1..=5 => (State::Partial, Outcome::Cancelled, Some(1210)),
            _ => (State::Measured, Outcome::Ok, Some(1210)),
        };
        assert_eq!((record.state, record.outcome, record.input_tokens), expected, "after {taken}");
        assert_eq!(metered.total().coverage == Coverage::Complete, taken > 5);
        assert!(!metered.finish().spans[0].is_error());
    }
}

#[test]
fn typed_chunks_give_the_same_counts_as_bytes() {
    let metered = Metered::start();
    let chunks = stream::iter(anthropic_events(&long_id(1))).map(Ok::<_, ()>);
    block_on(Call::builder(Format::Anthropic).provider("anthropic").start().chunks(chunks).count());

    assert_eq!(metered.counts(), (1, Some(1210), Some(50)));
    assert_eq!(metered.total().coverage, Coverage::Complete);
    metered.finish();
}

#[test]
fn a_broken_stream_is_an_error_that_keeps_its_counts() {
    let metered = Metered::start();
    let mut items = anthropic_stream();
    items.splice(3.., [Err(())]);
    let received: Vec<_> =
        block_on(post(MESSAGES_URL).bytes(stream::iter(items.clone())).collect());

    assert_eq!(received, items);
    let record = metered.record();
    assert_eq!(
        (record.state, record.outcome, record.input_tokens),
        (State::Partial, Outcome::Error, Some(1210))
    );
    let exported = metered.finish();
    assert!(exported.spans[0].is_error());
    assert_eq!(exported.spans[0].attributes["error.type"], "connection");
}

#[test]
fn counts_of_the_applications_own_are_priced() {
    let metered = Metered::start();
    Call::builder(Format::OpenAiChat)
        .provider("openai")
        .model("gpt-4o")
        .start()
        .usage(Usage::new(1000, 100));

    assert_eq!(metered.total().display_cost(), "$0.0035");
    metered.finish();
}

#[test]
fn a_call_still_open_at_shutdown_is_cancelled_once() {
    let metered = Metered::start();
    let agent = tracing_llm::agent_span("writer").entered();
    let mut call = post(MESSAGES_URL);
    call.feed(anthropic_stream()[0].as_ref().unwrap().as_bytes());

    let exported = metered.finish();
    drop((call, agent));
    let record = metered.record();
    assert_eq!((record.outcome, record.input_tokens), (Outcome::Cancelled, Some(1210)));
    assert_eq!(record.usage_id, "writer");
    assert!(exported.span("chat").is_child_of(exported.span("invoke_agent writer")));
}

#[test]
fn a_body_that_cannot_be_parsed_passes_untouched_and_is_unreadable() {
    let metered = Metered::start();
    let body = [Ok::<_, ()>(&b"<html>\xff"[..]), Ok(b"{\"usage\":")];
    let received: Vec<_> = block_on(post(CHAT_URL).bytes(stream::iter(body)).collect());

    assert_eq!(received, body);
    let record = metered.record();
    assert_eq!((record.state, record.unreadable), (State::Unreadable, Some(Unreadable::Malformed)));
    let total = metered.total();
    assert_eq!(
        (total.input_tokens, total.cost_usd, total.coverage),
        (None, None, Coverage::Partial)
    );
    assert_eq!(metered.finish().spans[0].attributes["tracing_llm.unreadable"], "malformed");
}

#[test]
fn a_hook_that_panics_breaks_neither_the_call_nor_the_count() {
    let metered = Metered::with(|builder| builder.on_record(|_| panic!("the hook's own fault")));
    call_chat("", 100, 20);

    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
    metered.finish();
}

#[test]
fn without_the_layer_a_call_only_passes_its_stream_on() {
    let received: Vec<_> =
        block_on(post(MESSAGES_URL).bytes(stream::iter(anthropic_stream())).collect());
    assert_eq!(received, anthropic_stream());
}

#[test]
fn an_unknown_host_is_unpriced_and_one_warning_shows_the_plan() {
    let metered = Metered::start();
    for _ in 0..3 {
        post("https://llm.example.com/v1/chat/completions")
            .body(chat("", 100, 20).to_string().as_bytes());
    }

    let total = metered.total();
    assert_eq!((total.unpriced, total.cost_usd, total.coverage), (3, None, Coverage::Partial));
    let [warning] = &metered.warnings()[..] else { panic!("{:?}", metered.warnings()) };
    assert!(warning.contains("[[plan]]; host = \"llm.example.com\""), "{warning}");
    assert_eq!(metered.finish().metric("tracing_llm.unpriced_calls"), 3.0);
}

#[test]
fn calls_get_their_ids_in_the_order_in_which_they_start() {
    let metered = Metered::start();
    let (first, second) = (post(CHAT_URL), post(RESPONSES_URL));
    second.fail("second");
    first.fail("first");

    let mut records = metered.records();
    records.sort_by_key(|record| record.id.clone());
    assert_eq!(records[0].error_type.as_deref(), Some("first"));
}

#[test]
fn the_speed_of_a_response_is_on_its_span() {
    let (metered, mut start) = (Metered::start(), anthropic_events("").remove(0));
    start["message"]["usage"]["speed"] = "fast".into();
    post("https://api.anthropic.com/v1/messages").body(start["message"].to_string().as_bytes());
    assert_eq!(metered.finish().span("chat").attributes["tracing_llm.speed"], "fast");
}

#[test]
fn a_url_needs_no_scheme_and_may_have_stray_white_space() {
    for (url, host, port, provider) in [
        ("api.openai.com/v1/chat/completions", "api.openai.com", None, Some("openai")),
        ("//api.openai.com/v1/chat/completions", "api.openai.com", None, Some("openai")),
        (
            "me:pw@api.openai.com/v1/chat/completions?a=b://c",
            "api.openai.com",
            None,
            Some("openai"),
        ),
        ("localhost:11434/v1/chat/completions", "localhost", Some(11434), Some("ollama")),
        ("localhost/v1/chat/completions", "localhost", None, None),
        ("[::1]:8080/v1/chat/completions", "::1", Some(8080), None),
        (
            " https://api.openai.com/v1\n/chat/completions\r\n",
            "api.openai.com",
            Some(443),
            Some("openai"),
        ),
    ] {
        let metered = Metered::start();
        Call::builder(Format::OpenAiChat).url(url).start().finish();
        Call::for_request("POST", url).expect(url).start().finish();
        tracing_llm::Socket::new(url).message(r#"{"type": "response.done", "response": {}}"#);

        assert_eq!(metered.records().len(), 3, "{url}");
        for record in metered.records() {
            assert_eq!(
                (record.server_address.as_deref(), record.server_port, record.provider.as_deref()),
                (Some(host), port, provider),
                "{url}"
            );
        }
    }
}

#[test]
fn a_url_that_cannot_be_read_is_warned_of_once_and_not_quoted() {
    let uses: [fn(&str); 3] = [
        |url| Call::builder(Format::OpenAiChat).url(url).start().finish(),
        |url| assert!(Call::for_request("POST", url).is_none()),
        |url| drop(tracing_llm::Socket::new(url)),
    ];
    for use_url in uses {
        for url in [
            "/heron/chat/completions",
            "heron/chat/completions",
            "https:/heron.com/v1",
            "http://<heron>",
        ] {
            let metered = Metered::start();
            use_url(url);
            use_url(url);

            let warnings = metered.warnings();
            assert_eq!(warnings.iter().filter(|it| it.contains("URL")).count(), 1, "{url}");
            assert!(!warnings.concat().contains("heron"));
            assert!(metered.records().iter().all(|record| record.server_address.is_none()));
        }
    }
}
