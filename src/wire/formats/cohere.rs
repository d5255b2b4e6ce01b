//! Cohere's chat, embed and rerank. Version 2 tags its events by `type`, version 1 by `event_type`.

use super::{
    Output, Rules, close_nothing, cost,
    counts::{incidental, read_detail},
    keep_usage,
    tool_counts::shows_use,
};
use crate::{
    model::{Detail, Usage},
    wire::{
        draft::Draft,
        error,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    match key {
        b"response" | b"delta" | b"message" | b"content" => Keep::Members,
        b"tool_calls" | b"function" | b"tool_call_delta" => Keep::Members,
        b"meta" => Keep::Everything,
        _ => keep_usage(key),
    }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    let kind = event.any(&["type", "event_type"]).str_bytes();
    draft.whole_body &= kind.is_empty();
    let result = event.any(&["delta", "response"]).or(|| event);
    draft.identify(result.get("response_id").or(|| event.get("id")), Json::default());
    if !matches!(kind, b"" | b"message-end" | b"stream-end") {
        return Ok(output_of(event));
    }

    draft.end();
    let reason = result.get("finish_reason").or(|| event.get("finish_reason"));
    draft.choice(0, reason.name());
    draft.fail_if_reported(result.get("error"));
    match reason.str_bytes() {
        b"ERROR" => draft.fail(error::PROVIDER_ERROR),
        b"TIMEOUT" => draft.fail(error::TIMEOUT),
        _ => {}
    }

    // `tokens` is larger than what is billed, and `cached_tokens` is a share of that, so is unused.
    let object = result.any(&["usage", "meta"]);
    let billed = object.get("billed_units");
    let mut usage = Usage {
        input_tokens: billed.get("input_tokens").count()?,
        output_tokens: billed.get("output_tokens").count()?,
        reasoning_tokens: incidental(object.get("tokens").get("reasoning_tokens")),
        ..Usage::default()
    };
    for (unit, count) in billed.members().filter(|(_, count)| shows_use(*count)) {
        let detail = match unit {
            b"input_tokens" | b"output_tokens" | b"image_tokens" => continue,
            b"images" if billed.get("image_tokens").exists() => continue,
            b"images" => Detail::InputImages,
            b"search_units" => Detail::RerankSearches,
            b"pages" => Detail::Pages,
            _ => {
                usage.details.add(Detail::UnknownFees, incidental(count).unwrap_or(1));
                continue;
            }
        };
        read_detail(&mut usage, detail, count);
    }
    draft.has_output |=
        result.get("message").get("content").first().or(|| result).first_filled(&["text"]).exists();
    if let Some(image @ 1..) = billed.get("image_tokens").count()? {
        usage.input_tokens = Some(usage.input_tokens.unwrap_or(0) + image);
        usage.details.set(Detail::InputImage, image);
    }
    cost::read(draft, object);
    draft.snapshot(usage, true);
    Ok(Json::default())
}

fn output_of(event: Json<'_>) -> Json<'_> {
    let message = event.get("delta").get("message");
    message
        .get("content")
        .first_filled(&["text", "thinking"])
        .or(|| message.first_filled(&["tool_plan"]))
        .or(|| message.get("tool_calls").get("function").first_filled(&["arguments", "name"]))
        .or(|| event.first_filled(&["text", "tool_call_delta"]))
}
