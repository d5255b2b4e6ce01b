//! The usage object that all of OpenAI's formats share, under two sets of names, with its dialects.

use super::{
    Dialect,
    counts::{add_detail, add_details, doubt_beyond, finer, incidental, is_usage, sum},
    gemini, tool_counts,
};
use crate::{
    model::{Detail, Unreadable, Usage},
    wire::{draft::Draft, json::Json},
};

const INPUT_MODALITIES: &[(&str, Detail)] = &[
    ("text_tokens", Detail::InputText),
    ("image_tokens", Detail::InputImage),
    ("audio_tokens", Detail::InputAudio),
    ("video_tokens", Detail::InputVideo),
];
const CACHED_MODALITIES: &[(&str, Detail)] = &[
    ("text_tokens", Detail::CacheReadText),
    ("image_tokens", Detail::CacheReadImage),
    ("audio_tokens", Detail::CacheReadAudio),
];
const OUTPUT_MODALITIES: &[(&str, Detail)] = &[
    ("text_tokens", Detail::OutputText),
    ("image_tokens", Detail::OutputImage),
    ("audio_tokens", Detail::OutputAudio),
    ("video_tokens", Detail::OutputVideo),
];
const LIFETIMES: &[(&str, Detail)] = &[
    ("ttl_30m_tokens", Detail::CacheWrite30m),
    ("ttl_12h_tokens", Detail::CacheWrite12h),
    ("ephemeral_5m_input_tokens", Detail::CacheWrite5m),
    ("ephemeral_1h_input_tokens", Detail::CacheWrite1h),
];

pub(super) fn read(draft: &mut Draft, object: Json<'_>) -> Result<Usage, Unreadable> {
    if !is_usage(object)? {
        return Ok(Usage::default());
    }
    let input =
        object.any(&["prompt_tokens_details", "input_tokens_details", "input_token_details"]);
    let output =
        object.any(&["completion_tokens_details", "output_tokens_details", "output_token_details"]);

    let mut usage = Usage {
        input_tokens: object.any(&["prompt_tokens", "input_tokens"]).count()?,
        output_tokens: object.any(&["completion_tokens", "output_tokens"]).count()?,
        reasoning_tokens: incidental(aliased(&[
            (output, &["reasoning_tokens"]),
            (object, &["reasoning_tokens"]),
        ])),
        ..Usage::default()
    };
    let read = aliased(&[
        (input, &["cached_tokens", "cache_read_input_tokens"]),
        (object, &["cached_tokens", "cache_read_input_tokens"]),
        (object, &["prompt_cache_hit_tokens", "num_cached_tokens"]),
    ]);
    let written = aliased(&[
        (input, &["cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens"]),
        (object, &["cache_creation_input_tokens"]),
    ]);
    usage.cache_read_tokens = finer(&mut usage, read);
    usage.cache_write_tokens = finer(&mut usage, written);
    if has_only_anthropics_names(object) && !input.exists() {
        add_cache_to_input(&mut usage);
    }
    add_details(&mut usage, input, INPUT_MODALITIES);
    add_details(&mut usage, input.get("cached_tokens_details"), CACHED_MODALITIES);
    add_details(&mut usage, output, OUTPUT_MODALITIES);
    let lifetimes = input.any(&[
        "cache_write_tokens_details",
        "cache_creation_token_details",
        "cache_creation",
    ]);
    let lifetimes = lifetimes.or(|| object.get("cache_creation"));
    add_details(&mut usage, lifetimes, LIFETIMES);
    usage.details.add(Detail::UnknownFees, has_other_lifetime(lifetimes).into());
    read_beside_tokens(draft, &mut usage, object);

    // Whether what Mistral's connectors fetch is billed as input is not confirmed.
    let fetched = incidental(object.get("connector_tokens"));
    if usage.input_tokens.is_some() {
        usage.input_tokens = sum([usage.input_tokens, fetched]);
    }
    add_detail(&mut usage, Detail::DoubtfulInput, fetched);

    let total = incidental(object.get("total_tokens"));
    let reconciled = reconcile(&mut usage, total);
    doubt_beyond(&mut usage, total);
    if draft.memory.dialect == Dialect::Perplexity {
        // Perplexity bills these two beside the completion, and leaves them out of the total too.
        let citations = finer(&mut usage, object.get("citation_tokens"));
        add_detail(&mut usage, Detail::OutputCitation, citations);
        if !reconciled {
            let reasoning = finer(&mut usage, object.get("reasoning_tokens"));
            usage.output_tokens = sum([usage.output_tokens, reasoning, citations]);
        }
    }
    Ok(usage)
}

