//! Tiers, speeds, regions, sellers and refusals: the same tokens at another price.

use tracing_llm::CostGap::*;

use super::*;

const VERTEX: &str = "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google/models/m:generateContent";

#[test]
fn a_tier_is_read_from_the_body_a_header_or_the_request() {
    exchange(RESPONSES, response(json!({"service_tier": "flex"}))).costs(0.1125);
    exchange(RESPONSES, response(json!({"model": "gpt-6-astra", "service_tier": "ultrafast"})))
        .costs(9.0);
    exchange(NOVA, converse(json!({})))
        .header("x-amzn-bedrock-service-tier", "priority")
        .costs(0.112 * 1.75);
    exchange(NOVA, converse(json!({})))
        .asking(json!({"serviceTier": {"type": "flex"}}))
        .costs(0.056);
    exchange(GEMINI, gemini(json!({}), json!({})))
        .header("x-gemini-service-tier", "flex")
        .costs(0.04);
    for traffic in [json!("ON_DEMAND_PRIORITY"), json!(3)] {
        exchange(VERTEX, gemini(json!({}), json!({"usageMetadata": {"trafficType": traffic}})))
            .costs(0.08 * 1.8);
    }
    // What was granted comes before what was asked for.
    exchange(RESPONSES, response(json!({"service_tier": "default"})))
        .asking(json!({"service_tier": "priority"}))
        .costs(0.225);
}

#[test]
fn an_unknown_or_prepaid_tier_has_no_price_until_a_plan_names_it() {
    let warp = exchange(RESPONSES, response(json!({"service_tier": "warp"})));
    warp.is_unpriced(&[Tier]);
    warp.plans("provider = 'openai'\nservice_tier = 'warp'\ninput = 10\noutput = 100").costs(2.0);

    let arn = "arn:aws:bedrock:us-east-1:1:provisioned-model%2Fa1/invoke";
    exchange(&NOVA.replace("us.amazon.nova-pro-v1:0/converse", arn), message(json!({})))
        .is_unpriced(&[Region, Prepaid]);

    let provisioned = exchange(
        VERTEX,
        gemini(json!({}), json!({"usageMetadata": {"trafficType": "PROVISIONED_THROUGHPUT"}})),
    );
    provisioned.is_unpriced(&[Prepaid]);
    provisioned.plans("provider = 'google'\nservice_tier = 'provisioned'\nfree = true").costs(0.0);
}

#[test]
fn speed_and_region_multiply() {
    let opus =
        |usage| exchange(MESSAGES, message(json!({"model": "claude-opus-4-6", "usage": usage})));
    opus(json!({"inference_geo": "global", "speed": "standard"})).costs(0.75);
    opus(json!({"inference_geo": "us"})).costs(0.75 * 1.1);
    opus(json!({"inference_geo": "us", "speed": "fast"})).costs(0.75 * 6.0 * 1.1);
    opus(json!({"inference_geo": "moon"})).costs_at_least(0.75, Region);
    exchange(NOVA, converse(json!({})))
        .header("x-amzn-bedrock-performanceconfig-latency", "optimized")
        .costs_at_least(0.112, Speed);
}

#[test]
fn a_host_or_a_path_can_name_a_dearer_region() {
    let openai = |host: &str, model| {
        exchange(&RESPONSES.replace("api.", host), response(json!({"model": model})))
    };
    openai("eu.api.", "gpt-5.4").costs(0.4 * 1.1);
    openai("jp.api.", "gpt-5.4").costs(0.4);
    openai("eu.api.", "gpt-5").costs(0.225);
    let claude = |location: &str| {
        VERTEX.replace(
            "global/publishers/google/models/m:generateContent",
            &format!("{location}/publishers/anthropic/models/m:rawPredict"),
        )
    };
    exchange(&claude("global"), message(json!({}))).costs(0.45);
    exchange(&claude("us-east5"), message(json!({}))).costs(0.45 * 1.1);
}

