//! A provider that answers the agent's requests from a script, in order.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use axum::{
    Json, Router,
    http::StatusCode,
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::post,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const MODEL: &str = "gpt-4o-2024-08-06";

pub async fn start() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let router = Router::new().route("/v1/chat/completions", post(answer));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(address)
}

async fn answer(Json(_request): Json<Value>) -> Response {
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);

    let research =
        json!({"name": "research", "arguments": r#"{"question": "What is best in Lisbon?"}"#});
    match REQUESTS.fetch_add(1, Ordering::Relaxed) {
        0 => (StatusCode::TOO_MANY_REQUESTS, Json(json!({"error": {"message": "Slow down"}})))
            .into_response(),
        1 => whole(
            json!({"tool_calls": [{"id": "call_1", "type": "function", "function": research}]}),
            usage(2400, 0, 40),
        ),
        2 => streamed(
            "Alfama, tram 28, the castle, and custard tarts in Belém.",
            usage(5200, 0, 900),
        ),
        3 => whole(json!({"content": "Alfama, tram 28, Belém."}), usage(950, 0, 60)),
        4 => streamed(
            "Ride tram 28 up to Alfama in the morning. End the day in Belém.",
            usage(2600, 0, 180),
        ),
        _ => streamed("Trams and Tarts, or Seven Hills by Sunset", usage(220, 0, 30)),
    }
}

fn usage(input: u64, cached: u64, output: u64) -> Value {
    json!({"prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": cached}, "completion_tokens": output})
}

fn whole(mut message: Value, usage: Value) -> Response {
    message["role"] = "assistant".into();
    Json(json!({"model": MODEL, "choices": [{"message": message}], "usage": usage})).into_response()
}

fn streamed(text: &'static str, usage: Value) -> Response {
    let words = text
        .split_inclusive(' ')
        .map(|word| json!({"model": MODEL, "choices": [{"delta": {"content": word}}]}));
    let chunks = words.chain([json!({"model": MODEL, "choices": [], "usage": usage})]);
    let events = stream::iter(chunks.map(|chunk| chunk.to_string()).chain(["[DONE]".to_owned()]));
    let slowly = |data| async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok::<_, Infallible>(Event::default().data(data))
    };
    Sse::new(events.then(slowly)).into_response()
}
