//! Anthropic Messages.

use super::{
    Output, Rules,
    anthropic_usage::{self, Iterations},
    close_nothing, keep_usage,
};
use crate::{
    model::{Detail, Name, Unreadable},
    wire::{
        draft::{Draft, update_name},
        error,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

pub(super) fn keep(key: &[u8]) -> Keep {
    match key {
        b"message" | b"delta" | b"content_block" | b"content" => Keep::Members,
        b"container" | b"stop_details" | b"from" | b"to" | b"trigger" => Keep::Members,
        b"diagnostics" => Keep::Everything,
        _ => keep_usage(key),
    }
}

pub(super) fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    match event.get("type").str_bytes() {
        b"content_block_delta" => {
            return Ok(event.get("delta").first_filled(&[
                "text",
                "thinking",
                "partial_json",
                "content",
            ]));
        }
        b"content_block_start" => {
            let position = event.get("index").integer().unwrap_or(0);
            return Ok(read_block(draft, event.get("content_block"), position));
        }
        b"message_start" => {
            draft.whole_body = false;
            read_message(draft, event.get("message"), false)?;
        }
        b"message_delta" => {
            read_ending(draft, event.get("delta"));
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
    for (position, block) in (0..).zip(message.get("content").items()) {
        draft.has_output |= read_block(draft, block, position).exists();
    }
    read_ending(draft, message);
    let verdict = message.get("diagnostics").get("cache_miss_reason");
    draft.cache_verdict(verdict.get("type"), verdict.get("cache_missed_input_tokens"));
    anthropic_usage::read(draft, message.get("usage"), is_final, Iterations::All)
}

/// Gives the block's output.
fn read_block<'a>(draft: &mut Draft, block: Json<'a>, position: i64) -> Json<'a> {
    let kind = block.get("type").str_bytes();
    if kind == b"fallback" {
        let category = refusal_category(block.get("trigger"));
        draft.memory.anthropic.note_declined(block.get("from").get("model").name(), category);
        update_name(&mut draft.scan.facts.response_model, block.get("to").get("model"));
    } else if kind.ends_with(b"_tool_result") && kind != b"advisor_tool_result" {
        draft.fees().once(Detail::FurtherPasses, position);
        if kind.ends_with(b"code_execution_tool_result") {
            draft.fees().at_least(Detail::Containers, 1);
        }
    }
    block.first_filled(&["text", "thinking", "name"])
}

/// Reads what a message and its last delta both have.
fn read_ending(draft: &mut Draft, ending: Json<'_>) {
    draft.choice(0, ending.get("stop_reason").name());
    if ending.get("stop_reason").str_bytes() == b"refusal" {
        draft.memory.anthropic.refusal = Some(refusal_category(ending.get("stop_details")));
    }
    if ending.get("container").get("id").exists() {
        draft.fees().at_least(Detail::Containers, 1);
    }
}

fn refusal_category(details: Json<'_>) -> Name {
    details.get("category").name().unwrap_or(Name::from_static("none"))
}
