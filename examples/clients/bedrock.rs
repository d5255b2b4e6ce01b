//! Meters a ConverseStream call of the AWS SDK.
//!
//! `cargo run --example bedrock --features bedrock` needs no key: the provider is scripted.

use aws_sdk_bedrockruntime::{
    Client, Config,
    config::{BehaviorVersion, Credentials, Region},
    types::{ContentBlock, ConversationRole, Message},
};
use tracing::{Instrument, info_span};
use tracing_llm::bedrock::MeterInterceptor;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;

    let config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("unused", "unused", None, None, "example"))
        .endpoint_url(&provider.url)
        .interceptor(MeterInterceptor::new());
    let client = Client::from_conf(config.build());

    let message =
        Message::builder().role(ConversationRole::User).content(ContentBlock::Text("Hi".into()));
    let request =
        client.converse_stream().model_id("example.scripted-v1").messages(message.build()?);
    let mut response = request.send().instrument(info_span!("greet", usage_id = "greeter")).await?;
    while let Some(event) = response.stream.recv().await? {
        let delta = event.as_content_block_delta().ok().and_then(|event| event.delta());
        print!("{}", delta.and_then(|delta| delta.as_text().ok()).map_or("", String::as_str));
    }
    println!();

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
