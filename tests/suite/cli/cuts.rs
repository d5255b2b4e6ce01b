//! Tags, weeks, months, zones and `--top`.

use serde_json::{Value, json};

use super::{Folder, Ran, ledgers::*};

fn costs(folder: &Folder, options: &str) -> Value {
    let summary = folder.run(&format!("report a.jsonl --json {options}")).exits(0).json();
    let key =
        |group: &Value| group["key"].as_object().unwrap().values().cloned().collect::<Vec<_>>();
    summary["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| json!([key(group), group["cost_usd"]]))
        .collect()
}

fn tagged() -> Folder {
    let call = |id, cost, tags| record(id, "agent", cost, json!({"tags": tags, "service": "shop"}));
    let folder = Folder::new();
    let calls = [
        call(1, 1.0, json!({"tenant": "acme", "plan": "free"})),
        call(2, 2.0, json!({"tenant": "acme", "plan": "paid"})),
        call(3, 4.0, json!({"tenant": "=1+1 <b>&\u{1b}", "plan": "free", "@key": "x"})),
        call(4, 8.0, Value::Null),
    ];
    folder.write("a.jsonl", calls.concat());
    folder
}

#[test]
fn tags_group_and_filter() {
    let folder = tagged();
    assert_eq!(
        costs(&folder, "--by tag.plan"),
        json!([[[null], 8.0], [["free"], 5.0], [["paid"], 2.0]])
    );
    assert_eq!(costs(&folder, "--by service --tag tenant=acme"), json!([[["shop"], 3.0]]));
    assert_eq!(
        costs(&folder, "--by agent --tag tag.tenant=acme --tag plan=free"),
        json!([[[null], 1.0]])
    );
    assert_eq!(costs(&folder, "--tag plan=paid --tag plan=free"), json!([[["agent"], 7.0]]));
    assert_eq!(folder.run("calls a.jsonl --json --tag plan=paid").json()["tags"]["tenant"], "acme");
    folder
        .run("report a.jsonl --tag tenant=none")
        .exits(0)
        .prints("no calls match (tag.tenant none)");
    folder.run("report a.jsonl --tag acme").exits(2).warns("KEY=VALUE");
    folder.run("report a.jsonl --by tenant").exits(2).warns("tag.KEY");
}

#[test]
fn a_tags_value_stays_text() {
    let folder = tagged();
    let table = folder.run("report a.jsonl --by tag.tenant --html a.html").exits(0).stdout;
    assert!(table.starts_with("tag.tenant") && table.contains(r"=1+1 <b>&\u{1b}"), "{table}");
    folder.run("report a.jsonl --by tag.tenant --csv").prints("tag.tenant,calls").prints("\n'=1+1");
    folder.run("calls a.jsonl --csv").prints(",'@key=x plan=free tenant==1+1");
    let page = folder.read("a.html");
    assert!(
        page.contains("Costliest by tag.tenant")
            && page.contains("&lt;b&gt;&amp;")
            && !page.contains("<b>")
    );
}

#[test]
fn top_lists_the_costliest_and_keeps_the_total() {
    let folder = Folder::new();
    folder.write("a.jsonl", varied());
    assert_eq!(costs(&folder, "--top 2"), json!([[["judge"], 8.0], [["condenser"], 4.0]]));
    assert_eq!(
        costs(&folder, "--top 2 --by day"),
        json!([[["2026-12-02"], 4.0], [["2026-12-03"], 8.0]])
    );
    folder
        .run("report a.jsonl --top 1")
        .prints("$15.00")
        .prints("Not listed, but in the total: 2 more groups.");
}

#[test]
fn days_weeks_and_months_follow_the_zone_across_daylight_saving() {
    // Berlin's clocks go back at 01:00 UTC on Sunday, 25 October.
    let times = [
        "10-24T21:59",
        "10-24T22:00",
        "10-25T00:30",
        "10-25T01:30",
        "10-25T22:59",
        "10-25T23:00",
        "10-31T23:00",
    ];
    let call = |(number, time)| {
        record(number, "agent", f64::from(1 << number), json!({"time": format!("2026-{time}:00Z")}))
    };
    let folder = Folder::new();
    folder.write("a.jsonl", (0..).zip(times).map(call).collect::<String>());
    let berlin = |options: &str| costs(&folder, &format!("--tz Europe/Berlin {options}"));

    let days = json!([
        [["2026-10-24"], 1.0],
        [["2026-10-25"], 30.0],
        [["2026-10-26"], 32.0],
        [["2026-11-01"], 64.0]
    ]);
    assert_eq!(berlin("--by day"), days);
    assert_eq!(berlin("--by week"), json!([[["2026-W43"], 31.0], [["2026-W44"], 96.0]]));
    assert_eq!(berlin("--by week,month").as_array().unwrap().len(), 3);
    assert_eq!(berlin("--by month"), json!([[["2026-10"], 63.0], [["2026-11"], 64.0]]));
    assert_eq!(costs(&folder, "--by month"), json!([[["2026-10"], 127.0]]));
    let repeated = json!([[["2026-10-25T02:00+02:00"], 4.0], [["2026-10-25T02:00+01:00"], 8.0]]);
    assert_eq!(berlin("--by hour --since 2026-10-25T01:00 --until 2026-10-25T12:00"), repeated);
    assert_eq!(berlin("--since 2026-10-25 --until 2026-10-25"), json!([[["agent"], 30.0]]));
    assert_eq!(berlin("--since 2026-11"), json!([[["agent"], 64.0]]));
    assert_eq!(berlin("--until 2026-10"), json!([[["agent"], 63.0]]));

    let in_berlin = |command: &str| -> Ran {
        folder.run(&format!("{command} a.jsonl --tz Europe/Berlin")).exits(0)
    };
    in_berlin("report --by day --html a.html").prints("Times are in Europe/Berlin.");
    in_berlin("report --by day --csv").prints(",Europe/Berlin\n");
    in_berlin("calls").prints("time (Europe/Berlin)").prints("2026-11-01 00:00:00");
    assert_eq!(in_berlin("report --json").json()["time_zone"], "Europe/Berlin");
    assert!(folder.read("a.html").contains("2026-10-24 to 2026-11-01 (Europe/Berlin)"));
    folder.run("report a.jsonl --tz Berlin").exits(2).warns("Europe/Berlin");
}
