//! Anthropic Messages.

use super::*;

fn stream(start: Value, delta: Value) -> Response {
    let events = [
        json!({"type": "message_start", "message": {"id": "msg_1", "usage": start}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": delta}),
        json!({"type": "message_stop"}),
    ];
    Response::stream(Format::Anthropic, &events)
}

fn work(kind: &str, input: u64, output: u64) -> Value {
    json!({"type": kind, "model": "other-model", "input_tokens": input, "output_tokens": output})
}

fn iterated(iterations: &[Value]) -> Value {
    json!({"input_tokens": 30, "output_tokens": 7, "iterations": iterations})
}

fn read_whole(usage: Value) -> Scan {
    Response::whole(Format::Anthropic, json!({"type": "message", "usage": usage})).read()
}

#[test]
fn a_delta_replaces_the_fields_that_it_has_but_a_zero_erases_nothing() {
    let start = json!({
        "input_tokens": 100, "output_tokens": 1, "cache_read_input_tokens": 5000,
        "cache_creation_input_tokens": 40, "cache_creation": {"ephemeral_1h_input_tokens": 40},
    });
    let delta = json!({
        "input_tokens": null, "output_tokens": 8,
        "cache_read_input_tokens": 0, "cache_creation_input_tokens": 25,
        "output_tokens_details": {"thinking_tokens": 3},
        "server_tool_use": {"web_search_requests": 2},
    });
    let expected = tokens(5125, 8).cached(5000).written(25).reasoned(3);
    let expected = expected.detailed(Detail::CacheWrite1h, 25).detailed(Detail::WebSearches, 2);
    assert_eq!(stream(start, delta).read().measured(), expected);

    let moved = json!({"input_tokens": 0, "cache_read_input_tokens": 900, "output_tokens": 8});
    assert_eq!(
        stream(json!({"input_tokens": 900}), moved).read().measured(),
        tokens(900, 8).cached(900)
    );
}

#[test]
fn the_opening_counts_are_never_final() {
    let scan = stream(json!({"input_tokens": 9, "output_tokens": 1}), Value::Null).read();
    assert_eq!(scan.verdict(), (State::Partial, Outcome::Ok, None));
}

#[test]
fn an_advisor_is_billed_to_its_own_model() {
    let usage = iterated(&[
        work("message", 10, 3),
        work("advisor_message", 500, 20),
        work("message", 20, 4),
        work("advisor_message", 600, 30),
    ]);
    for scan in [stream(usage.clone(), usage.clone()).read(), read_whole(usage)] {
        assert_eq!(scan.other_models, [other("other-model", tokens(1100, 50))]);
        assert_eq!(scan.measured(), tokens(30, 7).detailed(Detail::FurtherPasses, 1));
    }
}

#[test]
fn iterations_add_up_without_the_top_level() {
    let compacted = iterated(&[work("compaction", 5000, 100), work("message", 30, 7)]);
    assert_eq!(
        read_whole(compacted).measured(),
        tokens(5030, 107).detailed(Detail::FurtherPasses, 1)
    );
    let fallen_back = iterated(&[work("message", 28, 2), work("fallback_message", 30, 7)]);
    assert_eq!(
        read_whole(fallen_back).measured(),
        tokens(58, 9).detailed(Detail::FurtherPasses, 1)
    );
    assert_eq!(read_whole(iterated(&[])).measured(), tokens(30, 7));
}

#[test]
#[cfg(feature = "import")]
fn a_log_adds_only_the_advisor() {
    use crate::wire::read_anthropic_usage;

    let usage = iterated(&[work("compaction", 5000, 100), work("advisor_message", 500, 20)]);
    let scan = read_anthropic_usage(usage.to_string().as_bytes());
    assert_eq!(scan.other_models, [other("other-model", tokens(500, 20))]);
    assert_eq!(scan.measured(), tokens(30, 7));
    assert_eq!(read_anthropic_usage(br#"{"input_tokens":-3}"#).reason(), Unreadable::BadCount);
}

#[test]
fn tier_and_speed_are_kept_for_pricing() {
    let scan = read_whole(json!({"service_tier": "priority", "speed": "fast"}));
    assert_eq!(
        (scan.facts.service_tier.as_deref(), scan.facts.speed.as_deref()),
        (Some("priority"), Some("fast"))
    );
    assert_eq!(read_whole(json!({"speed": "standard"})).facts.speed, None);
}

#[test]
fn padded_events_are_output_and_empty_ones_are_not() {
    let event = |(text, padding): (&str, usize)| {
        let delta = json!({"text": text});
        format!("data: {{\"type\":\"content_block_delta\",\"delta\":{delta}{:padding$}}}\n\n", "")
    };
    let body = [("a", 3), ("b", 0), ("", 5), ("c", 14)].map(event).concat();
    assert_eq!(Response::new(Format::Anthropic, body).scan(End::Dropped).outputs, 3);
}
