//! Recorded responses, read in place, through the whole of `extract`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{Ran, tool};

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
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus")
}

fn extract(case: &Value) -> Vec<Value> {
    let text = |field: &str| case[field].as_str();
    let mut command = tool();
    command.arg("extract").arg(corpus().join(text("file").unwrap()));
    command.args(["--at", "2026-12-01T00:00:00Z", "--status", &case["status"].to_string()]);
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
    let cost: Option<f64> = records.iter().map(|record| record["cost_usd"].as_f64()).sum();
    let expected = expected_cost(case);
    let agrees = match cost.zip(expected) {
        Some((cost, expected)) => (cost - expected).abs() <= (expected * 1e-6).max(1e-9),
        None => cost == expected,
    };
    wrong.extend((!agrees).then(|| format!("{file}: cost is {cost:?}, expected {expected:?}")));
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
