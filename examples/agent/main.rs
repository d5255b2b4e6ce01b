//! Plans a trip with a tool, a sub-agent and a condenser, and prints what each spent.
//! The planner has one costly fault, which the run finds.
//!
//! ```sh
//! cargo run --example agent
//! ```
//!
//! Its provider is scripted and runs on loopback. For a real one with an OpenAI-style API, set
//! `AGENT_BASE_URL` (such as `https://api.openai.com/v1`), `AGENT_API_KEY` and, unless it has
//! `gpt-4o`, `AGENT_MODEL`. To export, set `OTEL_EXPORTER_OTLP_ENDPOINT`.

mod client;
mod model;
mod scripted;

use std::{env, error::Error, sync::mpsc};

use serde_json::{Value, json};
use tracing::{Instrument, info_span};
use tracing_llm::{Plan, Prices, agent_span, tool_span};

use model::Model;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    let (sender, records) = mpsc::channel();
    let builder = tracing_llm::builder()
        .service_name("example-agent")
        .on_record(move |record| drop(sender.send(record.clone())));
    let name = env::var("AGENT_MODEL").unwrap_or_else(|_| "gpt-4o".to_owned());
    let (model, telemetry) = match env::var("AGENT_BASE_URL") {
        Ok(base_url) => {
            (Model::new(&base_url, env::var("AGENT_API_KEY").ok(), name)?, builder.init()?)
        }
        Err(_) => {
            println!("The provider is scripted: its counts are made up, and nothing is billed.\n");
            let address = scripted::start().await?.to_string();
            let prices = Prices::default().with_plan(Plan::host(&address).served_by("openai"))?;
            (
                Model::new(&format!("http://{address}/v1"), None, name)?,
                builder.prices(prices).init()?,
            )
        }
    };

    let span = agent_span("planner");
    span.record("gen_ai.conversation.id", "example");
    let outcome = tokio::select! {
        outcome = plan_trip(&model).instrument(span) => outcome,
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
    };

    // Dropping the handle does this too. After Ctrl-C, the call in flight is in the table as well.
    telemetry.shutdown();
    println!("{}", telemetry.reader().summary());
    // With a ledger, `tracing-llm explain` sums these up.
    for record in records.try_iter() {
        if let Some(miss) = &record.cache_miss {
            println!("\n{}: {miss}.\n{}", record.usage_id, miss.cause.remedy());
        }
    }
    outcome
}

async fn plan_trip(model: &Model) -> Result<()> {
    let mut history = vec![
        system_prompt(),
        user("Plan a day in Lisbon in two sentences. Use the research tool first."),
    ];
    let tools = json!([{"type": "function", "function": {
        "name": "research",
        "description": "Answers a question about a place",
        "parameters": {"type": "object", "properties": {"question": {"type": "string"}}},
    }}]);

    let reply = model.reply(json!({"messages": history, "tools": tools})).await?;
    history.push(reply.clone());
    for tool_call in reply["tool_calls"].as_array().into_iter().flatten() {
        let question = tool_call["function"]["arguments"].as_str().unwrap_or_default();
        let notes = research(model, question).instrument(tool_span("research")).await?;
        let notes = condense(model, &notes)
            .instrument(info_span!("condense", usage_id = "condenser"))
            .await?;
        history.push(json!({"role": "tool", "tool_call_id": tool_call["id"], "content": notes}));
    }
    history[0] = system_prompt();
    let plan = model.stream(json!({"messages": history, "tools": tools}), usize::MAX).await?;
    println!("{plan}\n");

    // The stream is dropped before its usage arrives, so this call's cost is unknown, not zero.
    let title = json!({"messages": [user(&format!("Suggest titles for this plan: {plan}"))]});
    model.stream(title, 2).instrument(info_span!("title", usage_id = "titler")).await?;
    Ok(())
}

/// A sub-agent. Its name is the usage id of its calls.
async fn research(model: &Model, question: &str) -> Result<String> {
    model
        .stream(json!({"messages": [user(question)]}), usize::MAX)
        .instrument(agent_span("researcher"))
        .await
}

async fn condense(model: &Model, notes: &str) -> Result<String> {
    let reply =
        model.reply(json!({"messages": [user(&format!("Shorten these notes: {notes}"))]})).await?;
    Ok(reply["content"].as_str().unwrap_or(notes).to_owned())
}

/// The fault: with a clock at its start, no request begins as the last one did.
fn system_prompt() -> Value {
    json!({"role": "system", "content": format!("It is {}. You plan trips.", jiff::Timestamp::now())})
}

fn user(content: &str) -> Value {
    json!({"role": "user", "content": content})
}
