//! OpenAI image generation and editing.

use super::{Output, Rules, close_nothing, cost, counts::add_detail, keep_usage, openai_usage};
use crate::{
    model::Detail,
    wire::{draft::Draft, json::Json},
};

pub(super) const RULES: Rules = Rules { keep: keep_usage, read, close: close_nothing };

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    draft.identify(event.get("id"), event.get("model"));
    if event.get("type").tag().ends_with(b".completed") {
        draft.end();
    }

    let object = event.get("usage");
    let mut usage = openai_usage::read(object, draft.memory.dialect)?;
    // Without a breakdown all output is the image, which costs several times as much as text.
    if !object.any(&["output_tokens_details", "completion_tokens_details"]).exists() {
        let output = usage.output_tokens;
        add_detail(&mut usage, Detail::OutputImage, output);
    }
    cost::read(draft, object);
    draft.snapshot(usage, true);
    Ok(event.filled(&["b64_json"]))
}
