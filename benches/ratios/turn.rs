//! An agent's turn through reqwest, with a ledger, a budget, export and `explain`, in processor time.

use std::time::Duration;

use serde_json::json;
use tracing_llm::{Budget, Otlp, Plan, Prices, Usd, reqwest::RequestBuilderExt};
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::{
    clocks::Threads,
    common::streams::INPUT,
    server::{AT_ONCE, Server, events},
    take_turns,
};

const ROUNDS: usize = 9;
const TURNS: u32 = 100;

/// By then the ledger has been read back, and spans and metrics have been sent.
const AFTERMATH: Duration = Duration::from_millis(700);

/// A coding agent's request to OpenAI: 20 tools, a system prompt of 10 kB, and turns that read source code.
fn request(bytes: usize) -> Vec<u8> {
    const SOURCE: &str = include_str!("calls.rs");

    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let mut tools = Vec::new();
    for number in 0..20 {
        let description = "Reads a file. ".repeat(30);
        let function = json!({"name": format!("tool_{number}"), "description": description, "parameters": schema});
        tools.push(json!({"type": "function", "function": function}));
    }
    let mut messages = vec![
        json!({"role": "system", "content": "You are a careful engineer.\n".repeat(360)}),
        json!({"role": "user", "content": "Mend the build."}),
    ];
    for turn in 0..(bytes - 22_000).div_ceil(SOURCE.len() + 400) {
        let id = format!("call_{turn:024}");
        let function = json!({"name": "tool_1", "arguments": r#"{"path": "src/main.rs"}"#});
        let call = json!({"id": id, "type": "function", "function": function});
        messages.push(json!({"role": "assistant", "tool_calls": [call]}));
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": SOURCE}));
    }
    let request = json!({"model": "gpt-4o", "stream": true, "tools": tools, "messages": messages});
    serde_json::to_vec(&request).unwrap()
}

pub fn beside_an_unmetered_one() {
    let server = Server::start();
    let folder = tempfile::tempdir().unwrap();
    // So it is asked for usage and priced, as OpenAI's own host is by default.
    let plan = Plan::host(server.address.to_string()).served_by("openai").include_usage(true);
    let (layer, telemetry) = tracing_llm::builder()
        .ignore_env()
        .prices(Prices::default().with_plan(plan).unwrap())
        .ledger(folder.path().join("ledger.jsonl"))
        .enforce(Budget::cost(Usd::from_cents(1_000_000)).per_day())
        .otlp(Otlp::http(&format!("http://{}", server.address)))
        .build()
        .unwrap();
    let _default = tracing::subscriber::set_default(registry().with(layer));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let body = request(100_000);
    let expected: usize = events(500, false).iter().map(String::len).sum();

    let turn = async |url: &str, is_metered: bool| {
        let request = client.post(url).body(body.clone());
        let response = if is_metered { request.send_metered().await } else { request.send().await };
        let mut response = response.unwrap();
        let mut length = 0;
        while let Some(chunk) = response.chunk().await.unwrap() {
            length += chunk.len();
        }
        assert_eq!(length, expected);
    };
    for (manner, path) in [("each in a write of its own", ""), ("all in one write", AT_ONCE)] {
        let url = format!("http://{}{path}/v1/chat/completions", server.address);
        let round = |is_metered: bool| {
            let aftermath = if is_metered { AFTERMATH } else { Duration::ZERO };
            Threads::All.processor_time(aftermath, || {
                for _ in 0..TURNS {
                    runtime.block_on(turn(&url, is_metered));
                }
            })
        };
        take_turns(
            &format!("A turn of {} kB up, and 500 chunks down, {manner}", body.len() / 1000),
            ROUNDS,
            TURNS,
            [("unmetered", &mut || round(false)), ("metered", &mut || round(true))],
        );
    }
    let turns = 2 * (1 + ROUNDS as u64) * u64::from(TURNS);
    assert_eq!(telemetry.reader().summary().total.input_tokens, Some(turns * INPUT));
    assert_eq!(telemetry.shutdown().exported_spans, turns);
}
