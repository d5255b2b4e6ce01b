//! A list of calls takes two readings, and the files may change in between.

use std::ops::ControlFlow;

use serde_json::json;
use tracing_llm::LedgerError;

use super::*;

fn line(id: &str) -> String {
    let line = json!({"v": 2, "id": id, "time": "2026-01-01T00:00:00Z", "state": "measured", "input_tokens": 1});
    format!("{line}\n")
}

/// The ids of a ledger of two files, where `change` happens to the second while the first is being listed.
fn list_during(change: fn(&Path)) -> Result<Vec<String>, LedgerError> {
    let (ledger, _folder) = new_ledger();
    fs::write(beside(&ledger, ".9"), line("a")).unwrap();
    fs::write(&ledger, line("b") + &line("c")).unwrap();
    let mut ids = Vec::new();
    Report::new([&ledger]).read_calls(|call| {
        if call.id.as_str() == "a" {
            change(&ledger);
        }
        ids.push(call.id.to_string());
        ControlFlow::Continue(())
    })?;
    Ok(ids)
}

#[test]
fn it_has_the_calls_that_were_totalled_however_the_ledger_is_rotated_meanwhile() {
    let changes: [fn(&Path); 4] = [
        |ledger| append(ledger, &line("d")),
        |ledger| {
            fs::rename(ledger, beside(ledger, ".1")).unwrap();
            fs::write(ledger, line("d")).unwrap();
        },
        |ledger| {
            fs::rename(ledger, beside(ledger, ".1")).unwrap();
            gzip(&beside(ledger, ".1"));
        },
        |ledger| copy_and_truncate(ledger, &beside(ledger, ".1"), || {}),
    ];
    for change in changes {
        assert_eq!(list_during(change).unwrap(), ["a", "b", "c"]);
    }
}

#[test]
fn it_fails_rather_than_lack_a_call_that_was_totalled() {
    let changes: [fn(&Path); 3] = [
        |ledger| fs::write(ledger, line("b")).unwrap(),
        |ledger| fs::write(ledger, line("b") + &line("d")).unwrap(),
        |ledger| fs::remove_file(ledger).unwrap(),
    ];
    for change in changes {
        let error = list_during(change).unwrap_err().to_string();
        assert!(error.contains("edited or deleted"), "{error}");
    }
}
