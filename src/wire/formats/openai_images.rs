//! OpenAI image generation and editing.

use super::{Output, Rules, close_nothing, cost, counts::add_detail, keep_usage, openai_usage};
use crate::{
    model::{Detail, Unreadable, Usage},
    wire::{
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    if key == b"data" { Keep::Members } else { keep_usage(key) }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    draft.identify(event.get("id"), event.get("model"));
    if event.get("type").str_bytes().ends_with(b".completed") {
        draft.end();
    }

    let object = event.get("usage");
    let mut usage = usage(draft, object)?;
    if usage.is_blank() {
        usage = Usage::default();
        usage.details.add(Detail::OutputImages, event.get("data").items().count() as u64);
    }
    cost::read(draft, object);
    draft.snapshot(usage, true);
    Ok(event.first_filled(&["b64_json"]))
}

pub(super) fn usage(draft: &mut Draft, object: Json<'_>) -> Result<Usage, Unreadable> {
    let mut usage = openai_usage::read(draft, object)?;
    // Without a breakdown all output is the image, which costs several times as much as text.
    if !object.any(&["output_tokens_details", "completion_tokens_details"]).exists() {
        let output = usage.output_tokens;
        add_detail(&mut usage, Detail::OutputImage, output);
    }
    Ok(usage)
}
