//! Why a call cost what it did: cache misses, and the parts of the input.

mod advice;
mod live;
mod recorded;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tracing_llm::{Call, MissCause, Record};

const MESSAGES: &str = "https://api.anthropic.com/v1/messages";

/// Meters a request so many seconds into a day, answered in its format with these input, read and written tokens.
fn exchange(url: &str, request: &Value, seconds: i64, [input, read, written]: [u64; 3]) {
    let model = &request["model"];
    let fresh = input - read - written;
    let response = if url.contains("anthropic.com") {
        let usage = json!({"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 10});
        json!({"type": "message", "model": model, "usage": usage})
    } else if url.contains("bedrock") {
        json!({"usage": {"inputTokens": fresh, "cacheReadInputTokens": read, "cacheWriteInputTokens": written, "outputTokens": 10}})
    } else if url.contains("googleapis") {
        json!({"usageMetadata": {"promptTokenCount": input, "cachedContentTokenCount": read, "candidatesTokenCount": 10}})
    } else if url.contains("/responses") {
        let usage = json!({"input_tokens": input, "input_tokens_details": {"cached_tokens": read}, "output_tokens": 10});
        json!({"object": "response", "status": "completed", "model": model, "usage": usage})
    } else {
        json!({"model": model, "usage": {"prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": read}, "completion_tokens": 10}})
    };
    let time =
        "2026-12-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds);
    let body = request.to_string();
    let call = Call::for_request("POST", url).unwrap().at(time).request_body(body.as_bytes());
    call.start().body(response.to_string().as_bytes());
}

/// An agent's request to Claude, at $3 a million, $3.75 to write and $0.30 to read. It has used `read_file` so often.
fn turn(task: &str, turns: usize) -> Value {
    let tool = |name: &str| json!({"name": name, "description": "Does it. ".repeat(100), "input_schema": {"type": "object"}});
    let mut messages = vec![json!({"role": "user", "content": task})];
    for number in 0..turns {
        let id = format!("{task}-{number}");
        let call =
            json!({"type": "tool_use", "id": id, "name": "read_file", "input": {"path": task}});
        let result =
            json!({"type": "tool_result", "tool_use_id": id, "content": task.repeat(2000)});
        messages.extend([
            json!({"role": "assistant", "content": [call]}),
            json!({"role": "user", "content": [result]}),
        ]);
    }
    json!({
        "model": "claude-sonnet-4-6", "cache_control": {"type": "ephemeral"}, "messages": messages,
        "system": "It is 09:00. ".to_owned() + &"Be brief. ".repeat(600), "tools": [tool("read_file"), tool("deploy")],
    })
}

fn with_clock(mut request: Value, minute: usize) -> Value {
    request["system"] =
        request["system"].as_str().unwrap().replace("09:00", &format!("10:{minute}")).into();
    request
}

fn cause(record: &Record) -> Option<(MissCause, Option<&str>)> {
    record.cache_miss.as_ref().map(|miss| (miss.cause, miss.at.as_deref()))
}
