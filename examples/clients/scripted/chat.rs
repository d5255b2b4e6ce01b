//! OpenAI Chat Completions and embeddings.

use serde_json::{Value, json};

use super::{Reply, Twist};

pub(super) fn whole(reply: &Reply) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text});
    if let Some(calls) = tool_calls(reply) {
        message["tool_calls"] = calls;
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(reply)});
    envelope(reply, "chat.completion", json!([choice]), usage(reply, reply.output))
}

/// As OpenAI's, it has usage only on request.
pub(super) fn stream(reply: &Reply, request: &Value) -> Vec<String> {
    let chunk = |choices, usage| {
        format!("data: {}\n\n", envelope(reply, "chat.completion.chunk", choices, usage))
    };
    let running = if reply.twist == Twist::RunningUsage { usage(reply, 7) } else { Value::Null };
    let delta = |delta, reason| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), running.clone())
    };

    let mut chunks = vec![delta(json!({"role": "assistant", "content": ""}), None)];
    chunks.extend(reply.pieces().map(|text| delta(json!({"content": text}), None)));
    chunks.extend(tool_calls(reply).map(|calls| delta(json!({"tool_calls": calls}), None)));
    chunks.push(delta(json!({}), Some(finish_reason(reply))));
    if request["stream_options"]["include_usage"] == true && reply.twist != Twist::NoUsage {
        chunks.push(chunk(json!([]), usage(reply, reply.output)));
    }
    if reply.twist != Twist::NoLastEvent {
        chunks.push("data: [DONE]\n\n".to_owned());
    }
    chunks
}

pub(super) fn embedding(reply: &Reply) -> Value {
    json!({
        "object": "list", "model": "scripted",
        "data": [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}],
        "usage": {"prompt_tokens": reply.input, "total_tokens": reply.input},
    })
}

fn envelope(reply: &Reply, object: &str, choices: Value, usage: Value) -> Value {
    let id = format!("chatcmpl-{}", reply.id);
    json!({"id": id, "object": object, "created": 1, "model": "scripted", "choices": choices, "usage": usage})
}

fn tool_calls(reply: &Reply) -> Option<Value> {
    let (name, arguments) = reply.tool.as_ref()?;
    let function = json!({"name": name, "arguments": arguments});
    Some(
        json!([{"index": 0, "id": format!("call_{}", reply.id), "type": "function", "function": function}]),
    )
}

fn finish_reason(reply: &Reply) -> &'static str {
    if reply.tool.is_some() { "tool_calls" } else { "stop" }
}

fn usage(reply: &Reply, output: u64) -> Value {
    if reply.twist == Twist::NoUsage {
        return Value::Null;
    }
    json!({
        "prompt_tokens": reply.input, "completion_tokens": output, "total_tokens": reply.input + output,
        "prompt_tokens_details": {"cached_tokens": reply.cache_read},
    })
}
