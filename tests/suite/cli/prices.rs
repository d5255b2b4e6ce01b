//! `prices show` and `prices update`.

use axum::{Router, routing::get};
use serde_json::{Map, Value, json};

use super::{Folder, Ran};
use crate::support::{Server, process};

const SAVED: &str = "cache/tracing-llm/prices";

fn run(folder: &Folder, line: &str) -> Ran {
    Ran::of(folder.command(line.split_whitespace()).env("XDG_CACHE_HOME", folder.path("cache")))
}

/// Both lists with so many models, `g0` and on in one and `l0` and on in the other, and a bad page.
fn lists(models: usize) -> Server {
    let model = |number| json!({"id": format!("g{number}"), "match": {"equals": format!("g{number}")}, "prices": {"input_mtok": 7, "output_mtok": 70}});
    let catalog = json!([{"id": "openai", "name": "O", "api_pattern": "https://api\\.openai\\.com", "models": (0..models).map(model).collect::<Vec<_>>()}]);
    let entry = json!({"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 9e-6, "output_cost_per_token": 9e-5});
    let names = (0..models).map(|number| format!("l{number}")).chain(["g0".to_owned()]);
    let table: Map<_, _> = names.map(|name| (name, entry.clone())).collect();
    let (catalog, table) = (catalog.to_string(), Value::from(table).to_string());
    Server::start(
        Router::new()
            .route("/catalog", get(async move || catalog))
            .route("/table", get(async move || table))
            .route("/page", get(async || "<html>Sign in</html>")),
    )
}

fn update(folder: &Folder, server: &Server, table: &str) -> Ran {
    run(
        folder,
        &format!("prices update --genai-prices {0}/catalog --litellm {0}/{table}", server.url),
    )
}

#[test]
fn downloaded_lists_are_used_and_their_disagreement_is_shown() {
    let (folder, server) = (Folder::new(), lists(3000));
    run(&folder, "prices show l1").exits(1).warns("prices update");
    update(&folder, &server, "table").exits(0).prints("genai-prices: 3,000 models");

    run(&folder, "prices show g0").exits(0).prints("litellm says 9");
    let input = run(&folder, "prices show l1 --json").json()["rates"][0].clone();
    assert_eq!(
        (&input["unit"], &input["usd"], &input["source"]),
        (&json!("input"), &json!(9.0), &json!("litellm"))
    );
    folder.write(
        "reply.json",
        json!({"model": "l1", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}})
            .to_string(),
    );
    let record =
        run(&folder, "extract reply.json --url https://api.openai.com/v1/chat/completions").json();
    assert_eq!(record["cost_usd"], 0.018);
}

#[test]
fn one_bad_list_replaces_neither() {
    let (folder, server) = (Folder::new(), lists(3000));
    update(&folder, &server, "page").exits(1).warns("nothing was replaced");
    update(&folder, &server, "absent?key=hunter2").exits(1).warns("404");
    update(&folder, &lists(3), "table").exits(1).warns("not whole");
    assert!(!folder.path(SAVED).exists());
}

#[test]
fn a_damaged_download_yields_to_the_bundled_list_with_a_warning() {
    let folder = Folder::new();
    folder.write(&format!("{SAVED}/litellm.json"), "{\"da");
    run(&folder, "prices show gpt-6.2-sol --provider openai")
        .exits(0)
        .prints("litellm")
        .warns("litellm.json");
    folder.write("ledger.jsonl", "");
    folder.write("plans.toml", "");
    run(&folder, "report ledger.jsonl --prices plans.toml").warns("litellm.json");
}

#[test]
fn a_plans_rates_are_shown_as_its_own() {
    let folder = Folder::new();
    folder.write("plans.toml", "[[plan]]\nprovider = 'openai'\ndiscount = 50");
    let input = run(&folder, "prices show gpt-4o --provider OpenAI --prices plans.toml --json")
        .json()["rates"][0]
        .clone();
    assert_eq!((&input["usd"], &input["source"]), (&json!(1.25), &json!("plan")));
}

#[test]
fn a_later_plan_closes_a_gap_only_inside_the_stored_range() {
    let folder = Folder::new();
    let usage = json!({"input_tokens": 1_000_000, "output_tokens": 0});
    folder.write(
        "reply.json",
        json!({"model": "claude-haiku-4-5", "container": {"id": "c"}, "usage": usage}).to_string(),
    );
    folder.write(
        "a.jsonl",
        run(&folder, "extract reply.json --url https://api.anthropic.com/v1/messages").stdout,
    );
    run(&folder, "report a.jsonl")
        .prints("≥ $1.00")
        .prints("`per_container`")
        .prints("Cost by part: input $1.00");
    run(&folder, "calls a.jsonl --csv").prints(",timed_fee,");

    for (plan, cost) in [("per_container = 0.25", "  $1.25  "), ("free = true", "≥ $1.00")] {
        folder.write("plans.toml", format!("[[plan]]\nprovider = 'anthropic'\n{plan}"));
        run(&folder, "report a.jsonl --prices plans.toml").prints(cost);
    }
}

#[test]
fn a_report_says_how_far_stored_list_prices_are_from_todays() {
    // The lists have $2.50 a million.
    let stored = |dollars: f64| {
        json!({"v": 2, "id": "a", "time": "2026-11-20T12:00:00Z", "provider": "openai", "response_model": "gpt-4o",
            "state": "measured", "input_tokens": 1_000_000, "output_tokens": 0, "cost_usd": dollars, "cost_source": "catalog"})
    };
    let folder = Folder::new();
    folder
        .write("stale.jsonl", format!("{}\n", stored(2.0)))
        .write("true.jsonl", format!("{}\n", stored(2.5)));
    run(&folder, "report stale.jsonl")
        .prints("give $2.50 for these calls: $0.50 more than was stored");
    let report = run(&folder, "report stale.jsonl --json").json();
    assert_eq!(
        (&report["total"]["cost_usd"], &report["cost_at_todays_lists_usd"]),
        (&json!(2.0), &json!(2.5))
    );
    run(&folder, "report true.jsonl").prints("Today's price lists are of 20");
}

#[test]
fn a_running_process_takes_up_lists_that_are_saved_later() {
    if process::role().is_some() {
        let telemetry = process::init();
        let call = || {
            let reply =
                json!({"model": "l1", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}});
            let call = tracing_llm::Call::for_request(
                "POST",
                "https://api.openai.com/v1/chat/completions",
            );
            call.unwrap().start().body(reply.to_string().as_bytes());
            telemetry.reader().summary().total.cost_usd
        };
        assert_eq!(call(), None);
        eprintln!("unpriced");
        process::eventually(|| call().is_some());
        assert_eq!(
            telemetry.reader().summary().total.cost_usd,
            tracing_llm::Usd::from_dollars(0.018)
        );
        return;
    }
    let (folder, server) = (Folder::new(), lists(3000));
    let mut service = process::Running::start(
        process::child("service").env("XDG_CACHE_HOME", folder.path("cache")),
    );
    service.wait_for("unpriced");
    update(&folder, &server, "table").exits(0);
    assert!(service.finish().success());
}
