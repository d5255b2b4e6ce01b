//! A voice session over a WebSocket, under a budget, against a scripted server on this machine.
//!
//! ```sh
//! cargo run --example realtime --features tokio-tungstenite
//! ```

use std::error::Error;

use futures::{SinkExt, StreamExt};
use serde_json::json;
use tokio::net::TcpListener;
use tracing::info_span;
use tracing_llm::{Budget, Socket, Usd};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let telemetry = tracing_llm::builder().enforce(Budget::cost(Usd::from_cents(5))).init()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/v1/realtime?model=gpt-realtime", listener.local_addr()?);
    tokio::spawn(serve(listener));

    let (stream, _) = tokio_tungstenite::connect_async(&url).await?;
    // With OpenAI's own URL, the provider needs no naming.
    let socket =
        info_span!("call", usage_id = "voice").in_scope(|| Socket::new(&url).provider("openai"));
    let mut stream = tracing_llm::tokio_tungstenite::meter(stream, socket);

    let ask = r#"{"type": "response.create"}"#;
    let refusal = loop {
        if let Err(refusal) = stream.gate().admit(ask).await {
            break refusal;
        }
        stream.send(ask.into()).await?;
        while !stream
            .next()
            .await
            .ok_or("the server hung up")??
            .to_text()?
            .contains("response.done")
        {}
    };
    drop(stream);
    println!("{refusal}\n\n{}", telemetry.reader().summary());
    Ok(())
}

/// Answers each request with some audio. The input grows, as the whole conversation is read again.
async fn serve(listener: TcpListener) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut stream = tokio_tungstenite::accept_async(listener.accept().await?.0).await?;
    for turn in 1.. {
        stream.next().await.ok_or("the client hung up")??;
        let id = format!("resp_{turn}");
        let usage = json!({"input_tokens": 400 * turn, "output_tokens": 250, "output_token_details": {"audio_tokens": 200}});
        for event in [
            json!({"type": "response.created", "response": {"id": id}}),
            json!({"type": "response.output_audio.delta", "response_id": id, "delta": "AAAA"}),
            json!({"type": "response.done", "response": {"id": id, "status": "completed", "usage": usage}}),
        ] {
            stream.send(event.to_string().into()).await?;
        }
    }
    Ok(())
}
