//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Reply, Twist};

pub(super) fn whole(reply: &Reply) -> Value {
    let usage = json!({
        "input_tokens": reply.input, "input_tokens_details": {"cached_tokens": reply.cache_read},
        "output_tokens": reply.output, "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.input + reply.output,
    });
    let output: Vec<_> = [message(reply)].into_iter().chain(function_call(reply)).collect();
    response(reply, "completed", &output, (reply.twist != Twist::NoUsage).then_some(usage))
}

pub(super) fn events(reply: &Reply) -> Vec<Value> {
    let mut begun = message(reply);
    (begun["content"], begun["status"]) = (json!([]), json!("in_progress"));
    let item = |stage, index, item| json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item});

    let mut events = vec![
        json!({"type": "response.created", "response": response(reply, "in_progress", &[], None)}),
        item("added", 0, begun.clone()),
    ];
    events.extend(reply.pieces().map(|text| {
        json!({
            "type": "response.output_text.delta", "item_id": begun["id"], "output_index": 0,
            "content_index": 0, "delta": text, "logprobs": [],
        })
    }));
    events.push(item("done", 0, message(reply)));
    if let Some(call) = function_call(reply) {
        events.extend([item("added", 1, call.clone()), item("done", 1, call)]);
    }
    events.push(json!({"type": "response.completed", "response": whole(reply)}));
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    events
}

fn response(reply: &Reply, status: &str, output: &[Value], usage: Option<Value>) -> Value {
    json!({
        "id": format!("resp_{}", reply.id), "object": "response", "created_at": 1, "model": "scripted",
        "status": status, "output": output, "usage": usage,
    })
}

fn message(reply: &Reply) -> Value {
    json!({
        "type": "message", "id": format!("msg_{}", reply.id), "role": "assistant", "status": "completed",
        "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
    })
}

fn function_call(reply: &Reply) -> Option<Value> {
    let (name, arguments) = reply.tool.as_ref()?;
    Some(json!({
        "type": "function_call", "id": format!("fc_{}", reply.id), "call_id": format!("call_{}", reply.id),
        "name": name, "arguments": arguments, "status": "completed",
    }))
}
