//! What a call holds and is charged, in one process.

use std::{pin::pin, time::Duration};

use futures::{executor::block_on, poll};
use http::{HeaderMap, StatusCode};
use jiff::{Timestamp, tz::TimeZone};
use tracing_llm::{BudgetStatus, Builder, Dimension, Format, is_refusal};

use super::*;
use crate::support::{Metered, process::must_return};

/// Without a ledger and with one.
pub fn both(configure: impl Fn(Builder) -> Builder, test: impl Fn(&Metered)) {
    let folder = tempfile::tempdir().unwrap();
    test(&Metered::with(&configure));
    test(&Metered::with(|builder| configure(builder).ledger(folder.path().join("ledger.jsonl"))));
}

#[test]
fn calls_go_ahead_together_while_their_holds_fit_and_the_next_waits_for_one_to_end() {
    both(
        |builder| builder.enforce(five_cents()),
        |metered| {
            let fit = (0.05 / CEILING).ceil() as usize;
            let mut calls: Vec<_> = (0..fit).map(|_| request().admit_blocking().unwrap()).collect();
            let balance = metered.telemetry.reader().balance(&five_cents());
            assert_eq!(
                (balance.in_flight, balance.in_flight_usd),
                (fit as u64, Some(dollars(fit as f64 * CEILING)))
            );
            block_on(async {
                let mut next = pin!(request().admit());
                assert!(poll!(next.as_mut()).is_pending());
                calls.drain(..4).for_each(answer);
                answer(next.await.unwrap());
            });
            calls.into_iter().for_each(answer);
            assert_eq!(exhaust(request).0 + fit + 1, 15);
            assert_eq!(metered.total().display_cost(), "$0.0525");
        },
    );
}

#[test]
fn a_call_that_has_waited_its_time_is_refused_for_now() {
    let budget = Budget::cost(dollars(0.001));
    both(
        |builder| builder.enforce(budget).budget_wait(Duration::from_millis(30)),
        |_| {
            let held = request().admit_blocking().unwrap();
            let refusal = request().admit_blocking().unwrap_err();
            assert!(refusal.is_temporary() && is_refusal(&refusal), "{refusal}");
            held.fail("not_sent");
            assert_eq!(exhaust(request).0, 1);
        },
    );
}

#[test]
fn a_call_without_usage_is_charged_what_it_presumably_cost() {
    both(
        |builder| builder.enforce(five_cents()),
        |metered| {
            let left = || metered.telemetry.reader().balance(&five_cents()).remaining_usd.unwrap();
            let mut failed = request().admit_blocking().unwrap();
            failed.head(StatusCode::SERVICE_UNAVAILABLE, &HeaderMap::new());
            failed.body(b"unavailable");
            assert_eq!(left(), dollars(0.05));

            // A token for three of its 79 bytes, and all the output that it allows.
            request().admit_blocking().unwrap().fail("timeout");
            let presumed = 27.0 * 2.5e-6 + 100.0 * 10e-6;
            assert_eq!(left(), dollars(0.05 - presumed));
            assert_eq!(exhaust(request).0, ((0.05 - presumed) / 0.0035).ceil() as usize);

            let reader = metered.telemetry.reader();
            let large = [Budget::cost(dollars(1000.0)), Budget::tokens(1_000_000)];
            assert_eq!(large.map(|budget| reader.check(&budget)), [BudgetStatus::Within; 2]);
        },
    );
}

#[test]
fn a_background_response_is_charged_its_hold_only_until_its_usage_is_fetched() {
    both(
        |builder| builder.enforce(five_cents()),
        |metered| {
            let body =
                json!({"model": "gpt-4o", "input": "Hi", "max_output_tokens": 4000}).to_string();
            let builder =
                Call::for_request("POST", RESPONSES_URL).unwrap().request_body(body.as_bytes());
            builder.admit_blocking().unwrap().body(&response(&long_id(1), None));
            let left = || metered.telemetry.reader().balance(&five_cents()).remaining_usd.unwrap();
            assert!(left() < dollars(0.01));
            fetch(&long_id(1), Some((1000, 100)));
            assert_eq!(left(), dollars(0.05 - 0.0035));
        },
    );
}

#[test]
fn a_call_that_cannot_be_priced_is_refused_under_dollars_with_the_plan_and_not_under_tokens() {
    let unpriced = || Call::builder(Format::OpenAiChat).provider("openai").model("gpt-of-my-own");
    both(
        |builder| builder.enforce(five_cents()),
        |_| {
            let refusal = unpriced().admit_blocking().unwrap_err().to_string();
            assert!(
                refusal.contains(
                    "[[plan]]\nprovider = \"openai\"\nmodel = \"gpt-of-my-own\"\ninput = <"
                ),
                "{refusal}"
            );
        },
    );
    both(|builder| builder.enforce(Budget::tokens(3000)), |_| assert_eq!(exhaust(unpriced).0, 3));
}

