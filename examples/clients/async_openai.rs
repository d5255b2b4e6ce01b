//! Meters an async-openai stream that does not ask for its usage.
//!
//! `cargo run --example async_openai --features async-openai` needs no key: the provider is scripted.

use async_openai::{
    Client,
    config::OpenAIConfig,
    types::chat::{ChatCompletionRequestUserMessage, CreateChatCompletionRequestArgs},
};
use futures::TryStreamExt;
use tracing::{Instrument, info_span};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;

    let config =
        OpenAIConfig::new().with_api_base(format!("{}/v1", provider.url)).with_api_key("unused");
    let client = Client::with_config(config)
        .with_http_service(tracing_llm::async_openai::service(reqwest::Client::new()));

    let request = CreateChatCompletionRequestArgs::default()
        .model("scripted")
        .messages([ChatCompletionRequestUserMessage::from("Hi").into()])
        .build()?;
    let span = info_span!("greet", usage_id = "greeter");
    let mut stream = client.chat().create_stream(request).instrument(span).await?;
    while let Some(chunk) = stream.try_next().await? {
        // The chunk with the usage has no choices, but the adapter keeps it back.
        print!("{}", chunk.choices[0].delta.content.as_deref().unwrap_or_default());
    }
    println!();

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
