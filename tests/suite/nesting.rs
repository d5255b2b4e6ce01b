//! Wrappers, attempts and roll-ups.

use http::{HeaderMap, StatusCode};
use serde_json::json;
use tracing::{Span, field::Empty, info_span};
use tracing_llm::{Coverage, Outcome, State, tool_span};

use crate::support::{Metered, responses::*};

fn wrapper(input: u64, output: u64) -> Span {
    info_span!(
        "wrapper",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = "openai",
        gen_ai.request.model = "gpt-4o",
        gen_ai.usage.input_tokens = input,
        gen_ai.usage.output_tokens = output,
    )
}

fn agent(input: u64) -> Span {
    info_span!(
        "agent",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.usage.input_tokens = input,
        gen_ai.usage.output_tokens = 0,
    )
}

fn refused() {
    let mut call = post(CHAT_URL);
    call.head(StatusCode::TOO_MANY_REQUESTS, &HeaderMap::new());
    call.body(br#"{"error": {"message": "Slow down"}}"#);
}

#[test]
fn an_agent_that_repeats_its_calls_adds_nothing() {
    let metered = Metered::start();
    agent(124).in_scope(|| [61, 63].map(|input| call_chat("", input, 1)));

    assert_eq!(metered.counts(), (2, Some(124), Some(2)));
    assert_eq!(metered.total().coverage, Coverage::Complete);
    let exported = metered.finish();
    let agent = &exported.span("agent").attributes;
    assert_eq!(agent["gen_ai.aggregated_usage.input_tokens"], 124);
    assert_eq!(agent["gen_ai.usage.input_tokens"], json!(null));
}

#[test]
fn usage_claimed_beyond_the_calls_lowers_coverage_and_is_not_added() {
    let metered = Metered::start();
    agent(200).in_scope(|| call_chat("", 61, 0));

    let total = metered.total();
    assert_eq!(
        (total.input_tokens, total.unattributed, total.coverage),
        (Some(61), 1, Coverage::Partial)
    );
    metered.finish();
}

#[test]
fn an_agent_with_nothing_beneath_it_is_a_call_to_those_above() {
    let metered = Metered::start();
    agent(50).in_scope(|| drop(agent(50)));

    assert_eq!(metered.counts(), (1, Some(50), Some(0)));
    metered.finish();
}

#[test]
fn a_wrapper_and_its_inner_span_are_one_call() {
    let metered = Metered::start();
    wrapper(100, 20).in_scope(|| {
        wrapper(100, 20).in_scope(|| info_span!("http").in_scope(|| call_chat("", 100, 20)))
    });

    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
    assert_eq!(metered.total().coverage, Coverage::Complete);
    assert_eq!(metered.finish().span("chat").attributes["gen_ai.usage.input_tokens"], 100);
}

#[test]
fn a_wrapper_alone_counts() {
    let metered = Metered::start();
    drop(wrapper(100, 20));

    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
    metered.finish();
}

#[test]
fn a_call_made_by_a_tool_inside_a_call_counts_too() {
    let metered = Metered::start();
    wrapper(100, 20).in_scope(|| tool_span("search").in_scope(|| call_chat("", 7, 3)));

    assert_eq!(metered.counts(), (2, Some(107), Some(23)));
    metered.finish();
}

#[test]
fn an_embedding_inside_a_chat_counts_too() {
    let metered = Metered::start();
    let embeddings =
        br#"{"model": "text-embedding-3-small", "data": [], "usage": {"prompt_tokens": 9}}"#;
    wrapper(100, 20).in_scope(|| post("https://api.openai.com/v1/embeddings").body(embeddings));

    assert_eq!(metered.counts(), (2, Some(109), Some(20)));
    assert_eq!(metered.finish().metric("gen_ai.client.embeddings.operation.input_tokens"), 9.0);
}

#[test]
fn two_refusals_and_a_success_are_three_records_with_complete_coverage() {
    let metered = Metered::start();
    wrapper(100, 20).in_scope(|| {
        refused();
        refused();
        call_chat("", 100, 20);
    });

    let outcomes: Vec<_> = metered.records().iter().map(|record| record.outcome).collect();
    assert_eq!(outcomes, [Outcome::Error, Outcome::Error, Outcome::Ok]);
    assert_eq!(metered.counts(), (3, Some(100), Some(20)));
    assert_eq!((metered.total().coverage, metered.total().unpriced), (Coverage::Complete, 0));
    assert_eq!(metered.finish().spans.iter().filter(|span| span.is_error()).count(), 2);
}

#[test]
fn a_wrapper_completes_its_last_attempt() {
    let metered = Metered::start();
    wrapper(100, 20).in_scope(|| {
        refused();
        post(CHAT_URL).body(br#"{"id": "chatcmpl-1", "model": "gpt-4o", "choices": []}"#);
    });

    let states: Vec<_> = metered.records().iter().map(|record| record.state).collect();
    assert_eq!(states, [State::Unreported, State::Measured]);
    assert_eq!(metered.counts(), (2, Some(100), Some(20)));
    metered.finish();
}

#[test]
fn two_taps_on_one_response_are_one_call_and_on_two_responses_two() {
    for (outer_id, calls) in [(1, 1), (2, 2)] {
        let metered = Metered::start();
        let outer = post(CHAT_URL);
        outer.in_scope(|| call_chat(&long_id(1), 100, 20));
        outer.body(chat(&long_id(outer_id), 100, 20).to_string().as_bytes());

        assert_eq!(metered.counts(), (calls, Some(calls * 100), Some(calls * 20)));
        metered.finish();
    }
}

#[test]
fn a_stream_that_outlives_its_wrapper_is_still_one_call() {
    let metered = Metered::start();
    let outer =
        info_span!("wrapper", gen_ai.operation.name = "chat", gen_ai.usage.input_tokens = Empty);
    let call = outer.in_scope(|| post(CHAT_URL));
    drop(outer);
    call.body(chat("", 100, 20).to_string().as_bytes());

    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
    metered.finish();
}

#[test]
fn a_tap_around_a_clients_span_says_why_the_call_has_no_usage() {
    for (status, error_type, state) in
        [(429, "429", State::Unreported), (200, "vague", State::Unreadable)]
    {
        let metered = Metered::start();
        let mut call = post(CHAT_URL);
        call.in_scope(|| {
            info_span!("chat", gen_ai.operation.name = "chat", "error.type" = "vague");
        });
        call.head(status.try_into().unwrap(), &HeaderMap::new());
        call.body(b"<html>");

        let record = metered.record();
        assert_eq!((record.error_type.as_deref(), record.state), (Some(error_type), state));
    }
}

#[test]
fn a_wrapper_whose_counts_are_a_sum_adds_none_of_them_to_its_last_attempt() {
    let attempt = |number, usage: Option<(u64, u64)>| {
        let (input, output) = usage.unzip();
        info_span!(
            "attempt",
            gen_ai.operation.name = "chat",
            gen_ai.response.id = long_id(number),
            gen_ai.usage.input_tokens = input,
            gen_ai.usage.output_tokens = output,
        )
    };
    for (last, input, output, unattributed) in [(Some((130, 30)), 230, 50, 0), (None, 100, 20, 1)] {
        let metered = Metered::start();
        attempt(2, Some((230, 50))).in_scope(|| {
            drop(attempt(1, Some((100, 20))));
            drop(attempt(2, last));
        });

        assert_eq!(metered.counts(), (2, Some(input), Some(output)));
        assert_eq!(metered.total().unattributed, unattributed);
        metered.finish();
    }
}

#[test]
fn a_wrapper_that_sums_its_attempt_and_a_tools_call_adds_nothing() {
    let metered = Metered::start();
    wrapper(107, 23).in_scope(|| {
        drop(wrapper(100, 20));
        tool_span("search").in_scope(|| call_chat("", 7, 3));
    });

    assert_eq!(metered.counts(), (2, Some(107), Some(23)));
    assert_eq!(metered.total().coverage, Coverage::Complete);
    metered.finish();
}

#[test]
fn a_wrapper_with_its_attempts_input_completes_the_output() {
    let metered = Metered::start();
    wrapper(100, 20).in_scope(|| drop(wrapper(100, 1)));

    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
    metered.finish();
}

#[test]
fn usage_on_a_tools_own_span_inside_a_call_counts_too() {
    let metered = Metered::start();
    wrapper(100, 20).in_scope(|| {
        info_span!(
            "search",
            gen_ai.operation.name = "execute_tool",
            gen_ai.usage.input_tokens = 7,
            gen_ai.usage.output_tokens = 3,
        );
    });

    assert_eq!(metered.counts(), (2, Some(107), Some(23)));
    metered.finish();
}

#[test]
fn a_failed_request_inside_a_tap_is_not_the_response_that_the_tap_read() {
    let not_sent = || post(CHAT_URL).fail("not_sent");
    for fail in [refused, not_sent] {
        let metered = Metered::start();
        let outer = post(CHAT_URL);
        outer.in_scope(|| {
            fail();
            call_chat(&long_id(1), 300, 30);
        });
        outer.body(chat(&long_id(2), 100, 20).to_string().as_bytes());

        assert_eq!(metered.counts(), (3, Some(400), Some(50)));
        metered.finish();
    }
}
