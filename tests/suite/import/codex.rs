use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};
use tracing_llm::{Coverage, import::Tool::Codex};

use super::{Logs, assert_warns, text, with};

fn line(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-06-01T10:00:00.000Z", "type": kind, "payload": payload})
}

pub fn meta(id: &str) -> Value {
    line("session_meta", json!({"id": id, "source": "cli", "model_provider": "openai"}))
}

fn fork(id: &str, parent: &str) -> Value {
    with(meta(id), json!({"payload": {"forked_from_id": parent}}))
}

fn sub_agent(id: &str, parent: &str) -> Value {
    let spawn = json!({"thread_spawn": {"parent_thread_id": parent, "agent_role": "explorer"}});
    line("session_meta", json!({"id": id, "session_id": parent, "source": {"subagent": spawn}}))
}

pub fn turn(model: &str) -> Value {
    line("turn_context", json!({"model": model}))
}

/// So much input, and a tenth of that as output.
fn usage(input: u64) -> Value {
    json!({"input_tokens": input, "cached_input_tokens": 0, "output_tokens": input / 10})
}

pub fn count(total: u64, last: impl Into<Option<u64>>) -> Value {
    let info =
        json!({"total_token_usage": usage(total), "last_token_usage": last.into().map(usage)});
    line("event_msg", json!({"type": "token_count", "info": info}))
}

pub fn record(response_id: &str, input: u64) -> Value {
    line("token_usage_record", json!({"response_id": response_id, "usage": usage(input)}))
}

fn id(number: usize) -> String {
    crate::support::responses::long_id(number)
}

fn later(line: Value) -> Value {
    with(line, json!({"timestamp": "2026-06-02T10:00:00Z"}))
}

#[test]
fn a_count_is_a_call_only_when_the_total_changes() {
    let no_info = line("event_msg", json!({"type": "token_count", "info": null}));
    let lines = [
        meta("a"),
        turn("gpt-5"),
        no_info,
        count(1000, 1000),
        later(count(1000, 1000)),
        count(1000, 0),
        count(2000, 1000),
    ];
    let logs = Logs::of(Codex);
    let imported = logs.write("a.jsonl", &lines).import();
    assert_eq!((imported.duplicates, imported.coverage), (1, Coverage::Complete));
    // At $1.25 and $10 a million.
    assert_eq!((logs.counts(), logs.cost()), ((2, 2000, 200), Some(0.0045)));
    assert_eq!(logs.owners(), ["codex in a"; 2]);
}

#[test]
fn a_record_and_its_count_are_one_call_wherever_an_import_falls() {
    for id in [id, |number| format!("resp_{number}")] {
        let lines = [
            meta("a"),
            count(100, 100),
            record(&id(1), 100),
            count(200, 100),
            record(&id(2), 5000),
            line("compacted", json!({"compaction_response_id": id(2)})),
            count(200, 0),
            record(&id(3), 300),
            count(500, 300),
        ];
        let (whole, growing) = (Logs::of(Codex), Logs::of(Codex));
        whole.write("a.jsonl", &lines).import();
        (1..=lines.len()).for_each(|end| drop(growing.write("a.jsonl", &lines[..end]).import()));
        assert_eq!([whole.counts(), growing.counts()], [(4, 5500, 550); 2]);
        assert_eq!(whole.calls()[1].response_id.as_deref(), Some(id(1).as_str()));
    }
}

#[test]
fn a_fork_and_its_parent_give_the_union_in_either_order() {
    let old = vec![meta("a"), turn("gpt-5"), count(100, 100), count(300, 200)];
    let new =
        [&old[..2], &[record(&id(1), 100), count(100, 100), record(&id(2), 200), count(300, 200)]];
    let child = [fork("b", "a"), meta("a"), count(100, 100), count(1100, 1000)];
    for parent in [old.clone(), new.concat()] {
        for child in [child.clone(), child.clone().map(later)] {
            for order in [["a.jsonl", "b.jsonl"], ["b.jsonl", "a.jsonl"]] {
                let logs = Logs::of(Codex);
                logs.write("a.jsonl", &parent).write("b.jsonl", &child);
                order.iter().for_each(|name| drop(logs.import_only(name)));
                assert_eq!(logs.counts(), (3, 1300, 130));
                assert_eq!(logs.owners(), ["codex in a", "codex in a", "codex in b"]);
                assert_eq!(logs.calls().iter().filter(|call| call.model().is_some()).count(), 2);
                assert_eq!(logs.import().added, 0);
            }
        }
    }
}

#[test]
fn a_fork_matches_a_record_that_was_imported_before_its_count() {
    let (logs, lines) = (Logs::of(Codex), [meta("a"), record(&id(1), 100), count(100, 100)]);
    logs.write("a.jsonl", &lines[..2]).import();
    logs.write("a.jsonl", &lines).write("b.jsonl", &[fork("b", "a"), count(100, 100)]).import();
    assert_eq!(logs.counts(), (1, 100, 10));
}

