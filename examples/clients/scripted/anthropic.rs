//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Reply, Twist};

pub(super) fn whole(reply: &Reply) -> Value {
    let mut content = vec![json!({"type": "text", "text": reply.text})];
    content.extend(reply.tool.iter().map(|(name, arguments)| {
        tool_use(reply, name, serde_json::from_str(arguments).unwrap_or_else(|_| json!({})))
    }));
    message(reply, &content, Some(stop_reason(reply)), reply.output)
}

pub(super) fn events(reply: &Reply) -> Vec<Value> {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stop = |index| json!({"type": "content_block_stop", "index": index});

    let mut events = vec![
        json!({"type": "message_start", "message": message(reply, &[], None, 1)}),
        start(0, json!({"type": "text", "text": ""})),
    ];
    events.extend(reply.pieces().map(|text| delta(0, json!({"type": "text_delta", "text": text}))));
    events.push(stop(0));
    if let Some((name, arguments)) = &reply.tool {
        let input = json!({"type": "input_json_delta", "partial_json": arguments});
        events.extend([start(1, tool_use(reply, name, json!({}))), delta(1, input), stop(1)]);
    }
    let usage = match reply.twist {
        Twist::NoUsage => Value::Null,
        Twist::RepeatedInput => {
            json!({"input_tokens": reply.fresh_input(), "output_tokens": reply.output})
        }
        _ => json!({"output_tokens": reply.output}),
    };
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason(reply)}, "usage": usage}));
    if reply.twist != Twist::NoLastEvent {
        events.push(json!({"type": "message_stop"}));
    }
    events
}

fn message(reply: &Reply, content: &[Value], stop_reason: Option<&str>, output: u64) -> Value {
    let usage = json!({
        "input_tokens": reply.fresh_input(), "cache_read_input_tokens": reply.cache_read,
        "cache_creation_input_tokens": reply.cache_write, "output_tokens": output,
    });
    json!({
        "id": format!("msg_{}", reply.id), "type": "message", "role": "assistant", "model": "scripted",
        "content": content, "stop_reason": stop_reason,
        "usage": (reply.twist != Twist::NoUsage).then_some(usage),
    })
}

fn tool_use(reply: &Reply, name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": format!("toolu_{}", reply.id), "name": name, "input": input})
}

fn stop_reason(reply: &Reply) -> &'static str {
    if reply.tool.is_some() { "tool_use" } else { "end_turn" }
}
