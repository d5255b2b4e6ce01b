//! Files that a ledger has had, and that are gone, cut or in two places.

use jiff::Timestamp;
use tracing_llm::{Budget, BudgetStatus, Coverage, Dimension, Usd};

use super::*;
use crate::support::Metered;

/// Adds a call of so many dollars, as a process that then ends.
fn run(ledger: &Path, dollars: u32) {
    let metered = Metered::with(|builder| builder.ledger(ledger));
    spend("agent", dollars);
    metered.telemetry.shutdown();
}

/// What a report and a process that starts now say.
#[track_caller]
fn cost(ledger: &Path) -> String {
    let summary = report(ledger);
    assert_eq!(reader(ledger).summary(), summary);
    summary.total.display_cost()
}

fn day(number: u8) -> Timestamp {
    format!("2026-03-{number:02}T12:00:00Z").parse().unwrap()
}

/// Calls of a dollar on one day.
fn calls_on(number: u8, calls: usize) -> String {
    let line = |call| {
        let line = serde_json::json!({
            "v": 2, "id": format!("{number}-{call}"), "time": day(number),
            "state": "measured", "input_tokens": 1, "cost_usd": 1,
        });
        format!("{line}\n")
    };
    (0..calls).map(line).collect()
}

#[test]
fn the_file_that_rotate_1_deletes_makes_the_total_a_lower_bound() {
    let (ledger, _folder) = new_ledger();
    run(&ledger, 1);
    for dollars in [2, 4] {
        fs::rename(&ledger, beside(&ledger, ".1")).unwrap();
        run(&ledger, dollars);
    }
    assert_eq!(cost(&ledger), "≥ $6.00");
    assert!(report(&ledger).to_string().contains("1 ledger file deleted or cut"));

    fs::remove_file(&ledger).unwrap();
    fs::remove_file(beside(&ledger, ".1")).unwrap();
    run(&ledger, 8);
    assert_eq!(cost(&ledger), "$8.00", "deleting every file starts afresh");
}

#[test]
fn files_that_keep_the_extension_are_history_and_another_ledger_with_such_a_name_is_not() {
    let (ledger, folder) = new_ledger();
    let numbered = |number: u8| folder.path().join(format!("ledger.{number}.jsonl"));
    run(&numbered(7), 100);
    run(&ledger, 1);
    fs::rename(&ledger, numbered(2)).unwrap();
    gzip(&numbered(2));
    run(&ledger, 2);
    fs::rename(&ledger, numbered(1)).unwrap();
    run(&ledger, 4);
    assert_eq!(cost(&ledger), "$7.00");
}

#[test]
fn a_file_that_is_rotated_into_another_folder_is_missing_until_it_is_named() {
    let ((ledger, _folder), (elsewhere, _other)) = (new_ledger(), new_ledger());
    run(&ledger, 1);
    fs::rename(&ledger, &elsewhere).unwrap();
    fs::write(&ledger, "").unwrap();
    run(&ledger, 2);
    assert_eq!(cost(&ledger), "≥ $2.00");
    let both = Report::new([&ledger, &elsewhere]).read().unwrap().summary;
    assert_eq!(both.total.display_cost(), "$3.00");
}

