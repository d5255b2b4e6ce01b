//! Budgets with several conditions.

use std::sync::mpsc;

use tracing_llm::{BudgetStatus, Dimension};

use super::*;
use crate::support::Metered;

pub fn customer(tenant: &str, plan: &str) -> Span {
    info_span!("request", tag.tenant = tenant, tag.plan = plan)
}

/// The third call of $0.0035 passes it.
pub fn free_acme() -> Budget {
    Budget::cost(dollars(0.01)).for_tag("tenant", "acme").for_tag("plan", "free")
}

/// Makes calls of $0.0035 that no budget can refuse.
pub fn spend(span: Span, calls: usize) {
    span.in_scope(|| (0..calls).for_each(|_| answer(request().start())));
}

/// How many of ten calls are admitted.
pub fn admitted(span: Span) -> usize {
    span.in_scope(|| (0..10).filter(|_| request().admit_blocking().map(answer).is_ok()).count())
}

fn without_and_with_a_ledger(test: impl Fn(&dyn Fn(tracing_llm::Builder) -> tracing_llm::Builder)) {
    test(&|builder| builder);
    let folder = tempfile::tempdir().unwrap();
    test(&|builder| builder.ledger(folder.path().join("ledger.jsonl")));
}

#[test]
fn conditions_add_up_in_any_order_and_a_second_value_replaces_the_first() {
    let cent = Budget::cost(dollars(0.01));
    assert_ne!(free_acme(), cent.for_tag("plan", "free"));
    assert_eq!(
        free_acme(),
        cent.for_tag("plan", "paid").for_tag("tenant", "acme").for_tag("plan", "free")
    );
    assert_eq!(cent.for_usage_id("a").for_usage_id("b"), cent.for_usage_id("b"));
}

#[test]
fn an_enforced_budget_stops_only_the_calls_that_meet_all_its_conditions() {
    without_and_with_a_ledger(|configure| {
        let metered = Metered::with(|builder| configure(builder).enforce(free_acme()));
        assert_eq!(admitted(customer("globex", "free")), 10);
        assert_eq!(admitted(customer("acme", "paid")), 10);
        assert_eq!(admitted(customer("acme", "free")), 3);

        let balance = metered.telemetry.reader().balance(&free_acme());
        assert_eq!(
            (balance.status, balance.spent_usd, balance.spent_max_usd),
            (BudgetStatus::Exceeded, dollars(0.0105), Some(dollars(0.0105)))
        );
    });
}

#[test]
fn each_allowance_has_only_the_calls_that_meet_all_conditions() {
    let budget = free_acme().for_usage_id("agent");
    let _metered = Metered::with(|builder| builder.enforce_each(Dimension::Conversation, budget));
    for (tenant, usage_id, conversation, calls) in [
        ("globex", "agent", 1, 10),
        ("acme", "other", 1, 10),
        ("acme", "agent", 1, 3),
        ("acme", "agent", 2, 3),
    ] {
        let _customer = customer(tenant, "free").entered();
        let span = info_span!("chat", usage_id, gen_ai.conversation.id = conversation);
        assert_eq!(admitted(span), calls, "{tenant} {usage_id} {conversation}");
    }
}

#[test]
fn a_budget_with_more_tags_than_a_call_can_have_covers_no_call() {
    let budget = (0..40).fold(free_acme(), |budget, key| budget.for_tag(&key.to_string(), "x"));
    let _metered = Metered::with(|builder| builder.enforce(budget.for_tag("plan", "free")));
    assert_eq!(admitted(customer("acme", "free")), 10);
}

#[test]
fn a_combination_that_is_not_enforced_is_a_true_range() {
    without_and_with_a_ledger(|configure| {
        let metered = Metered::with(configure);
        let balance = || {
            let balance = metered.telemetry.reader().balance(&free_acme());
            (balance.status, balance.spent_usd, balance.spent_max_usd.unwrap())
        };
        // All of acme's calls together are below the limit.
        spend(customer("globex", "free"), 4);
        spend(customer("acme", "free"), 2);
        assert_eq!(balance(), (BudgetStatus::Within, dollars(0.007), dollars(0.007)));

        // Of 8 calls, 3 are acme's and 6 are free, so from 1 to 3 are both.
        spend(customer("acme", "paid"), 1);
        spend(customer("globex", "paid"), 1);
        assert_eq!(balance(), (BudgetStatus::CannotTell, dollars(0.0035), dollars(0.0105)));

        // Of 10 calls, 5 are acme's and 8 are free, so from 3 to 5 are both.
        spend(customer("acme", "free"), 2);
        assert_eq!(balance(), (BudgetStatus::Exceeded, dollars(0.0105), dollars(0.0175)));

        let _open = [("acme", "free"), ("acme", "paid"), ("globex", "free")]
            .map(|(tenant, plan)| customer(tenant, plan).in_scope(|| request().start()));
        assert_eq!(metered.telemetry.reader().balance(&free_acme()).in_flight, 1);
    });
}

#[test]
fn a_watch_on_a_combination_counts_the_calls_that_meet_all_its_conditions() {
    without_and_with_a_ledger(|configure| {
        let metered = Metered::with(configure);
        let (sender, crossed) = mpsc::channel();
        let reader = metered.telemetry.reader();
        let _watch = reader.on_exceeded(free_acme().per_month(), move || sender.send(()).unwrap());
        spend(customer("globex", "free"), 4);
        spend(customer("acme", "paid"), 4);
        spend(customer("acme", "free"), 2);
        assert!(crossed.try_recv().is_err());
        spend(customer("acme", "free"), 1);
        assert!(crossed.try_recv().is_ok());
    });
}

#[test]
fn a_watch_on_a_combination_starts_from_what_is_proven_to_be_spent() {
    let metered = Metered::start();
    let (sender, crossed) = mpsc::channel();
    spend(customer("globex", "free"), 4);
    spend(customer("acme", "free"), 2);
    let reader = metered.telemetry.reader();
    let _watch = reader.on_exceeded(free_acme(), move || sender.send(()).unwrap());
    assert!(crossed.try_recv().is_err());
    spend(customer("acme", "free"), 1);
    assert!(crossed.try_recv().is_ok());
}

#[test]
fn a_runs_budget_stops_only_the_calls_that_meet_all_its_conditions() {
    let _metered = Metered::start();
    let run = tracing_llm::Run::with_budget(free_acme());
    let _run = run.span().entered();
    assert_eq!(admitted(customer("globex", "free")), 10);
    assert_eq!(admitted(customer("acme", "paid")), 10);
    assert_eq!(admitted(customer("acme", "free")), 3);
}
