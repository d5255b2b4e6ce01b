//! Hosted tools and guardrails.

use tracing_llm::CostGap::*;

use super::*;

fn search(action: &str) -> Value {
    json!({"type": "web_search_call", "action": {"type": action}})
}

#[test]
fn openais_searches_are_counted_once_and_opened_pages_not_at_all() {
    let output = json!([search("search"), search("open_page"), search("search"), {"type": "file_search_call"}]);
    let whole = response(json!({"output": output}));
    exchange(RESPONSES, whole.clone()).costs(0.225 + 2.0 * 0.01 + 0.0025);

    let item = |kind: &str| json!({"type": kind, "output_index": 0, "item": search("search")});
    let events = [
        item("response.output_item.added"),
        item("response.output_item.done"),
        json!({"type": "response.completed", "response": whole}),
    ];
    streamed(RESPONSES, &events).costs(0.225 + 2.0 * 0.01 + 0.0025);
}

#[test]
fn the_billable_count_replaces_that_of_the_items() {
    for billed in [0, 3] {
        let more = json!({"output": [search("search")], "tool_usage": {"web_search": {"num_requests": billed}}});
        exchange(RESPONSES, response(more)).costs(0.225 + f64::from(billed) * 0.01);
    }
}

#[test]
fn a_search_has_the_price_of_its_tool_model_and_seller() {
    let searched = |more| with(response(json!({"output": [search("search")]})), more);
    let preview = json!({"model": "gpt-4o", "tools": [{"type": "web_search_preview"}]});
    exchange(RESPONSES, searched(preview)).costs(0.35 + 0.025);
    exchange("https://a.openai.azure.com/openai/v1/responses", searched(json!({})))
        .costs(0.225 + 0.014);
    // 8,000 tokens a search, which the usage may not show.
    exchange(RESPONSES, searched(json!({"model": "gpt-4o-mini"}))).costs_between(
        0.031,
        0.031 + 0.0012,
        Unverified,
    );
    exchange(CHAT, chat("gpt-4o-search-preview", json!({}))).costs(0.35 + 0.025);
}

#[test]
fn a_container_is_a_gap_until_a_plan_prices_it() {
    let run = json!({"type": "code_interpreter_call", "container_id": "c1"});
    let ran = exchange(RESPONSES, response(json!({"output": [run, run]})));
    ran.costs_at_least(0.225, TimedFee);
    ran.plans("provider = 'openai'\nper_container = 0.03").costs(0.255);

    let shell = |place| {
        exchange(
            RESPONSES,
            response(json!({"output": [{"type": "shell_call", "environment": {"type": place}}]})),
        )
    };
    shell("local").costs(0.225);
    shell("container_reference").costs_at_least(0.225, TimedFee);

    let claude = exchange(MESSAGES, message(json!({"container": {"id": "c1"}})));
    claude.costs_at_least(0.45, TimedFee);
    claude.asking(json!({"tools": [{"type": "web_fetch_20260209"}]})).costs(0.45);
}

#[test]
fn the_image_tool_is_billed_at_its_own_model() {
    let drawn = response(json!({"output": [{"type": "image_generation_call"}]}));
    exchange(RESPONSES, drawn.clone()).costs_at_least(0.225, Rate);
    let counted = with(
        drawn,
        json!({"tool_usage": {"image_gen": {"input_tokens": 1000, "output_tokens": 2000}}}),
    );
    exchange(RESPONSES, counted.clone()).costs_at_least(0.225, Model);
    let named =
        with(counted, json!({"tools": [{"type": "image_generation", "model": "gpt-image-2"}]}));
    exchange(RESPONSES, named).costs(0.225 + 0.005 + 0.06);
}

#[test]
fn a_tool_that_is_not_known_may_have_a_fee() {
    for (url, body, tokens) in [
        (RESPONSES, response(json!({"output": [{"type": "teleport_call"}]})), 0.225),
        (RESPONSES, response(json!({"tool_usage": {"teleport": {"jumps": {"far": 1}}}})), 0.225),
        (MESSAGES, message(json!({"usage": {"server_tool_use": {"teleport_requests": 2}}})), 0.45),
        (
            NOVA,
            converse(
                json!({"output": {"message": {"content": [{"toolUse": {"name": "nova_grounding"}}]}}}),
            ),
            0.112,
        ),
    ] {
        exchange(url, body).costs_at_least(tokens, UnknownFee);
    }
    exchange(RESPONSES, response(json!({"output": [{"type": "function_call"}], "tool_usage": {"teleport": {"jumps": 0}}}))).costs(0.225);
}

