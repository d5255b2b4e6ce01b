//! Costs that a response states.

use super::*;

fn stated(provider: &'static str, mut usage: Value) -> Option<Usd> {
    (usage["prompt_tokens"], usage["completion_tokens"]) = (json!(10), json!(2));
    Response::whole(Format::OpenAiChat, json!({"usage": usage})).by(provider).read().stated_cost
}

fn cents(cents: u64) -> Option<Usd> {
    Some(Usd::from_cents(cents))
}

#[test]
fn each_way_of_writing_a_cost_is_read() {
    assert_eq!(stated("openrouter", json!({"cost": 0.25})), cents(25));
    assert_eq!(
        stated("perplexity", json!({"cost": {"request_cost": 0.05, "total_cost": 0.25}})),
        cents(25)
    );
    assert_eq!(stated("x_ai", json!({"cost_in_usd_ticks": 2_500_000_000_u64})), cents(25));
}

#[test]
fn the_upstream_charge_is_added_only_for_the_users_own_key() {
    let routed = |is_byok: bool, fee: f64, upstream: Option<f64>| {
        let details = json!({"upstream_inference_cost": upstream});
        stated("openrouter", json!({"cost": fee, "is_byok": is_byok, "cost_details": details}))
    };
    assert_eq!(routed(true, 0.01, Some(0.2)), cents(21));
    assert_eq!(routed(true, 0.0, Some(0.2)), cents(20));
    assert_eq!(routed(false, 0.2, Some(0.2)), cents(20));
    assert_eq!(routed(true, 0.01, None), None, "the fee alone is not the cost");
    assert_eq!(routed(true, 0.0, Some(0.0)), None);
    assert_eq!(routed(false, 0.0, Some(0.0)), cents(0), "a free model");
}

#[test]
fn a_zero_that_is_passed_on_is_not_a_price() {
    assert_eq!(stated("azure.ai.inference", json!({"cost_in_usd_ticks": 0})), None);
    assert_eq!(stated("huggingface", json!({"cost": 0})), None);
    assert_eq!(stated("openrouter", json!({"cost": 0})), cents(0));
}

#[test]
fn a_zero_before_the_end_is_not_a_price() {
    let usage = json!({"input_tokens": 9, "output_tokens": 0, "cost": 0});
    let start = json!({"type": "message_start", "message": {"usage": usage}});
    let scan = Response::stream(Format::Anthropic, &[start]).by("openrouter").ending(End::Dropped);
    assert_eq!((scan.state, scan.stated_cost), (State::Partial, None));
}

#[test]
fn a_cost_that_cannot_be_true_is_left_out() {
    for cost in [json!(-1), json!(1e30), json!("free")] {
        assert_eq!(stated("openrouter", json!({"cost": cost})), None);
    }
}

#[test]
fn litellms_header_prices_a_whole_response_but_not_a_stream() {
    let priced = |response: Response, cost| {
        response.head(200, &[("x-litellm-response-cost", cost)]).read().stated_cost
    };
    let mut fixture = fixtures::chat();
    let whole = Response::whole(fixture.format, fixture.whole.clone());
    assert_eq!(priced(whole.clone(), "2.5e-01"), cents(25));
    assert_eq!(priced(whole.clone(), "0.0"), None);
    assert_eq!(priced(whole, "None"), None);
    assert_eq!(priced(fixture.stream(), "0.01"), None);
    fixture.events.last_mut().unwrap()["usage"]["cost"] = json!(0.25);
    assert_eq!(priced(fixture.stream(), "0.01"), cents(25));
}

#[test]
fn a_cache_replay_keeps_its_id_and_usage_and_costs_nothing() {
    let fixture = fixtures::chat();
    for response in [fixture.stream(), Response::whole(fixture.format, fixture.whole.clone())] {
        assert!(!response.read().replay);
        let scan = response.head(200, &[("x-litellm-cache-key", "5f1c")]).read();
        assert_eq!((scan.replay, scan.stated_cost), (true, cents(0)));
        assert_eq!(scan.facts.response_id.as_deref(), Some("id-1"));
        assert_eq!(scan.measured(), fixture.usage);
    }
}
