//! When two sightings are one call.

use std::collections::BTreeMap;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::json;
use tracing::info_span;
use tracing_llm::{Call, Coverage, Plan, Prices, Rates, Usd};

use crate::support::{Metered, responses::*};

#[test]
fn calls_that_share_a_short_or_an_empty_id_are_two() {
    for id in ["chatcmpl-213", ""] {
        let metered = Metered::start();
        for _ in 0..2 {
            drop(info_span!(
                "chat",
                gen_ai.response.id = id,
                gen_ai.usage.input_tokens = 5,
                gen_ai.usage.output_tokens = 1
            ));
            call_chat(id, 5, 1);
        }
        assert_eq!(metered.counts(), (4, Some(20), Some(4)), "{id:?}");
        metered.finish();
    }
}

#[test]
fn two_requests_to_a_mock_that_replays_one_recording_are_two_calls() {
    let metered = Metered::start();
    call_chat(&long_id(1), 100, 20);
    call_chat(&long_id(1), 100, 20);

    assert_eq!(metered.counts(), (2, Some(200), Some(40)));
    metered.finish();
}

#[test]
fn a_shared_id_with_another_input_is_another_call() {
    let metered = Metered::start();
    fetch(&long_id(1), Some((100, 20)));
    fetch(&long_id(1), Some((101, 20)));

    assert_eq!(metered.counts(), (2, Some(201), Some(40)));
    metered.finish();
}

#[test]
fn a_background_response_created_once_and_fetched_twice_is_charged_once() {
    let metered = Metered::start();
    let id = long_id(1);
    info_span!("create", usage_id = "author")
        .in_scope(|| post(RESPONSES_URL).body(&response(&id, None)));
    assert_eq!(metered.total().coverage, Coverage::Partial);
    info_span!("poll", usage_id = "poller").in_scope(|| {
        fetch(&id, Some((1000, 100)));
        fetch(&id, Some((1000, 100)));
    });

    let summary = metered.summary();
    assert_eq!(summary.usage_id("author"), Some(&summary.total));
    assert_eq!(metered.counts(), (1, Some(1000), Some(100)));
    assert_eq!((summary.total.display_cost().as_str(), summary.total.duplicates), ("$0.0035", 2));
    let exported = metered.finish();
    assert_eq!(exported.metric("tracing_llm.uncovered_calls"), 1.0);
    let mut resolved = exported.points("tracing_llm.resolved_calls");
    assert_eq!(
        resolved.find(|point| point.labels["tracing_llm.gap"] == "uncovered").unwrap().sum,
        1.0
    );
    assert!(exported.points("tracing_llm.cost").all(|point| point.labels["usage_id"] == "author"));
}

#[test]
fn a_gateways_replay_is_no_call_and_keeps_the_cost() {
    let metered = Metered::start();
    call_chat(&long_id(1), 1000, 100);
    let mut replay = post(CHAT_URL);
    let cache_key = [("x-litellm-cache-key".parse().unwrap(), "a1b2".parse().unwrap())];
    replay.head(StatusCode::OK, &HeaderMap::from_iter(cache_key));
    replay.body(chat(&long_id(1), 1000, 100).to_string().as_bytes());

    let total = metered.total();
    assert_eq!((total.calls, total.duplicates, total.display_cost().as_str()), (1, 1, "$0.0035"));
    metered.finish();
}

#[derive(Clone, Copy)]
enum Seen {
    /// The request that made the response, which may have returned before the usage.
    Created {
        with_usage: bool,
    },
    Pending,
    Fetched,
    /// A client's span with a part of the output.
    InSpan,
}

#[test]
fn any_order_of_sightings_with_any_duplicates_gives_the_inputs_totals() {
    // One cent for each token, so that the expected cost needs no catalog.
    let rates = Plan::provider("openai").rates(Rates::per_million(10_000.0, 10_000.0));
    let prices = Prices::default().with_plan(rates).unwrap();
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut sightings, mut expected) = (Vec::new(), BTreeMap::<String, [u64; 4]>::new());
        for call in 0..random.usize(1..30) {
            let (input, output, owner) =
                (random.u64(1..9000), random.u64(2..900), random.usize(..4));
            let mut seen = vec![Seen::Created { with_usage: random.bool() }];
            seen.extend(
                (0..random.usize(..5))
                    .map(|_| [Seen::Pending, Seen::Fetched, Seen::InSpan][random.usize(..3)]),
            );
            if matches!(seen[0], Seen::Created { with_usage: false }) {
                seen.push(Seen::Fetched);
            }
            let sums = expected.entry(format!("owner-{owner}")).or_default();
            let terms = [1, input, output, seen.len() as u64 - 1];
            *sums = std::array::from_fn(|sum| sums[sum] + terms[sum]);
            sightings
                .extend(seen.into_iter().map(|seen| (seen, long_id(call), input, output, owner)));
        }
        random.shuffle(&mut sightings);

        let metered = Metered::with(|builder| builder.prices(prices.clone()));
        for (seen, id, input, output, owner) in sightings {
            match seen {
                Seen::Created { with_usage } => {
                    info_span!("create", usage_id = format!("owner-{owner}")).in_scope(|| {
                        let earliest = Timestamp::now() - jiff::SignedDuration::from_hours(1);
                        let call =
                            Call::for_request("POST", RESPONSES_URL).unwrap().at(earliest).start();
                        call.body(&response(&id, with_usage.then_some((input, output))));
                    })
                }
                Seen::Pending => fetch(&id, None),
                Seen::Fetched => fetch(&id, Some((input, output))),
                Seen::InSpan => drop(info_span!(
                    "chat",
                    gen_ai.provider.name = "openai",
                    gen_ai.request.model = "gpt-4o",
                    gen_ai.response.id = id,
                    gen_ai.usage.input_tokens = input,
                    gen_ai.usage.output_tokens = output / 2,
                )),
            }
        }

        let summary = metered.summary();
        assert_eq!(
            (summary.groups.len(), summary.coverage),
            (expected.len(), Coverage::Complete),
            "seed {seed}"
        );
        for (usage_id, [calls, input, output, duplicates]) in expected {
            let found = summary.usage_id(&usage_id).unwrap();
            assert_eq!(
                json!([
                    found.calls,
                    found.input_tokens,
                    found.output_tokens,
                    found.duplicates,
                    found.cost_usd
                ]),
                json!([calls, input, output, duplicates, Usd::from_cents(input + output)]),
                "seed {seed}",
            );
        }
        metered.finish();
    }
}
