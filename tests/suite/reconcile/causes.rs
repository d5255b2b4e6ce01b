use super::*;

fn folder_with(ledger: &[String], costs: &[(&str, &str, u64, &str)]) -> Folder {
    let folder = Folder::new();
    folder.write("ledger.jsonl", ledger.concat()).write("costs.csv", costs_csv(costs));
    folder
}

#[test]
fn each_difference_gets_its_cause_and_they_add_up() {
    let searched =
        json!({"cost_parts": {"input": 1.0}, "cost_gaps": ["allowance"], "cost_max_usd": 1.5});
    let ledger = [
        call("1", "same-1", [100, 0], 1.0, searched),
        call("2", "short-1", [100, 0], 1.0, json!({})),
        call("3", "absent-1", [100, 0], 2.0, json!({})),
        call("4", "dear-1", [100, 0], 1.0, json!({})),
        call("5", "same-1", [100, 0], 9.0, json!({"provider": "anthropic"})),
        call("6", "same-1", [100, 0], 9.0, json!({"time": "2026-11-21T00:00:00Z"})),
    ];
    let folder = folder_with(
        &ledger,
        &[
            ("same-1, input", "", 100, "1"),
            ("short-1, input", "", 150, "1.5"),
            ("priority | dear-1, input", "", 100, "1.7"),
            ("web search tool calls", "", 1, "0.25"),
            ("Goodwill credit for ann@example.com", "", 0, "-3"),
        ],
    );
    let ran = reconcile(&folder, "costs.csv --json").exits(0);
    assert_causes(
        &ran.json(),
        &[
            ("absent-1", "not_on_bill", -2.0),
            ("dear-1", "price", 0.7),
            ("same-1", "match", 0.0),
            ("short-1", "unmetered", 0.5),
            ("Goodwill credit for …", "unreadable_line", -3.0),
            ("fees", "within_range", 0.25),
        ],
    );
    assert_eq!(
        ["bill_usd", "ledger_usd", "difference_usd"].map(|key| ran.json()[key].as_f64().unwrap()),
        [1.45, 5.0, -3.55]
    );
    let table = reconcile(&folder, "costs.csv")
        .prints("+$0.50: unmetered traffic")
        .prints("short-1: the bill has +50 input tokens");
    assert!(!(table.stdout + &ran.stdout).contains("ann@"));
    // Differences in opposite directions do not cancel out: 2 + 0.7 + 0.5 + 3.
    reconcile(&folder, "costs.csv --check --tolerance 6.19").exits(1).warns("differ by $6.20");
    reconcile(&folder, "costs.csv --check --tolerance $6.20").exits(0);
}

#[test]
fn a_steady_factor_gives_the_plan_that_closes_the_gap() {
    let response = r#"{"model": "gpt-4o", "choices": [], "usage": {"prompt_tokens": 1000000, "completion_tokens": 100000}}"#;
    for (input, output, expected) in [("2", "0.8", 2.8), ("2.75", "1.1", 3.85)] {
        let folder = folder_with(
            &[call("1", "gpt-4o", [1_000_000, 100_000], 3.5, json!({}))],
            &[("gpt-4o, input", "", 1_000_000, input), ("gpt-4o, output", "", 100_000, output)],
        );
        let outcome = reconcile(&folder, "costs.csv --json").json();
        let plan = outcome["plans"][0]["plan"].as_str().unwrap();
        reconcile(&folder, "costs.csv").prints(plan);
        folder.write("plans.toml", plan).write("reply.json", response);
        let priced = folder.run("extract reply.json --url https://api.openai.com/v1/chat/completions --prices plans.toml").exits(0);
        assert_eq!(priced.json()["cost_usd"], expected, "{plan}");
        reconcile(&folder, "costs.csv --check --tolerance 5%").exits(1);
        reconcile(&folder, "costs.csv --check --tolerance 25%").exits(0);
    }
}

#[test]
fn an_unfinished_day_is_marked_and_not_judged() {
    let folder = folder_with(&[call("1", "gpt-4o", [100, 0], 1.0, json!({}))], &[]);
    let today = jiff::Timestamp::now().as_second() / 86_400 * 86_400;
    let costs =
        |start: i64, end: i64| format!("start_time,end_time,amount_value\n{start},{end},5\n");
    folder
        .write("today.csv", costs(today + 86_400, today + 2 * 86_400))
        .write("morning.csv", costs(MIDNIGHT, MIDNIGHT + 3600));
    folder.write("early.csv", costs(MIDNIGHT, MIDNIGHT + 86_400));
    let at_noon = std::time::UNIX_EPOCH + std::time::Duration::from_secs(MIDNIGHT as u64 + 43_200);
    std::fs::File::options()
        .write(true)
        .open(folder.path("early.csv"))
        .unwrap()
        .set_modified(at_noon)
        .unwrap();
    for file in ["today.csv", "morning.csv", "early.csv"] {
        assert_eq!(
            causes(&reconcile(&folder, &format!("{file} --json --check")).exits(1).json())[0].1,
            "unfinished",
            "{file}"
        );
    }
}

