use tracing::info_span;
use tracing_llm::{Coverage, Usd};

use super::*;
use crate::support::{
    Metered, Receiver,
    process::{child, init, role, succeed},
};

#[test]
fn two_then_a_restart_then_one_is_three() {
    if let Some(usage_id) = role() {
        let telemetry = init();
        spend(&usage_id, if usage_id == "agent" { 2 } else { 1 });
        return eprint!("{}", telemetry.reader().summary().total.display_cost());
    }
    let ((ledger, _folder), receiver) = (new_ledger(), Receiver::start());
    assert_eq!(succeed(child("agent").env(LEDGER, &ledger)), "$2.00");
    let mut second = child("ask-agent");
    assert_eq!(
        succeed(
            second.env(LEDGER, &ledger).env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url)
        ),
        "$3.00"
    );

    let summary = report(&ledger);
    let costs = [
        summary.usage_id("agent").unwrap(),
        summary.usage_id("ask-agent").unwrap(),
        &summary.total,
    ];
    assert_eq!(costs.map(|totals| totals.cost_usd.unwrap()), [200, 100, 300].map(Usd::from_cents));
    assert_eq!(fs::read_to_string(&ledger).unwrap().matches("cost_usd").count(), 2);
    assert_eq!(receiver.exported().metric("tracing_llm.cost"), 1.0, "a restart exports no history");
}

#[test]
fn a_response_fetched_again_after_a_restart_is_not_charged_again_however_long_the_history() {
    if role().is_some() {
        let _telemetry = init();
        return fetch(&long_id(1), Some((1000, 100)));
    }
    let ((ledger, _folder), receiver) = (new_ledger(), Receiver::start());
    let old = |id| {
        format!(
            "{{\"v\":1,\"id\":\"old-{id}\",\"time\":\"2026-01-01T00:00:00Z\",\"state\":\"unreported\"}}\n"
        )
    };
    fs::write(&ledger, (0..50_000).map(old).collect::<String>()).unwrap();
    for _ in 0..3 {
        let mut poller = child("poller");
        poller.env(LEDGER, &ledger).env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url);
        assert_eq!(succeed(&mut poller), "");
    }

    let (total, exported) = (report(&ledger).total, receiver.exported());
    assert_eq!((total.calls, total.input_tokens, total.duplicates), (50_001, Some(1000), 2));
    assert_eq!(exported.spans.len(), 3);
    exported.assert_spans_sum_to(&total);
    assert_eq!(
        (exported.metric("tracing_llm.cost"), exported.metric("tracing_llm.duplicates")),
        (0.0035, 2.0)
    );
}

#[test]
fn the_reader_sees_what_others_add_and_the_metrics_do_not() {
    let (ledger, _folder) = new_ledger();
    let first = Metered::with(|builder| builder.ledger(&ledger));
    assert_eq!(first.total().coverage, Coverage::NoData);
    spend("first", 2);
    {
        let _second = Metered::with(|builder| builder.ledger(&ledger));
        spend("second", 1);
    }

    assert_eq!(first.summary(), report(&ledger));
    assert_eq!(first.total().cost_usd, Some(Usd::from_cents(300)));
    first.telemetry.shutdown();
    assert_eq!(first.receiver.exported().metric("tracing_llm.cost"), 2.0);
}

#[test]
fn a_ledger_that_an_editor_saves_under_a_running_process_loses_and_repeats_nothing() {
    let (ledger, _folder) = new_ledger();
    {
        let _earlier = Metered::with(|builder| builder.ledger(&ledger));
        spend("agent", 4);
    }
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    spend("agent", 2);
    assert_eq!(metered.total().calls, 2);
    let saved = ledger.with_extension("new");
    fs::write(&saved, fs::read_to_string(&ledger).unwrap().replace('\n', "\r\n\r\n").trim_end())
        .unwrap();
    fs::rename(saved, &ledger).unwrap();
    spend("agent", 1);

    let total = metered.total();
    assert_eq!(
        (total.cost_usd, total.duplicates, total.coverage),
        (Some(Usd::from_cents(700)), 0, Coverage::Complete)
    );
    assert_eq!(report(&ledger).total, total);
}

#[test]
fn a_child_process_is_handed_the_trace_the_names_and_the_ledger() {
    if role().is_some() {
        let _telemetry = init();
        return call_chat("", 100, 20);
    }
    let (ledger, _folder) = new_ledger();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    let roll_up = info_span!(
        "delegate",
        usage_id = "helper",
        gen_ai.conversation.id = "thread-7",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.usage.input_tokens = 100,
        gen_ai.usage.output_tokens = 20,
    );
    let mut command = child("sub-agent");
    command.envs(roll_up.in_scope(tracing_llm::child_env)).current_dir("/");
    succeed(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &metered.receiver.server.url));
    drop(roll_up);

    let summary = metered.summary();
    assert_eq!(
        (summary.usage_id("helper").unwrap().calls, summary.coverage),
        (1, Coverage::Complete)
    );
    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
    let exported = metered.finish();
    assert!(exported.span("chat").is_child_of(exported.span("delegate")));
    assert_eq!(exported.span("chat").attributes["gen_ai.conversation.id"], "thread-7");
}

#[test]
fn what_another_process_added_just_before_the_file_was_rotated_is_counted() {
    let (ledger, _folder) = new_ledger();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    assert_eq!(metered.total().calls, 0);
    for (calls, is_replaced) in [(1, true), (2, false)] {
        let line = format!(
            r#"{{"v":1,"id":"other-{calls}","time":"2026-01-01T00:00:00Z","state":"unreported"}}"#
        );
        append(&ledger, &(line + "\n"));
        fs::rename(&ledger, ledger.with_extension(calls.to_string())).unwrap();
        if is_replaced {
            fs::write(&ledger, "").unwrap();
        }
        assert_eq!(metered.total().calls, calls);
    }
}

#[test]
fn usage_claimed_for_a_child_process_that_recorded_nothing_lowers_coverage() {
    let (ledger, _folder) = new_ledger();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    let roll_up = info_span!(
        "delegate",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.usage.input_tokens = 500,
        gen_ai.usage.output_tokens = 50,
    );
    roll_up.in_scope(tracing_llm::child_env);
    spend("parent", 1);
    drop(roll_up);

    let total = metered.total();
    assert_eq!(
        (total.input_tokens, total.unattributed, total.coverage),
        (Some(100), 1, Coverage::Partial)
    );
}
