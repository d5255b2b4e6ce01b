use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Folder, Ran, ledgers::*};

fn with(ledger: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("a.jsonl", ledger);
    folder
}

fn costs(summary: &Value) -> Value {
    let groups = summary["groups"].as_array().unwrap().iter();
    groups.map(|group| json!([group["key"], group["cost_usd"]])).collect()
}

#[test]
fn the_table_tells_known_from_bounded_from_unknown_and_says_why() {
    let cached = record(1, "agent", 1.2, json!({"cache_read_tokens": 800}));
    let ledger = [cached, call(2, "local", 0.0), unpriced(3, "gpu"), unreported(4, "mute")];
    let ran = with(ledger.concat()).run("report a.jsonl").exits(0);
    for expected in [
        "agent 1 $1.20 1,000 800 -- 100 -- 80% complete",
        "local 1 $0.00 1,000 -- -- 100 -- -- complete",
        "gpu 1 -- 1,000 -- -- 100 -- -- partial",
        "mute 1 -- -- -- -- -- -- -- partial",
        "total 4 ≥ $1.20 ≥ 3,000 ≥ 800 -- ≥ 300 -- 27% partial",
    ] {
        assert_eq!(row(&ran.stdout, expected.split(' ').next().unwrap()), expected);
    }
    assert_eq!(ran.stderr, "");
    ran.prints("1 call ended without final usage.")
        .prints("1 call not priced")
        .prints("llama at an unknown provider (1 call)");
}

#[test]
fn unknown_is_null_in_json_and_empty_in_csv() {
    let folder = with(call(1, "agent", 0.000_000_5) + &unreported(2, "mute"));
    let mute = &folder.run("report a.jsonl --json").exits(0).json()["groups"][1];
    assert_eq!(mute["key"], json!({"usage_id": "mute"}));
    assert_eq!(
        (mute.get("cost_usd"), mute.get("input_tokens")),
        (Some(&Value::Null), Some(&Value::Null))
    );

    let csv = folder
        .run("report a.jsonl --csv")
        .exits(0)
        .warns("1 call ended without final usage")
        .stdout;
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines[0].starts_with("usage_id,calls,cost_usd,input_tokens,cache_read_tokens,"));
    assert_eq!(
        lines[1..],
        [
            "agent,1,0.0000005,1000,,,100,,1,0,0,0,0,0,0,0,complete,0.0000005,,,,,,,,0,0",
            "mute,1,,,,,,,0,0,1,0,1,1,0,0,partial,,usage=1,,,,,,,0,0"
        ]
    );
}

#[test]
fn groups_come_costliest_first_or_in_order_of_time() {
    let folder = with(varied());
    let by = |by| costs(&folder.run(&format!("report a.jsonl --json --by {by}")).exits(0).json());
    assert_eq!(
        by("provider,model"),
        json!([
            [{"provider": "openai", "model": "gpt-4o"}, 11.0],
            [{"provider": "aws.bedrock", "model": "nova"}, 4.0],
        ])
    );
    assert_eq!(
        by("conversation"),
        json!([[{"conversation_id": null}, 9.0], [{"conversation_id": "chat-1"}, 6.0]])
    );
    assert_eq!(by("day")[0], json!([{"day": "2026-11-30"}, 1.0]));
    assert_eq!(by("hour")[3], json!([{"hour": "2026-12-03T09:00Z"}, 8.0]));
    assert_eq!(by("usage_id,Usage-Id")[0], json!([{"usage_id": "judge"}, 8.0]));
}

