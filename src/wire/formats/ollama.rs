//! Ollama's own API: one object, or a line for each token and a last one with the counts.

use super::{Output, Rules, close_nothing, keep_usage};
use crate::{
    model::Usage,
    wire::{
        json::{Json, Keep},
        tally::Tally,
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    match key {
        b"message" | b"tool_calls" => Keep::Members,
        _ => keep_usage(key),
    }
}

fn read<'a>(tally: &mut Tally, event: Json<'a>) -> Output<'a> {
    tally.identify(Json::default(), event.get("model"));
    // Embeddings have no `done`.
    if event.get("done").boolean() == Some(false) {
        tally.whole_body = false;
    } else if tally.whole_body || event.get("done").exists() {
        tally.end();
        tally.choice(0, event.get("done_reason").name());
        let usage = Usage {
            input_tokens: event.get("prompt_eval_count").count()?,
            output_tokens: event.get("eval_count").count()?,
            ..Usage::default()
        };
        tally.snapshot(usage, true);
    }
    Ok(event.get("message").or(|| event).filled(&["content", "response", "thinking", "tool_calls"]))
}
