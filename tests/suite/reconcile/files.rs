use super::*;
use crate::support::repository;

const COSTS: [(&str, &str, u64, &str); 2] =
    [("gpt-4o, input", "proj_a", 100, "1.25"), ("gpt-4o, output", "proj_a", 10, "4.5E-06")];
const TOTAL: f64 = 1.2500045;

fn folder() -> Folder {
    let folder = Folder::new();
    folder
        .write("ledger.jsonl", call("1", "gpt-4o", [100, 10], TOTAL, json!({})))
        .write("costs.csv", costs_csv(&COSTS));
    folder
}

#[track_caller]
fn bill(folder: &Folder, files: &str) -> f64 {
    reconcile(folder, &format!("{files} --json")).exits(0).json()["bill_usd"].as_f64().unwrap()
}

#[test]
fn overlapping_exports_count_once_in_any_grouping_and_order() {
    let folder = folder();
    let result = json!({"object": "organization.costs.result", "amount": {"value": TOTAL, "currency": "usd"}, "line_item": null});
    let page = json!({"object": "page", "data": [{"start_time": MIDNIGHT, "end_time": MIDNIGHT + 86_400, "results": [result]}]});
    folder
        .write("ungrouped.json", format!("{page}\n{page}"))
        .write("twice.csv", costs_csv(&COSTS).repeat(2));
    folder.write("other.csv", costs_csv(&[("gpt-4o, input", "proj_b", 100, "2")]));
    for files in [
        "costs.csv costs.csv",
        "twice.csv",
        "ungrouped.json",
        "ungrouped.json costs.csv",
        "costs.csv ungrouped.json",
    ] {
        assert_eq!(bill(&folder, files), TOTAL, "{files}");
    }
    assert_causes(
        &reconcile(&folder, "ungrouped.json costs.csv --json").json(),
        &[("gpt-4o", "match", 0.0)],
    );
    assert_eq!(bill(&folder, "costs.csv other.csv"), TOTAL + 2.0);
}

#[test]
fn a_row_that_was_restated_is_taken_from_the_newer_file() {
    let folder = folder();
    folder.write("old.csv", costs_csv(&COSTS).replace("1.25", "9"));
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(3600);
    std::fs::File::options()
        .write(true)
        .open(folder.path("old.csv"))
        .unwrap()
        .set_modified(earlier)
        .unwrap();
    assert_eq!(
        [bill(&folder, "old.csv costs.csv"), bill(&folder, "costs.csv old.csv")],
        [TOTAL; 2]
    );
    reconcile(&folder, "old.csv costs.csv").warns("costs.csv and old.csv differ on 2026-11-20");
}

#[test]
fn a_file_that_a_spreadsheet_saved_reads_the_same_or_is_refused_with_the_cause() {
    let (folder, csv) = (folder(), costs_csv(&COSTS));
    let separated = |by: &str| csv.replace(", ", "\0").replace(',', by).replace('\0', ", ");
    for same in [
        format!("\u{feff}{}", csv.replace('\n', "\r\n")),
        csv.replace(".0,", ",").replace('\n', ",,\n") + ",,,\n",
        format!("sep=;\n{}", separated(";")),
        separated("\t"),
    ] {
        folder.write("saved.csv", &same);
        assert_eq!(bill(&folder, "saved.csv"), TOTAL, "{same}");
    }
    let utf16: Vec<_> =
        format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (saved, cause) in [
        (
            separated(";").replace("1.25", "1,25").into_bytes(),
            "line 2: `amount_value` is not a plain number",
        ),
        (csv.replace(&MIDNIGHT.to_string(), "1.79513E+09").into(), "lost digits"),
        (csv.replace(&MIDNIGHT.to_string(), "11/20/2026").into(), "`start_time` is not a time"),
        (csv.replace("1.25", "1E999999999").into(), "not a plain number"),
        (csv.replace("usd", "eur").into(), "not USD"),
        (csv[..csv.len() - 30].into(), "cut short"),
        (utf16, "UTF-16"),
        (b"name,email\nAnn,ann@example.com\n".into(), "none of OpenAI's"),
        (Vec::new(), "empty"),
    ] {
        folder.write("saved.csv", saved);
        let ran = reconcile(&folder, "saved.csv").exits(1).warns("saved.csv").warns(cause);
        assert!(!ran.stderr.contains("ann@"));
    }
}

