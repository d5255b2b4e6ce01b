//! Recorded responses and LiteLLM's table, read in place.

use std::fs;

use super::*;

fn shared(path: &str) -> Vec<u8> {
    fs::read(crate::support::repository().join("../shared").join(path)).unwrap()
}

/// Each way to add something unknown to a whole response of this format.
fn novelties(format: &str) -> Vec<Value> {
    let tools = json!({"teleport_requests": 2});
    match format {
        "openai-chat" => vec![
            json!({"service_tier": "warp", "usage": {"service_tier": "warp"}}),
            json!({"usage": {"server_tool_use": tools}}),
        ],
        "openai-responses" => vec![
            json!({"service_tier": "warp"}),
            json!({"tool_usage": {"teleport": {"num_requests": 2}}}),
        ],
        "anthropic" => ["service_tier", "speed", "inference_geo"]
            .map(|key| json!({"usage": {key: "warp"}}))
            .into_iter()
            .chain([json!({"usage": {"server_tool_use": tools}})])
            .collect(),
        "gemini" => vec![
            json!({"usageMetadata": {"trafficType": "WARP"}}),
            json!({"usageMetadata": {"trafficType": 99}}),
        ],
        "gemini-interactions" => vec![
            json!({"service_tier": "warp"}),
            json!({"usage": {"grounding_tool_count": [{"type": "teleport", "count": 2}]}}),
        ],
        "bedrock-converse" => vec![
            json!({"serviceTier": {"type": "warp"}}),
            json!({"performanceConfig": {"latency": "warp"}}),
            json!({"usage": {"serverToolUsage": tools}}),
        ],
        "cohere" => vec![json!({"usage": {"billed_units": {"input_tokens": 9, "teleports": 2}}})],
        _ => Vec::new(),
    }
}

