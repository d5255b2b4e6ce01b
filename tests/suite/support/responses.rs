//! Responses of our own making, and calls that are answered with them.

use serde_json::{Value, json};
use tracing_llm::Call;

pub const CHAT_URL: &str = "https://api.openai.com/v1/chat/completions";

/// A response id that is long enough to be an identity.
pub fn long_id(number: usize) -> String {
    format!("resp_{number:024}")
}

pub fn chat(id: &str, input: u64, output: u64) -> Value {
    json!({
        "id": id, "object": "chat.completion", "model": "gpt-4o-2024-08-06",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output},
    })
}

/// The events of an Anthropic stream of 10 + 1,000 + 200 input tokens and 50 output tokens.
pub fn anthropic_events(id: &str) -> Vec<Value> {
    let usage = json!({
        "input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200, "output_tokens": 1,
    });
    let text = |text| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}});
    vec![
        json!({"type": "message_start", "message": {"id": id, "model": "claude-sonnet-4-5", "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        text("Hel"),
        text("lo"),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}}),
        json!({"type": "message_stop"}),
    ]
}

/// One server-sent event.
pub fn sse(event: &Value) -> String {
    format!("data: {event}\n\n")
}

/// Opens a call to `url`. Nothing is sent.
pub fn post(url: &str) -> Call {
    Call::for_request("POST", url).unwrap().start()
}

/// Makes a whole call to OpenAI's chat. Nothing is sent.
pub fn call_chat(id: &str, input: u64, output: u64) {
    post(CHAT_URL).body(chat(id, input, output).to_string().as_bytes());
}

pub const RESPONSES_URL: &str = "https://api.openai.com/v1/responses";

/// A background response: completed with this input and output, or still queued.
pub fn response(id: &str, usage: Option<(u64, u64)>) -> Vec<u8> {
    let status = if usage.is_some() { "completed" } else { "queued" };
    let usage =
        usage.map(|(input, output)| json!({"input_tokens": input, "output_tokens": output}));
    let model = "gpt-4o-2024-08-06";
    json!({"id": id, "object": "response", "status": status, "model": model, "output": [], "usage": usage}).to_string().into()
}

/// Fetches a background response. Nothing is sent.
pub fn fetch(id: &str, usage: Option<(u64, u64)>) {
    Call::for_request("GET", &format!("{RESPONSES_URL}/{id}"))
        .unwrap()
        .start()
        .body(&response(id, usage));
}
