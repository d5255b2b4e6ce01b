//! Bedrock's `InvokeModel`: each model's own format, with Bedrock's counts beside it.

use super::{
    Output, Rules, anthropic, bedrock_converse, bedrock_trace, close_nothing,
    counts::{Exclusive, sum},
    keep_for, openai_chat,
};
use crate::{
    model::Usage,
    wire::{
        Format,
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

const METRICS: &str = "amazon-bedrock-invocationMetrics";
const TRACE: &str = "amazon-bedrock-trace";

fn keep(key: &[u8]) -> Keep {
    if matches!(key, b"results" | b"outputs" | b"generations") || key == METRICS.as_bytes() {
        return Keep::Members;
    }
    if key == TRACE.as_bytes() {
        return Keep::Everything;
    }
    keep_for(&[Format::Anthropic, Format::OpenAiChat, Format::BedrockConverse], key)
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    let kind = event.get("type").str_bytes();
    let output = if kind.starts_with(b"message") || kind.starts_with(b"content_block") {
        anthropic::read(draft, event)?
    } else if event.get("choices").exists() {
        openai_chat::read(draft, event)?
    } else {
        let nova = bedrock_converse::read(draft, event)?;
        let plain = read_plain(draft, event)?;
        nova.or(|| plain)
    };

    let action = event.get("amazon-bedrock-guardrailAction");
    if action.exists() {
        draft.may_be_canned |= action.str_bytes() != b"NONE";
        bedrock_trace::note_guardrail(draft);
    }
    bedrock_trace::read(draft, event.get(TRACE));

    let metrics = event.get(METRICS);
    if metrics.exists() {
        draft.end();
        let counts = Exclusive {
            input: metrics.get("inputTokenCount").count()?,
            cache_read: metrics.get("cacheReadInputTokenCount").count()?,
            cache_write: metrics.get("cacheWriteInputTokenCount").count()?,
            output: metrics.get("outputTokenCount").count()?,
        };
        counts.complete(draft);
    }
    Ok(output)
}

/// The flat formats of Titan, Llama, Mistral, Cohere and Claude's text completions.
fn read_plain<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    draft.identify(event.any(&["id", "response_id"]), event.get("model"));
    let result = event.any(&["results", "outputs", "generations"]).first().or(|| event);
    let reason = result.any(&["completionReason", "stop_reason", "finish_reason"]).name();
    let is_final = draft.whole_body || reason.is_some();
    if reason.is_some() {
        draft.choice(0, reason);
    }

    let input = event.any(&["inputTextTokenCount", "prompt_token_count"]).count()?;
    let mut output = event.any(&["totalOutputTextTokenCount", "generation_token_count"]).count()?;
    for result in event.get("results").items() {
        output = sum([output, result.get("tokenCount").count()?]);
    }
    if input.or(output).is_some() {
        // A stream gives its input once, in the first event.
        let held = &draft.scan.usage;
        let usage = Usage {
            input_tokens: input.or(held.input_tokens),
            output_tokens: output.or(held.output_tokens),
            ..Usage::default()
        };
        draft.snapshot(usage, is_final);
    }
    Ok(result.first_filled(&["outputText", "generation", "completion", "text"]))
}
