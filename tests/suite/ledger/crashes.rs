//! Calls whose process does not live to end them.

use std::{ops::ControlFlow, os::unix::process::ExitStatusExt};

use serde_json::{Value, json};
use tracing::field::Empty;
use tracing_llm::{Budget, BudgetStatus, Call, Coverage, State, Usd};

use super::*;
use crate::support::{
    Metered,
    process::{Running, child, init, pause, role, with_default_signals},
};

/// Three calls of $0.0035, and a fourth that has streamed 150,000 input tokens at $3 a million.
fn stream_a_fourth_call() -> Call {
    (0..3).for_each(|_| call_chat("", 1000, 100));
    let prompt = json!([{"role": "user", "content": "word".repeat(40_000)}]);
    let request = json!({"model": "claude-sonnet-4-5", "max_tokens": 1000, "messages": prompt});
    let builder = Call::for_request("POST", "https://api.anthropic.com/v1/messages").unwrap();
    let mut call = builder.request_body(request.to_string().as_bytes()).start();
    let usage = json!({"input_tokens": 150_000, "output_tokens": 1});
    let start =
        json!({"type": "message_start", "message": {"model": "claude-sonnet-4-5", "usage": usage}});
    call.feed(sse(&start).as_bytes());
    call
}

fn dollars(dollars: f64) -> Usd {
    Usd::from_dollars(dollars).unwrap()
}

#[test]
fn a_call_is_in_flight_while_its_process_lives_and_interrupted_however_that_ends() {
    if role().is_some() {
        let (_telemetry, _call) = (init(), stream_a_fourth_call());
        pause("streaming");
        std::process::exit(0);
    }
    for (signal, number) in [("TERM", Some(15)), ("INT", Some(2)), ("KILL", Some(9)), ("", None)] {
        let (ledger, _folder) = new_ledger();
        let live = reader(&ledger);
        let mut agent =
            Running::start(&mut with_default_signals(child("agent").env(LEDGER, &ledger)));
        agent.wait_for("streaming");
        let total = report(&ledger).total;
        assert_eq!((total.calls, total.in_flight, total.coverage), (3, 1, Coverage::Complete));
        assert_eq!(live.summary().total, total);
        assert_eq!(live.check(&Budget::cost(dollars(0.02))), BudgetStatus::Within);

        number.inspect(|_| agent.signal(signal));
        assert_eq!(agent.finish().signal(), number);
        let total = report(&ledger).total;
        assert_eq!((total.calls, total.interrupted, total.in_flight), (4, 1, 0), "{signal}");
        assert_eq!((total.cost_usd, total.coverage), (Some(dollars(0.0105)), Coverage::Partial));
        assert!(total.cost_max_usd > Some(dollars(0.0105 + 0.45)), "{total:?}");
        assert_eq!(live.summary().total, total);
        assert_eq!(reader(&ledger).summary().total, total);
        assert_eq!(live.check(&Budget::cost(dollars(0.02))), BudgetStatus::CannotTell);
        assert_eq!(live.check(&Budget::cost(dollars(5.0))), BudgetStatus::Within);
    }
}

#[test]
fn in_a_copy_of_the_ledger_a_call_in_flight_is_interrupted_and_with_the_original_it_is_not() {
    let (ledger, folder) = new_ledger();
    let _metered = Metered::with(|builder| builder.ledger(&ledger));
    let call = info_span!("work", usage_id = "agent").in_scope(stream_a_fourth_call);
    let copy = folder.path().join("copy.jsonl");
    fs::copy(&ledger, &copy).unwrap();

    let mut listed = Vec::new();
    let keep = |record| {
        listed.push(record);
        ControlFlow::Continue(())
    };
    let summary = Report::new([&copy]).read_calls(keep).unwrap().summary;
    assert_eq!((summary.usage_id("agent").unwrap().interrupted, listed.len()), (1, 4));
    assert_eq!((listed[3].state, listed[3].cost_usd), (State::Interrupted, None));
    assert!(
        summary.to_string().contains("1 call was cut off by the end of a process"),
        "{summary}"
    );

    drop(call);
    for files in [[&copy, &ledger], [&ledger, &copy]] {
        let total = Report::new(files).read().unwrap().summary.total;
        assert_eq!((total.calls, total.interrupted, total.partial), (4, 0, 1));
    }
}

