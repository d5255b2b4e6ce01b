//! Bedrock's Converse, and the binary framing of its streams.

use aws_smithy_types::{
    base64,
    event_stream::{Header, HeaderValue, Message},
};
use axum::body::Bytes;
use serde_json::{Value, json};

use super::{Reply, anthropic};

pub(super) const MEDIA_TYPE: &str = "application/vnd.amazon.eventstream";

pub(super) fn converse(reply: &Reply) -> Value {
    json!({
        "output": {"message": {"role": "assistant", "content": [{"text": reply.text}]}},
        "stopReason": "end_turn", "usage": usage(reply), "metrics": {"latencyMs": 1},
    })
}

pub(super) fn converse_frames(reply: &Reply) -> Vec<Bytes> {
    let delta = |text| {
        frame("contentBlockDelta", &json!({"contentBlockIndex": 0, "delta": {"text": text}}))
    };
    let [first, second] = reply.pieces().map(delta);
    vec![
        frame("messageStart", &json!({"role": "assistant"})),
        first,
        second,
        frame("messageStop", &json!({"stopReason": "end_turn"})),
        frame("metadata", &json!({"usage": usage(reply), "metrics": {"latencyMs": 1}})),
    ]
}

/// Of an Anthropic model.
pub(super) fn invoke_frames(reply: &Reply) -> Vec<Bytes> {
    let chunk =
        |event: &Value| frame("chunk", &json!({"bytes": base64::encode(event.to_string())}));
    anthropic::events(reply).iter().map(chunk).collect()
}

fn usage(reply: &Reply) -> Value {
    json!({
        "inputTokens": reply.fresh_input(), "cacheReadInputTokens": reply.cache_read,
        "cacheWriteInputTokens": reply.cache_write, "outputTokens": reply.output,
        "totalTokens": reply.input + reply.output,
    })
}

fn frame(kind: &'static str, payload: &Value) -> Bytes {
    let headers =
        [(":message-type", "event"), (":event-type", kind), (":content-type", "application/json")];
    let headers = headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.into())));
    let message = Message::new_from_parts(headers.into(), payload.to_string());
    let mut bytes = Vec::new();
    aws_smithy_eventstream::frame::write_message_to(&message, &mut bytes).unwrap();
    bytes.into()
}
