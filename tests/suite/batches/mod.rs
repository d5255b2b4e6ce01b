//! Batches: created, polled, downloaded and imported.

mod import;
mod live;
mod samples;

use serde_json::{Value, json};
use tracing_llm::Call;

use crate::support::responses::chat;

pub const OPENAI: &str = "https://api.openai.com/v1";
pub const ANTHROPIC: &str = "https://api.anthropic.com/v1/messages/batches";

/// 2026-11-20T10:00:00Z.
pub const RAN_AT: i64 = 1_795_168_800;

/// Of one [`openai_line`]: 1,000 tokens at $2.50 a million and 100 at $10, halved.
pub const LINE_USD: f64 = 0.00175;

pub fn request(method: &str, url: &str, response: impl ToString) {
    Call::for_request(method, url).unwrap().start().body(response.to_string().as_bytes());
}

pub fn openai_batch(status: &str, completed: u64) -> Value {
    let file = (completed > 0).then_some("file-Out");
    json!({
        "id": "batch_1", "object": "batch", "status": status, "input_file_id": "file-In", "output_file_id": file,
        "request_counts": {"total": completed, "completed": completed, "failed": 0},
        "usage": {"input_tokens": completed * 1000, "output_tokens": completed * 100},
    })
}

pub fn openai_line(number: usize) -> String {
    let mut body = chat(&format!("chatcmpl-{number:024}"), 1000, 100);
    (body["created"], body["service_tier"]) = (RAN_AT.into(), "default".into());
    let response = json!({"status_code": 200, "request_id": "r", "body": body});
    format!(
        "{}\n",
        json!({"id": format!("batch_req_{number:024}"), "custom_id": "same", "response": response, "error": null})
    )
}

pub fn openai_lines(count: usize) -> String {
    (0..count).map(openai_line).collect()
}

/// 1,000 tokens at $1 a million and 100 at $5, halved, are $0.00075.
fn anthropic_line(number: usize) -> String {
    let usage = json!({"input_tokens": 1000, "output_tokens": 100, "service_tier": "batch"});
    let message = json!({"id": format!("msg_{number:024}"), "type": "message", "model": "claude-haiku-4-5", "usage": usage});
    format!("{}\n", json!({"custom_id": "a", "result": {"type": "succeeded", "message": message}}))
}

/// 1,000 tokens at $0.30 a million and 100 at $2.50, halved, are $0.000275.
pub fn gemini_response(number: usize) -> Value {
    json!({
        "candidates": [{"content": {"parts": [{"text": "4"}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100},
        "modelVersion": "gemini-2.5-flash", "responseId": format!("{number:022}"),
    })
}

fn bedrock_line(record: &str) -> String {
    let output = json!({"output": {"message": {"content": [{"text": "4"}]}}, "stopReason": "end_turn", "usage": {"inputTokens": 1000, "outputTokens": 100}});
    format!(
        "{}\n",
        json!({"recordId": record, "modelInput": {"messages": []}, "modelOutput": output})
    )
}
