//! Format version 1, which every later release must read.

use std::{fs, ops::ControlFlow};

use serde_json::{Value, json};

use super::*;
use crate::support::Metered;

/// This file never changes.
const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ledger-v1.jsonl");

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
            "cost_usd": 3.875,
            "measured": 4, "partial": 1, "unreported": 2, "unreadable": 1,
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

    let line: Value = fs::read_to_string(&ledger).unwrap().parse().unwrap();
    let mut keys: Vec<_> = line.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    assert_eq!(
        keys.join(" "),
        "duration_ms id operation outcome provider server_address server_port source span_id state time trace_id usage_id v"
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
