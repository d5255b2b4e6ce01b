//! Meters one request of a plain reqwest client.
//!
//! `cargo run --example reqwest --features reqwest` needs no key: the provider is scripted.

use serde_json::{Value, json};
use tracing::{Instrument, info_span};
use tracing_llm::reqwest::RequestBuilderExt;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;

    let response = reqwest::Client::new()
        .post(format!("{}/v1/responses", provider.url))
        .json(&json!({"model": "scripted", "input": "Hi"}))
        .send_metered()
        .instrument(info_span!("greet", usage_id = "greeter"))
        .await?;
    let reply: Value = response.json().await?;
    println!("{}", reply["output"][0]["content"][0]["text"]);

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
