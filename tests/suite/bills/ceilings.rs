//! The most that a call without final usage can have cost.

use tracing_llm::{Budget, BudgetStatus, CostGap::*};

use super::*;
use crate::support::Metered;

fn cut_off(request: Value) -> Exchange {
    let request = with(
        json!({"model": "gpt-4o", "messages": [{"content": "Hi"}], "max_tokens": 1000}),
        request,
    );
    streamed(CHAT, &[json!({"choices": [{"delta": {"content": "He"}}]})]).asking(request)
}

#[test]
fn the_request_bounds_a_call_that_gave_no_usage() {
    // At $2.50 and $10, with 2,000 tokens for what the provider adds.
    let input = |cut: &Exchange| (cut.request.as_ref().unwrap().len() + 2000) as f64 * 2.5e-6;
    for (more, output) in
        [(json!({}), 1000.0), (json!({"n": 3}), 3000.0), (json!({"max_tokens": null}), 16_384.0)]
    {
        let cut = cut_off(more);
        cut.is_unpriced_up_to(input(&cut) + output * 1e-5, Usage);
    }
}

#[test]
fn a_picture_has_a_size_other_media_may_fill_the_window_and_hosted_tools_have_no_bound() {
    let picture = json!({"type": "image_url", "image_url": {"url": "A".repeat(50_000)}});
    let pictured = cut_off(json!({"messages": [{"content": [picture]}]}));
    let text = pictured.request.as_ref().unwrap().len() - picture.to_string().len();
    pictured.is_unpriced_up_to((text + 1445 + 2000) as f64 * 2.5e-6 + 0.01, Usage);
    let filed = json!({"messages": [{"content": [{"type": "file"}]}]});
    cut_off(filed).is_unpriced_up_to(128_000.0 * 2.5e-6 + 0.01, Usage);
    cut_off(json!({"tools": [{"type": "web_search"}]})).is_unpriced(&[Usage]);
    cut_off(json!({"web_search_options": {}})).is_unpriced(&[Usage]);
    assert!(cut_off(json!({"tools": [{"type": "function"}]})).total().cost_max_usd.is_some());
}

#[test]
fn a_range_reaches_budgets_spans_and_metrics() {
    let metered = Metered::start();
    let grounded =
        gemini(json!({"groundingMetadata": {"webSearchQueries": ["a", "b"]}}), json!({}));
    Call::for_request("POST", GEMINI).unwrap().start().body(grounded.to_string().as_bytes());

    let status = [7, 9, 11]
        .map(|cents| metered.telemetry.reader().check(&Budget::cost(Usd::from_cents(cents))));
    assert_eq!(status, [BudgetStatus::Exceeded, BudgetStatus::CannotTell, BudgetStatus::Within]);
    assert!(metered.summary().to_string().contains("`allowance_spent = true`"));

    let exported = metered.finish();
    let span = &exported.span("generate_content m").attributes;
    assert_eq!(
        (&span["tracing_llm.cost.max"], &span["tracing_llm.cost.gaps"]),
        (&json!(0.108), &json!(["allowance"]))
    );
    assert_eq!(
        (exported.metric("tracing_llm.cost.margin"), exported.metric("tracing_llm.cost.gaps")),
        (0.028, 1.0)
    );
}

#[test]
fn another_crates_span_gives_its_stated_cost_unless_a_plan_covers_it() {
    let span = |cost: Option<f64>, reasoning: u64| {
        drop(tracing::info_span!(
            "chat",
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = "openai",
            gen_ai.request.model = "gpt-5",
            gen_ai.usage.input_tokens = 1_000_000,
            gen_ai.usage.output_tokens = 1,
            gen_ai.usage.reasoning.output_tokens = reasoning,
            gen_ai.usage.cost = cost,
        ));
    };
    let metered = Metered::start();
    span(Some(0.5), 0);
    span(None, 100);
    let costs: Vec<_> = metered
        .records()
        .iter()
        .map(|record| json!([record.cost_usd, record.cost_max_usd, record.cost_source]))
        .collect();
    assert_eq!(costs, [json!([0.5, null, "span"]), json!([1.25001, 1.25101, "catalog"])]);

    let free = Prices::default().with_plan(tracing_llm::Plan::provider("openai").free()).unwrap();
    let metered = Metered::with(|builder| builder.prices(free));
    span(Some(0.5), 0);
    assert_eq!(metered.total().cost_usd, Some(Usd::ZERO));
}

#[test]
fn a_span_has_the_range_of_all_the_models_that_its_call_bills() {
    let metered = Metered::start();
    let attempt = |kind, model, output| json!({"type": kind, "model": model, "input_tokens": 100_000, "output_tokens": output});
    // Nothing says why the first declined, so it cost nothing or $0.50.
    let iterations = [
        attempt("message", "claude-opus-4-6", 0),
        attempt("fallback_message", "claude-sonnet-4-6", 10_000),
    ];
    let body = message(json!({"usage": {"iterations": iterations}}));
    Call::for_request("POST", MESSAGES).unwrap().start().body(body.to_string().as_bytes());

    let exported = metered.finish();
    let span = &exported.span("chat").attributes;
    let range = json!([
        span["gen_ai.usage.cost.amount"],
        span["tracing_llm.cost.max"],
        span["tracing_llm.cost.gaps"]
    ]);
    assert_eq!(range, json!([0.45, 0.95, ["unverified"]]));
}
