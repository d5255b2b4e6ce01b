//! How full budgets are, and whether their file is right.

use serde_json::json;

use super::{Folder, ledgers::record};

const BUDGETS: &str = r#"time_zone = "Europe/Berlin"

[[budget]]
usd = 8
each = "tag.tenant"
period = "month"
where = { "tag.plan" = "free" }

[[budget]]
tokens = 11_000
"#;

#[test]
fn each_allowance_of_the_period_is_listed_the_fullest_first() {
    let call = |id, cost, time: &str, tenant: &str, plan: &str| {
        record(id, "agent", cost, json!({"time": time, "tags": {"tenant": tenant, "plan": plan}}))
    };
    let calls = [
        call(1, 1.0, "2026-11-30T22:59:00Z", "acme", "free"),
        call(2, 2.0, "2026-11-30T23:00:00Z", "acme", "free"),
        call(3, 4.0, "2026-12-09T12:00:00Z", "acme", "paid"),
        call(4, 8.0, "2026-12-09T12:00:00Z", "globex", "free"),
    ];
    let folder = Folder::new();
    folder.write("a.jsonl", calls.concat()).write("b.toml", BUDGETS);

    let listed = folder.run("budgets a.jsonl --budgets b.toml --at 2026-12 --json").exits(0).json();
    let listed =
        listed["allowances"].as_array().unwrap().iter().map(|it| json!([it["budget"], it["used"]]));
    assert_eq!(
        json!(listed.collect::<Vec<_>>()),
        json!([
            ["$8.00 a month for tag.plan=free, tag.tenant=globex", 1.0],
            ["$8.00 a month for tag.plan=free, tag.tenant=acme", 0.25],
            ["11,000 tokens", 0.4],
        ])
    );
    folder
        .run("budgets a.jsonl --budgets b.toml --at 2026-12 --top 1")
        .prints("100%")
        .prints("1 more allowance");
    folder.run("budgets a.jsonl").exits(2).warns("TRACING_LLM_BUDGETS");
}

#[test]
fn doctor_checks_the_file_and_says_if_it_would_hold_for_one_process_only() {
    let folder = Folder::new();
    folder.write("b.toml", BUDGETS).write("wrong.toml", BUDGETS.replace("month", "monthly"));
    folder
        .run("doctor --budgets b.toml")
        .exits(0)
        .prints("has 2 budgets")
        .prints("Each process has them to itself");
    assert!(
        !folder
            .run("doctor --budgets b.toml --ledger a.jsonl")
            .exits(0)
            .stdout
            .contains("Each process")
    );
    folder.run("doctor --budgets wrong.toml").exits(1).prints("wrong.toml, line 6: `period`");
}
