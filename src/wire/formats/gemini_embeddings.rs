//! Embeddings of the Gemini API and Vertex AI.

use super::{
    Output, Rules, close_nothing, cost,
    counts::sum,
    gemini::{self, CountKeys, GENERATE_CONTENT, Keys},
    keep_usage,
};
use crate::wire::{
    draft::Draft,
    json::{Json, Keep},
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

/// The Gemini API spells this list without the plural that Vertex has.
const SINGULAR: Keys = Keys {
    prompt: CountKeys { count: "promptTokenCount", modalities: "promptTokenDetails" },
    ..GENERATE_CONTENT
};

fn keep(key: &[u8]) -> Keep {
    match key {
        b"predictions" | b"embeddings" | b"statistics" => Keep::Members,
        _ => keep_usage(key),
    }
}

fn read<'a>(draft: &mut Draft, body: Json<'a>) -> Output<'a> {
    let metadata = body.get("usageMetadata");
    let keys = if metadata.get(SINGULAR.prompt.modalities).exists() {
        &SINGULAR
    } else {
        &GENERATE_CONTENT
    };
    let mut usage = gemini::usage(metadata, keys)?;
    if usage.input_tokens.is_none() {
        // Vertex's `predict` counts each text on its own.
        for prediction in body.get("predictions").items() {
            let count =
                prediction.get("embeddings").get("statistics").get("token_count").count()?;
            usage.input_tokens = sum([usage.input_tokens, count]);
        }
    }
    cost::read(draft, metadata);
    draft.snapshot(usage, true);
    Ok(Json::default())
}
