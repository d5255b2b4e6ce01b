//! OpenAI Chat Completions and legacy Completions, with the dialects of compatible servers.

use super::{
    Dialect, Output, Rules, close_on_last_counts, cost, counts::sum, keep_usage, llama_cpp,
    openai_usage,
};
use crate::{
    model::{Detail, Unreadable, Usage},
    wire::{
        draft::{Draft, update_name},
        error,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_on_last_counts };

pub(super) fn keep(key: &[u8]) -> Keep {
    match key {
        b"choices" | b"message" | b"delta" | b"x_groq" | b"timings" | b"cost" => Keep::Members,
        b"content" | b"tool_calls" | b"function" | b"function_call" | b"audio" | b"images" => {
            Keep::Members
        }
        b"provider_metadata" | b"google" | b"vertex" | b"executed_tools" => Keep::Members,
        b"result" | b"usage_breakdown" | b"models" => Keep::Members,
        _ => keep_usage(key),
    }
}

pub(super) fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    // Cloudflare's Workers AI wraps a whole answer.
    let event = Some(event.get("result")).filter(|result| result.is_object()).unwrap_or(event);
    draft.identify(event.get("id"), event.get("model"));
    draft.tier(event.get("service_tier"));
    update_name(&mut draft.scan.system_fingerprint, event.get("system_fingerprint"));
    if event.get("object").str_bytes() == b"error" {
        draft.fail_if_reported(event);
    }
    draft.fail_if_reported(event.get("x_groq").get("error"));
    // Venice states its cost beside the usage.
    draft.cost(cost::charged(event.get("cost").get("usd").number()));

    let mut output = Json::default();
    for (position, choice) in (0..).zip(event.get("choices").items()) {
        let reason = choice.get("finish_reason");
        draft.choice(choice.get("index").integer().unwrap_or(position), reason.name());
        if !draft.fail_if_reported(choice.get("error")) && reason.str_bytes() == b"error" {
            draft.fail(error::PROVIDER_ERROR);
        }
        if choice.get("delta").exists() && !choice.get("message").exists() {
            draft.whole_body = false;
        }
        output = output.or(|| output_of(choice));
        draft.has_output |= choice
            .get("message")
            .first_filled(&["content", "reasoning_content", "tool_calls"])
            .exists();
        for (position, tool) in
            (0..).zip(choice.any(&["delta", "message"]).get("executed_tools").items())
        {
            draft.fees().once(groq_fee(tool), tool.get("index").integer().unwrap_or(position));
        }
    }
    if event.get("usage_breakdown").get("models").first().exists() {
        // Groq's compound systems are billed by the models that they ran, in a way not confirmed.
        draft.fees().once(Detail::UnknownFees, "models");
    }
    read_usage(draft, event)?;
    Ok(output.or(|| event.first_filled(&["response"])))
}

fn groq_fee(tool: Json<'_>) -> Detail {
    match tool.first_filled(&["name", "type"]).str_bytes() {
        b"search" | b"browser.search" => Detail::WebSearches,
        b"visit" | b"browser.open" => Detail::WebFetches,
        b"python" | b"code_interpreter" => Detail::Containers,
        _ => Detail::UnknownFees,
    }
}

fn output_of(choice: Json<'_>) -> Json<'_> {
    let delta = choice.get("delta");
    let call = || delta.get("tool_calls").first().get("function").or(|| delta.get("function_call"));
    delta
        .first_filled(&["content", "reasoning_content", "reasoning", "refusal", "images"])
        .or(|| call().first_filled(&["arguments", "name"]))
        .or(|| delta.get("audio").first_filled(&["data", "transcript"]))
        .or(|| choice.first_filled(&["text"]))
}

fn read_usage(draft: &mut Draft, event: Json<'_>) -> Result<(), Unreadable> {
    let choice = event.get("choices").first();
    let object = event
        .get("usage")
        .or(|| event.get("x_groq").get("usage"))
        // Moonshot.
        .or(|| choice.get("usage"));
    if !object.exists()
        && !event.get("timings").exists()
        && !is_final(draft, event, &Usage::default())
    {
        return Ok(());
    }
    let mut usage = openai_usage::read(draft, object)?;
    let is_timings = !usage.has_tokens() && !draft.memory.had_usage;
    if is_timings {
        usage = llama_cpp::timings(event.get("timings"))?;
    }

    let is_final = is_final(draft, event, &usage);
    if usage.is_blank() {
        // Some servers put zeros on every chunk. They are true only if nothing else ever was said.
        draft.memory.had_placeholder |= usage.has_tokens() && !is_final;
        if !is_final || draft.memory.had_placeholder || !draft.scan.usage.is_blank() {
            return Ok(());
        }
    }
    if leaves_out_reasoning(&usage, choice, draft.memory.dialect) {
        usage.output_tokens = sum([usage.output_tokens, usage.reasoning_tokens]);
    }
    draft.memory.had_usage |= usage.has_tokens() && !is_timings;
    draft.tier(object.get("service_tier"));
    cost::read(draft, object);
    draft.snapshot(usage, is_final);
    Ok(())
}

/// Counts on a chunk whose choices go on are running ones, as vLLM and Perplexity send them.
fn is_final(draft: &Draft, event: Json<'_>, usage: &Usage) -> bool {
    if draft.whole_body || error::is_reported(event.get("error")) {
        true
    } else if event.get("choices").first().exists() {
        // Running counts cover one choice each, and the total of several comes in a later chunk.
        draft.all_choices_finished() && (draft.choice_count() == 1 || !draft.memory.had_usage)
    } else {
        draft.choice_count() > 0 || usage.output_tokens > Some(0)
    }
}

/// Vercel's gateway leaves Gemini's thoughts out of the total as well. Gemini's own counts, which
/// it passes along, show when.
fn leaves_out_reasoning(usage: &Usage, choice: Json<'_>, dialect: Dialect) -> bool {
    let metadata = choice.any(&["message", "delta"]).get("provider_metadata");
    let upstream = metadata.any(&["google", "vertex"]).get("usageMetadata");
    match upstream.get("candidatesTokenCount").count() {
        Ok(Some(candidates)) => usage.output_tokens == Some(candidates),
        _ => dialect == Dialect::Vercel && usage.reasoning_tokens > usage.output_tokens,
    }
}
