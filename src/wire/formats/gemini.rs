//! `generateContent` of the Gemini API and Vertex AI.

use super::{
    Output, Rules, close_on_last_counts, cost,
    counts::{add_detail, doubt_beyond, finer, incidental, is_usage, read_detail, sum},
    gemini_grounding, keep_usage,
};
use crate::{
    model::{Detail, Name, Unreadable, Usage},
    wire::{
        End,
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close };

fn keep(key: &[u8]) -> Keep {
    match key {
        b"candidates" | b"content" | b"parts" | b"promptFeedback" => Keep::Members,
        b"functionCall" | b"inlineData" | b"executableCode" => Keep::Members,
        _ => gemini_grounding::keep(key).unwrap_or_else(|| keep_usage(key)),
    }
}

fn close(draft: &mut Draft, end: End) {
    gemini_grounding::close(draft);
    close_on_last_counts(draft, end);
}

fn read<'a>(draft: &mut Draft, event: Json<'a>) -> Output<'a> {
    draft.identify(event.get("responseId"), event.get("modelVersion"));
    let mut output = Json::default();
    for (position, candidate) in (0..).zip(event.get("candidates").items()) {
        let index = candidate.get("index").integer().unwrap_or(position);
        draft.choice(index, finish_reason(candidate.get("finishReason")));
        gemini_grounding::read_metadata(draft, candidate.get("groundingMetadata"));
        for part in candidate.get("content").get("parts").items() {
            gemini_grounding::read_tool_call(draft, part.get("toolCall"));
            output = output.or(|| {
                part.first_filled(&["text", "functionCall", "inlineData", "executableCode"])
            });
        }
    }
    let blocked = event.get("promptFeedback").get("blockReason");
    if blocked.exists() {
        draft.choice(0, blocked.name().or(Some(Name::from_static("OTHER"))));
    }

    let metadata = event.get("usageMetadata");
    draft.tier(metadata.get("serviceTier"));
    read_traffic_type(draft, metadata.get("trafficType"));
    cost::read(draft, metadata);
    let mut usage = usage(metadata, &GENERATE_CONTENT)?;
    match metadata.get(GENERATE_CONTENT.answer.count).count()? {
        Some(answer) => draft.memory.answer_tokens = answer,
        None if usage.has_tokens() => {
            let dropped =
                usage.details.count(Detail::DroppedOutput).max(draft.memory.answer_tokens);
            usage.details.set(Detail::DroppedOutput, dropped);
        }
        None => {}
    }
    draft.snapshot(usage, draft.whole_body || draft.all_choices_finished());
    Ok(output)
}

/// Vertex's name for the service tier.
pub(super) fn read_traffic_type(draft: &mut Draft, traffic: Json<'_>) {
    let tier = match (traffic.str_bytes(), traffic.integer()) {
        (b"" | b"ON_DEMAND" | b"TRAFFIC_TYPE_UNSPECIFIED", None) | (_, Some(0 | 1)) => return,
        (b"PROVISIONED_THROUGHPUT", _) | (_, Some(2)) => Name::from_static("provisioned"),
        (_, Some(3)) => Name::from_static("priority"),
        (_, Some(4)) => Name::from_static("flex"),
        (_, Some(number)) => Name::format(format_args!("{number}")),
        (name, None) => {
            Name::from(&*String::from_utf8_lossy(name.strip_prefix(b"ON_DEMAND_").unwrap_or(name)))
        }
    };
    draft.scan.facts.service_tier = Some(tier.to_lowercase());
}

/// Vertex writes enums as numbers when a client asks it to.
fn finish_reason(reason: Json<'_>) -> Option<Name> {
    match reason.integer() {
        None => reason.name().filter(|reason| *reason != "FINISH_REASON_UNSPECIFIED"),
        Some(0) => None,
        Some(1) => Some(Name::from_static("STOP")),
        Some(2) => Some(Name::from_static("MAX_TOKENS")),
        Some(3) => Some(Name::from_static("SAFETY")),
        Some(4) => Some(Name::from_static("RECITATION")),
        Some(_) => Some(Name::from_static("OTHER")),
    }
}

