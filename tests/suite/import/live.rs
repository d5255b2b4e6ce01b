//! Imported calls beside live ones.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tracing::info_span;
use tracing_llm::import::Tool::{ClaudeCode, Codex, OpenHands};

use super::{
    LEDGER, Logs,
    claude_code::{early, message_id, response},
    codex, openhands, with,
};
use crate::support::{Metered, responses::*};

fn metered(logs: &Logs) -> Metered {
    Metered::with(|builder| builder.ledger(logs.folder.path(LEDGER)))
}

fn call_anthropic(number: u32) {
    let stream: String = anthropic_events(&message_id(number)).iter().map(sse).collect();
    let call = || post("https://api.anthropic.com/v1/messages").body(stream.as_bytes());
    info_span!("work", usage_id = "live").in_scope(call);
}

#[test]
fn a_call_that_is_live_and_in_a_log_counts_once_under_its_live_usage_id() {
    for import_first in [true, false] {
        for copy in [early(1, 2), response(1, 50)] {
            let logs = Logs::of(ClaudeCode);
            let metered = metered(&logs);
            logs.write("s1.jsonl", &[copy, response(2, 7)]);
            if import_first {
                assert_eq!(logs.import().added, 2);
                assert_eq!(metered.total().calls, 2);
            }
            call_anthropic(1);
            assert_eq!(logs.import().added, u64::from(!import_first));

            for summary in [logs.summary(), metered.summary()] {
                let output = |id| summary.usage_id(id).map(|sum| (sum.calls, sum.output_tokens));
                assert_eq!(summary.total.calls, 2);
                assert_eq!(
                    [output("live"), output("claude-code")],
                    [50, 7].map(|n| Some((1, Some(n))))
                );
            }
        }
    }
}

#[test]
fn a_forks_copy_of_a_live_call_counts_once() {
    let logs = Logs::of(Codex);
    let metered = metered(&logs);
    call_chat(&long_id(1), 100, 10);
    let (record, count) = (codex::record(&long_id(1), 100), codex::count(100, 100));
    let fork = with(codex::meta("b"), json!({"payload": {"forked_from_id": "a"}}));
    logs.write("a.jsonl", &[codex::meta("a"), codex::turn("gpt-4o"), record, count.clone()]);
    logs.write("b.jsonl", &[fork, count]).import();
    assert_eq!((logs.counts(), metered.counts()), ((1, 100, 10), (1, Some(100), Some(10))));
    assert_eq!(logs.calls()[0].usage_id, "default");
}

#[test]
fn imported_calls_are_never_exported() {
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[response(2, 7)]).import();
    let metered = metered(&logs);
    call_anthropic(1);
    logs.write("s2.jsonl", &[response(1, 50), response(3, 7)]).import();
    let summary = metered.summary();
    assert_eq!(summary.total.calls, 3);

    metered.telemetry.shutdown();
    let (exported, live) = (metered.receiver.exported(), summary.usage_id("live").unwrap());
    exported.assert_metrics_sum_to(live);
    exported.assert_spans_sum_to(live);
    assert!(!exported.holds("claude-code"));
}

#[test]
fn a_live_call_is_exported_whole_though_its_log_was_imported_first() {
    for copy in [early(1, 2), response(1, 50)] {
        let logs = Logs::of(ClaudeCode);
        let metered = metered(&logs);
        logs.write("s1.jsonl", &[copy]).import();
        assert_eq!(metered.total().calls, 1);
        call_anthropic(1);

        metered.telemetry.shutdown();
        let (exported, mut total) = (metered.receiver.exported(), metered.total());
        assert_eq!((total.calls, total.output_tokens, total.duplicates), (1, Some(50), 1));
        total.duplicates = 0;
        exported.assert_metrics_sum_to(&total);
        exported.assert_spans_sum_to(&total);
    }
}

fn at(time: Timestamp, line: Value) -> Value {
    with(line, json!({"timestamp": time}))
}

#[test]
fn a_logged_call_without_a_response_id_joins_one_live_call() {
    for live_id in [long_id(1).as_str(), "resp_1", ""] {
        let logs = Logs::of(Codex);
        let metered = metered(&logs);
        call_chat(live_id, 100, 10);
        assert_eq!(metered.total().calls, 1);
        let now = Timestamp::now();
        let first = at(now, codex::count(100, 100));
        logs.write("a.jsonl", &[codex::meta("a"), codex::turn("gpt-4o"), first.clone()]);
        assert_eq!(logs.import().added, 0);
        assert_eq!((logs.counts(), metered.counts()), ((1, 100, 10), (1, Some(100), Some(10))));
        assert_eq!(logs.calls()[0].usage_id, "default");

        // A fork replays it a day later, and another session makes a call of the same size.
        let fork = with(codex::meta("b"), json!({"payload": {"forked_from_id": "a"}}));
        let replay = at(now + SignedDuration::from_hours(24), first.clone());
        logs.write("b.jsonl", &[fork, replay])
            .write("c.jsonl", &[codex::meta("c"), codex::turn("gpt-4o"), first]);
        assert_eq!(logs.import().added, 1);
        assert_eq!((logs.counts(), metered.counts()), ((2, 200, 20), (2, Some(200), Some(20))));
    }
}