#[test]
fn a_seller_has_its_own_price_and_a_fine_tune_is_not_its_base() {
    let azure = "https://a.services.ai.azure.com/models/chat/completions";
    exchange(azure, chat("DeepSeek-V3.2", json!({}))).costs(0.058 + 0.0168);
    exchange(VERTEX, gemini(json!({}), json!({"modelVersion": "gemini-2.0-flash"})))
        .costs(0.015 + 0.006);
    exchange(CHAT, chat("ft:gpt-4o-mini-2024-07-18:acme::x1", json!({}))).costs(0.03 + 0.012);
    exchange(
        "https://a.openai.azure.com/openai/v1/chat/completions",
        chat("gpt-4o-2024-08-06.ft-1a2b", json!({})),
    )
    .costs_at_least(0.35, Rate);
}

#[test]
fn a_refusal_before_any_output_is_billed_by_its_category() {
    let refused = |category: Value, output| {
        let more = json!({"stop_reason": "refusal", "stop_details": {"category": category}, "usage": {"output_tokens": output}});
        exchange(MESSAGES, message(more))
    };
    refused(json!("cyber"), 0).costs(0.0);
    refused(Value::Null, 0).costs(0.0);
    refused(json!("bio"), 0).costs(0.3);
    refused(json!("a_new_one"), 0).costs_between(0.0, 0.3, Unverified);
    refused(json!("cyber"), 10_000).costs(0.45);
}

#[test]
fn each_attempt_of_a_fallback_is_billed_at_its_own_model() {
    let fallen_back = |category, output| {
        let attempt = |kind, model, output| json!({"type": kind, "model": model, "input_tokens": 100_000, "output_tokens": output});
        let iterations = [
            attempt("message", "claude-opus-4-6", output),
            attempt("fallback_message", "claude-sonnet-4-6", 10_000),
        ];
        let block = json!({"type": "fallback", "from": {"model": "claude-opus-4-6"}, "to": {"model": "claude-sonnet-4-6"}, "trigger": {"category": category}});
        streamed(
            MESSAGES,
            &[
                json!({"type": "message_start", "message": {"model": "claude-opus-4-6", "usage": {"input_tokens": 100_000}}}),
                json!({"type": "content_block_start", "index": 0, "content_block": block}),
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10_000, "iterations": iterations}}),
            ],
        )
    };
    fallen_back("cyber", 0).costs(0.45);
    fallen_back("bio", 0).costs(0.5 + 0.45);
    fallen_back("cyber", 1000).costs(0.525 + 0.45);
}

#[test]
fn a_plan_has_its_own_long_context_step_or_leaves_a_gap() {
    let long = || {
        exchange(
            RESPONSES,
            response(json!({"model": "gpt-5.4", "usage": {"input_tokens": 300_000}})),
        )
    };
    let flat = "provider = 'openai'\ninput = 1\noutput = 10";
    long().plans(flat).costs_at_least(0.4, LongContext);
    long().plans(&format!("{flat}\n[[plan]]\nprovider = 'openai'\nabove_input_tokens = 272000\ninput = 2\noutput = 15")).costs(0.75);
}

#[test]
fn the_parts_add_up_and_caching_is_held_against_plain_input() {
    let usage = json!({"cache_read_input_tokens": 1_000_000, "cache_creation_input_tokens": 100_000, "server_tool_use": {"web_search_requests": 2}});
    let total = exchange(MESSAGES, message(json!({"usage": usage}))).total();
    let parts = json!({"input": 0.3, "cache_read": 0.3, "cache_write": 0.375, "output": 0.15, "fees": 0.02});
    assert_eq!((json!(total.cost_parts), json!(total.cost_usd)), (parts, json!(1.145)));
    // $3.30 as plain input, less $0.675.
    assert_eq!(json!(total.uncached_usd), json!(3.3));
    assert!(total.cost_breakdown()[1].starts_with("Caching saved $2.6"));
}

#[test]
fn a_call_too_dear_to_itemise_still_has_its_whole_cost() {
    let dear = exchange(MESSAGES, message(json!({"usage": {"output_tokens": 100_000_000}})));
    dear.costs(0.3 + 1500.0);
    assert_eq!(dear.total().cost_parts, None);
}