#[test]
fn filters_pick_the_same_calls_for_report_and_calls() {
    let folder = with(varied());
    for (filters, cost) in [
        ("--since 2026-12-01", 14.0),
        ("--until 2026-12-01", 3.0),
        ("--since 2026-12-02 --until 2026-12-02", 4.0),
        ("--until 2026-12-02T00:00:00Z", 3.0),
        ("--since 2026-12-02T01:00+01:00", 12.0),
        ("--since 2026-12-03T09:30", 8.0),
        ("--usage-id agent", 3.0),
        ("--usage-id agent --usage-id judge", 11.0),
        ("--usage-id agent --conversation chat-1", 2.0),
        ("--model nova", 4.0),
        ("--provider Bedrock", 4.0),
    ] {
        let summary = folder.run(&format!("report a.jsonl --json {filters}")).exits(0).json();
        let calls = folder.run(&format!("calls a.jsonl --json {filters}")).exits(0).json_lines();
        let listed: f64 = calls.iter().map(|call| call["cost_usd"].as_f64().unwrap()).sum();
        assert_eq!(
            (summary["total"]["cost_usd"].as_f64(), listed),
            (Some(cost), cost),
            "{filters}"
        );
    }
    let ran = folder.run("report a.jsonl --model gpt-5").exits(0);
    assert_eq!(ran.stdout, "No data: no calls match (model gpt-5).\n");
}

#[test]
fn a_span_counts_back_from_now() {
    let ago = |hours| json!({"time": Timestamp::now() - SignedDuration::from_hours(hours)});
    let ages = [(1, 1.0), (72, 2.0), (24 * 10, 4.0), (24 * 50, 8.0)];
    let folder = with(ages.map(|(hours, cost)| record(hours, "agent", cost, ago(hours))).concat());
    for (since, cost) in [
        ("90m", 1.0),
        ("yesterday", 1.0),
        ("7d", 3.0),
        ("7D", 3.0),
        ("2 weeks ago", 7.0),
        ("1mo", 7.0),
    ] {
        let ran = Ran::of(&mut folder.command(["report", "a.jsonl", "--json", "--since", since]));
        assert_eq!(ran.exits(0).json()["total"]["cost_usd"], cost, "{since}");
    }
}

#[test]
fn a_time_that_could_mean_two_things_is_bad_usage() {
    let folder = with(varied());
    for since in ["01/02/2026", "2026-13-01", "7", "2026-12-01T09:00[Europe/Paris]"] {
        folder.run(&format!("report a.jsonl --since {since}")).exits(2).warns("expected a date");
    }
    folder.run("report a.jsonl --since 2026-12-05 --until 2026-12-01").exits(2).warns("not before");
}

#[test]
fn plans_price_only_the_unpriced_and_change_no_file() {
    let ledger = call(1, "agent", 2.0) + &unpriced(2, "gpu");
    let folder = with(&ledger);
    let plans = "[[plan]]\nhost = \"gpu.example\"\ninput = 100\noutput = 1000\n\
                 [[plan]]\nprovider = \"openai\"\nfree = true\n";
    let ran = folder.write("plans.toml", plans).run("report a.jsonl --json --prices plans.toml");
    let summary = ran.exits(0).json();
    assert_eq!(costs(&summary), json!([[{"usage_id": "agent"}, 2.0], [{"usage_id": "gpu"}, 0.2]]));
    assert_eq!(summary["coverage"], "complete");
    let calls = folder.run("calls a.jsonl --json --prices plans.toml").json_lines();
    assert_eq!((&calls[1]["cost_usd"], &calls[1]["cost_source"]), (&json!(0.2), &json!("plan")));
    assert_eq!(folder.read("a.jsonl"), ledger);
}

#[test]
fn usage_that_belongs_to_no_known_model_lowers_the_coverage_of_any() {
    let note = r#"{"v":1,"id":"n","time":"2026-12-01T12:00:00Z","note":"unattributed","count":1,"usage_id":"agent"}"#;
    let folder = with(varied() + note + "\n");
    for (filter, coverage) in [("--model gpt-4o", "partial"), ("--usage-id judge", "complete")] {
        let summary = folder.run(&format!("report a.jsonl --json {filter}")).exits(0).json();
        assert_eq!(summary["coverage"], coverage, "{filter}");
    }
}

#[test]
fn the_ledger_may_be_named_by_its_variable() {
    let folder = with(varied());
    Ran::of(folder.command(["report"]).env("TRACING_LLM_LEDGER", "a.jsonl"))
        .exits(0)
        .prints("$15.00");
    folder.run("report").exits(2).warns("name a ledger");
}
