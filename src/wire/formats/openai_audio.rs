//! OpenAI transcription, translation and speech.

use super::{Output, Rules, close_nothing, cost, counts::add_detail, keep_usage, openai_usage};
use crate::{
    model::Detail,
    wire::{
        json::{Json, to_count},
        tally::Tally,
    },
};

pub(super) const RULES: Rules = Rules { keep: keep_usage, read, close: close_nothing };

fn read<'a>(tally: &mut Tally, event: Json<'a>) -> Output<'a> {
    tally.identify(event.get("id"), event.get("model"));
    let kind = event.get("type").tag();
    if kind.ends_with(b".done") {
        tally.end();
    }

    let object = event.get("usage");
    let mut usage = openai_usage::read(object, tally.memory.dialect)?;
    let seconds = object.any(&["seconds", "prompt_audio_seconds"]);
    if seconds.exists() {
        let whole = to_count(seconds.number().map(|seconds| seconds.ceil() as i64))?;
        add_detail(&mut usage, Detail::InputAudioSeconds, Some(whole));
    }
    if kind == b"speech.audio.done" && usage.details.get(Detail::OutputAudio).is_none() {
        let output = usage.output_tokens;
        add_detail(&mut usage, Detail::OutputAudio, output);
    }
    cost::read(tally, object);
    tally.snapshot(usage, true);
    Ok(if kind.ends_with(b".delta") {
        event.filled(&["delta", "audio", "text"])
    } else {
        Json::default()
    })
}