#[test]
fn a_bill_without_amounts_is_refused_and_not_taken_for_zero() {
    let folder = folder();
    for (rows, cause) in [
        (&[][..], "has no rows"),
        (&[("gpt-4o, input", "", 1000, "")], "line 2: its amount is empty"),
    ] {
        folder.write("costs.csv", costs_csv(rows));
        reconcile(&folder, "costs.csv").exits(1).warns(cause);
    }
}

#[test]
fn flat_rows_are_unfinished_until_their_last_page_is_given() {
    let page = |model: &str, has_more: bool| {
        let row = json!({"starting_at": format!("{DAY}T00:00:00Z"), "ending_at": "2026-11-21T00:00:00Z", "group": {"model": model}, "cost": {"amount": "150", "currency": "USD"}});
        json!({"data": [row], "has_more": has_more}).to_string()
    };
    let folder = folder();
    folder.write("1.json", page("claude-a", true)).write("2.json", page("claude-b", false));
    assert_causes(&reconcile(&folder, "1.json --json").json(), &[("claude-a", "unfinished", 1.5)]);
    assert_causes(
        &reconcile(&folder, "1.json 2.json --json").json(),
        &[("claude-a", "unmetered", 1.5), ("claude-b", "unmetered", 1.5)],
    );
}

#[test]
#[ignore = "needs ../shared"]
fn real_bills() {
    let sample = |file: &str| {
        std::fs::read_to_string(repository().join("../shared/bills").join(file)).unwrap()
    };
    let (folder, on_the_day) = (Folder::new(), "2026-06-14T09:00:00Z");
    let ledger = [
        call("1", "gpt-4o-mini-2024-07-18", [30, 57], 0.0000387, json!({"time": on_the_day})),
        call(
            "2",
            "claude-haiku-4-5-20251001",
            [45, 94],
            0.000515,
            json!({"time": on_the_day, "provider": "anthropic"}),
        ),
    ];
    folder.write("ledger.jsonl", ledger.concat());
    for (file, dollars) in
        [("openai-costs.json", 0.0000387), ("anthropic-cost-report.json", 0.000515)]
    {
        folder.write(file, sample(file));
        let outcome = reconcile(&folder, &format!("{file} --json --check")).exits(0).json();
        assert_eq!(
            (&outcome["bill_usd"], &outcome["difference_usd"]),
            (&json!(dollars), &json!(0.0)),
            "{file}"
        );
    }
    let calls = sample("openrouter-generations.csv");
    folder.write("calls.csv", &calls);
    let ran = reconcile(&folder, "calls.csv --json");
    let millionths: f64 = calls
        .lines()
        .skip(1)
        .map(|line| (line.split(',').nth(2).unwrap().parse::<f64>().unwrap() * 1e6).round())
        .sum();
    assert_eq!(
        (causes(&ran.json()).len(), &ran.json()["bill_usd"]),
        (68, &json!(millionths / 1e6))
    );
    assert!(!ran.stdout.contains("key-1"));
}

#[test]
fn a_call_that_was_looked_up_is_not_added_to_the_total_of_its_day() {
    let id = "gen-0123456789-0123456789";
    let ours = json!({"provider": "openrouter", "response_id": id});
    let day = json!({"data": [{"date": DAY, "model": "openai/gpt-4o", "usage": 1, "requests": 1}]});
    let looked_up = json!({"id": id, "created_at": format!("{DAY}T12:00:00Z"), "model": "openai/gpt-4o", "total_cost": 1});
    let folder = Folder::new();
    folder
        .write("ledger.jsonl", call("1", "openai/gpt-4o", [100, 10], 1.0, ours))
        .write("day.json", day.to_string())
        .write("call.json", json!({"data": looked_up}).to_string());
    for files in ["day.json", "call.json", "day.json call.json"] {
        let outcome = reconcile(&folder, &format!("{files} --json")).json();
        assert_eq!([&outcome["bill_usd"], &outcome["ledger_usd"]], [1.0, 1.0], "{files}");
    }
}
