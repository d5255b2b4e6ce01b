//! llama.cpp's own `/completion`, and the `timings` that it adds to OpenAI's formats.

use super::{Output, Rules, close_nothing, counts::Exclusive, keep_usage};
use crate::{
    model::{Unreadable, Usage},
    wire::{
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    if key == b"timings" { Keep::Members } else { keep_usage(key) }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    draft.identify(Json::default(), event.get("model"));
    let is_final = event.get("stop").boolean().unwrap_or(draft.whole_body);
    if is_final {
        draft.end();
        draft.choice(0, event.get("stop_type").name());
    }
    // `tokens_cached` is what the slot holds afterwards, not what was reused.
    let timed = timings(event.get("timings"))?;
    let usage = Usage {
        input_tokens: event.get("tokens_evaluated").count()?.or(timed.input_tokens),
        output_tokens: event.get("tokens_predicted").count()?.or(timed.output_tokens),
        ..timed
    };
    draft.snapshot(usage, is_final);
    Ok(event.first_filled(&["content"]))
}

pub(super) fn timings(timings: Json<'_>) -> Result<Usage, Unreadable> {
    // The server writes -1 for what it has not measured.
    let count = |key| match timings.get(key) {
        unmeasured if unmeasured.integer() == Some(-1) => Ok(None),
        value => value.count(),
    };
    let counts = Exclusive {
        input: count("prompt_n")?,
        cache_read: count("cache_n")?,
        cache_write: None,
        output: count("predicted_n")?,
    };
    Ok(counts.usage())
}
