//! OpenAI transcription, translation and speech.

use super::{Output, Rules, close_nothing, cost, counts::add_detail, keep_usage, openai_usage};
use crate::{
    model::Detail,
    wire::{draft::Draft, json::Json},
};

pub(super) const RULES: Rules = Rules { keep: keep_usage, read, close: close_nothing };

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    draft.identify(event.get("id"), event.get("model"));
    let kind = event.get("type").str_bytes();
    if kind.ends_with(b".done") {
        draft.end();
    }

    let object = event.get("usage");
    let mut usage = openai_usage::read(draft, object)?;
    if !usage.has_tokens() && usage.details.is_empty() {
        // A verbose transcript has the length of its audio.
        add_detail(&mut usage, Detail::InputAudioSeconds, event.get("duration").seconds()?);
    }
    if kind == b"speech.audio.done" && usage.details.get(Detail::OutputAudio).is_none() {
        let output = usage.output_tokens;
        add_detail(&mut usage, Detail::OutputAudio, output);
    }
    if object.get("video_seconds").number() > Some(0.0) {
        usage.details.add(Detail::UnknownFees, 1);
    }
    cost::read(draft, object);
    draft.snapshot(usage, true);
    Ok(if kind.ends_with(b".delta") {
        event.first_filled(&["delta", "audio", "text"])
    } else {
        Json::default()
    })
}
