//! Ollama's own API: one object, or a line for each token and a last one with the counts.

use super::{Output, Rules, close_nothing, counts::finer, keep_usage};
use crate::{
    model::{Name, Usage},
    wire::{
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    match key {
        b"message" | b"tool_calls" => Keep::Members,
        _ => keep_usage(key),
    }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    draft.identify(Json::default(), event.get("model"));
    // A local name can stand for a model that runs in Ollama's cloud, and is billed there.
    if let Some(remote) = event.get("remote_model").name()
        && let Some(model) = &mut draft.scan.facts.response_model
        && !model.ends_with("cloud")
    {
        *model = Name::format(format_args!("{remote}:cloud"));
    }
    // Embeddings have no `done`.
    if event.get("done").boolean() == Some(false) {
        draft.whole_body = false;
    } else if draft.whole_body || event.get("done").exists() {
        draft.end();
        draft.choice(0, event.get("done_reason").name());
        let mut usage = Usage {
            input_tokens: event.get("prompt_eval_count").count()?,
            output_tokens: event.get("eval_count").count()?,
            ..Usage::default()
        };
        usage.cache_read_tokens = finer(&mut usage, event.get("prompt_eval_cached_count"));
        draft.snapshot(usage, true);
    }
    Ok(event.get("message").or(|| event).first_filled(&[
        "content",
        "response",
        "thinking",
        "tool_calls",
    ]))
}
