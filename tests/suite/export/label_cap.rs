//! Metrics stay bounded and right, however many usage ids and models there are.

use std::collections::HashSet;

use serde_json::json;
use tracing::info_span;
use tracing_llm::{Call, Plan, Prices, Rates};

use crate::support::{Metered, responses::*};

/// As `docs/reference/metrics.md` states it.
const CAP: u64 = 500;

fn call_as(usage_id: u64, model: u64, input: u64) {
    let mut response = chat("", input, 10);
    response["model"] = format!("model-{model}").into();
    let _task = info_span!("task", usage_id = format!("task-{usage_id}")).entered();
    post(CHAT_URL).body(response.to_string().as_bytes());
}

#[test]
fn past_the_cap_new_labels_fold_into_one_series_and_sums_hold() {
    let rates = Rates::per_million(2.0, 8.0);
    let plan = Plan::provider("openai").rates(rates);
    let prices = Prices::default().with_plan(plan).unwrap();
    let metered = Metered::with(|builder| builder.prices(prices));
    (0..CAP + 200).for_each(|usage_id| call_as(usage_id, 0, 100));
    (1..=50).for_each(|model| call_as(0, model, 100));
    call_as(0, 0, 7);

    assert_eq!(metered.counts().0, CAP + 251);
    assert_eq!(metered.summary().groups.len() as u64, CAP + 200, "the reader folds none of them");
    let exported = metered.finish();
    let overflow = |metric| {
        let points: Vec<_> = exported.points(metric).collect();
        assert_eq!(points.len() as u64, CAP + 1, "series of {metric}");
        let mut folded =
            points.into_iter().filter(|point| point.labels["usage_id"] == "(overflow)");
        let (Some(point), None) = (folded.next(), folded.next()) else { panic!("{metric}") };
        assert_eq!(point.labels["gen_ai.response.model"], "(overflow)");
        point
    };
    const INPUT: &str = "gen_ai.client.inference.usage.input_tokens";
    assert_eq!(overflow("tracing_llm.calls").sum, 250.0);
    assert_eq!(overflow(INPUT).sum, 250.0 * 100.0);
    assert_eq!(overflow("gen_ai.client.inference.duration").count, 250);
    let cost = 250.0 * (100.0 * 2.0 + 10.0 * 8.0) / 1e6;
    assert!((overflow("tracing_llm.cost").sum - cost).abs() < 1e-9);

    let first = exported.points(INPUT).find(|point| point.labels["usage_id"] == "task-0");
    assert_eq!(first.unwrap().sum, 107.0, "labels from before the cap keep their series");
    let on_spans: HashSet<_> =
        exported.spans.iter().map(|span| &span.attributes["usage_id"]).collect();
    assert!(on_spans.len() as u64 == CAP + 200 && !on_spans.contains(&json!("(overflow)")));
}

#[test]
fn at_the_cap_an_export_fits_what_grpc_receivers_take_by_default() {
    let metered = Metered::start();
    let events: Vec<_> = anthropic_events("").iter().map(sse).collect();
    let stream = |events: &[String]| {
        let call = Call::for_request("POST", "https://api.anthropic.com/v1/messages").unwrap();
        let mut call = call.model("claude-sonnet-4-5").start();
        events.iter().for_each(|event| call.feed(event.as_bytes()));
        call
    };
    for number in 0..2 * CAP {
        let _task = info_span!("task", usage_id = format!("{number:036}")).entered();
        stream(&events).finish();
        stream(&events[..3]).fail("connection");
    }

    metered.telemetry.shutdown();
    let exported = metered.receiver.exported();
    assert_eq!(exported.metric("tracing_llm.calls"), (4 * CAP) as f64);
    let largest = exported.largest_request;
    assert!((1 << 20..4 << 20).contains(&largest), "{largest} bytes");
}
