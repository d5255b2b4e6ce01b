//! The usage object that all of OpenAI's formats share, under two sets of names, with its dialects.

use super::{
    Dialect,
    counts::{add_detail, add_details, is_usage, sum},
};
use crate::{
    model::{Detail, Unreadable, Usage},
    wire::json::Json,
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

pub(super) fn read(object: Json<'_>, dialect: Dialect) -> Result<Usage, Unreadable> {
    if !is_usage(object)? {
        return Ok(Usage::default());
    }
    let input =
        object.any(&["prompt_tokens_details", "input_tokens_details", "input_token_details"]);
    let output =
        object.any(&["completion_tokens_details", "output_tokens_details", "output_token_details"]);

    let mut usage = Usage {
        input_tokens: object.any(&["prompt_tokens", "input_tokens"]).count()?,
        cache_read_tokens: aliased(&[
            (input, &["cached_tokens", "cache_read_input_tokens"]),
            (object, &["cached_tokens", "cache_read_input_tokens"]),
            (object, &["prompt_cache_hit_tokens", "num_cached_tokens"]),
        ])?,
        cache_write_tokens: aliased(&[
            (
                input,
                &["cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens"],
            ),
            (object, &["cache_creation_input_tokens"]),
        ])?,
        output_tokens: object.any(&["completion_tokens", "output_tokens"]).count()?,
        reasoning_tokens: aliased(&[
            (output, &["reasoning_tokens"]),
            (object, &["reasoning_tokens"]),
        ])?,
        ..Usage::default()
    };
    add_details(&mut usage, input, INPUT_MODALITIES)?;
    add_details(&mut usage, input.get("cached_tokens_details"), CACHED_MODALITIES)?;
    add_details(&mut usage, output, OUTPUT_MODALITIES)?;
    let lifetimes = input.any(&["cache_write_tokens_details", "cache_creation_token_details"]);
    add_details(&mut usage, lifetimes.or(|| object.get("cache_creation")), LIFETIMES)?;
    let tools = object.any(&["server_tool_use_details", "server_tool_use"]);
    let searches = tools
        .get("web_search_requests")
        .or(|| object.get("num_search_queries"))
        .or(|| object.get("tool_calls_details").get("search_web").get("invocation"));
    add_detail(&mut usage, Detail::WebSearches, searches.count()?);

    let reconciled = reconcile(&mut usage, object.get("total_tokens").count()?);
    if dialect == Dialect::Perplexity {
        // Perplexity bills these two beside the completion, and leaves them out of the total too.
        let citations = object.get("citation_tokens").count()?;
        add_detail(&mut usage, Detail::OutputCitation, citations);
        if !reconciled {
            let reasoning = object.get("reasoning_tokens").count()?;
            usage.output_tokens = sum([usage.output_tokens, reasoning, citations]);
        }
    }
    Ok(usage)
}

/// One count that dialects write under several names. Some fill in an unused name with 0.
fn aliased(places: &[(Json<'_>, &[&str])]) -> Result<Option<u64>, Unreadable> {
    let mut found = None;
    for (object, keys) in places {
        for key in *keys {
            match object.get(key).count()? {
                Some(0) => found = Some(0),
                Some(count) => return Ok(Some(count)),
                None => {}
            }
        }
    }
    Ok(found)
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
