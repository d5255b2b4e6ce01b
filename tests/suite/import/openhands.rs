use serde_json::{Value, json};
use tracing_llm::{Coverage, Dimension, Report, Usd, import::Tool::OpenHands};

use super::{LEDGER, Logs, assert_warns, with};
use crate::support::responses::long_id;

const STATE: &str = "c1/base_state.json";

pub fn call(response_id: &str, input: u64) -> Value {
    json!({
        "model": "openai/gpt-4o", "prompt_tokens": input, "completion_tokens": input / 10,
        "cache_read_tokens": 0, "cache_write_tokens": 0, "response_id": response_id,
    })
}

pub fn metrics(calls: &[Value], costs: &[f64]) -> Value {
    let cost =
        |(cost, second)| json!({"model": "openai/gpt-4o", "cost": cost, "timestamp": second});
    let entries: Vec<_> = costs.iter().zip(1_780_000_000..).map(cost).collect();
    json!({"accumulated_cost": costs.iter().sum::<f64>(), "token_usages": calls, "costs": entries})
}

pub fn state(usage_to_metrics: Value) -> Value {
    json!({"stats": {"usage_to_metrics": usage_to_metrics}})
}

pub fn snapshot() -> Value {
    state(json!({"agent": {"accumulated_cost": 2.0, "accumulated_token_usage": call("", 200)}}))
}

#[test]
fn a_file_whose_own_total_is_6_gives_3_in_two_calls() {
    for ids in [[long_id(1), long_id(2)], ["chatcmpl-1"; 2].map(String::from), Default::default()] {
        let calls = [call(&ids[0], 200), call(&ids[1], 100)];
        let logs = Logs::of(OpenHands);
        logs.write(STATE, &[state(json!({"agent": metrics(&calls[..1], &[2.0])}))]).import();

        let both = metrics(&calls, &[2.0, 1.0]);
        let imported = logs.write(STATE, &[state(json!({"agent": both, "ask": both}))]).import();
        assert_eq!((imported.calls, imported.added, imported.duplicates), (2, 1, 2));
        assert_eq!(imported.own_total.unwrap().stated_usd, Usd::from_cents(600));
        assert_warns(&imported, "does not say which one made it");
        assert_eq!((logs.counts(), logs.cost()), ((2, 300, 30), Some(3.0)));
    }
}

#[test]
fn usage_ids_and_times_come_from_the_file() {
    let [agent, condenser] =
        [(1, 2.0), (2, 1.0)].map(|(n, c)| metrics(&[call(&long_id(n), 100)], &[c]));
    let logs = Logs::of(OpenHands);
    logs.write(STATE, &[state(json!({"agent": agent, "condenser": condenser}))]).import();
    assert_eq!(logs.owners(), ["openhands/agent in c1", "openhands/condenser in c1"]);
    assert_eq!(logs.summary().usage_id("openhands/agent").unwrap().display_cost(), "$2.00");
    assert_eq!(logs.calls()[0].time.as_second(), 1_780_000_000);
}

#[test]
fn equal_calls_without_ids_are_all_counted() {
    let free = metrics(&[call("", 100), call("", 100)], &[]);
    let file = [state(json!({"agent": free, "condenser": free}))];
    let logs = Logs::of(OpenHands);
    logs.write(STATE, &file).write("c2/base_state.json", &file).import();
    assert_eq!(logs.counts(), (8, 800, 80));
}

#[test]
fn a_snapshot_is_refused_with_the_reason_and_an_idle_conversation_is_not() {
    let logs = Logs::of(OpenHands);
    logs.write("idle/base_state.json", &[state(json!({"agent": metrics(&[], &[])}))]);
    assert_eq!(logs.import().coverage, Coverage::NoData);

    let imported = logs.write(STATE, &[snapshot()]).import();
    assert_eq!((imported.unreadable_files, imported.coverage), (1, Coverage::Partial));
    assert!(imported.skipped[0].cause.contains("no per-call history"));
    assert_eq!(logs.ledger(), "");
}