/// The names of Gemini's counts in one of its APIs.
pub(super) struct Keys {
    pub prompt: CountKeys,
    pub cached: CountKeys,
    pub tool: CountKeys,
    pub answer: CountKeys,
    pub thoughts: &'static str,
    pub total: &'static str,
}

/// The name of one count, and that of the list which splits it by modality.
pub(super) struct CountKeys {
    pub count: &'static str,
    pub modalities: &'static str,
}

pub(super) const GENERATE_CONTENT: Keys = Keys {
    prompt: CountKeys { count: "promptTokenCount", modalities: "promptTokensDetails" },
    cached: CountKeys { count: "cachedContentTokenCount", modalities: "cacheTokensDetails" },
    tool: CountKeys { count: "toolUsePromptTokenCount", modalities: "toolUsePromptTokensDetails" },
    answer: CountKeys { count: "candidatesTokenCount", modalities: "candidatesTokensDetails" },
    thoughts: "thoughtsTokenCount",
    total: "totalTokenCount",
};

/// Tool results are counted beside the prompt, and thoughts beside the answer.
pub(super) fn usage(object: Json<'_>, keys: &Keys) -> Result<Usage, Unreadable> {
    use Detail::*;

    if !is_usage(object)? {
        return Ok(Usage::default());
    }
    let count = |key| object.get(key).count();
    let tool = count(keys.tool.count)?;
    let answer = count(keys.answer.count)?;
    let thoughts = count(keys.thoughts)?;
    let total = incidental(object.get(keys.total));
    // For a file that is given by its URL, only the total has the prompt.
    let left_of_total = || {
        let others = sum([answer, thoughts]).and(sum([answer, thoughts, tool]))?;
        total?.checked_sub(others).filter(|prompt| *prompt > 0)
    };
    let input = sum([count(keys.prompt.count)?.or_else(left_of_total), tool]);
    let answer_has_thoughts = answer >= thoughts && total == sum([input, answer]);
    let mut usage = Usage {
        input_tokens: input,
        output_tokens: if answer_has_thoughts { answer } else { sum([answer, thoughts]) },
        reasoning_tokens: thoughts,
        ..Usage::default()
    };
    usage.cache_read_tokens = finer(&mut usage, object.get(keys.cached.count));
    add_detail(&mut usage, InputTool, tool);
    // Some totals leave out the tools' results.
    doubt_beyond(&mut usage, total.filter(|total| *total > 0).and(sum([total, tool])));
    let stated = input.and(sum([input, usage.output_tokens]));
    add_detail(
        &mut usage,
        DroppedOutput,
        total.zip(stated).map(|(total, stated)| total.saturating_sub(stated)),
    );
    for (key, details) in [
        (keys.prompt.modalities, [InputText, InputImage, InputVideo, InputAudio]),
        (keys.tool.modalities, [InputText, InputImage, InputVideo, InputAudio]),
        (keys.tool.modalities, [InputToolText, InputToolImage, InputToolVideo, InputToolAudio]),
        (keys.cached.modalities, [CacheReadText, CacheReadImage, CacheReadVideo, CacheReadAudio]),
        (keys.answer.modalities, [OutputText, OutputImage, OutputVideo, OutputAudio]),
    ] {
        add_modalities(&mut usage, object.get(key), details);
    }
    Ok(usage)
}

fn add_modalities(usage: &mut Usage, list: Json<'_>, [text, image, video, audio]: [Detail; 4]) {
    for entry in list.items() {
        let modality = entry.get("modality");
        // Documents are billed as images.
        let detail = match (modality.str_bytes(), modality.integer()) {
            (b"TEXT" | b"text", _) | (_, Some(1)) => text,
            (b"IMAGE" | b"image" | b"DOCUMENT" | b"document", _) | (_, Some(2 | 5)) => image,
            (b"VIDEO" | b"video", _) | (_, Some(3)) => video,
            (b"AUDIO" | b"audio", _) | (_, Some(4)) => audio,
            _ => continue,
        };
        read_detail(usage, detail, entry.any(&["tokenCount", "tokens"]));
    }
}