#[test]
fn only_the_times_of_a_missing_file_are_in_doubt() {
    let (ledger, _folder) = new_ledger();
    fs::write(beside(&ledger, ".2"), calls_on(1, 3) + &calls_on(2, 3)).unwrap();
    fs::write(beside(&ledger, ".1"), calls_on(2, 5).replace(r#""2-"#, r#""later-"#)).unwrap();
    fs::write(&ledger, calls_on(3, 7)).unwrap();
    Metered::with(|builder| builder.ledger(&ledger)).telemetry.shutdown();
    fs::remove_file(beside(&ledger, ".2")).unwrap();

    let by_day = Report::new([&ledger]).by([Dimension::Day]).read().unwrap().summary;
    let costs: Vec<_> = by_day.groups.iter().map(|group| group.totals.display_cost()).collect();
    assert_eq!(costs, ["≥ $5.00", "$7.00"]);
    let last_day = Report::new([&ledger]).since(day(3)).read().unwrap().summary;
    assert_eq!((last_day.coverage, last_day.total.missing_files), (Coverage::Complete, 0));

    let (reader, budget) = (reader(&ledger), Budget::cost(Usd::from_cents(10_000)));
    let status = |budget, number| reader.balance_at(&budget, day(number)).status;
    assert_eq!(status(budget.per_day(), 3), BudgetStatus::Within);
    assert_eq!(status(budget.per_day(), 1), BudgetStatus::CannotTell);
    assert_eq!(status(budget.per_month(), 3), BudgetStatus::CannotTell);
}

#[test]
fn a_ledger_that_is_cut_between_two_lines_stays_a_lower_bound_for_running_and_new_processes() {
    let (ledger, _folder) = new_ledger();
    fs::write(&ledger, calls_on(1, 10)).unwrap();
    Metered::with(|builder| builder.ledger(&ledger)).telemetry.shutdown();
    let running = reader(&ledger);
    assert_eq!(running.summary().total.display_cost(), "$10.00");

    fs::write(&ledger, calls_on(1, 4)).unwrap();
    assert_eq!(running.summary().total.display_cost(), "≥ $4.00");
    run(&ledger, 20);
    assert_eq!(cost(&ledger), "≥ $24.00");
    assert_eq!(running.summary(), report(&ledger));
}

#[test]
fn an_edit_reaches_a_running_process_even_if_it_lowers_a_cost() {
    let (ledger, _folder) = new_ledger();
    fs::write(&ledger, calls_on(1, 10)).unwrap();
    let running = reader(&ledger);
    assert_eq!(running.summary().total.display_cost(), "$10.00");
    let edited = ledger.with_extension("new");
    fs::write(&edited, calls_on(1, 10).replace(r#""cost_usd":1"#, r#""cost_usd":0.5"#)).unwrap();
    fs::rename(edited, &ledger).unwrap();
    assert_eq!(running.summary(), report(&ledger));
    assert_eq!(cost(&ledger), "$5.00");
}

#[test]
fn a_whole_gzipped_file_counts_in_the_place_of_the_part_that_a_killed_gunzip_left() {
    let (ledger, _folder) = new_ledger();
    let (rotated, text) = (beside(&ledger, ".1"), calls_on(1, 100));
    fs::write(&rotated, &text).unwrap();
    gzip(&rotated);
    fs::write(&ledger, calls_on(2, 1)).unwrap();
    for length in [0, 10, calls_on(1, 26).len(), text.len() / 2, text.len()] {
        fs::write(&rotated, &text[..length]).unwrap();
        assert_eq!((cost(&ledger), report(&ledger).total.duplicates), ("$101.00".into(), 0));
    }
}

#[test]
fn a_rotated_file_that_ends_within_a_line_is_damage() {
    let (ledger, _folder) = new_ledger();
    fs::write(&ledger, &calls_on(1, 100)[..calls_on(1, 26).len() + 40]).unwrap();
    let running = reader(&ledger);
    assert_eq!(running.summary().total.display_cost(), "$26.00", "it may still be written");

    fs::rename(&ledger, beside(&ledger, ".1")).unwrap();
    run(&ledger, 1);
    assert_eq!(cost(&ledger), "≥ $27.00");
    assert_eq!(running.summary(), report(&ledger));
    assert_eq!(Report::new([&ledger]).read().unwrap().damaged_lines[0].line, 27);
}

#[test]
fn a_ledger_that_was_rotated_into_a_subfolder_is_not_taken_for_a_fresh_start() {
    let nocreate: fn(&Path, &Path) = |ledger, old| fs::rename(ledger, old).unwrap();
    let copytruncate: fn(&Path, &Path) = |ledger, old| copy_and_truncate(ledger, old, || {});
    for rotate in [nocreate, copytruncate] {
        for (name, is_packed, expected) in [
            ("ledger.jsonl.1", false, "≥ $2.00"),
            ("ledger.jsonl-20261231", true, "≥ $2.00"),
            // Its owner has put it aside.
            ("ledger.jsonl", false, "$2.00"),
        ] {
            let (ledger, folder) = new_ledger();
            let old = folder.path().join("old").join(name);
            fs::create_dir(old.parent().unwrap()).unwrap();
            run(&ledger, 1);
            rotate(&ledger, &old);
            if is_packed {
                gzip(&old);
            }
            run(&ledger, 2);
            assert_eq!(cost(&ledger), expected, "{name}");
        }
    }
}

#[test]
fn another_ledgers_rotated_file_in_a_subfolder_does_not_spoil_a_fresh_start() {
    let (ledger, folder) = new_ledger();
    fs::create_dir(folder.path().join("other")).unwrap();
    fs::write(folder.path().join("other/ledger.jsonl.1"), calls_on(1, 3)).unwrap();
    run(&ledger, 1);
    fs::remove_file(&ledger).unwrap();
    run(&ledger, 2);
    assert_eq!(cost(&ledger), "$2.00");
}