#[test]
fn a_logged_call_of_another_model_size_time_or_id_is_not_the_live_one() {
    let now = Timestamp::now();
    let an_hour_ago = now - SignedDuration::from_hours(1);
    for (model, input, time, id, calls) in [
        ("gpt-4o", 100, now, "resp_1", 1),
        ("gpt-5", 100, now, "resp_1", 2),
        ("gpt-4o", 101, now, "resp_1", 2),
        ("gpt-4o", 100, an_hour_ago, "resp_1", 2),
        ("gpt-4o", 100, now, "resp_2", 2),
    ] {
        let logs = Logs::of(Codex);
        let metered = metered(&logs);
        call_chat("resp_1", 100, 10);
        assert_eq!(metered.total().calls, 1);
        let record = at(time, codex::record(id, input));
        let count = at(time, codex::count(input, input));
        let lines = [codex::meta("a"), codex::turn(model), record, count.clone()];
        logs.write("a.jsonl", &lines).import();
        logs.write("a.jsonl", &[&lines[..], &[count]].concat()).import();
        assert_eq!(logs.total().calls, calls, "{model} {input} {time} {id}");
    }
}

#[test]
fn a_call_that_was_imported_before_it_was_metered_joins_it_at_the_next_reading() {
    let logs = Logs::of(OpenHands);
    let state =
        |calls: &[Value]| [openhands::state(json!({"agent": openhands::metrics(calls, &[])}))];
    let calls = [openhands::call("", 100), openhands::call("", 200)];
    logs.write("c1/base_state.json", &state(&calls[..1])).import();
    let metered = metered(&logs);
    call_chat(&long_id(1), 100, 10);
    assert_eq!(metered.total().calls, 2);
    logs.write("c1/base_state.json", &state(&calls)).import();
    assert_eq!(logs.counts(), (2, 300, 30));
}

#[test]
fn a_logged_call_with_a_response_id_joins_a_live_call_without_one() {
    let logs = Logs::of(Codex);
    let metered = metered(&logs);
    call_chat("", 100, 10);
    assert_eq!(metered.total().calls, 1);
    let logged = at(Timestamp::now(), codex::record(&long_id(1), 100));
    logs.write("a.jsonl", &[codex::meta("a"), codex::turn("gpt-4o"), logged]);
    for _ in 0..2 {
        assert_eq!(logs.import().added, 0);
        assert_eq!(logs.counts(), (1, 100, 10));
    }
}

#[test]
fn equal_logged_calls_each_find_a_live_one_however_late_they_were_logged() {
    let minute = |minute: u8| format!("2026-06-01T10:{minute:02}:00Z").parse().unwrap();
    let live = |number: &u8| {
        let time: Timestamp = minute(*number);
        json!({"v": 2, "id": number.to_string(), "time": time, "provider": "openai",
            "response_model": "gpt-4o", "state": "measured", "input_tokens": 100, "output_tokens": 10})
    };
    for (live_minutes, logged_minutes, calls) in [
        (&[0, 7][..], &[4, 11][..], 2),
        (&[0, 3, 6], &[4, 7, 10], 3),
        // No logged call is near the first live one.
        (&[0, 6], &[7, 10], 3),
        // The last two logged calls are near only the last live one.
        (&[0, 1, 4], &[4, 8, 9], 4),
    ] {
        let logs = Logs::of(Codex);
        let ledger: Vec<Value> = live_minutes.iter().map(live).collect();
        std::fs::write(logs.folder.path(LEDGER), super::text(&ledger)).unwrap();
        let mut lines = vec![codex::meta("a"), codex::turn("gpt-4o")];
        for (number, logged) in (1..).zip(logged_minutes) {
            lines.push(at(minute(*logged), codex::count(number * 100, 100)));
        }
        logs.write("a.jsonl", &lines).import();
        assert_eq!(logs.counts(), (calls, calls * 100, calls * 10), "{logged_minutes:?}");
    }
}

#[test]
fn a_live_call_that_a_log_has_by_its_id_is_not_also_taken_for_another_of_its_size() {
    let logs = Logs::of(Codex);
    let metered = metered(&logs);
    call_chat(&long_id(1), 100, 10);
    assert_eq!(metered.total().calls, 1);
    let now = Timestamp::now();
    let with_id = at(now, codex::record(&long_id(1), 100));
    let without_id = at(now, codex::count(100, 100));
    logs.write("a.jsonl", &[codex::meta("a"), codex::turn("gpt-4o"), with_id])
        .write("c.jsonl", &[codex::meta("c"), codex::turn("gpt-4o"), without_id])
        .import();
    assert_eq!(logs.counts(), (2, 200, 20));
}
