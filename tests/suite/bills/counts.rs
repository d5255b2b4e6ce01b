//! Counts that cannot be true, and gateways' caches.

use tracing_llm::CostGap::*;

use super::*;

#[test]
fn zeros_beside_real_output_are_unknown_in_every_format() {
    let zeros = json!({"input_tokens": 0, "output_tokens": 0});
    for (url, body) in [
        (CHAT, chat("gpt-5", json!({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}))),
        (RESPONSES, response(json!({"output": [{"content": [{"text": "Hi"}]}], "usage": zeros}))),
        (RESPONSES, response(json!({"usage": zeros}))),
        (MESSAGES, message(json!({"content": [{"text": "Hi"}], "usage": zeros}))),
        (
            GEMINI,
            gemini(
                json!({}),
                json!({"usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0}}),
            ),
        ),
        (
            NOVA,
            converse(
                json!({"output": {"message": {"content": [{"text": "Hi"}]}}, "usage": {"inputTokens": 0, "outputTokens": 0}}),
            ),
        ),
        (
            "https://api.openai.com/v1/embeddings",
            json!({"model": "text-embedding-3-small", "usage": {"prompt_tokens": 0}}),
        ),
    ] {
        let total = exchange(url, body).total();
        assert_eq!(
            (total.input_tokens, total.display_cost().as_str(), total.unmeasured),
            (None, "--", 1),
            "{url}"
        );
    }
    exchange(CHAT, chat("gpt-5", json!({"usage": {"completion_tokens": 0}})))
        .costs_at_least(0.125, Usage);
    exchange(CHAT, chat("gpt-5", json!({"usage": {"prompt_tokens": 0}})))
        .costs_at_least(0.1, Usage);
}

#[test]
fn output_that_was_not_counted_is_unknown() {
    exchange(CHAT, chat("gpt-5", json!({"usage": {"completion_tokens": null}})))
        .costs_at_least(0.125, Usage);
}

#[test]
fn a_cache_lifetime_that_is_not_known_may_cost_more() {
    let usage = json!({"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_24h_input_tokens": 100_000}});
    exchange(MESSAGES, message(json!({"usage": usage}))).costs_at_least(0.45 + 0.375, UnknownFee);
    let details = json!({"cache_write_tokens": 100_000, "cache_write_tokens_details": {"ttl_24h_tokens": 100_000}});
    exchange(RESPONSES, response(json!({"usage": {"input_tokens_details": details}})))
        .costs_at_least(0.225, UnknownFee);
}

#[test]
fn a_later_zero_erases_nothing() {
    let running = gemini(json!({"finishReason": null}), json!({}));
    streamed(
        GEMINI,
        &[running, gemini(json!({}), json!({"usageMetadata": {"promptTokenCount": 0}}))],
    )
    .costs(0.08);
    let chunk = |usage| json!({"model": "gpt-5", "choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage});
    let first = chunk(json!({"prompt_tokens": 100_000, "completion_tokens": 10_000}));
    streamed(CHAT, &[first, chunk(json!({"prompt_tokens": 100_000, "completion_tokens": 0}))])
        .costs(0.225);
}

#[test]
fn a_bad_finer_count_leaves_the_totals_alone() {
    for bad in [json!(-1), json!("n/a"), json!(1.5), json!({})] {
        let with_usage = |usage| exchange(CHAT, chat("gpt-5", json!({"usage": usage})));
        with_usage(
            json!({"completion_tokens_details": {"reasoning_tokens": bad}, "total_tokens": bad}),
        )
        .costs(0.225);
        // All of the input may have been cached, at $0.125.
        with_usage(json!({"prompt_tokens_details": {"cached_tokens": bad}}))
            .costs_at_least(0.1125, Counts);
        let claude =
            exchange(MESSAGES, message(json!({"usage": {"cache_read_input_tokens": bad}}))).total();
        assert_eq!((claude.output_tokens, claude.coverage), (Some(10_000), Coverage::Partial));
    }
}

#[test]
fn counts_that_contradict_each_other_give_both_readings() {
    let with_usage = |usage| exchange(CHAT, chat("gpt-5", json!({"usage": usage})));
    with_usage(json!({"total_tokens": 104_000})).costs_between(0.165, 0.225, Counts);
    with_usage(json!({"completion_tokens_details": {"reasoning_tokens": 20_000}}))
        .costs_between(0.225, 0.425, Counts);
    with_usage(json!({"prompt_tokens_details": {"cached_tokens": 200_000}}))
        .costs_between(0.125, 0.25, Counts);
    exchange(GEMINI, gemini(json!({}), json!({"usageMetadata": {"totalTokenCount": 120_000}})))
        .costs_between(0.08, 0.11, Counts);
    // The input may have the cache reads in it, which cost $0.30.
    exchange(MESSAGES, message(json!({"usage": {"cached_tokens": 50_000}})))
        .costs_between(0.315, 0.465, Counts);
}

#[test]
fn a_hit_in_a_gateways_cache_is_free() {
    let marked = |name, value| exchange(CHAT, chat("gpt-5", json!({}))).header(name, value);
    for name in [
        "cf-aig-cache-status",
        "helicone-cache",
        "x-cache-status",
        "x-openrouter-cache-status",
        "x-portkey-cache-status",
    ] {
        marked(name, "Hit").costs(0.0);
        marked(name, "MISS").costs(0.225);
    }
    marked("x-portkey-cache-status", "SEMANTIC HIT").costs(0.0);
}
