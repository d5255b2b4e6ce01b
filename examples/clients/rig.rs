//! Meters two rig agents, each under its own name.
//!
//! `cargo run --example rig --features rig` needs no key: the provider is scripted.

use rig_agent::AgentBuilder;
use rig_core::providers::openai::OpenAIConfig;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;

    let openai = OpenAIConfig::new("unused")
        .with_base_url(format!("{}/v1", provider.url))
        .connect(tracing_llm::rig::meter(rig_reqwest::shared()));

    for name in ["planner", "writer"] {
        let agent = AgentBuilder::new(openai.responses("scripted")).name(name).build();
        println!("{name}: {}", agent.prompt("Hi").await?.output());
    }

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
