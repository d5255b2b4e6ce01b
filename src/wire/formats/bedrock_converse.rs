//! Bedrock's `Converse` and `ConverseStream`.

use super::{
    Output, Rules, bedrock_trace, close_nothing, cost,
    counts::{Exclusive, add_detail, finer, incidental, is_usage, read_detail, sum},
    keep_usage, tool_counts,
};
use crate::{
    model::{Detail, Unreadable, Usage},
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
        b"serviceTier" | b"performanceConfig" | b"output" | b"message" | b"content" => {
            Keep::Members
        }
        b"trace" => Keep::Everything,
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
        if reason == "guardrail_intervened" {
            draft.may_be_canned = true;
            bedrock_trace::note_guardrail(draft);
        }
        draft.choice(0, Some(reason));
    }
    bedrock_trace::read(draft, event.get("trace"));
    for block in
        event.get("output").get("message").get("content").items().chain([event.get("start")])
    {
        let tool = block.get("toolUse");
        draft.has_output |= block.first_filled(&["text", "toolUse"]).exists();
        if tool.get("type").str_bytes() == b"server_tool_use"
            || tool.get("name").str_bytes() == b"nova_grounding"
        {
            draft.fees().once(Detail::UnknownFees, tool.get("toolUseId").str_bytes());
        }
    }
    draft.tier(event.get("serviceTier").get("type"));
    if let Some(latency) = event.get("performanceConfig").get("latency").name() {
        draft.scan.facts.speed = Some(latency).filter(|latency| *latency != "standard");
    }

    let object = event.get("usage");
    if is_usage(object)? {
        draft.end();
        let usage = usage(object)?;
        tool_counts::read(draft, object.get("serverToolUsage"));
        cost::read(draft, object);
        draft.snapshot(usage, true);
    }

    let block = event.any(&["delta", "start"]);
    Ok(block
        .any(&["toolUse", "reasoningContent"])
        .or(|| block)
        .first_filled(&["text", "input", "name"]))
}

fn usage(object: Json<'_>) -> Result<Usage, Unreadable> {
    let input = object.get("inputTokens").count()?;
    let output = object.get("outputTokens").count()?;
    let mut usage = Usage::default();
    let cache_read =
        finer(&mut usage, object.any(&["cacheReadInputTokens", "cacheReadInputTokenCount"]));
    let cache_write =
        finer(&mut usage, object.any(&["cacheWriteInputTokens", "cacheWriteInputTokenCount"]));
    usage.set_counts(Exclusive { input, cache_read, cache_write, output }.usage().counts());
    for entry in object.get("cacheDetails").items() {
        let lifetime = match entry.get("ttl").str_bytes() {
            b"5m" => Detail::CacheWrite5m,
            b"30m" => Detail::CacheWrite30m,
            b"1h" => Detail::CacheWrite1h,
            _ => {
                usage.details.add(Detail::UnknownFees, 1);
                continue;
            }
        };
        read_detail(&mut usage, lifetime, entry.get("inputTokens"));
    }
    // A total that leaves out the cache suggests an input that has it already.
    let cached = sum([cache_read, cache_write]);
    if input >= cached && incidental(object.get("totalTokens")) == sum([input, output]) {
        add_detail(&mut usage, Detail::DoubtfulInput, cached);
    }
    Ok(usage)
}
