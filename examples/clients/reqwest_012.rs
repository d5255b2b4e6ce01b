//! Meters a whole application that uses reqwest 0.12, by wrapping its one client. No `.send()` changes.
//!
//! `cargo run --example reqwest_012 --features reqwest-middleware-04` needs no key: the provider is scripted.

use std::error::Error;

use reqwest_middleware_04::ClientBuilder;
// This was `use reqwest::Client`.
use reqwest_middleware_04::ClientWithMiddleware as Client;
use serde_json::{Value, json};
use tracing::{Instrument, info_span};
use tracing_llm::reqwest_middleware_04::MeterMiddleware;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;
    let client =
        ClientBuilder::new(reqwest_012::Client::new()).with(MeterMiddleware::new()).build();

    let url = &provider.url;
    println!(
        "{}",
        greet(&client, url).instrument(info_span!("greet", usage_id = "greeter")).await?
    );
    println!(
        "{}",
        check(&client, url).instrument(info_span!("check", usage_id = "checker")).await?
    );
    // Not an LLM call, so it passes unseen.
    client.get(format!("{url}/health")).send().await?;

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}

async fn greet(client: &Client, url: &str) -> Result<Value, Box<dyn Error>> {
    let request = json!({"model": "scripted", "input": "Hi"});
    let response = client.post(format!("{url}/v1/responses")).json(&request).send().await?;
    Ok(response.json::<Value>().await?["output"][0]["content"][0]["text"].take())
}

async fn check(client: &Client, url: &str) -> Result<Value, Box<dyn Error>> {
    let request = json!({"model": "scripted", "messages": [{"role": "user", "content": "Right?"}]});
    let response = client.post(format!("{url}/v1/messages")).json(&request).send().await?;
    Ok(response.json::<Value>().await?["content"][0]["text"].take())
}
