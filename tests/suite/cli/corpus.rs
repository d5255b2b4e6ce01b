//! Recorded responses, read in place, through the whole of `extract`.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{Ran, tool};

/// How a cost departs from the corpus's, which is that of the tokens in `genai-prices`.
#[derive(Clone, Copy)]
enum Decided {
    /// The list price, given the corpus's cost.
    Exactly(fn(f64) -> f64),
    /// A range that holds it.
    Holding(fn(f64) -> f64),
    /// Only LiteLLM's table or our own rules have a rate for it.
    NewlyListed,
}
use Decided::*;

/// By the start of the file's name.
const DECIDED: &[(&str, Decided)] = &[
    // Guardrails: two units each of content, topic and sensitive information, and for the first two
    // one of grounding. The last two have their trace in `InvokeModel`'s own field.
    ("bedrock-nova-converse-stream", Exactly(|tokens| tokens + 0.0009)),
    ("bedrock-titan-converse-stream", Exactly(|tokens| tokens + 0.0009)),
    ("bedrock-nova-invoke-stream", Exactly(|tokens| tokens + 0.0008)),
    ("bedrock-titan-invoke-stream", Exactly(|tokens| tokens + 0.0008)),
    // One search of Google's, once the allowance is spent.
    ("gemini-interactions-api-google-search-tool", Holding(|tokens| tokens + 0.014)),
    ("gemini-native-output-with-builtin-tools-stream", Holding(|tokens| tokens + 0.014)),
    ("gemini-native-output-with-function-and-builtin-tools", Holding(|tokens| tokens + 0.014)),
    ("vertex-google-tool-combination-omits", Holding(|tokens| tokens + 0.014)),
    ("gemini-google-model-web-search-tool-stream-cut", Holding(|tokens| tokens + 0.035)),
    // A container, for the shortest time that is billed.
    ("openai-responses-thinking-with-code-execution-tool", Holding(|tokens| tokens + 0.03)),
    ("openai-responses-code-execution-return-image-stream", Holding(|tokens| tokens + 0.03)),
    ("anthropic-code-execution-files-", Holding(|tokens| tokens + 0.05 / 12.0)),
    // Five seconds of audio beside 11 and 15 tokens of text; 44 tokens of audio at $40, not $2.50.
    (
        "mistral-multimodal-content-blocking-agent-sends-audio",
        Holding(|_| 0.004 / 12.0 + 11e-7 + 15.0 * 4e-7),
    ),
    (
        "mistral-multimodal-content-streaming-agent-sends-audio",
        Holding(|_| 0.004 / 12.0 + 11e-7 + 15.0 * 4e-7),
    ),
    ("openai-audio-as-binary-content-input", Exactly(|tokens| tokens + 44.0 * 37.5e-6)),
    // One search of OpenAI's.
    ("openai-include-raw-annotations-streaming", Exactly(|tokens| tokens + 0.01)),
    ("openai-responses-model-web-search-tool-", Exactly(|tokens| tokens + 0.01)),
    // Vertex AI's own price, Bedrock's flex tier, and an alias that moved to Mistral Large 3.
    ("vertex-google-url-input-documenturl", Exactly(|tokens| tokens * 1.5)),
    ("bedrock-model-service-tier", Exactly(|tokens| tokens * 0.5)),
    ("mistral-tool-choice-matrix-required", Holding(|_| 70.0 * 0.5e-6 + 12.0 * 1.5e-6)),
    // A sum of passes, at $3 and $15 with no long-context step, and the searches.
    (
        "anthropic-pause-turn-web-search-streaming-vcr-2",
        Holding(|_| 404_500.0 * 3e-6 + 943.0 * 15e-6 + 0.1),
    ),
    (
        "anthropic-pause-turn-web-search-streaming-vcr.",
        Holding(|_| 482_529.0 * 3e-6 + 1310.0 * 15e-6 + 0.05),
    ),
    ("anthropic-pause-turn-web-search-vcr", Holding(|_| 494_549.0 * 3e-6 + 1245.0 * 15e-6 + 0.05)),
    // These report more reasoning than output, and counts that contradict each other are not exact.
    ("doubleword-prompt-caching-", Holding(|tokens| tokens)),
    // The two lists disagree on these, and the catalog has since learnt that this name went to V4 Flash.
    ("together-chat-legacy", Holding(|tokens| tokens)),
    ("together-completion-legacy", Holding(|tokens| tokens)),
    ("deepseek-streaming-with-api-usage-capture", Exactly(|_| 12.0 * 0.14e-6 + 89.0 * 0.28e-6)),
    ("openai-completionsfinishreasons-completions-finish-reason-in-ou", NewlyListed),
    ("bedrock-ai21-j2-completion", NewlyListed),
    ("bedrock-anthropic-2-completion", NewlyListed),
    ("bedrock-bedrock-cohere-v3", NewlyListed),
    ("bedrock-cohere-completion", NewlyListed),
    ("bedrock-meta-llama2-completion", NewlyListed),
    ("bedrock-safeguard-chat-routing", NewlyListed),
    ("cohere-embedding-matrix-image-normalized", NewlyListed),
    ("crusoe-model-streaming", NewlyListed),
    ("groq-model-web-search-tool", NewlyListed),
    ("groq-web-search-tool", NewlyListed),
    ("snowflake-", NewlyListed),
];

