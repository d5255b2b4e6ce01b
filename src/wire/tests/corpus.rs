//! Recorded responses, read in place.

use std::{
    fs, panic,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::Response;
use crate::{model::Code, provider::provider_of};
use crate::{
    model::{Detail, Name, Outcome, State, Usage},
    wire::{End, Format, Route, route},
};

#[test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
fn every_recorded_response_reads_as_expected() {
    for_each_case(check);
}

#[test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
fn every_recorded_url_leads_to_its_format_and_provider() {
    for_each_case(|case| {
        let (file, (route, provider)) = (text(&case["file"]), locate(case));
        let format = format!("{:?}", route.format).to_lowercase();
        assert_eq!(format, text(&case["format"]).replace('-', ""), "{file}");
        assert_eq!(route.fetch, case["method"] == "GET", "{file}");
        if let Some(model) = route.model {
            let is_deployment = provider == Some("azure.ai.openai");
            assert!(is_deployment || model == text(&case["request_model"]), "{file}: {model}");
        }
        let expected = match text(&case["provider"]) {
            "llamacpp" | "mistralrs" | "pydantic-gateway" => None,
            "azure" => Some("azure.ai.openai"),
            "bedrock" => Some("aws.bedrock"),
            "gemini" => Some("gcp.gemini"),
            "vertex" => Some("gcp.vertex_ai"),
            "voyage" => Some("voyageai"),
            "xai" => Some("x_ai"),
            same => Some(same),
        };
        assert_eq!(provider, expected, "{file}");
    });
}

fn corpus() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus")
}

/// Goes on after a failure, to name every case that fails.
fn for_each_case(check: fn(&Value)) {
    let cases = fs::read_to_string(corpus().join("cases.jsonl")).unwrap();
    let cases: Vec<Value> = cases.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 342);
    let failed = cases.iter().filter(|case| panic::catch_unwind(|| check(case)).is_err());
    let failed: Vec<_> = failed.map(|case| &case["file"]).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

fn check(case: &Value) {
    let (file, expect) = (text(&case["file"]), &case["expect"]);
    let response = response(case);
    let scan = response.read();

    let state = match (scan.outcome, scan.state) {
        (Outcome::Error, state) if state != State::Unreadable => "failed",
        (_, state) => state.as_str(),
    };
    assert_eq!(state, expect["state"], "{file}");
    let counts = ["input", "cache_read", "cache_write", "output", "reasoning"];
    let read: Vec<_> = scan.usage.counts().values().collect();
    assert_eq!(read, counts.map(|key| expect[key].as_u64()), "{file}");
    assert_eq!(scan.facts.response_id, expect["response_id"].as_str().map(Name::from), "{file}");
    assert_eq!(
        scan.facts.response_model,
        expect["response_model"].as_str().map(Name::from),
        "{file}"
    );

    // With the user's own key, the corpus has the router's fee alone.
    let cost = match file {
        "openai-chat/openrouter-google-nested-schema.json" => Some(0.000_325_3),
        "openai-chat/openrouter-google-nested-schema-2.json" => Some(0.000_226_5),
        // Copilot states its charge in billionths of a cent.
        "openai-responses/github-copilot-reasoning-roundtrip-streaming.sse" => {
            Some(614_775_000.0 / 1e11)
        }
        "openai-responses/github-copilot-typed-prompt-tools-prompt-typed-with-tool-call-roundtrip.json" => {
            Some(82_950_000.0 / 1e11)
        }
        _ => expect["reported_cost_usd"].as_f64(),
    };
    let stated = scan.stated_cost.map(|cost| cost.to_dollars());
    assert_eq!(stated.is_some(), cost.is_some(), "{file}");
    assert!((stated.unwrap_or(0.0) - cost.unwrap_or(0.0)).abs() < 1e-11, "{file}: {stated:?}");

    let catalog = &case["catalog"];
    check_details(&scan.usage, &catalog["usage"], cost.is_some(), file);
    if let Some(tier) = catalog["price_context"]["service_tier"].as_str() {
        assert_eq!(scan.facts.service_tier.as_deref(), Some(tier), "{file}");
    }
    let others = scan.other_models.iter();
    let others: Vec<_> = others
        .map(|other| (other.model.as_str(), other.usage.input_tokens, other.usage.output_tokens))
        .collect();
    let plus = catalog["plus"].as_array().into_iter().flatten().map(|plus| {
        let usage = &plus["usage"];
        (text(&plus["model_ref"]), usage["input_tokens"].as_u64(), usage["output_tokens"].as_u64())
    });
    assert_eq!(others, plus.collect::<Vec<_>>(), "{file}");

    let scan = response.scan(End::Complete);
    assert_eq!(scan.is_stream, case["stream"], "{file}");
    assert!(scan.is_stream || scan.outputs == 0, "{file}");
    if case["status"] == 200 {
        let without_head = Response { head: None, ..response.clone() };
        if response.format != Format::BedrockInvoke {
            let mut headless = without_head.scan(End::Complete);
            let header = |names: &[&str]| {
                names.iter().find_map(|name| case["headers"][name].as_str()).map(Name::from)
            };
            let facts = &mut headless.said.facts;
            facts.request_id = header(&["request-id", "x-amzn-requestid", "x-request-id"]);
            facts.project = header(&["openai-project", "anthropic-workspace-id"]);
            assert_eq!(headless, scan, "{file} without its head");
        }
        if scan.said.state == State::Measured {
            assert_eq!(response.scan(End::Dropped), scan, "{file} dropped at its end");
        }
    }
}

fn locate(case: &Value) -> (Route, Option<&'static str>) {
    let url: http::Uri = text(&case["url"]).parse().unwrap();
    let host = url.host().unwrap();
    let route = route(text(&case["method"]), host, url.port_u16(), url.path()).unwrap();
    (route, provider_of(host, url.port_u16(), url.path()))
}

fn response(case: &Value) -> Response {
    let (route, provider) = locate(case);
    let recorded = case["headers"].as_object().unwrap().iter();
    let mut headers: Vec<_> = recorded.map(|(name, value)| (name.as_str(), text(value))).collect();
    headers.extend(case["content_type"].as_str().map(|value| ("content-type", value)));
    let response =
        Response::new(route.format, fs::read(corpus().join(text(&case["file"]))).unwrap());
    Response { provider, ..response }.head(case["status"].as_u64().unwrap() as u16, &headers)
}

/// Every finer count that the case was priced with is among ours, and no other search is.
fn check_details(usage: &Usage, priced: &Value, has_cost: bool, file: &str) {
    // The corpus has only the searches that a usage object states.
    if priced.is_object()
        && !has_cost
        && !file.starts_with("gemini")
        && !file.starts_with("openai-responses")
    {
        let searches = usage.details.get(Detail::WebSearches);
        assert_eq!(searches, priced["web_searches"].as_u64(), "{file}");
    }
    for (code, count) in priced.as_object().into_iter().flatten() {
        if let Some(detail) = Detail::from_code(code) {
            assert_eq!(usage.details.get(detail), count.as_u64(), "{file}: {code}");
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
