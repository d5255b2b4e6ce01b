use serde_json::Value;

use super::*;

/// The record of one model's work in a case, from the counts that the case expects.
fn record(case: &Value, url: &http::Uri, priced: &Value) -> Record {
    let expect = &case["expect"];
    let mut record = call("", expect["response_model"].as_str().unwrap_or_default());
    record.provider = case["provider"].as_str().map(canonical_provider);
    record.server_address = url.host().map(Name::from);
    record.request_model = case["request_model"].as_str().map(Name::from);
    record.service_tier = priced["price_context"]["service_tier"].as_str().map(Name::from);
    let mut usage = Usage {
        input_tokens: expect["input"].as_u64(),
        cache_read_tokens: expect["cache_read"].as_u64(),
        cache_write_tokens: expect["cache_write"].as_u64(),
        output_tokens: expect["output"].as_u64(),
        reasoning_tokens: expect["reasoning"].as_u64(),
        ..Usage::default()
    };
    for (code, count) in priced["usage"].as_object().into_iter().flatten() {
        if let Some(detail) = Detail::from_code(code) {
            usage.details.set(detail, count.as_u64().unwrap());
        }
    }
    let state = if expect["state"] == "partial" { State::Partial } else { State::Measured };
    record.set_usage(state, usage);
    record
}

fn cost(case: &Value) -> Result<f64, Unpriced> {
    let url = case["url"].as_str().unwrap().parse().unwrap();
    let main = record(case, &url, &case["catalog"]);
    let further = case["catalog"]["plus"].as_array().into_iter().flatten().map(|part| {
        let count = |key: &str| part["usage"][key].as_u64().unwrap();
        let response_model = part["model_ref"].as_str().map(Name::from);
        let record = Record { response_model, part: Some(1), ..main.clone() };
        using(Usage::new(count("input_tokens"), count("output_tokens")), &[], record)
    });
    further
        .chain([main.clone()])
        .map(|record| Ok(Prices::default().price(&record, Some(url.path()))?.0.to_dollars()))
        .sum()
}

#[test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
fn every_recorded_call_gets_its_catalog_cost_or_stays_unpriced() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/corpus/cases.jsonl");
    let cases = std::fs::read_to_string(path).unwrap();
    assert_eq!(cases.lines().count(), 342);
    let mut wrong = Vec::new();
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let bundled = case["catalog"].get("cost_usd_with_0_2_1_data");
        let expected = bundled.unwrap_or(&case["expect"]["catalog_cost_usd"]).as_f64();
        let actual = cost(&case);
        let agrees = match (actual, expected) {
            (Ok(actual), Some(expected)) => {
                (actual - expected).abs() <= (expected * 1e-6).max(1e-9)
            }
            (actual, expected) => actual.is_err() && expected.is_none(),
        };
        if !agrees {
            wrong.push(format!("{}: {actual:?}, expected {expected:?}", case["file"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
