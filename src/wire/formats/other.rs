//! Billed endpoints with no format of their own: rerank, OCR, video, and those not yet known.

use super::{Output, Rules, close_nothing, cost, keep_usage, openai_usage};
use crate::{
    model::Detail,
    wire::{
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    match key {
        b"usage_info" | b"outputs" | b"predictions" | b"agent" => Keep::Members,
        _ => keep_usage(key),
    }
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    // A conversation of Mistral's names the model in each of its answers.
    let in_outputs = || {
        event.get("outputs").items().map(|entry| entry.get("model")).find(|model| model.exists())
    };
    let model = event.get("model").or(|| event.get("agent").get("model"));
    draft.identify(event.get("id"), model.or(|| in_outputs().unwrap_or_default()));
    // The usage of Anthropic's session is that of its whole life. OpenAI's is only read as it is created.
    if event.get("type").str_bytes() == b"session" {
        return Ok(Json::default());
    }

    let object = event.get("usage");
    let mut usage = openai_usage::read(draft, object)?;
    if usage.output_tokens.is_none() {
        // A rerank has only a total.
        usage.input_tokens = usage.input_tokens.or(object.get("total_tokens").count()?);
    }
    let details = &mut usage.details;
    details.add(Detail::RerankSearches, object.get("search_units").count()?.unwrap_or(0));
    let pages = event.get("usage_info").get("pages_processed").count()?.unwrap_or(0);
    details.add(Detail::Pages, pages);
    if event.get("document_annotation").is_filled() {
        details.add(Detail::AnnotatedPages, pages);
    }
    let is_picture =
        |prediction: &Json<'_>| prediction.get("mimeType").str_bytes().starts_with(b"image/");
    details.add(
        Detail::OutputImages,
        event.get("predictions").items().filter(is_picture).count() as u64,
    );
    if event.get("object").str_bytes() == b"video" {
        details.add(Detail::OutputVideoSeconds, event.get("seconds").seconds()?.unwrap_or(0));
        // The listed rate is that of the smallest size.
        let is_smallest = matches!(event.get("size").str_bytes(), b"1280x720" | b"720x1280");
        details.add(Detail::UnknownFees, (!is_smallest).into());
    }
    cost::read(draft, object);
    draft.snapshot(usage, true);
    Ok(Json::default())
}
