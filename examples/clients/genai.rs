//! Meters a genai stream.
//!
//! `cargo run --example genai --features genai` needs no key: the provider is scripted.

use genai::{
    Client, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatRequest, printer::print_chat_stream},
    resolver::{AuthData, Endpoint},
};
use tracing::{Instrument, info_span};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;

    let client = tracing_llm::genai::meter(Client::new()?);

    let model = ServiceTarget {
        endpoint: Endpoint::from_owned(format!("{}/v1/", provider.url)),
        auth: AuthData::from_single("unused"),
        model: ModelIden::new(AdapterKind::OpenAI, "scripted"),
    };
    let response = client
        .exec_chat_stream(model, ChatRequest::from_user("Hi"), None)
        .instrument(info_span!("greet", usage_id = "greeter"))
        .await?;
    print_chat_stream(response, None).await?;

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
