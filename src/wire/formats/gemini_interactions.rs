//! Gemini Interactions: an interaction object, or events tagged by `event_type`.

use super::{
    Output, Rules, close_nothing, cost,
    gemini::{self, CountKeys, Keys},
    gemini_grounding, keep_usage,
};
use crate::wire::{
    draft::{Draft, update_name},
    error,
    json::{Json, Keep},
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

const KEYS: Keys = Keys {
    prompt: CountKeys { count: "total_input_tokens", modalities: "input_tokens_by_modality" },
    cached: CountKeys { count: "total_cached_tokens", modalities: "cached_tokens_by_modality" },
    tool: CountKeys { count: "total_tool_use_tokens", modalities: "tool_use_tokens_by_modality" },
    answer: CountKeys { count: "total_output_tokens", modalities: "output_tokens_by_modality" },
    thoughts: "total_thought_tokens",
    total: "total_tokens",
};

fn keep(key: &[u8]) -> Keep {
    match key {
        b"interaction" | b"metadata" | b"delta" | b"content" | b"step" => Keep::Members,
        b"total_usage" | b"arguments" => Keep::Everything,
        _ => keep_usage(key),
    }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    let kind = event.get("event_type").str_bytes();
    draft.whole_body &= kind.is_empty();
    let interaction = if kind.is_empty() { event } else { event.get("interaction") };
    draft.identify(
        interaction.get("id").or(|| event.get("interaction_id")),
        interaction.get("model"),
    );
    draft.tier(interaction.get("service_tier"));

    let status = interaction.get("status");
    update_name(&mut draft.scan.status, status);
    if kind == b"error" || status.str_bytes() == b"failed" {
        draft.fail(error::PROVIDER_ERROR);
    }
    let is_final = match kind {
        b"" => !matches!(status.str_bytes(), b"queued" | b"in_progress"),
        b"interaction.completed" | b"interaction.complete" | b"interaction.cancelled" => {
            draft.end();
            true
        }
        _ => false,
    };

    let running =
        || if kind.is_empty() { Json::default() } else { event.get("metadata").get("total_usage") };
    let object = interaction.get("usage").or(|| event.get("usage")).or(running);
    let usage = gemini::usage(object, &KEYS)?;
    gemini_grounding::read_counts(draft, object.get("grounding_tool_count"));
    if is_final || !usage.is_blank() {
        cost::read(draft, object);
        draft.snapshot(usage, is_final);
    }
    let delta = event.get("delta");
    Ok(delta
        .first_filled(&["text", "data", "arguments"])
        .or(|| delta.get("content").first_filled(&["text"]))
        .or(|| event.get("step").first_filled(&["name"])))
}
