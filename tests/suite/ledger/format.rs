//! The format: version 1, which every later release must read, and how version 2 can grow.

use std::{fs, ops::ControlFlow};

use serde_json::{Value, json};

use super::*;
use crate::support::Metered;

/// This file never changes.
const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/ledger-v1.jsonl");

#[test]
fn the_version_1_file_opens_whole() {
    assert_eq!(
        json!(report(VERSION_1.as_ref()).total),
        json!({
            "calls": 8,
            "input_tokens": 1210 + 500 + 2000 + 300 + 40,
            "cache_read_tokens": 1000,
            "cache_write_tokens": 200,
            "output_tokens": 50 + 80 + 400 + 1 + 4,
            "reasoning_tokens": 128,
            "cost_usd": 3.875, "cost_max_usd": null, "cost_gaps": {"usage": 3, "model": 1},
            "cost_parts": null, "uncached_usd": null,
            "measured": 4, "partial": 1, "unreported": 2, "unreadable": 1,
            "interrupted": 0, "in_flight": 0, "in_flight_usd": null,
            "unmeasured": 3, "unpriced": 3, "unattributed": 1, "duplicates": 2,
            "lost_records": 3, "damaged_lines": 0,
            "coverage": "partial",
        })
    );
}

#[test]
fn every_field_of_version_1_is_read_back() {
    let mut first = None;
    let keep = |record| {
        first = Some(json!(record));
        ControlFlow::Break(())
    };
    Report::new([VERSION_1]).read_calls(keep).unwrap();

    let text = fs::read_to_string(VERSION_1).unwrap();
    assert_eq!(first.unwrap(), text.lines().next().unwrap().parse::<Value>().unwrap());
}

#[test]
fn a_live_process_carries_on_a_version_1_file() {
    let (ledger, _folder) = new_ledger();
    fs::copy(VERSION_1, &ledger).unwrap();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    spend("agent", 1);

    assert_eq!(metered.total().display_cost(), "≥ $4.88");
    assert_eq!(metered.summary(), report(&ledger));
    assert!(fs::read(&ledger).unwrap().starts_with(&fs::read(VERSION_1).unwrap()));
}

#[test]
fn a_line_leaves_out_what_is_unknown() {
    let (ledger, _folder) = new_ledger();
    let _metered = Metered::with(|builder| builder.ledger(&ledger));
    drop(post(CHAT_URL));

    let line: Value = fs::read_to_string(&ledger).unwrap().lines().last().unwrap().parse().unwrap();
    let mut keys: Vec<_> = line.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    assert_eq!(
        keys.join(" "),
        "charge cost_gaps duration_ms hold id operation outcome provider server_address server_port source span_id state time trace_id url_path usage_id v"
    );
}

#[cfg(unix)]
#[test]
fn a_new_ledger_is_private_to_its_owner() {
    use std::os::unix::fs::PermissionsExt;

    let (ledger, _folder) = new_ledger();
    let _metered = Metered::with(|builder| builder.ledger(&ledger));
    assert_eq!(fs::metadata(&ledger).unwrap().permissions().mode() & 0o777, 0o600);
}

/// The totals of a ledger that has one good call of version 1, of $1, and then this line.
fn beside_a_call(line: Value) -> tracing_llm::Totals {
    let (ledger, _folder) = new_ledger();
    fs::write(&ledger, format!("{}\n{line}\n", call_with(json!({"v": 1, "id": "old"})))).unwrap();
    let total = report(&ledger).total;
    assert_eq!(Metered::with(|builder| builder.ledger(&ledger)).total(), total);
    total
}

fn call_with(changes: Value) -> Value {
    let mut line = json!({
        "v": 2, "id": "new", "time": "2026-12-31T00:00:00Z", "state": "measured",
        "input_tokens": 100, "output_tokens": 20, "cost_usd": 1,
    });
    line.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    line
}

#[test]
fn a_code_that_a_later_release_added_loses_no_call() {
    for (field, cost) in
        [("source", "$2.00"), ("outcome", "$2.00"), ("cost_source", "$2.00"), ("state", "≥ $2.00")]
    {
        let total = beside_a_call(call_with(json!({field: "later"})));
        assert_eq!((total.calls, total.damaged_lines, &*total.display_cost()), (2, 0, cost));

        let total = beside_a_call(call_with(json!({"v": 1, field: "later"})));
        assert_eq!((total.calls, total.damaged_lines), (1, 1), "version 1 never had {field} grow");
    }
}

#[test]
fn a_kind_of_line_that_a_later_release_added_lowers_coverage_unless_it_is_no_spend() {
    let time = "2026-12-31T00:00:00Z";
    for (line, cost) in [
        (json!({"v": 2, "id": "a", "time": time, "checkpoint": 7, "spend": false}), "$1.00"),
        (json!({"v": 2, "id": "a", "time": time, "storage_fee": 7}), "≥ $1.00"),
        (json!({"v": 2, "id": "a", "time": time, "note": "later", "count": 1}), "≥ $1.00"),
        (json!({"v": 2, "id": "a", "time": time, "note": "later"}), "≥ $1.00"),
        (json!({"v": 1, "id": "a", "time": time, "spend": false}), "≥ $1.00"),
    ] {
        assert_eq!(beside_a_call(line.clone()).display_cost(), cost, "{line}");
    }
}

#[test]
fn a_ledger_that_is_parsed_in_many_batches_keeps_its_line_numbers_and_its_openings() {
    let (ledger, _folder) = new_ledger();
    let line = |number: u32, rest: &str| {
        format!(
            r#"{{"v":2,"id":"{number}","time":"2026-01-01T00:00:00Z","usage_id":"{:200}",{rest}}}"#,
            "a"
        )
    };
    let mut lines = Vec::new();
    for number in 0..6000 {
        lines.push(line(number, r#""state":"open""#));
        lines.push(match number % 2000 {
            1999 => "damaged".to_owned(),
            _ => line(number, r#""state":"measured","input_tokens":3"#),
        });
    }
    std::fs::write(&ledger, lines.join("\n") + "\n").unwrap();
    let reading = Report::new([&ledger]).read().unwrap();
    let total = reading.summary.total;
    assert_eq!((total.calls, total.interrupted, total.input_tokens), (6000, 3, Some(5997 * 3)));
    assert_eq!(
        Vec::from_iter(reading.damaged_lines.iter().map(|it| it.line)),
        [4000, 8000, 12_000]
    );

    lines[5000] = r#"{"v":3}"#.to_owned();
    std::fs::write(&ledger, lines.join("\n")).unwrap();
    assert!(Report::new([&ledger]).read().unwrap_err().to_string().contains("version 3"));
}
