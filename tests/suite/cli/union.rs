//! What `report` and `calls` make of copied, damaged, edited and mistaken files.

use serde_json::json;

use super::{Folder, ledgers::*};
use crate::support::responses::long_id;

#[test]
fn a_ledger_with_itself_a_copy_or_a_grown_fork_gives_the_union_in_any_order() {
    let folder = Folder::new();
    let shared = call(1, "agent", 2.0);
    let parent = shared.clone() + &call(2, "agent", 4.0);
    folder
        .write("parent", &parent)
        .write("copy", &parent)
        .write("fork", shared + &call(3, "ask", 1.0));
    for (ledgers, calls, cost) in [
        ("parent parent", 2, 6.0),
        ("parent copy", 2, 6.0),
        ("parent fork", 3, 7.0),
        ("fork parent", 3, 7.0),
        ("copy fork parent fork", 3, 7.0),
    ] {
        let summary = folder.run(&format!("report {ledgers} --json")).exits(0).json();
        let total = &summary["total"];
        assert_eq!(
            (&total["calls"], &total["cost_usd"]),
            (&json!(calls), &json!(cost)),
            "{ledgers}"
        );
        assert_eq!(summary["coverage"], "complete");
        assert_eq!(folder.run(&format!("calls {ledgers} --json")).json_lines().len(), calls);
    }
}

#[test]
fn a_response_fetched_again_is_listed_once_as_its_best_sighting_under_its_first_usage_id() {
    let started = json!({"response_id": long_id(1), "state": "partial", "output_tokens": 9});
    let fetched =
        json!({"response_id": long_id(1), "source": "fetch", "time": "2026-12-02T00:00:00Z"});
    let folder = Folder::new();
    folder
        .write("a", record(1, "agent", 0.5, started))
        .write("b", record(2, "poller", 2.0, fetched));
    for ledgers in ["a b", "b a"] {
        let call = folder.run(&format!("calls {ledgers} --json")).exits(0).json();
        let fields = ["usage_id", "time", "output_tokens", "cost_usd"].map(|field| &call[field]);
        assert_eq!(json!(fields), json!(["agent", "2026-12-01T12:00:00Z", 100, 2.0]));
        let total = &folder.run(&format!("report {ledgers} --json")).json()["total"];
        assert_eq!((&total["cost_usd"], &total["duplicates"]), (&json!(2.0), &json!(1)));
    }
}

#[test]
fn a_damaged_line_is_skipped_named_and_lowers_coverage() {
    let folder = Folder::new();
    folder.write("a", call(1, "agent", 2.0) + "\n{\"v\":1,\"id\n" + &call(2, "agent", 1.0));
    for command in ["report a", "calls a"] {
        let ran = folder.run(command).exits(3).prints("≥ $3.00").prints("1 ledger line damaged");
        assert_eq!(ran.warns("a: line 3 is damaged").stderr.lines().count(), 1);
    }
    let summary = folder.run("report a --json").exits(3).json();
    assert_eq!([&summary["coverage"], &summary["groups"][0]["coverage"]], ["partial"; 2]);
}

#[test]
fn a_file_of_nothing_but_damage_is_unknown_and_its_warnings_are_bounded() {
    let ran = Folder::new().write("a", "oops\n".repeat(1000)).run("report a").exits(3);
    assert_eq!(row(&ran.stdout, "total"), "total 0 -- -- -- -- -- -- -- partial");
    assert_eq!(ran.warns("and 900 more damaged lines").stderr.lines().count(), 101);
}

#[test]
fn an_unfinished_last_line_is_not_damage() {
    let (folder, last) = (Folder::new(), call(2, "agent", 1.5));
    for length in [1, 20, last.find("1.5").unwrap() + 2, last.len() - 2] {
        folder.write("a", call(1, "agent", 2.0) + &last[..length]);
        let total = &folder.run("report a --json").exits(0).json()["total"];
        assert_eq!((&total["cost_usd"], &total["coverage"]), (&json!(2.0), &json!("complete")));
    }
}

#[test]
fn a_missing_ledger_is_an_error_and_an_empty_one_is_no_data() {
    let folder = Folder::new();
    folder.write("empty", "");
    for command in ["report", "calls", "calls --csv", "mcp"] {
        let ran = folder.run(&format!("{command} empty absent")).exits(1).warns("ledger absent");
        assert_eq!(ran.stdout, "");
    }
    for command in ["report empty", "calls empty"] {
        assert_eq!(folder.run(command).exits(0).stdout, "No data: no calls are recorded.\n");
    }
    let summary = folder.run("report empty --json").exits(0).json();
    assert_eq!(
        (&summary["coverage"], &summary["total"]["cost_usd"]),
        (&json!("no_data"), &json!(null))
    );
}

#[test]
fn a_summary_in_any_form_is_refused_as_a_ledger() {
    let folder = Folder::new();
    let json = folder.write("a", varied()).run("report a --json --html page");
    for summary in [
        format!("{:#}", json.json()),
        json.stdout,
        folder.run("report a").stdout,
        folder.run("report a --csv").stdout,
        folder.read("page"),
    ] {
        let ran = folder.write("summary", summary).run("report a summary");
        assert_eq!(ran.exits(1).warns("summary: it is a summary").stdout, "");
    }
}

#[test]
fn a_ledger_that_was_indented_or_made_an_array_is_refused_with_the_way_back() {
    let record: serde_json::Value = serde_json::from_str(&call(1, "agent", 1.0)).unwrap();
    let folder = Folder::new();
    for text in [format!("{record:#}"), format!("[{record}]"), format!("{:#}", json!([record]))] {
        folder.write("a", text).run("report a").exits(1).warns("one record a line");
    }
    folder.write("a", format!("{{\n{record}\n")).run("report a").exits(3).prints("≥ $1.00");
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let ledger = varied() + "{\"v\":3,\"call\":{}}\n";
    Folder::new().write("a", ledger).run("report a").exits(1).warns("format version 3");
}

#[test]
fn a_ledger_that_an_editor_saved_reads_the_same() {
    let (folder, clean) = (Folder::new(), varied());
    for saved in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n \n\n"),
        format!("\u{feff}{clean}"),
        clean.trim_end().to_owned(),
    ] {
        let summary = folder.write("a", saved).run("report a --json").exits(0).json();
        assert_eq!(
            (&summary["total"]["cost_usd"], &summary["coverage"]),
            (&json!(15.0), &json!("complete"))
        );
    }
}
