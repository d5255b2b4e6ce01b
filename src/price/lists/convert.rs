//! Turns LiteLLM's `model_prices_and_context_window.json` into our compact table.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;
use serde_json::{Map, Value};

use super::{
    age,
    genai::rounded,
    table::{RateSet, STANDARD, TableFile},
};
use crate::{price::Unit, provider};

const CREDIT: &str = "The figures are from LiteLLM's price table, Copyright (c) 2023 Berri AI, under the MIT licence";

/// How a key starts, in the order in which they are tried. What follows names a step and a tier.
const TOKENS: [(&str, Unit); 16] = [
    ("input_cost_per_token", Unit::Input),
    ("input_cost_per_audio_token", Unit::InputAudio),
    ("input_cost_per_image_token", Unit::InputImage),
    ("input_cost_per_video_token", Unit::InputVideo),
    ("cache_read_input_token_cost", Unit::CacheRead),
    ("cache_read_input_audio_token_cost", Unit::CacheReadAudio),
    ("cache_read_input_image_token_cost", Unit::CacheReadImage),
    ("cache_creation_input_token_cost_above_1hr", Unit::CacheWrite1h),
    ("cache_creation_input_token_cost_above_12hr", Unit::CacheWrite12h),
    ("cache_creation_input_token_cost", Unit::CacheWrite),
    ("output_cost_per_token", Unit::Output),
    ("output_cost_per_audio_token", Unit::OutputAudio),
    ("output_cost_per_image_token", Unit::OutputImage),
    ("output_cost_per_video_token", Unit::OutputVideo),
    ("output_cost_per_reasoning_token", Unit::Reasoning),
    ("citation_cost_per_token", Unit::Citation),
];

/// Keys that mean one of our units in models of these modes.
const PIECES: [(&str, &[&str], Unit); 11] = [
    ("input_cost_per_second", &["audio_transcription"], Unit::AudioSecond),
    ("input_cost_per_character", &["audio_speech"], Unit::Character),
    ("input_cost_per_query", &["rerank"], Unit::RerankUnit),
    ("input_cost_per_request", &["chat"], Unit::Request),
    ("input_cost_per_image", &["embedding"], Unit::InputPicture),
    ("input_cost_per_image", &["image_generation"], Unit::Picture),
    ("output_cost_per_image", &["image_generation", "image_edit"], Unit::Picture),
    ("output_cost_per_video_per_second", &["video_generation"], Unit::VideoSecond),
    ("output_cost_per_second", &["video_generation"], Unit::VideoSecond),
    ("ocr_cost_per_page", &["ocr"], Unit::Page),
    ("annotation_cost_per_page", &["ocr"], Unit::AnnotatedPage),
];

const FACTORS: [(&str, &str); 4] = [
    ("regional_processing_uplift_multiplier_us", "us"),
    ("regional_processing_uplift_multiplier_eu", "eu"),
    ("regional_endpoint_uplift_multiplier", "regional"),
    ("fedramp_uplift_multiplier", "gov"),
];

/// Prices that change with the hour or the date in ways that the table cannot hold.
const INEXPRESSIBLE: [&str; 2] = ["off_peak_pricing", "scheduled_pricing"];

pub(super) fn convert(json: &[u8], date_unless_told: Date) -> serde_json::Result<TableFile> {
    let entries: BTreeMap<String, Value> = serde_json::from_slice(json)?;
    let cited = entries.values().flat_map(|entry| [&entry["source"], &entry["deprecation_source"]]);
    let date = age::of_sources(cited.filter_map(Value::as_str)).unwrap_or(date_unless_told);
    let mut table: TableFile =
        TableFile { credit: CREDIT.to_owned(), date, ..TableFile::default() };
    let mut places = HashMap::new();
    // A name with its seller in front comes last, and so wins over the same name without.
    let (plain, prefixed): (Vec<_>, Vec<_>) =
        entries.iter().partition(|(key, _)| !key.contains('/'));
    for (key, entry) in plain.into_iter().chain(prefixed) {
        let Some(entry) = entry.as_object() else { continue };
        let Some((seller, name)) = seller_and_name(key, entry) else { continue };
        let Some(set) = rate_set(entry) else { continue };
        let place = *places.entry(serde_json::to_string(&set)?).or_insert_with(|| {
            table.rates.push(set);
            table.rates.len() - 1
        });
        let tokens = |key| entry.get(key).and_then(Value::as_f64).map_or(0, |tokens| tokens as u64);
        let row = (place, tokens("max_input_tokens"), tokens("max_output_tokens"));
        table.models.entry(seller.to_owned()).or_default().insert(name, row);
    }
    Ok(table)
}

