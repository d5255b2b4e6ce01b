//! Meters every LLM request of a reqwest-middleware client.
//!
//! `cargo run --example reqwest_middleware --features reqwest-middleware` needs no key: the provider is scripted.

use eventsource_stream::Eventsource;
use futures::TryStreamExt;
use reqwest_middleware::ClientBuilder;
use serde_json::{Value, json};
use tracing::{Instrument, info_span};
use tracing_llm::reqwest_middleware::MeterMiddleware;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;

    let client = ClientBuilder::new(reqwest::Client::new()).with(MeterMiddleware::new()).build();

    // This is no LLM call, so it is left alone.
    client.get(format!("{}/v1/models", provider.url)).send().await?;

    let messages = json!([{"role": "user", "content": "Hi"}]);
    let response = client
        .post(format!("{}/v1/messages", provider.url))
        .json(&json!({"model": "scripted", "max_tokens": 64, "stream": true, "messages": messages}))
        .send()
        .instrument(info_span!("greet", usage_id = "greeter"))
        .await?;
    let mut events = response.bytes_stream().eventsource();
    while let Some(event) = events.try_next().await? {
        let event: Value = serde_json::from_str(&event.data)?;
        print!("{}", event["delta"]["text"].as_str().unwrap_or_default());
    }
    println!();

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
