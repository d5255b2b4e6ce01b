//! OpenAI embeddings.

use super::{Output, Rules, close_nothing, cost, keep_usage, openai_usage};
use crate::wire::{draft::Draft, json::Json};

pub(super) const RULES: Rules = Rules { keep: keep_usage, read, close: close_nothing };

fn read<'a>(draft: &mut Draft, body: Json<'a>) -> Output<'a> {
    draft.identify(body.get("id"), body.get("model"));
    let object = body.get("usage");
    let mut usage = openai_usage::read(draft, object)?;
    // Voyage gives only the total, which for an embedding is the input.
    usage.input_tokens = usage.input_tokens.or(object.get("total_tokens").count()?);
    // Mistral writes a completion of 0, but an embedding has none.
    usage.output_tokens = None;
    usage.reasoning_tokens = None;
    cost::read(draft, object);
    draft.snapshot(usage, true);
    Ok(Json::default())
}
