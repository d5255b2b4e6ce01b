//! The plain questions of whoever pays, asked of a ledger, and with equal results of a store.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use jiff::{Timestamp, tz::Offset};
use serde_json::{Value, json};
use tracing::info_span;
use tracing_llm::{Call, Format, Run, Usage, agent_span, tool_span};

use super::{Folder, ledgers::record};
use crate::support::{Metered, Postgres};

/// Twenty traces that cost $1 to $20, of which the odd ones ran in `search` and the last failed.
fn traces() -> String {
    let call = |number: u32| {
        let fields = json!({
            "trace_id": format!("{number:032x}"), "tool": (number % 2 == 1).then_some("search"), "agent": "coder",
            "error_type": (number == 20).then_some("timeout"), "input_tokens": 1_000_000, "output_tokens": 0,
            "time": format!("2026-12-{number:02}T12:00:00Z"),
        });
        record(number, "agent", number.into(), fields)
    };
    (1..=20).map(call).collect()
}

/// Each with a place in the answer, and what stands there. `gpt-4o` lists at $2.50 a million, and Haiku at $1.
fn questions() -> Vec<(&'static str, &'static str, Value)> {
    vec![
        ("report --by tool", "/groups/1", json!({"key": {"tool": "search"}, "cost_usd": 100.0})),
        ("report --by error --tool search --agent coder", "/total", json!({"calls": 10})),
        ("report --error timeout", "/total", json!({"calls": 1, "cost_usd": 20.0})),
        ("report --trace 00000000000000000000000000000007", "/total", json!({"cost_usd": 7.0})),
        ("report --by trace --top 1", "", json!({"median_usd": 10.5, "p95_usd": 19.0})),
        ("report --reprice --prices half.toml", "/total", json!({"cost_usd": 25.0})),
        ("report --as-model claude-haiku-4-5", "/total", json!({"cost_usd": 20.0})),
        (
            "report --compare --since 2026-12-11 --until 2026-12-20",
            "/causes",
            json!({"price_usd": 100.0, "calls_usd": 0.0}),
        ),
        ("calls --top 1 --tool search", "", json!({"id": "19"})),
        ("explain", "", json!({"calls_without_request": 20})),
    ]
}

fn answers(folder: &Folder, source: &str) -> Vec<Value> {
    folder.write("half.toml", "[[plan]]\nprovider = 'openai'\ndiscount = 50");
    let ask = |(question, place, expected): (&str, &str, Value)| {
        let answer = folder.run(&format!("{question} {source} --json")).exits(0).json();
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&answer.pointer(place).unwrap()[key], value, "{question}: {answer}");
        }
        answer
    };
    questions().into_iter().map(ask).collect()
}

#[test]
fn a_ledger_answers_each() {
    let folder = Folder::new();
    answers(folder.write("a.jsonl", traces()), "a.jsonl");
    folder
        .run("report a.jsonl --as-model anthropic/claude-haiku-4-5")
        .prints("Its tokens may differ");
    folder.run("report a.jsonl --as-model nonesuch").exits(2).warns("no list or plan has rates");
    assert_eq!(folder.read("a.jsonl"), traces());
}

#[test]
fn another_model_takes_over_the_calls_of_chat_and_no_others() {
    // Each was stored at $7. A million tokens are $1 at Haiku.
    for (operation, details, cost) in [
        ("generate_content", json!({"input_text_tokens": 1_000_000}), 1.0),
        ("generate_content", json!({"input_audio_tokens": 1_000_000}), 7.0),
        ("generate_content", json!({"output_images": 1}), 7.0),
        ("rerank", json!({}), 7.0),
        ("embeddings", json!({}), 7.0),
    ] {
        let fields = json!({"operation": operation, "details": details, "input_tokens": 1_000_000, "output_tokens": 0});
        let folder = Folder::new();
        folder.write("a.jsonl", record(1, "agent", 7.0, fields));
        let report = folder.run("report a.jsonl --as-model claude-haiku-4-5 --json").json();
        assert_eq!(report["total"]["cost_usd"], cost, "{operation} {details}");
    }
}

