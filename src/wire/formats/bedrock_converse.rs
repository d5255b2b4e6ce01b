//! Bedrock's `Converse` and `ConverseStream`.

use super::{
    Output, Rules, close_nothing, cost,
    counts::{Exclusive, add_detail, is_usage},
    keep_usage,
};
use crate::{
    model::Detail,
    wire::{
        draft::Draft,
        error,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

/// A frame names its event in a header. Nova's own events and clients' typed ones wrap it instead.
const WRAPPERS: [&str; 4] = ["contentBlockDelta", "contentBlockStart", "messageStop", "metadata"];

pub(super) fn keep(key: &[u8]) -> Keep {
    match key {
        b"delta" | b"start" | b"toolUse" | b"reasoningContent" => Keep::Members,
        b"serviceTier" | b"performanceConfig" => Keep::Members,
        _ if WRAPPERS.iter().any(|wrapper| wrapper.as_bytes() == key) => Keep::Members,
        _ => keep_usage(key),
    }
}

pub(super) fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    if let Some((kind, _)) =
        event.members().find(|(key, value)| key.ends_with(b"Exception") && value.exists())
    {
        draft.fail(error::classify_word(kind));
    }
    let event = if event.get("usage").exists() { event } else { event.any(&WRAPPERS).or(|| event) };
    if let Some(reason) = event.get("stopReason").name() {
        draft.choice(0, Some(reason));
    }
    draft.tier(event.get("serviceTier").get("type"));
    if let Some(latency) = event.get("performanceConfig").get("latency").name() {
        draft.scan.facts.speed = Some(latency).filter(|latency| *latency != "standard");
    }

    let object = event.get("usage");
    if is_usage(object)? {
        draft.end();
        let mut usage = Exclusive {
            input: object.get("inputTokens").count()?,
            cache_read: object
                .any(&["cacheReadInputTokens", "cacheReadInputTokenCount"])
                .count()?,
            cache_write: object
                .any(&["cacheWriteInputTokens", "cacheWriteInputTokenCount"])
                .count()?,
            output: object.get("outputTokens").count()?,
        }
        .usage();
        for entry in object.get("cacheDetails").items() {
            let lifetime = match entry.get("ttl").tag() {
                b"5m" => Detail::CacheWrite5m,
                b"1h" => Detail::CacheWrite1h,
                _ => continue,
            };
            add_detail(&mut usage, lifetime, entry.get("inputTokens").count()?);
        }
        cost::read(draft, object);
        draft.snapshot(usage, true);
    }

    let block = event.any(&["delta", "start"]);
    Ok(block.any(&["toolUse", "reasoningContent"]).or(|| block).filled(&["text", "input", "name"]))
}