#[test]
fn three_generations_count_once_as_their_logs_come_and_go() {
    let (first, second, third) = (count(100, 100), count(300, 200), count(700, 400));
    let a = [meta("a"), first.clone()];
    let b = [fork("b", "a"), first.clone(), second.clone()];
    let c = [fork("c", "b"), first, second, third];

    let logs = Logs::of(Codex);
    assert_warns(&logs.write("c.jsonl", &c).import(), r#"its parent "b" is missing"#);
    logs.write("a.jsonl", &a).write("b.jsonl", &b).import();
    assert_eq!(logs.counts(), (3, 700, 70));

    let logs = Logs::of(Codex);
    logs.write("a.jsonl", &a).write("b.jsonl", &b).write("c.jsonl", &c).import();
    logs.delete("a.jsonl");
    logs.delete("b.jsonl");
    assert_eq!((logs.import().added, logs.counts()), (0, (3, 700, 70)));
}

#[test]
fn equal_counts_are_different_calls_in_unrelated_sessions_or_under_different_response_ids() {
    let logs = Logs::of(Codex);
    logs.write("a.jsonl", &[meta("a"), count(100, 100)])
        .write("b.jsonl", &[meta("b"), count(100, 100)])
        .write("c.jsonl", &[sub_agent("c", "a"), record(&id(1), 70), count(70, 70)])
        .write("d.jsonl", &[sub_agent("d", "a"), record(&id(2), 70), count(70, 70)])
        .import();
    assert_eq!(logs.counts(), (4, 340, 34));
}

#[test]
fn a_sub_agent_may_start_from_zero_or_from_its_parents_total() {
    let review = line("session_meta", json!({"id": "d", "source": {"subagent": "review"}}));
    let logs = Logs::of(Codex);
    logs.write("a.jsonl", &[meta("a"), count(100, 100), count(300, 200)])
        .write("b.jsonl", &[sub_agent("b", "a"), meta("a"), count(50, 50)])
        .write("c.jsonl", &[sub_agent("c", "a"), count(300, 0), count(1300, 1000)])
        .write("d.jsonl", &[review, count(10, 10)])
        .import();
    assert_eq!(logs.counts(), (5, 1360, 136));
    let spawned = "codex/explorer in a";
    assert_eq!(logs.owners(), ["codex in a", "codex in a", spawned, spawned, "codex/review in d"]);
}

#[test]
fn totals_are_subtracted_only_without_the_last_usage_and_a_fall_is_reported() {
    let logs = Logs::of(Codex);
    let lines = [meta("a"), count(100, None), count(300, 0), count(50, 50), count(20, None)];
    assert_warns(&logs.write("a.jsonl", &lines).import(), "total falls");
    assert_eq!((logs.counts(), logs.total().unreported), ((4, 350, 35), 1));
}

#[test]
fn a_service_tier_holds_until_it_is_changed() {
    let tier = |tier| {
        let settings = json!({"service_tier": tier});
        line("event_msg", json!({"type": "thread_settings_applied", "thread_settings": settings}))
    };
    let logs = Logs::of(Codex);
    let lines =
        [meta("a"), tier("fast"), count(10, 10), count(20, 10), tier("default"), count(30, 10)];
    logs.write("a.jsonl", &lines).import();
    let tiers: Vec<_> = logs.calls().into_iter().map(|call| call.service_tier.unwrap()).collect();
    assert_eq!(tiers, ["priority", "priority", "default"]);
}

#[test]
fn no_model_is_guessed() {
    let logs = Logs::of(Codex);
    let lines = [meta("a"), count(100, 100), turn("codex-auto-review"), count(200, 100)];
    assert_warns(&logs.write("a.jsonl", &lines).import(), "its log names no model");
    assert_eq!((logs.total().unpriced, logs.cost()), (2, None));
}

#[test]
fn turns_copied_from_another_tool_are_left_out_and_later_ones_count() {
    let start = |id| line("event_msg", json!({"type": "task_started", "turn_id": id}));
    let logs = Logs::of(Codex);
    let lines = [
        meta("a"),
        start("external-import-turn-1"),
        count(9000, 9000),
        start("t2"),
        count(9100, 100),
    ];
    logs.write("a.jsonl", &lines).import();
    assert_eq!(logs.counts(), (1, 100, 10));
}

#[test]
fn active_archived_and_compressed_forms_of_a_log_count_once() {
    let lines = [meta("a"), count(100, 100), count(300, 200)];
    let frame = |lines| compress_to_vec(text(lines).as_bytes(), CompressionLevel::Fastest);
    let compressed = [frame(&lines[..2]), frame(&lines[2..])].concat();

    let logs = Logs::of(Codex);
    logs.write_bytes("sessions/2026/06/01/rollout-a.jsonl.zst", &compressed).import();
    assert_eq!(logs.counts(), (2, 300, 30));

    logs.write("archived_sessions/rollout-a.jsonl", &lines[..2])
        .write_bytes("archived_sessions/rollout-a.jsonl.zst", &compressed[..20])
        .write_bytes("history.jsonl", "not a rollout\n");
    let imported = logs.import();
    assert_eq!((imported.files, imported.added, imported.read_everything()), (2, 0, true));

    logs.delete("archived_sessions/rollout-a.jsonl");
    assert!(logs.import().skipped[0].cause.contains("cannot be decompressed"));
}

#[test]
fn a_count_that_cannot_be_read_lowers_the_ledgers_coverage() {
    let bad = json!({"payload": {"info": {"last_token_usage": {"input_tokens": "many"}}}});
    let logs = Logs::of(Codex);
    let lines = [meta("a"), turn("gpt-5"), count(100, 100), with(count(300, 200), bad)];
    assert_eq!(logs.write("a.jsonl", &lines).import().skipped[0].line, Some(4));
    assert_eq!((logs.total().lost_records, logs.total().coverage), (1, Coverage::Partial));
}

#[test]
fn a_total_that_lacks_a_count_makes_no_second_call() {
    let hole = json!({"payload": {"info": {"total_token_usage": {"input_tokens": null}}}});
    let logs = Logs::of(Codex);
    logs.write("a.jsonl", &[meta("a"), with(count(100, 100), hole), count(100, 100)]);
    assert_eq!((logs.import().unreadable_lines, logs.counts()), (1, (1, 100, 10)));
}

#[test]
fn settings_without_a_tier_clear_it() {
    let settings = |settings| {
        line("event_msg", json!({"type": "thread_settings_applied", "thread_settings": settings}))
    };
    let (fast, plain) =
        (settings(json!({"service_tier": "fast"})), settings(json!({"model": "gpt-5"})));
    let logs = Logs::of(Codex);
    logs.write(
        "a.jsonl",
        &[meta("a"), turn("gpt-5"), fast, count(1000, 1000), plain, count(2000, 1000)],
    )
    .import();
    let tiers: Vec<_> = logs.calls().into_iter().map(|call| call.service_tier).collect();
    assert_eq!(tiers, [Some("priority".into()), None]);
}

#[test]
fn forks_count_once_in_any_order_though_the_logs_between_them_are_missing() {
    let shared = [turn("gpt-5"), count(100, 100), count(300, 200)];
    let log = |meta, own: &[Value]| [&[meta], &shared[..], own].concat();
    let root = log(meta("a"), &[]);
    let one: Vec<_> = log(fork("c", "b"), &[count(700, 400)]).into_iter().map(later).collect();
    let other = log(fork("e", "d"), &[count(1100, 800)]);
    let orders: [&[&str]; 5] = [&[], &["a", "c"], &["c", "a"], &["c", "e", "a"], &["e", "c"]];
    for order in orders {
        let logs = Logs::of(Codex);
        logs.write("a.jsonl", &root).write("c.jsonl", &one).write("e.jsonl", &other);
        for name in order {
            logs.import_only(&format!("{name}.jsonl"));
        }
        logs.import();
        assert_eq!(logs.counts(), (4, 1500, 150), "{order:?}");
        assert_eq!(logs.owners(), ["codex in a", "codex in a", "codex in c", "codex in e"]);
    }
}

#[test]
fn an_orphan_joins_only_the_session_that_it_replays_furthest() {
    let first = count(100, 100);
    let logs = Logs::of(Codex);
    logs.write("a.jsonl", &[meta("a"), first.clone(), count(150, 50)])
        .write("b.jsonl", &[meta("b"), first.clone(), count(300, 200)])
        .write("c.jsonl", &[fork("c", "gone"), first.clone(), count(300, 200), count(700, 400)])
        .write("d.jsonl", &[sub_agent("d", "also gone"), first])
        .import();
    assert_eq!(logs.counts(), (6, 950, 95));
}

#[test]
fn an_orphan_does_not_replay_a_session_that_came_after_it() {
    for first in ["a.jsonl", "c.jsonl"] {
        let logs = Logs::of(Codex);
        logs.write("a.jsonl", &[meta("a"), later(count(100, 100))])
            .write("c.jsonl", &[fork("c", "b"), count(100, 100)]);
        logs.import_only(first);
        logs.import();
        assert_eq!(logs.counts(), (2, 200, 20));
    }
}

#[test]
fn the_session_that_an_orphan_replays_furthest_is_its_root_in_a_later_import_too() {
    let first = count(100, 100);
    let orphan = [fork("c", "gone"), first.clone(), count(300, 200), count(700, 400)].map(later);
    let logs = Logs::of(Codex);
    logs.write("c.jsonl", &orphan).import();
    logs.write("a.jsonl", &[meta("a"), first.clone(), count(150, 50)])
        .write("b.jsonl", &[meta("b"), first, count(300, 200)])
        .import();
    assert_eq!(logs.counts(), (5, 850, 85));
}

#[test]
fn an_orphan_that_replays_nothing_does_not_decide_for_its_sibling() {
    let replay = [fork("c", "gone"), count(100, 100), count(300, 200)].map(later);
    let logs = Logs::of(Codex);
    logs.write("a.jsonl", &[meta("a"), count(100, 100)])
        .write("b.jsonl", &[fork("b", "gone"), count(70, 70)])
        .write("c.jsonl", &replay)
        .import();
    assert_eq!(logs.counts(), (3, 370, 37));
}
