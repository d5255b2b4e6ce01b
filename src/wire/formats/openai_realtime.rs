//! One response of OpenAI's Realtime API, which Azure and xAI serve too.

use super::{Output, Rules, close_nothing, cost, counts::add_detail, keep_usage, openai_usage};
use crate::{
    model::Detail,
    wire::{
        draft::{Draft, update_name},
        error,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    match key {
        b"response" | b"status_details" => Keep::Members,
        _ => keep_usage(key),
    }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    let response = event.get("response");
    draft.identify(response.get("id"), response.get("model"));
    if event.get("type").str_bytes() != b"response.done" {
        return Ok(event.first_filled(&["delta"]));
    }
    draft.end();
    // One that is interrupted at once uses nothing, and xAI counts no input after a tool's result.
    draft.may_be_canned = true;
    update_name(&mut draft.scan.status, response.get("status"));
    if !draft.fail_if_reported(response.get("status_details").get("error"))
        && response.get("status").str_bytes() == b"failed"
    {
        draft.fail(error::PROVIDER_ERROR);
    }
    // xAI has it beside the response.
    let object = response.first_filled(&["usage"]).or(|| event.get("usage"));
    let mut usage = openai_usage::read(draft, object)?;
    add_detail(
        &mut usage,
        Detail::InputAudioSeconds,
        object.get("billable_audio_seconds").seconds()?,
    );
    cost::read(draft, object);
    draft.snapshot(usage, true);
    Ok(Json::default())
}
