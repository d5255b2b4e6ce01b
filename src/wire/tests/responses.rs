//! OpenAI Responses.

use super::*;

fn ending_with(kind: &str, response: Value) -> Response {
    let created =
        json!({"type": "response.created", "response": {"id": "first", "service_tier": "auto"}});
    Response::stream(
        Format::OpenAiResponses,
        &[created, json!({"type": kind, "response": response})],
    )
}

#[test]
fn a_queued_response_has_an_id_and_no_usage() {
    let body = json!({"id": "resp_1", "object": "response", "status": "queued", "usage": null});
    let scan = Response::whole(Format::OpenAiResponses, body).read();
    assert_eq!(scan.verdict(), (State::Unreported, Outcome::Ok, None));
    assert_eq!(
        (scan.facts.response_id.as_deref(), scan.status.as_deref()),
        (Some("resp_1"), Some("queued"))
    );
}

#[test]
fn an_incomplete_response_is_measured_under_its_last_id() {
    let response = json!({
        "id": "last", "status": "incomplete", "service_tier": "priority",
        "incomplete_details": {"reason": "max_output_tokens"},
        "usage": {"input_tokens": 5, "output_tokens": 16},
    });
    let scan = ending_with("response.incomplete", response).read();
    assert_eq!(scan.facts.response_id.as_deref(), Some("last"));
    assert_eq!(scan.facts.service_tier.as_deref(), Some("priority"));
    assert_eq!(scan.finish_reasons, ["length"]);
    assert_eq!(scan.measured(), tokens(5, 16));
}

#[test]
fn a_failed_response_keeps_its_usage() {
    let response = json!({
        "status": "failed", "error": {"code": "server_error", "message": "secret"},
        "usage": {"input_tokens": 5, "output_tokens": 2},
    });
    let scan = ending_with("response.failed", response).read();
    assert_eq!(scan.verdict(), (State::Measured, Outcome::Error, Some("server_error")));
    assert_eq!(scan.usage, tokens(5, 2));
}

#[test]
fn a_terminal_event_without_usage_still_ends_the_call() {
    let scan =
        ending_with("response.completed", json!({"status": "completed"})).ending(End::Dropped);
    assert_eq!(scan.verdict(), (State::Unreported, Outcome::Ok, None));
    assert_eq!((scan.facts.response_id.as_deref(), scan.facts.service_tier), (Some("first"), None));
}

#[test]
fn a_compaction_is_spend() {
    let usage = json!({"input_tokens": 900, "output_tokens": 80});
    let body = json!({"id": "resp_2", "object": "response.compaction", "usage": usage});
    assert_eq!(Response::whole(Format::OpenAiResponses, body).read().measured(), tokens(900, 80));
}

#[test]
fn anthropic_names_for_the_cache_are_parts_of_the_input_here() {
    let details = json!({"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30});
    let usage = json!({"input_tokens": 100, "output_tokens": 2, "input_tokens_details": details});
    let scan = ending_with("response.completed", json!({"usage": usage})).by("perplexity").read();
    assert_eq!(scan.measured(), tokens(100, 2).cached(60).written(30));
}
