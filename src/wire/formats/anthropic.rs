//! Anthropic Messages.

use super::{
    Output, Rules,
    anthropic_usage::{self, Iterations},
    close_nothing, keep_usage,
};
use crate::{
    model::Unreadable,
    wire::{
        error,
        json::{Json, Keep},
        tally::Tally,
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

pub(super) fn keep(key: &[u8]) -> Keep {
    match key {
        b"message" | b"delta" | b"content_block" => Keep::Members,
        _ => keep_usage(key),
    }
}

pub(super) fn read<'a>(tally: &mut Tally, event: Json<'a>) -> Output<'a> {
    match event.get("type").tag() {
        b"content_block_delta" => {
            return Ok(event.get("delta").filled(&["text", "thinking", "partial_json", "content"]));
        }
        b"content_block_start" => {
            return Ok(event.get("content_block").filled(&["text", "thinking", "name"]));
        }
        b"message_start" => {
            tally.whole_body = false;
            read_message(tally, event.get("message"), false)?;
        }
        b"message_delta" => {
            tally.choice(0, event.get("delta").get("stop_reason").name());
            let usage = event.get("usage");
            tally.memory.had_delta_usage |= usage.get("output_tokens").exists();
            let is_final = tally.memory.had_delta_usage && tally.all_choices_finished();
            anthropic_usage::read(tally, usage, is_final, Iterations::All)?;
        }
        b"message_stop" => {
            tally.end();
            if tally.memory.had_delta_usage {
                tally.settle();
            }
        }
        b"error" => tally.fail(error::PROVIDER_ERROR),
        kind if kind == b"message" || tally.whole_body => read_message(tally, event, true)?,
        _ => {}
    }
    Ok(Json::default())
}

fn read_message(tally: &mut Tally, message: Json<'_>, is_final: bool) -> Result<(), Unreadable> {
    tally.identify(message.get("id"), message.get("model"));
    tally.choice(0, message.get("stop_reason").name());
    anthropic_usage::read(tally, message.get("usage"), is_final, Iterations::All)
}
