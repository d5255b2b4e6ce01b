mod dialects;
mod privacy;
mod size;

use serde_json::{Value, json};

use super::*;

const INPUT: &str = "gen_ai.input.messages";
const OUTPUT: &str = "gen_ai.output.messages";

/// Finishes a capture as an object of attributes, each checked to be JSON within its cap.
fn attributes(capture: Capture, max_bytes: usize) -> Value {
    let parse = |(key, json): (&str, String)| {
        assert!(json.len() <= max_bytes, "{key} has {} bytes", json.len());
        (key.to_owned(), serde_json::from_str::<Value>(&json).unwrap())
    };
    capture.finish().into_iter().map(parse).collect()
}

fn captured(policy: Content, api: Api, request: &Value, response: &str) -> Value {
    let max_bytes = policy.max_bytes;
    let mut capture = Capture::new(policy, api);
    capture.request(request.to_string().as_bytes());
    capture.feed(response.as_bytes());
    attributes(capture, max_bytes)
}

fn sse(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!(": ping\nevent: e\ndata: {event}\n\n")).collect()
}

fn chat_delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

/// A chat stream that spells `text` out a character at a time.
fn spelled(text: &str) -> String {
    sse(text.chars().map(|character| chat_delta(json!({"content": character}))))
}

fn asking(text: &str) -> Value {
    json!({"messages": [{"role": "user", "content": text}]})
}

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "parts": [{"type": "text", "content": text}]})
}