fn seller_and_name(key: &str, entry: &Map<String, Value>) -> Option<(&'static str, String)> {
    let theirs = entry.get("litellm_provider")?.as_str()?;
    let family = theirs.trim_start_matches("text-completion-").split('-').next()?;
    let seller = match family {
        "bedrock_mantle" => super::find::MANTLE,
        "bedrock_converse" => "aws.bedrock",
        "azure_text" => "azure.ai.openai",
        "azure_ai" => "azure.ai.inference",
        "cohere_chat" => "cohere",
        "codestral" => "mistral",
        "vercel_ai_gateway" => "vercel",
        // These list 0 for what a subscription or the user's own machine pays for.
        "ollama" | "github_copilot" | "chatgpt" => return None,
        // The same seller as `dashscope`, and Perplexity's second API, under other prices.
        "qwencloud" | "perplexity_orchestrator" => return None,
        other => provider::known(theirs).or_else(|| provider::known(other))?,
    };
    let prefixes =
        [theirs, family, "bedrock", "azure", "cohere"].map(|prefix| format!("{prefix}/"));
    let name = prefixes.iter().find_map(|prefix| key.strip_prefix(prefix)).unwrap_or(key);
    // Sizes, commitments and Azure's zones are priced apart, and no call shows which applies.
    let is_zone = seller.starts_with("azure") && name.contains('/');
    (!is_zone && !name.contains("-x-") && !name.contains("commitment"))
        .then(|| (seller, name.to_ascii_lowercase()))
}

/// `None` if the entry has no price above zero, which is how the table says that it knows none.
fn rate_set(entry: &Map<String, Value>) -> Option<RateSet> {
    if INEXPRESSIBLE.iter().any(|key| entry.contains_key(*key)) {
        return None;
    }
    let mut set = RateSet::default();
    let mode = entry.get("mode").and_then(Value::as_str).unwrap_or("chat");
    let mut put = |tier: &str, above: u64, unit: Unit, rate: f64| {
        set.tiers.entry(tier.to_owned()).or_default().entry(above).or_default().insert(unit, rate);
    };
    let number = |value: &Value| value.as_f64().filter(|rate| (0.0..1e3).contains(rate));
    let listed_steps = entry.get("tiered_pricing").and_then(Value::as_array).into_iter().flatten();
    let steps = listed_steps
        .filter_map(|step| Some((step["range"][0].as_f64()? as u64, step.as_object()?)));
    for (start_of_step, rates) in [(0, entry)].into_iter().chain(steps) {
        for (key, rate) in rates.iter().filter_map(|(key, value)| Some((key, number(value)?))) {
            if let Some((unit, rest)) =
                TOKENS.iter().find_map(|(start, unit)| Some((*unit, key.strip_prefix(start)?)))
                && let Some((above, tier)) = step_and_tier(rest)
            {
                put(tier, above.max(start_of_step), unit, rounded(rate * 1e6));
            }
        }
    }
    for (key, _, unit) in PIECES.iter().filter(|(_, modes, _)| modes.contains(&mode)) {
        // A key that goes on, as in `_4k`, shows that the price depends on a size.
        let has_sizes = entry.keys().any(|other| {
            other
                .strip_prefix(key)
                .is_some_and(|rest| !matches!(rest, "" | "_batches") && !rest.starts_with("_token"))
        });
        if let Some(rate) = entry.get(*key).and_then(number).filter(|_| !has_sizes) {
            put(STANDARD, 0, *unit, rate);
        }
    }
    let searches = entry.get("search_context_cost_per_query").and_then(Value::as_object);
    let searches: Vec<_> = searches.into_iter().flat_map(Map::values).filter_map(number).collect();
    if let Some(rate) = searches.first().filter(|first| searches.iter().all(|rate| rate == *first))
    {
        put(STANDARD, 0, Unit::WebSearch, *rate);
    }

    let own = entry.get("provider_specific_entry");
    let own = ["us", "fast"].map(|name| (own.and_then(|own| own.get(name)), name));
    for (factor, name) in FACTORS.map(|(key, name)| (entry.get(key), name)).into_iter().chain(own) {
        set.factors.extend(factor.and_then(number).map(|factor| (name.to_owned(), factor)));
    }
    let standard = set.tiers.get(STANDARD)?.get(&0)?;
    standard.iter().any(|(unit, rate)| *rate > 0.0 && *unit != Unit::WebSearch).then_some(set)
}

/// Reads the end of a key, such as `_above_272k_tokens_priority`.
fn step_and_tier(rest: &str) -> Option<(u64, &str)> {
    let (above, rest) = match rest.strip_prefix("_above_") {
        Some(step) => step
            .split_once("k_tokens")
            .and_then(|(k, rest)| Some((k.parse::<u32>().ok()?, rest)))?,
        None => (0, rest),
    };
    let tier = match rest {
        "" => STANDARD,
        "_batches" => "batch",
        "_flex" | "_priority" | "_ultrafast" => &rest[1..],
        _ => return None,
    };
    Some((u64::from(above) * 1000, tier))
}
