//! Anthropic Messages.

use super::{
    Output, Rules,
    anthropic_usage::{self, Iterations},
    close_nothing, keep_usage,
};
use crate::{
    model::Unreadable,
    wire::{
        draft::Draft,
        error,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

pub(super) fn keep(key: &[u8]) -> Keep {
    match key {
        b"message" | b"delta" | b"content_block" => Keep::Members,
        _ => keep_usage(key),
    }
}

pub(super) fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    match event.get("type").tag() {
        b"content_block_delta" => {
            return Ok(event.get("delta").filled(&["text", "thinking", "partial_json", "content"]));
        }
        b"content_block_start" => {
            return Ok(event.get("content_block").filled(&["text", "thinking", "name"]));
        }
        b"message_start" => {
            draft.whole_body = false;
            read_message(draft, event.get("message"), false)?;
        }
        b"message_delta" => {
            draft.choice(0, event.get("delta").get("stop_reason").name());
            let usage = event.get("usage");
            draft.memory.had_delta_usage |= usage.get("output_tokens").exists();
            let is_final = draft.memory.had_delta_usage && draft.all_choices_finished();
            anthropic_usage::read(draft, usage, is_final, Iterations::All)?;
        }
        b"message_stop" => {
            draft.end();
            if draft.memory.had_delta_usage {
                draft.settle();
            }
        }
        b"error" => draft.fail(error::PROVIDER_ERROR),
        kind if kind == b"message" || draft.whole_body => read_message(draft, event, true)?,
        _ => {}
    }
    Ok(Json::default())
}

fn read_message(draft: &mut Draft, message: Json<'_>, is_final: bool) -> Result<(), Unreadable> {
    draft.identify(message.get("id"), message.get("model"));
    draft.choice(0, message.get("stop_reason").name());
    anthropic_usage::read(draft, message.get("usage"), is_final, Iterations::All)
}