#[test]
fn costs_are_not_paired_by_position_when_some_are_missing() {
    let agent = metrics(&[call(&long_id(1), 1000), call(&long_id(2), 2000)], &[7.0]);
    let logs = Logs::of(OpenHands);
    assert_warns(
        &logs.write(STATE, &[state(json!({"agent": agent}))]).import(),
        "not one for each",
    );
    // At $2.50 and $10 a million.
    assert_eq!(logs.cost(), Some(0.0105));
}

#[test]
fn the_cache_is_added_to_the_input_only_where_it_was_left_out() {
    for (kind, prompt, input) in
        [("Agent", 1000, 1000), ("ACPAgent", 1000, 1700), ("Agent", 10, 710)]
    {
        let cache = json!({"cache_read_tokens": 500, "cache_write_tokens": 200});
        let file = state(json!({"agent": metrics(&[with(call("", prompt), cache)], &[])}));
        let logs = Logs::of(OpenHands);
        logs.write(STATE, &[with(file, json!({"agent": {"kind": kind}}))]).import();
        assert_eq!((logs.counts().1, logs.total().cache_read_tokens), (input, Some(500)));
    }
}

#[test]
fn a_state_that_is_being_written_is_left_and_another_document_is_refused() {
    let logs = Logs::of(OpenHands);
    let imported = logs.write_bytes(STATE, r#"{"stats": {"usage_to"#).import();
    assert_eq!((imported.unfinished_files, imported.read_everything()), (1, true));
    let imported = logs.write(STATE, &[json!({"name": "package"})]).import();
    assert!(imported.skipped[0].cause.contains("a field is missing"));
}

#[test]
fn every_turn_over_acp_counts_though_all_have_the_sessions_id() {
    let turns = metrics(&vec![call(&long_id(1), 100); 10], &[0.5; 10]);
    let acp = [with(state(json!({"acp-managed": turns})), json!({"agent": {"kind": "ACPAgent"}}))];
    let logs = Logs::of(OpenHands);
    assert_eq!(logs.write(STATE, &acp).import().added, 10);
    assert_eq!((logs.import().added, logs.counts(), logs.cost()), (0, (10, 1000, 100), Some(5.0)));
}

#[test]
fn a_file_of_a_great_many_empty_entries_is_refused() {
    let empty = metrics(&vec![json!({}); 200_000], &[]);
    let imported = Logs::of(OpenHands).write(STATE, &[state(json!({"agent": empty}))]).import();
    assert_eq!((imported.calls, imported.unreadable_files), (0, 1));
}

#[test]
fn tokens_beyond_the_listed_calls_make_their_usage_id_a_lower_bound() {
    let file = |calls: &[Value], stated| {
        let agent = with(metrics(calls, &[]), json!({"accumulated_token_usage": call("", stated)}));
        let whole = metrics(&[call(&long_id(9), 100)], &[]);
        [state(json!({"agent": agent, "condenser": whole}))]
    };
    let calls = [call(&long_id(1), 1000), call(&long_id(2), 1000)];
    let logs = Logs::of(OpenHands);
    let import = || logs.import_with(|import| import.tag("team", "red"));
    logs.write(STATE, &file(&calls[..1], 1000));
    assert_eq!(import().coverage, Coverage::Complete);
    for listed in [1, 2] {
        logs.write(STATE, &file(&calls[..listed], 90_000));
        assert_eq!(import().coverage, Coverage::Partial);
    }

    let tagged = Report::new([logs.folder.path(LEDGER)]).only(Dimension::tag("team"), "red");
    let summary = tagged.read().unwrap().summary;
    assert_eq!((summary.total.input_tokens, summary.total.unattributed), (Some(2100), 1));
    let coverage = |usage_id| summary.usage_id(usage_id).unwrap().coverage;
    assert_eq!(coverage("openhands/agent"), Coverage::Partial);
    assert_eq!(coverage("openhands/condenser"), Coverage::Complete);
}
