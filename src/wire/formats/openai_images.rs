//! OpenAI image generation and editing.

use super::{Output, Rules, close_nothing, cost, counts::add_detail, keep_usage, openai_usage};
use crate::{
    model::Detail,
    wire::{json::Json, tally::Tally},
};

pub(super) const RULES: Rules = Rules { keep: keep_usage, read, close: close_nothing };

fn read<'a>(tally: &mut Tally, event: Json<'a>) -> Output<'a> {
    tally.identify(event.get("id"), event.get("model"));
    if event.get("type").tag().ends_with(b".completed") {
        tally.end();
    }

    let object = event.get("usage");
    let mut usage = openai_usage::read(object, tally.memory.dialect)?;
    // Without a breakdown all output is the image, which costs several times as much as text.
    if !object.any(&["output_tokens_details", "completion_tokens_details"]).exists() {
        let output = usage.output_tokens;
        add_detail(&mut usage, Detail::OutputImage, output);
    }
    cost::read(tally, object);
    tally.snapshot(usage, true);
    Ok(event.filled(&["b64_json"]))
}