#[test]
fn repricing_keeps_what_it_knows_no_better() {
    let dropped_model = json!({
        "provider": "anthropic", "response_model": "withdrawn", "cost_source": "catalog",
        "details": {"web_searches": 1},
    });
    let stated_without_usage = json!({
        "state": "unreported", "input_tokens": null, "output_tokens": null, "cost_source": "provider",
    });
    for (fields, coverage) in [(dropped_model, "complete"), (stated_without_usage, "partial")] {
        let folder = Folder::new();
        folder.write("a.jsonl", record(1, "agent", 7.0, fields));
        for question in ["report a.jsonl --json", "report a.jsonl --json --reprice"] {
            let report = folder.run(question).json();
            assert_eq!(report["total"]["cost_usd"], 7.0, "{question}");
            assert_eq!(report["coverage"], coverage, "{question}");
            assert!(report["cost_at_todays_lists_usd"].is_null(), "{question}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_gives_the_same_answers_and_lists_its_calls_in_flight() {
    let (server, folder) = (Postgres::start(), Folder::new());
    folder
        .write("a.jsonl", traces())
        .run(&format!("push a.jsonl --store {}", server.url()))
        .exits(0);
    assert_eq!(answers(&folder, &server.read_only_url()), answers(&folder, "a.jsonl"));

    let _metered = Metered::with(|builder| builder.store(server.url()));
    let _call = tool_span("slow").in_scope(chat);
    let listed =
        || folder.run(&format!("calls {} --tool slow --json", server.read_only_url())).json_lines();
    crate::support::process::eventually(|| {
        listed().first().is_some_and(|call| call["state"] == "open")
    });
}

fn chat() -> Call {
    Call::builder(Format::OpenAiChat).provider("openai").model("gpt-4o").start()
}

#[test]
fn calls_are_listed_as_they_begin_and_end() {
    let folder = Folder::new();
    let _metered = Metered::with(|builder| builder.ledger(folder.path("a.jsonl")));
    chat().usage(Usage::new(1, 1));
    let call = chat();
    folder.run("calls a.jsonl").prints("  in flight");

    let mut follower = folder
        .command(["calls", "a.jsonl", "--follow", "--json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || lines.next().unwrap().unwrap().parse::<Value>().unwrap();
    let begun = next();
    call.usage(Usage::new(1000, 100));
    let ended = next();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(
        (&begun["state"], &ended["id"], &ended["cost_usd"]),
        (&json!("open"), &begun["id"], &json!(0.0035))
    );
}

#[test]
fn agents_tools_and_runs_carry_the_cost_beneath_them() {
    let metered = Metered::start();
    Run::start().span().in_scope(|| {
        agent_span("coder").in_scope(|| {
            chat().usage(Usage::new(1000, 100));
            tool_span("search").in_scope(|| {
                info_span!("step", usage_id = "x").in_scope(|| chat().usage(Usage::new(2000, 0)))
            });
        });
        drop(chat());
    });
    assert_eq!(
        Vec::from_iter(metered.records().iter().map(|it| it.tool.as_deref())),
        [None, Some("search"), None]
    );
    let exported = metered.finish();
    let beneath = |name| {
        let attributes = &exported.span(name).attributes;
        (
            attributes["tracing_llm.beneath.usd"].as_f64(),
            attributes["tracing_llm.beneath.partial"] == true,
        )
    };
    assert_eq!(
        ["execute_tool search", "invoke_agent coder", "run"].map(beneath),
        [(Some(0.005), false), (Some(0.0085), false), (Some(0.0085), true)]
    );
}

#[test]
fn a_report_on_the_running_month_says_where_it_will_end() {
    let now = Timestamp::now();
    let today = Offset::UTC.to_datetime(now).date();
    // A dollar for each hour since the first of last month.
    let start = Offset::UTC
        .to_timestamp(today.first_of_month().yesterday().unwrap().first_of_month().into())
        .unwrap();
    let hours = start.series(jiff::Span::new().hours(1)).take_while(|time| *time <= now);
    let folder = Folder::new();
    folder.write(
        "a.jsonl",
        hours.map(|time| record(time, "agent", 1.0, json!({"time": time}))).collect::<String>(),
    );

    let projected =
        folder.run("report a.jsonl --by month --json").json()["month_end_usd"].as_f64().unwrap();
    assert!(
        (projected / (24.0 * f64::from(today.days_in_month())) - 1.0).abs() < 0.01,
        "{projected}"
    );
    folder.run("report a.jsonl --by month").prints("will end at about");
    assert!(
        folder
            .run("report a.jsonl --by month --until yesterday --json")
            .json()
            .get("month_end_usd")
            .is_none()
    );
}

#[test]
fn cancelled_calls_are_one_plain_sentence_and_call_for_no_plan() {
    let cancelled = |number: u32| {
        let call = json!({"v": 2, "id": number.to_string(), "time": "2026-12-01T12:00:00Z", "provider": "anthropic",
            "request_model": "claude-sonnet-4-6", "outcome": "cancelled", "state": "unreported", "cost_gaps": ["usage"], "cost_max_usd": 0.5});
        format!("{call}\n")
    };
    let refused = json!({"v": 2, "id": "refused", "time": "2026-12-01T12:00:00Z", "outcome": "error", "http_status": 429, "state": "unreported"});
    let folder = Folder::new();
    folder.write("a.jsonl", format!("{}{refused}\n", (0..4).map(cancelled).collect::<String>()));
    let printed = folder.run("calls a.jsonl").stdout;
    assert!(printed.ends_with("$0.00–2.00\n4 calls were cancelled before their usage arrived. They cost up to $2.00 more.\n"), "{printed}");
}
