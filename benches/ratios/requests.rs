//! Reading a request: its settings, its ceiling and its outline, and comparing that with the last one's.

use serde_json::{Value, json};
use tracing_llm::{Call, Format, Usage};
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::{clocks::timed, take_turns};

/// A coding agent's: 20 tools, a system prompt of 10 kB, and as many turns that read source code as fill it.
fn request(bytes: usize) -> Value {
    // Of a fixed length, so that an edit of that file does not change the number of turns.
    let source = &include_str!("main.rs")[..2100];

    let schema = json!({"type": "object", "properties": {"path": {"type": "string", "description": "Where it is"}}});
    let tool = |number| json!({"name": format!("tool_{number}"), "description": "Reads a file. ".repeat(30), "input_schema": schema});
    let mut messages = vec![json!({"role": "user", "content": "Mend the build."})];
    for turn in 0..(bytes - 22_000) / (source.len() + 400) {
        let id = format!("toolu_{turn:024}");
        let call = json!({"type": "tool_use", "id": id, "name": "tool_1", "input": {"path": "src/main.rs"}});
        messages.push(json!({"role": "assistant", "content": [{"type": "text", "text": "Let me look."}, call]}));
        messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": source}]}));
    }
    let system = format!("Today is 2027-01-02. {}", "You are a careful engineer.\n".repeat(360));
    let tools: Vec<_> = (0..20).map(tool).collect();
    json!({"model": "claude-sonnet-4-6", "cache_control": {"type": "ephemeral"}, "system": system, "tools": tools, "messages": messages})
}

pub fn beside_serialising() {
    let (layer, _telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    let _default = tracing::subscriber::set_default(registry().with(layer));
    for (bytes, rounds) in [(100_000, 2000), (1_000_000, 200), (10_000_000, 20)] {
        let request = request(bytes);
        let body = serde_json::to_vec(&request).unwrap();
        let tokens = body.len() as u64 / 4;
        let usage = || Usage {
            cache_read_tokens: Some(tokens),
            cache_write_tokens: Some(0),
            ..Usage::new(tokens, 10)
        };
        let call = |body: &[u8]| {
            let builder =
                Call::builder(Format::Anthropic).provider("anthropic").model("claude-sonnet-4-6");
            builder.request_body(body).start().usage(usage());
        };
        take_turns(
            &format!("A request of {} kB", body.len() / 1000),
            rounds,
            1,
            [
                ("`serde_json` serialises it", &mut || timed(|| serde_json::to_vec(&request))),
                ("a whole call with that request", &mut || timed(|| call(&body))),
                ("the same call with none", &mut || timed(|| call(b""))),
            ],
        );
    }
}