#[test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
fn every_recorded_response_gives_its_state_counts_ids_and_cost() {
    let cases = fs::read_to_string(corpus().join("cases.jsonl")).unwrap();
    let cases: Vec<Value> = cases.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 342);
    let wrong: Vec<_> = cases.iter().flat_map(differences).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn corpus() -> PathBuf {
    crate::support::repository().join("../shared/corpus")
}

fn extract(case: &Value) -> Vec<Value> {
    let text = |field: &str| case[field].as_str();
    let mut command = tool();
    command.arg("extract").arg(corpus().join(text("file").unwrap()));
    command.args(["--at", "2026-11-30T00:00:00Z", "--status", &case["status"].to_string()]);
    for (flag, field) in [("--url", "url"), ("--method", "method"), ("--model", "request_model")] {
        command.args(text(field).into_iter().flat_map(|value| [flag, value]));
    }
    let headers = case["headers"].as_object().unwrap().iter();
    let headers = headers.map(|(name, value)| (name.as_str(), value.as_str().unwrap()));
    for (name, value) in headers.chain(text("content_type").map(|kind| ("content-type", kind))) {
        command.args(["--header", &format!("{name}: {value}")]);
    }
    Ran::of(&mut command).exits(0).json_lines()
}

fn differences(case: &Value) -> Vec<String> {
    let (file, expect, records) = (&case["file"], &case["expect"], extract(case));
    let first = &records[0];
    let state = if first["outcome"] == "error" { &json!("failed") } else { &first["state"] };
    let mut wrong = Vec::new();
    for (field, actual) in [
        ("state", state),
        ("response_id", &first["response_id"]),
        ("response_model", &first["response_model"]),
        ("input", &first["input_tokens"]),
        ("cache_read", &first["cache_read_tokens"]),
        ("cache_write", &first["cache_write_tokens"]),
        ("output", &first["output_tokens"]),
        ("reasoning", &first["reasoning_tokens"]),
    ] {
        if *actual != expect[field] {
            wrong.push(format!("{file}: {field} is {actual}, expected {}", expect[field]));
        }
    }
    let sum = |field: &dyn Fn(&Value) -> &Value| {
        records.iter().map(|record| field(record).as_f64()).sum::<Option<f64>>()
    };
    let least = sum(&|record| &record["cost_usd"]);
    let most = sum(&|record| {
        &record[if record["cost_gaps"].is_null() { "cost_usd" } else { "cost_max_usd" }]
    });
    let expected = expected_cost(case);
    let is_near = |cost: f64, expected: f64| (cost - expected).abs() <= (expected * 1e-6).max(1e-9);
    let is_exactly =
        |expected| least.is_some_and(|least| is_near(least, expected)) && most == least;
    let name = file.as_str().unwrap().split_once('/').unwrap().1;
    let decided =
        DECIDED.iter().find(|(start, _)| name.starts_with(start)).map(|(_, decided)| *decided);
    let agrees = match (decided, expected) {
        (Some(Exactly(list_price)), Some(tokens)) => is_exactly(list_price(tokens)),
        (Some(Holding(list_price)), Some(tokens)) => {
            let price = list_price(tokens);
            least != most
                && least.is_some_and(|least| least <= price + 1e-9)
                && most.is_none_or(|most| price <= most + 1e-9)
        }
        (Some(NewlyListed), None) => least.is_some(),
        // The call was cut short, so it may have cost more than its counts so far.
        (None, Some(tokens)) if first["state"] == "partial" => {
            least.is_some_and(|least| is_near(least, tokens)) && most.is_none()
        }
        (None, Some(tokens)) => is_exactly(tokens),
        (None, None) => least.is_none(),
        _ => false,
    };
    wrong.extend(
        (!agrees)
            .then(|| format!("{file}: cost is {least:?} to {most:?}, and by tokens {expected:?}")),
    );
    wrong
}

fn expected_cost(case: &Value) -> Option<f64> {
    let decided = match case["file"].as_str().unwrap() {
        // With the user's own key, the upstream charge is added to the router's fee, which is all
        // that the corpus has.
        "openai-chat/openrouter-google-nested-schema.json" => Some(0.000_325_3),
        "openai-chat/openrouter-google-nested-schema-2.json" => Some(0.000_226_5),
        _ => None,
    };
    assert!(decided.is_none() || case["tags"].as_array().unwrap().contains(&json!("judgement")));
    let bundled = case["catalog"].get("cost_usd_with_0_2_1_data");
    let catalog = bundled.unwrap_or(&case["expect"]["catalog_cost_usd"]);
    decided.or(case["expect"]["reported_cost_usd"].as_f64()).or(catalog.as_f64())
}
