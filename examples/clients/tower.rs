//! Meters a hyper client with the tower layer.
//!
//! `cargo run --example tower --features tower` needs no key: the provider is scripted.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};
use tower::{ServiceBuilder, ServiceExt};
use tracing::{Instrument, info_span};
use tracing_llm::tower::MeterLayer;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = scripted::Provider::for_example();
    let telemetry = tracing_llm::builder().prices(scripted::prices()).init()?;

    let client = Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
    let client = ServiceBuilder::new().layer(MeterLayer::new()).service(client);

    let body = json!({"model": "scripted", "messages": [{"role": "user", "content": "Hi"}]});
    let request = http::Request::post(format!("{}/v1/chat/completions", provider.url))
        .body(body.to_string().into())?;
    let response =
        client.oneshot(request).instrument(info_span!("greet", usage_id = "greeter")).await?;
    let reply: Value = serde_json::from_slice(&response.into_body().collect().await?.to_bytes())?;
    println!("{}", reply["choices"][0]["message"]["content"]);

    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
