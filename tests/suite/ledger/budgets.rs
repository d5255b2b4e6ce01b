use std::{sync::mpsc, time::Duration};

use tracing_llm::{Budget, BudgetStatus::*, Usd};

use super::*;
use crate::support::{
    Metered,
    process::{child, role, succeed},
};

fn dollars(dollars: u64) -> Budget {
    Budget::cost(Usd::from_cents(dollars * 100))
}

#[test]
fn limits_apply_overall_by_usage_id_and_by_conversation_with_history() {
    let (ledger, _folder) = new_ledger();
    {
        let _earlier = Metered::with(|builder| builder.ledger(&ledger));
        info_span!("thread", gen_ai.conversation.id = "one").in_scope(|| spend("agent", 2));
    }
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    spend("agent", 1);
    spend("condenser", 4);

    for (budget, status) in [
        (dollars(7), Within),
        (dollars(6), Exceeded),
        (dollars(3).for_usage_id("agent"), Within),
        (dollars(2).for_usage_id("agent"), Exceeded),
        (dollars(0).for_usage_id("unused"), Within),
        (dollars(2).for_conversation("one"), Within),
        (dollars(1).for_conversation("one"), Exceeded),
        (Budget::tokens(360), Within),
        (Budget::tokens(359), Exceeded),
    ] {
        assert_eq!(metered.telemetry.reader().check(&budget), status, "{budget:?}");
    }
}

#[test]
fn unknown_calls_that_could_hide_the_truth_give_cannot_tell() {
    let metered = Metered::start();
    spend("agent", 2);
    let unpriced = || {
        post("https://llm.example.com/v1/chat/completions")
            .body(chat("", 1, 1).to_string().as_bytes())
    };
    info_span!("work", usage_id = "unpriced").in_scope(unpriced);
    info_span!("work", usage_id = "unmeasured").in_scope(|| drop(post(CHAT_URL)));

    for (budget, status) in [
        (dollars(5), CannotTell),
        (dollars(1), Exceeded),
        (dollars(5).for_usage_id("agent"), Within),
        (dollars(5).for_usage_id("unpriced"), CannotTell),
        (Budget::tokens(5).for_usage_id("unpriced"), Within),
        (Budget::tokens(5).for_usage_id("unmeasured"), CannotTell),
    ] {
        assert_eq!(metered.telemetry.reader().check(&budget), status, "{budget:?}");
    }
}

#[test]
fn a_callback_runs_once_on_crossing_and_may_use_the_reader() {
    let metered = Metered::start();
    let (reader, (sender, crossings)) = (metered.telemetry.reader(), mpsc::channel());
    let report = |name| {
        let (reader, sender) = (reader.clone(), sender.clone());
        move || sender.send((name, reader.summary().total.calls)).unwrap()
    };
    let _kept = reader.on_exceeded(dollars(2), report("kept"));
    reader.on_exceeded(dollars(3), report("detached")).detach();
    drop(reader.on_exceeded(dollars(2), report("dropped")));
    (0..6).for_each(|_| spend("agent", 1));
    let _late = reader.on_exceeded(dollars(2), report("late"));

    assert_eq!(
        crossings.try_iter().collect::<Vec<_>>(),
        [("kept", 3), ("detached", 4), ("late", 6)]
    );
}

#[test]
fn a_callback_hears_of_a_child_process_without_being_asked() {
    if role().is_some() {
        let _telemetry = tracing_llm::init().unwrap();
        return spend("helper", 3);
    }
    let (ledger, _folder) = new_ledger();
    let (metered, (sender, crossed)) =
        (Metered::with(|builder| builder.ledger(&ledger)), mpsc::channel());
    let _watch =
        metered.telemetry.reader().on_exceeded(dollars(2), move || sender.send(()).unwrap());
    succeed(child("helper").envs(tracing_llm::child_env()));

    assert_eq!(crossed.recv_timeout(Duration::from_secs(60)), Ok(()));
}