/// Whether a gateway seems to have passed Anthropic's usage object on, with no total to check it by.
fn has_only_anthropics_names(object: Json<'_>) -> bool {
    object.any(&["cache_read_input_tokens", "cache_creation_input_tokens"]).exists()
        && !object.any(&["prompt_tokens", "total_tokens"]).exists()
}

/// Anthropic's input leaves out the cache. If it is large enough, the gateway may have added that already.
fn add_cache_to_input(usage: &mut Usage) {
    let Some(stated) = usage.input_tokens else { return };
    let cached = usage.counts().cached();
    usage.input_tokens = Some(stated.saturating_add(cached));
    if stated >= cached {
        usage.details.add(Detail::DoubtfulInput, cached);
    }
}

fn read_beside_tokens(draft: &mut Draft, usage: &mut Usage, object: Json<'_>) {
    for (key, value) in object.members().filter(|(_, value)| value.exists()) {
        match key {
            b"server_tool_use"
            | b"server_tool_use_details"
            | b"server_side_tool_usage_details"
            | b"tool_calls_details"
            | b"connectors" => {
                tool_counts::read(draft, value);
            }
            b"num_search_queries" => {
                draft.fees().at_least(Detail::WebSearches, finer(usage, value).unwrap_or(0))
            }
            b"seconds" | b"prompt_audio_seconds" => match value.seconds() {
                Ok(seconds) => add_detail(usage, Detail::InputAudioSeconds, seconds),
                Err(_) => usage.details.add(Detail::BadCounts, 1),
            },
            b"extra_properties" => {
                gemini::read_traffic_type(draft, value.get("google").get("traffic_type"))
            }
            _ => {}
        }
    }
}

/// Whether cache writes are split by a lifetime that is not known, which may cost more.
pub(super) fn has_other_lifetime(split: Json<'_>) -> bool {
    let mut used = split.members().filter(|(_, count)| tool_counts::shows_use(*count));
    used.any(|(key, _)| !LIFETIMES.iter().any(|(known, _)| known.as_bytes() == key))
}

/// One count that dialects write under several names. Some fill in an unused name with 0.
fn aliased<'a>(places: &[(Json<'a>, &[&str])]) -> Json<'a> {
    let mut found = Json::default();
    for value in places.iter().flat_map(|(object, keys)| keys.iter().map(|key| object.get(key))) {
        if matches!(value.count(), Ok(Some(1..))) {
            return value;
        }
        found = found.or(|| value);
    }
    found
}

/// Puts back what the total shows to be left out of input and output, and says if there was any.
///
/// That is reasoning for xAI and Gemini, audio for Mistral, and the cache for gateways that pass
/// Anthropic's counts through. Behind a gateway that has already added it, the total shows nothing.
fn reconcile(usage: &mut Usage, total: Option<u64>) -> bool {
    let (Some(input), Some(total)) = (usage.input_tokens, total) else { return false };
    // Gemini leaves out a completion of 0, when thinking used up the limit.
    let stated = input + usage.output_tokens.unwrap_or(0);
    let excess @ Some(1..) = total.checked_sub(stated) else { return false };
    let is_input = excess != usage.reasoning_tokens
        && (excess == usage.details.get(Detail::InputAudio)
            || excess == sum([usage.cache_read_tokens, usage.cache_write_tokens]));
    let short = if is_input { &mut usage.input_tokens } else { &mut usage.output_tokens };
    *short = sum([*short, excess]);
    true
}