#[test]
fn a_line_that_opens_a_call_has_no_cost_and_no_counts() {
    let (ledger, _folder) = new_ledger();
    let _metered = Metered::with(|builder| builder.ledger(&ledger));
    let _call = stream_a_fourth_call();

    let line: Value = fs::read_to_string(&ledger).unwrap().lines().last().unwrap().parse().unwrap();
    assert_eq!((&line["state"], &line["limits"]["output_tokens"]), (&json!("open"), &json!(1000)));
    let mut keys = line.as_object().unwrap().keys();
    assert!(!keys.any(|key| key == "cost_usd" || key.ends_with("_tokens")), "{line}");
}

#[test]
fn a_call_is_open_once_however_many_spans_describe_it() {
    let (ledger, folder) = new_ledger();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    // Calls, and those of them that would be interrupted if the process died now.
    let after_a_crash = || {
        let copy = folder.path().join("copy.jsonl");
        fs::copy(&ledger, &copy).unwrap();
        let total = report(&copy).total;
        assert_eq!(metered.total().in_flight, total.interrupted);
        (total.calls, total.interrupted)
    };
    let client_span = || {
        let (input, output) = (Empty, Empty);
        info_span!(
            "chat",
            gen_ai.operation.name = "chat",
            gen_ai.usage.input_tokens = input,
            gen_ai.usage.output_tokens = output
        )
    };

    let outer = client_span();
    assert_eq!(after_a_crash(), (1, 1));
    let call = outer.in_scope(|| post(CHAT_URL));
    let inner = call.in_scope(client_span);
    assert_eq!(after_a_crash(), (1, 1));
    drop(inner);
    call.body(chat("", 100, 20).to_string().as_bytes());
    assert_eq!(after_a_crash(), (1, 1), "the outer span may still complete it");
    drop(outer);
    assert_eq!(after_a_crash(), (1, 0));

    let agent = info_span!("turn", gen_ai.operation.name = Empty, gen_ai.request.model = "gpt-4o");
    agent.record("gen_ai.operation.name", "invoke_agent");
    let _fetch = Call::for_request("GET", &format!("{RESPONSES_URL}/resp_1")).unwrap().start();
    assert_eq!(report(&ledger).total.in_flight, 0);
}

/// A hard link in another folder is what a file that is mounted alone into a container looks like.
#[cfg(target_os = "linux")]
#[test]
fn a_call_is_in_flight_for_those_who_see_only_the_ledger_itself() {
    if role().is_some() {
        let (_telemetry, _call) = (init(), stream_a_fourth_call());
        pause("streaming");
        std::process::exit(0);
    }
    let ((ledger, _folder), (mounted, _container)) = (new_ledger(), new_ledger());
    let mut agents = [(); 3].map(|()| Running::start(child("agent").env(LEDGER, &ledger)));
    agents.iter_mut().for_each(|agent| agent.wait_for("streaming"));
    fs::hard_link(&ledger, &mounted).unwrap();
    let live = reader(&mounted);
    for total in [report(&mounted).total, live.summary().total] {
        assert_eq!((total.in_flight, total.coverage), (3, Coverage::Complete));
    }

    agents[1].finish();
    for total in [report(&mounted).total, live.summary().total] {
        assert_eq!((total.in_flight, total.interrupted), (2, 1));
    }
}

#[test]
fn the_hidden_folders_are_open_to_whoever_may_write_the_ledger() {
    use std::os::unix::fs::PermissionsExt;

    let (ledger, _folder) = new_ledger();
    let mode_of_writers = || {
        let _metered = Metered::with(|builder| builder.ledger(&ledger));
        let folder = fs::metadata(ledger.with_file_name(".ledger.jsonl.writers")).unwrap();
        folder.permissions().mode() & 0o777
    };
    assert_eq!(mode_of_writers(), 0o755);
    fs::set_permissions(&ledger, fs::Permissions::from_mode(0o660)).unwrap();
    assert_eq!(mode_of_writers(), 0o775);
}