#[test]
fn grounding_costs_from_nothing_to_its_list_price() {
    let grounded =
        |metadata, more| exchange(GEMINI, gemini(json!({"groundingMetadata": metadata}), more));
    let queries = json!({"webSearchQueries": ["a", "", "b", "a"]});
    let searched = grounded(queries.clone(), json!({}));
    searched.costs_between(0.08, 0.08 + 0.028, Allowance);
    searched.clone().plans("provider = 'google'\nallowance_spent = true").costs(0.108);
    searched.plans("provider = 'google'\nallowance_spent = false").costs(0.08);

    // The older models have one fee for a prompt, and $0.30 and $2.50 for tokens.
    let older = || json!({"modelVersion": "gemini-2.5-flash"});
    grounded(queries.clone(), older()).costs_between(0.055, 0.055 + 0.035, Allowance);
    grounded(queries.clone(), older())
        .asking(json!({"tools": [{"enterpriseWebSearch": {}}]}))
        .costs_between(0.055, 0.055 + 0.045, Allowance);
    let maps = with(queries, json!({"groundingChunks": [{"maps": {"title": "x"}}]}));
    grounded(maps, older()).costs_between(0.055, 0.055 + 0.025, Allowance);

    grounded(json!({"retrievalQueries": ["a", "b"]}), json!({})).costs(0.08 + 0.0025);
    grounded(json!({"groundingChunks": [{"web": {"title": "fetched"}}]}), json!({})).costs(0.08);
}

#[test]
fn guardrails_are_billed_by_their_units_or_are_a_gap() {
    let units = |usage| json!({"invocationMetrics": {"usage": usage}});
    let input = units(
        json!({"contentPolicyUnits": 1000, "wordPolicyUnits": 9, "sensitiveInformationPolicyFreeUnits": 9}),
    );
    let guardrail = json!({"inputAssessment": {"g": input}, "outputAssessments": {"g": [units(json!({"sensitiveInformationPolicyUnits": 1000}))]}});
    let asked = json!({"guardrailConfig": {"guardrailIdentifier": "g"}});
    exchange(NOVA, converse(json!({"trace": {"guardrail": guardrail}})))
        .asking(asked.clone())
        .costs(0.112 + 0.15 + 0.10);
    exchange(NOVA, converse(json!({}))).asking(asked).costs_at_least(0.112, UnknownFee);
    exchange(NOVA, converse(json!({"stopReason": "guardrail_intervened"})))
        .costs_at_least(0.112, UnknownFee);
}

#[test]
fn groqs_and_xais_tools_add_to_their_tokens() {
    let groq = "https://api.groq.com/openai/v1/chat/completions";
    let tools =
        json!([{"index": 0, "name": "browser.search"}, {"index": 1, "name": "browser.open"}]);
    let choices = json!([{"message": {"executed_tools": tools}, "finish_reason": "stop"}]);
    exchange(groq, chat("openai/gpt-oss-120b", json!({"choices": choices})))
        .costs(0.015 + 0.006 + 0.005 + 0.001);

    let counts = json!({"usage": {"server_side_tool_usage_details": {"web_search_calls": 2, "x_search_calls": 0}}});
    exchange("https://api.x.ai/v1/chat/completions", chat("grok-4.3", counts)).costs(0.15 + 0.01);
}

#[test]
fn a_long_context_step_on_a_sum_of_passes_is_a_range() {
    let long = message(json!({"model": "claude-sonnet-4-5", "usage": {"input_tokens": 400_000}}));
    exchange(MESSAGES, long.clone()).costs(2.4 + 0.225);
    let searched = with(long, json!({"usage": {"server_tool_use": {"web_search_requests": 5}}}));
    exchange(MESSAGES, searched).costs_between(1.2 + 0.15 + 0.05, 2.4 + 0.225 + 0.05, LongContext);
}