#[test]
fn a_call_that_is_only_started_is_never_refused_but_counts_and_holds() {
    let budget = Budget::cost(dollars(0.001));
    both(
        |builder| builder.enforce(budget).budget_wait(Duration::ZERO),
        |metered| {
            let started = request().start();
            assert!(request().admit_blocking().unwrap_err().is_temporary());
            answer(started);
            answer(request().start());
            assert_eq!(metered.total().measured, 2);
            assert!(!request().admit_blocking().unwrap_err().is_temporary());
        },
    );
}

#[test]
fn a_call_inside_another_does_not_wait_for_its_own_hold() {
    let budget = Budget::cost(dollars(0.001));
    both(
        |builder| builder.enforce(budget).budget_wait(Duration::ZERO),
        |metered| {
            let outer = request().admit_blocking().unwrap();
            outer.in_scope(|| answer(request().admit_blocking().unwrap()));
            answer(outer);
            assert_eq!((metered.total().calls, metered.total().in_flight), (1, 0));
        },
    );
}

#[test]
fn a_hold_is_let_go_when_the_call_inside_it_is_under_no_budget() {
    let budget = Budget::cost(dollars(0.001)).for_usage_id("default");
    both(
        |builder| builder.enforce(budget).budget_wait(Duration::ZERO),
        |_| {
            let outer = request().admit_blocking().unwrap();
            outer.in_scope(|| {
                info_span!("inner", usage_id = "other").in_scope(|| answer(request().start()))
            });
            answer(outer);
            assert_eq!(exhaust(request).0, 1);
        },
    );
}

#[test]
fn a_call_waits_for_a_long_history_even_after_shutdown_and_is_judged_by_it() {
    must_return(|| {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, padding) = (folder.path().join("ledger.jsonl"), "x".repeat(100_000));
        let line = |id| {
            format!(
                "{}\n",
                json!({"v": 2, "id": format!("{id}"), "time": "2026-01-01T00:00:00Z", "state": "measured", "input_tokens": 1, "cost_usd": 0.001, "padding": padding})
            )
        };
        let metered = Metered::with(|builder| builder.enforce(five_cents()).ledger(&ledger));
        metered.telemetry.shutdown();
        std::fs::write(&ledger, (0..48).map(line).collect::<String>()).unwrap();
        assert_eq!(exhaust(request).0, 1);
    });
}

#[test]
fn each_value_has_its_allowance_and_a_call_is_under_every_budget_that_it_matches() {
    let configure = |builder: Builder| {
        let free = Budget::cost(Usd::from_cents(1)).for_tag("plan", "free");
        builder
            .enforce_each(Dimension::tag("tenant"), five_cents())
            .enforce_each(Dimension::tag("tenant"), free)
    };
    both(configure, |_| {
        let on_plan = |name, plan| info_span!("request", tag.tenant = name, tag.plan = plan);
        let (calls, refusal) = on_plan("acme", "free").in_scope(|| exhaust(request));
        assert_eq!((calls, refusal.budget()), (3, "$0.01 for tag.plan=free, tag.tenant=acme"));
        assert_eq!(on_plan("globex", "free").in_scope(|| exhaust(request)).0, 3);
        let condensing =
            on_plan("acme", "paid").in_scope(|| info_span!("condense", usage_id = "condenser"));
        let (calls, refusal) = condensing.in_scope(|| exhaust(request));
        assert_eq!((calls, refusal.budget()), (12, "$0.05 for tag.tenant=acme"));
        (0..20).for_each(|_| answer(request().admit_blocking().unwrap()));
    });
}

#[test]
fn the_allowance_is_new_when_the_month_or_the_day_ends_in_the_budgets_zone() {
    let at = |time: &'static str| move || request().at(time.parse::<Timestamp>().unwrap());
    let berlin = || TimeZone::get("Europe/Berlin").unwrap();
    both(
        |builder| builder.enforce(five_cents().per_month()).time_zone(berlin()),
        |_| {
            assert_eq!(exhaust(at("2026-10-01T00:00:00+02:00")).0, 15);
            let (calls, refusal) = exhaust(at("2026-10-31T22:59:59Z"));
            assert_eq!((calls, refusal.budget()), (0, "$0.05 a month"));
            assert_eq!(exhaust(at("2026-10-31T23:00:00Z")).0, 15);
        },
    );
    // That day has 25 hours.
    both(
        |builder| builder.enforce(five_cents().per_day()).time_zone(berlin()),
        |_| {
            assert_eq!(exhaust(at("2026-10-24T22:00:00Z")).0, 15);
            assert_eq!(exhaust(at("2026-10-25T22:59:59Z")).0, 0);
            assert_eq!(exhaust(at("2026-10-25T23:00:00Z")).0, 15);
        },
    );
}