#[test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
fn nothing_unknown_leaves_a_recorded_response_complete() {
    let (cases, mut tried, mut wrong) =
        (String::from_utf8(shared("corpus/cases.jsonl")).unwrap(), 0, Vec::new());
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let text = |field: &str| case[field].as_str().unwrap_or_default();
        // A stated cost has every fee in it.
        if case["method"] != "POST"
            || case["status"] != 200
            || case["expect"]["reported_cost_usd"].is_number()
            || text("file").contains("openai-responses/github-copilot")
        {
            continue;
        }
        let recorded =
            String::from_utf8_lossy(&shared(&format!("corpus/{}", text("file")))).into_owned();
        let original =
            exchange(text("url"), Value::Null).asking(json!({"model": case["request_model"]}));
        for novelty in novelties(text("format")) {
            let changed = add_to_usage_events(&recorded, &novelty);
            if changed != recorded {
                tried += 1;
                let total = original.clone().answered(changed).total_in_pieces(usize::MAX);
                wrong.extend(
                    (total.coverage == Coverage::Complete)
                        .then(|| format!("{}: {novelty}", text("file"))),
                );
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(tried > 342, "{tried}");
}

#[test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
fn recorded_responses_of_the_main_sellers_are_complete_unless_they_leave_something_open() {
    const HOSTS: [&str; 5] =
        ["api.openai.com", "api.anthropic.com", "googleapis.com", "azure.com", "amazonaws.com"];
    let cases = String::from_utf8(shared("corpus/cases.jsonl")).unwrap();
    let (mut complete, mut partial) = (0, Vec::new());
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let text = |field: &str| case[field].as_str().unwrap_or_default();
        let is_main = HOSTS.iter().any(|host| text("url").contains(host));
        if !is_main || case["method"] != "POST" || case["expect"]["state"] != "measured" {
            continue;
        }
        let mut recorded = exchange(text("url"), Value::Null)
            .asking(json!({"model": case["request_model"]}))
            .answered(shared(&format!("corpus/{}", text("file"))));
        for (name, value) in case["headers"].as_object().unwrap() {
            recorded = recorded.header(name, value.as_str().unwrap());
        }
        let total = recorded.total_in_pieces(usize::MAX);
        let is_of_hosted_tool = |gap: &CostGap| {
            matches!(gap, CostGap::Allowance | CostGap::TimedFee | CostGap::UnknownFee)
        };
        if total.coverage == Coverage::Complete {
            complete += 1;
        } else if !total.cost_gaps.keys().any(is_of_hosted_tool) {
            partial.push(format!(
                "{} {} {:?}",
                text("file"),
                case["expect"]["response_model"],
                total.cost_gaps
            ));
        }
    }
    partial.retain(|case| !LEFT_OPEN.iter().any(|(part, _)| case.contains(part)));
    assert!(partial.is_empty() && complete > 100, "{complete} complete, but not {partial:#?}");
}

/// Parts of the names of recordings that cannot be complete, and why.
const LEFT_OPEN: [(&str, &str); 3] = [
    ("pause-turn-web-search", "its hosted searches make its input a sum of passes"),
    ("bedrock-imported-model", "a model of the user's own has no list price"),
    ("openai-transcription-usage-matrix", "neither its request nor its response names a model"),
];

/// Changes a whole body, or each event of a stream, where it has usage.
fn add_to_usage_events(recorded: &str, novelty: &Value) -> String {
    fn change(value: Value, novelty: &Value) -> Option<Value> {
        if value["usage"].is_object()
            || value["usageMetadata"].is_object()
            || value["meta"].is_object()
        {
            return Some(with(value, novelty.clone()));
        }
        let key = ["response", "interaction"].into_iter().find(|key| value[key].is_object())?;
        let inner = change(value[key].clone(), novelty)?;
        Some(with(value, json!({key: inner})))
    }
    let changed = |json: &str| change(serde_json::from_str(json).ok()?, novelty);
    let line = |line: &str| {
        let event = line.strip_prefix("data:").and_then(changed);
        event.map_or_else(|| line.to_owned(), |event| format!("data: {event}\n"))
    };
    changed(recorded)
        .map_or_else(|| recorded.split_inclusive('\n').map(line).collect(), |body| body.to_string())
}

#[test]
#[ignore = "needs LiteLLM's table in ../shared/prices"]
fn nearly_every_current_chat_model_of_the_main_sellers_has_rates() {
    const SELLERS: &str = "openai anthropic gemini vertex_ai bedrock bedrock_converse azure azure_ai mistral groq xai \
        deepseek cohere_chat together_ai fireworks_ai openrouter perplexity cerebras moonshot";
    let table: Value = serde_json::from_slice(&shared("prices/litellm-1.115.1.json")).unwrap();
    let (prices, now) = (Prices::default(), "2026-12-31T12:00:00Z".parse().unwrap());
    let (mut listed, mut unpriced) = (0, Vec::new());
    for (key, entry) in table.as_object().unwrap() {
        let seller = entry["litellm_provider"]
            .as_str()
            .and_then(|seller| seller.split('-').next())
            .unwrap_or_default();
        let is_current = entry["deprecation_date"].as_str().is_none_or(|day| day > "2026-12-31");
        let has_rate = entry["input_cost_per_token"].as_f64() > Some(0.0);
        if !(entry["mode"] == "chat"
            && is_current
            && has_rate
            && SELLERS.split_whitespace().any(|main| main == seller))
        {
            continue;
        }
        let provider = seller
            .trim_end_matches("_converse")
            .trim_end_matches("_chat")
            .replace("azure_ai", "azure.ai.inference");
        let model = key.strip_prefix(&format!("{seller}/")).unwrap_or(key);
        // There, what stands before the name is a region or a kind of deployment.
        let model = if matches!(&*provider, "bedrock" | "azure") {
            model.rsplit('/').next().unwrap()
        } else {
            model
        };
        listed += 1;
        if prices.listings(model, Some(&provider), now).is_empty() {
            unpriced.push(key);
        }
    }
    println!("{} of {listed} models are priced; not: {unpriced:?}", listed - unpriced.len());
    assert!(listed > 1096 && unpriced.len() * 50 <= listed);
}
