//! OpenAI Responses: a response object, or events that carry one.

use super::{Output, Rules, cost, keep_usage, openai_usage, responses_tools};
use crate::{
    model::{Name, Unreadable},
    wire::{
        draft::{Draft, update_name},
        error,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules =
    Rules { keep, read, close: |draft, _| responses_tools::close(draft) };

fn keep(key: &[u8]) -> Keep {
    match key {
        b"response" | b"output" | b"item" | b"incomplete_details" => Keep::Members,
        b"tools" | b"action" | b"environment" | b"content" => Keep::Members,
        b"tool_usage" | b"prompt_cache_diagnostics" => Keep::Everything,
        _ => keep_usage(key),
    }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    let kind = event.get("type").str_bytes();
    if let Some(kind) = kind.strip_prefix(b"response.") {
        draft.whole_body = false;
        let is_terminal =
            matches!(kind, b"completed" | b"incomplete" | b"failed" | b"cancelled" | b"done");
        if is_terminal {
            draft.end();
        }
        if matches!(kind, b"failed" | b"error") {
            draft.fail(error::PROVIDER_ERROR);
        }
        if event.get("response").exists() {
            read_response(draft, event.get("response"), is_terminal)?;
        }
        if kind == b"output_item.done" {
            let position = event.get("output_index").integer().unwrap_or(0);
            responses_tools::read_item(draft, event.get("item"), position);
        }
        return Ok(match kind {
            b"output_item.added" => event.get("item").first_filled(&["name"]),
            _ => event.first_filled(&["delta", "partial_image_b64"]),
        });
    }
    if kind == b"error" {
        draft.fail_if_reported(event);
    } else if draft.whole_body || event.get("object").str_bytes() == b"response" {
        let is_pending = matches!(event.get("status").str_bytes(), b"queued" | b"in_progress");
        read_response(draft, event, !is_pending)?;
    }
    Ok(Json::default())
}

fn read_response(draft: &mut Draft, response: Json<'_>, is_final: bool) -> Result<(), Unreadable> {
    // Some gateways give each event a new id, and only the last one can be fetched or continued.
    update_name(&mut draft.scan.facts.response_id, response.get("id"));
    update_name(&mut draft.scan.facts.response_model, response.get("model"));
    draft.tier(response.get("service_tier"));
    update_name(&mut draft.scan.status, response.get("status"));
    if !draft.fail_if_reported(response.get("error"))
        && response.get("status").str_bytes() == b"failed"
    {
        draft.fail(error::PROVIDER_ERROR);
    }
    let verdict = response.get("prompt_cache_diagnostics");
    draft.cache_verdict(verdict.get("reason"), verdict.get("cache_missed_tokens"));
    responses_tools::read_offered(draft, response.get("tools"));
    if is_final {
        draft.choice(0, finish_reason(response));
        for (position, item) in (0..).zip(response.get("output").items()) {
            responses_tools::read_item(draft, item, position);
            draft.has_output |= item
                .first_filled(&["arguments"])
                .or(|| item.get("content").first().first_filled(&["text"]))
                .exists();
        }
        responses_tools::read_usage(draft, response.get("tool_usage"))?;
    }

    let object = response.get("usage");
    let usage = openai_usage::read(draft, object)?;
    if usage.has_tokens() && (is_final || !usage.is_blank()) {
        cost::read(draft, object);
        draft.snapshot(usage, is_final);
    }
    Ok(())
}

/// The format has no finish reason of its own, so its status is put in Chat's words.
fn finish_reason(response: Json<'_>) -> Option<Name> {
    let is_call = |item: Json<'_>| {
        matches!(item.get("type").str_bytes(), b"function_call" | b"custom_tool_call")
    };
    let reason = response.get("incomplete_details").get("reason");
    Some(Name::from_static(match response.get("status").str_bytes() {
        b"completed" if response.get("output").items().any(is_call) => "tool_calls",
        b"completed" => "stop",
        b"incomplete" if reason.str_bytes() == b"max_output_tokens" => "length",
        b"incomplete" => return reason.name(),
        b"failed" => "error",
        _ => return None,
    }))
}