#[test]
fn calls_that_name_no_project_go_to_the_one_that_lacks_them() {
    let ledger = [
        call("1", "gpt-4o", [100, 0], 1.0, json!({"project": "proj_a"})),
        call("2", "gpt-4o", [50, 0], 0.5, json!({})),
    ];
    let folder = folder_with(
        &ledger,
        &[("gpt-4o, input", "proj_a", 150, "1.5"), ("gpt-4o, input", "proj_b", 70, "0.7")],
    );
    let outcome = reconcile(&folder, "costs.csv --json").json();
    assert_causes(&outcome, &[("gpt-4o", "match", 0.0), ("gpt-4o", "unmetered", 0.7)]);
    assert_eq!(outcome["rows"][1]["project"], "proj_b");
}

#[test]
fn a_range_with_no_upper_end_does_not_excuse_missing_tokens() {
    let cut = |bound: Value| {
        call(
            "1",
            "gpt-4o",
            [100, 0],
            1.0,
            json!({"state": "partial", "cost_gaps": ["usage"], "cost_max_usd": bound}),
        )
    };
    for (bound, cause, code) in [
        (json!(3.0), "within_range", 0),
        (json!(1.5), "unmetered", 1),
        (Value::Null, "within_range", 1),
    ] {
        let folder = folder_with(
            &[cut(bound)],
            &[("gpt-4o, input", "", 100, "1"), ("gpt-4o, output", "", 9, "1")],
        );
        assert_causes(
            &reconcile(&folder, "costs.csv --json --check").exits(code).json(),
            &[("gpt-4o", cause, 1.0)],
        );
    }
}

#[test]
fn usage_alone_is_compared_by_tokens_and_only_for_its_own_endpoints() {
    let ledger = [
        call("1", "gpt-4o", [100, 10], 1.0, json!({})),
        call("2", "text-embedding-3-small", [7, 0], 1.0, json!({"operation": "embeddings"})),
    ];
    let folder = folder_with(&ledger, &[]);
    let usage = |input: u64| {
        format!(
            "start_time,end_time,num_model_requests,model,input_tokens,output_tokens\n{MIDNIGHT},{},1.0,gpt-4o-2024-08-06,{input}.0,10.0\n",
            MIDNIGHT + 86_400
        )
    };
    folder.write("same.csv", usage(100)).write("more.csv", usage(101));
    let outcome = reconcile(&folder, "same.csv --json --check").exits(0).json();
    assert_eq!(
        (&outcome["bill_usd"], &outcome["difference_usd"], causes(&outcome).len()),
        (&Value::Null, &Value::Null, 1)
    );
    assert_eq!(outcome["causes"], json!({"match": null}));
    reconcile(&folder, "more.csv --check").exits(1).prints("unmetered traffic");
}

#[test]
#[ignore = "needs the bills in ../shared"]
fn a_free_allowance_is_a_cause_of_its_own_and_no_discount() {
    let (folder, saved) =
        (Folder::new(), crate::support::repository().join("../shared/bills/free-tier"));
    for name in ["ledger.jsonl", "costs.csv", "usage.csv"] {
        folder.write(name, std::fs::read(saved.join(name)).unwrap());
    }
    for bill in ["costs.csv", "costs.csv --bill usage.csv"] {
        let outcome = reconcile(&folder, &format!("{bill} --json")).json();
        assert!(
            causes(&outcome).iter().any(|(_, cause, _)| cause == "free_allowance"),
            "{outcome:#}"
        );
        assert_eq!(outcome["plans"].as_array().map(Vec::len), Some(0), "{outcome:#}");
    }
}

#[test]
fn a_title_is_passed_over_but_neither_a_null_amount_nor_a_check_of_nothing() {
    let (folder, costs) =
        (Folder::new(), costs_csv(&[("gpt-4o, input", "proj_a", 1_000_000, "2.5")]));
    folder.write("ledger.jsonl", call("a", "gpt-4o", [1_000_000, 0], 2.5, json!({})));
    folder.write("costs.csv", format!("Costs of November\n\n{costs}"));
    reconcile(&folder, "costs.csv --check").exits(0);

    let during_the_day =
        std::time::UNIX_EPOCH + std::time::Duration::from_secs(MIDNIGHT as u64 + 60);
    let file = std::fs::File::options().write(true).open(folder.path("costs.csv")).unwrap();
    file.set_modified(during_the_day).unwrap();
    reconcile(&folder, "costs.csv --check").exits(1).warns("none was judged");

    let results =
        json!([{"object": "organization.costs.result", "amount": null, "line_item": null}]);
    let bucket = json!({"start_time": MIDNIGHT, "end_time": MIDNIGHT + 86_400, "results": results});
    folder.write("costs.json", json!({"data": [bucket]}).to_string());
    reconcile(&folder, "costs.json").exits(1).warns("amount is empty");
}
