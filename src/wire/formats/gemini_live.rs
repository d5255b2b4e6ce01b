//! One turn of Gemini Live, on the Gemini API or Vertex AI.

use super::{
    Output, Rules,
    counts::{add_detail, sum},
    gemini::{self, CountKeys, GENERATE_CONTENT, Keys},
    gemini_grounding, keep_usage,
};
use crate::{
    model::{Detail, Usage},
    wire::{
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close };

/// Thoughts are in neither the answer nor the total here, so they are added afterwards.
const OF_VERTEX: Keys = Keys { thoughts: "", ..GENERATE_CONTENT };
const OF_GEMINI_API: Keys = Keys {
    answer: CountKeys { count: "responseTokenCount", modalities: "responseTokensDetails" },
    ..OF_VERTEX
};

fn keep(key: &[u8]) -> Keep {
    match key {
        b"serverContent" => Keep::Members,
        _ => gemini_grounding::keep(key).unwrap_or_else(|| keep_usage(key)),
    }
}

fn close(draft: &mut Draft, _: crate::wire::End) {
    gemini_grounding::close(draft);
}

fn read<'a>(draft: &mut Draft, message: Json<'a>) -> Output<'a> {
    let content = message.get("serverContent");
    let metadata = message.get("usageMetadata");
    gemini_grounding::read_metadata(draft, content.get("groundingMetadata"));
    if content.get("turnComplete").boolean() == Some(true) {
        draft.end();
        draft.settle();
    }
    draft.tier(metadata.get("serviceTier"));
    gemini::read_traffic_type(draft, metadata.get("trafficType"));
    let keys =
        if metadata.get(OF_VERTEX.answer.count).exists() { &OF_VERTEX } else { &OF_GEMINI_API };
    let mut usage = gemini::usage(metadata, keys)?;
    note_unlisted(&mut usage);
    let thoughts = metadata.get(GENERATE_CONTENT.thoughts).count()?;
    let dropped = usage.details.take(Detail::DroppedOutput);
    add_detail(&mut usage, Detail::DroppedOutput, dropped.checked_sub(thoughts.unwrap_or(0)));
    usage.output_tokens = sum([usage.output_tokens, thoughts]);
    usage.reasoning_tokens = thoughts;
    draft.snapshot(usage, draft.ended);
    Ok(Json::default())
}

/// The lists of modalities can fall short of the counts, and audio costs several times what text does.
fn note_unlisted(usage: &mut Usage) {
    use Detail::*;

    for (unlisted, total, modalities) in [
        (UnlistedInput, usage.input_tokens, [InputText, InputImage, InputVideo, InputAudio]),
        (UnlistedOutput, usage.output_tokens, [OutputText, OutputImage, OutputVideo, OutputAudio]),
    ] {
        let listed = sum(modalities.map(|modality| usage.details.get(modality))).unwrap_or(0);
        add_detail(usage, unlisted, total.and_then(|total| total.checked_sub(listed)));
    }
}
