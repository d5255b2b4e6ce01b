//! What MLflow and Phoenix make of our spans, under default settings. `tests/backends/run` starts both.

use std::env;

use serde_json::{Value, json};
use tracing::info_span;
use tracing_llm::{Call, Otlp, agent_span};

use super::{eventually, program::HTTP, same};
use crate::support::{Metered, responses::*};

const INPUT: u64 = 1210 + 10_000 + 1000;
const OUTPUT: u64 = 50 + 100 + 100;
const CLAUDE_USD: f64 = 0.00183;
/// The second call's cost is stated, and the third is 1,000 tokens at $2.50 a million and 100 at $10.
const USD: f64 = CLAUDE_USD + 0.25 + 0.0035;

/// Three calls: with both cache counts; of an unlisted model, with audio; and inside a client's span.
fn send(variable: &str, header: (&str, &str)) -> String {
    let url = env::var(variable).expect("tests/backends/run sets this");
    let otlp = Otlp::http(&url).header(header.0, header.1);
    eventually(|| HTTP.get(&url).send().map_err(|error| error.to_string()));
    let metered = Metered::with(|builder| builder.otlp(otlp));
    info_span!("request", tag.user = "ada").in_scope(|| {
        let _agent = agent_span("lead").entered();
        let events: String = anthropic_events("").iter().map(sse).collect();
        let claude = Call::for_request("POST", "https://api.anthropic.com/v1/messages").unwrap();
        claude.model("claude-sonnet-4-5").start().body(events.as_bytes());
        let mut stated = chat("", 10_000, 100);
        (stated["model"], stated["usage"]["cost"]) = ("acme/unlisted".into(), 0.25.into());
        stated["usage"]["prompt_tokens_details"] =
            json!({"audio_tokens": 6000, "text_tokens": 4000});
        post("https://openrouter.ai/api/v1/chat/completions").body(stated.to_string().as_bytes());
        info_span!("client", gen_ai.usage.input_tokens = 1000, gen_ai.usage.output_tokens = 100)
            .in_scope(|| call_chat("", 1000, 100));
    });

    let health = metered.telemetry.shutdown();
    let is_of_metrics = |warning: &String| warning.contains("it takes no metrics");
    assert!(health.lost_spans == 0 && health.warnings.iter().all(is_of_metrics), "{health:?}");
    url
}

fn ask(url: String, question: &Value) -> Value {
    HTTP.post(url).json(question).send().unwrap().json().unwrap()
}

fn micro_dollars(dollars: &Value) -> Option<f64> {
    Some((dollars.as_f64()? * 1e6).round())
}

#[test]
#[ignore = "needs the servers that tests/backends/run starts"]
fn mlflow_has_our_tokens_and_our_cost() {
    let url = send("MLFLOW_URL", ("x-mlflow-experiment-id", "0"));
    let search = json!({"locations": [{"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}]});
    eventually(|| {
        let found = ask(format!("{url}/api/3.0/mlflow/traces/search"), &search);
        let metadata =
            |key: &str| &found["traces"][0]["trace_metadata"][format!("mlflow.trace.{key}")];
        let parsed =
            |key| serde_json::from_str::<Value>(metadata(key).as_str().unwrap_or("null")).unwrap();
        let (tokens, cost) = (parsed("tokenUsage"), parsed("cost"));
        let counts = ["input_tokens", "output_tokens", "cache_creation_input_tokens"]
            .map(|key| tokens[key].as_u64());
        same(
            &found.to_string(),
            (counts, micro_dollars(&cost["total_cost"]), metadata("user").as_str()),
            ([INPUT, OUTPUT, 200].map(Some), micro_dollars(&USD.into()), Some("ada")),
        )
    });
}

/// Phoenix takes no cost, so its own shows whether it read the cache counts.
#[test]
#[ignore = "needs the servers that tests/backends/run starts"]
fn phoenix_has_our_tokens_and_prices_the_cache_as_we_do() {
    let url = send("PHOENIX_URL", ("x-sender", "tests"));
    let query = "{ projects { edges { node { tokenCountPrompt tokenCountCompletion \
                 spans(first: 50) { edges { node { costSummary { total { cost } } } } } } } } }";
    eventually(|| {
        let found = ask(format!("{url}/graphql"), &json!({"query": query}));
        let project = &found["data"]["projects"]["edges"][0]["node"];
        let counts = ["tokenCountPrompt", "tokenCountCompletion"].map(|key| project[key].as_f64());
        let mut spans = project["spans"]["edges"].as_array().into_iter().flatten();
        let cost = |span: &Value| micro_dollars(&span["node"]["costSummary"]["total"]["cost"]);
        let has_claudes = spans.any(|span| cost(span) == micro_dollars(&CLAUDE_USD.into()));
        same(
            &found.to_string(),
            (counts, has_claudes),
            ([INPUT, OUTPUT].map(|it| Some(it as f64)), true),
        )
    });
}
