//! Asks the catalog for one price. It passes over any count that it has no rate for without a
//! word, so its answer is checked before it is believed.

use std::time::{Duration, UNIX_EPOCH};

use genai_prices::{Calculator, ErrorKind, PriceCalculation, PriceRequest, Usage, UsageKey};

use crate::{
    model::{Detail, Record, Usd},
    price::Unpriced,
};

const CACHE_READ_MODALITIES: [Detail; 4] =
    [Detail::CacheReadText, Detail::CacheReadImage, Detail::CacheReadAudio, Detail::CacheReadVideo];

/// In dollars. Anything less is a rounding error.
const MIN_FEE: f64 = 1e-9;

pub(super) fn price(
    catalog: &Calculator,
    seller: &str,
    model: &str,
    record: &Record,
    provider: Option<&str>,
) -> Result<Usd, Unpriced> {
    let seconds = Duration::from_secs(record.time.as_second().try_into().unwrap_or(0));
    let time = UNIX_EPOCH.checked_add(seconds).unwrap_or(UNIX_EPOCH);
    let ask = |usage: &Usage, tier: Option<(&str, &str)>, speed: Option<&str>| {
        let mut request =
            PriceRequest::new(model, usage).with_provider_id(seller).with_timestamp(time);
        request.price_context.extend(tier);
        request.price_context.extend(speed.map(|speed| ("speed", speed)));
        catalog.calculate(&request).map_err(|error| match error.kind() {
            ErrorKind::InvalidUsage => Unpriced::BadCounts,
            _ => Unpriced::UnknownModel,
        })
    };

    let mut usage = usage(record);
    let tier = record.service_tier.as_deref().and_then(tier_context);
    let speed = record.speed.as_deref().filter(|speed| *speed != "standard");
    let quote = ask(&usage, tier, speed)?;
    if quote.total_price == 0.0 {
        let used_nothing = usage.iter().all(|(_, count)| count == 0.0);
        let is_true = used_nothing || is_free(&quote, provider);
        return if is_true { Ok(Usd::ZERO) } else { Err(Unpriced::NoRate) };
    }

    // A rate exists only if leaving its cause out changes the price.
    if speed.is_some() && ask(&usage, tier, None)?.total_price == quote.total_price {
        return Err(Unpriced::NoRateForSpeed);
    }
    // Anthropic's priority tier is capacity that is bought in advance, with no rate of its own.
    let is_dearer = matches!(tier, Some((_, "priority" | "fast"))) && seller != "anthropic";
    if is_dearer && ask(&usage, None, speed)?.total_price == quote.total_price {
        return Err(Unpriced::NoRateForTier);
    }
    // What is neither input nor output is the fees.
    let fees = quote.total_price - (quote.input_price + quote.output_price);
    if record.details.get(Detail::WebSearches).is_some() && fees < MIN_FEE {
        return Err(Unpriced::NoRate);
    }
    // Anthropic's own list has the one-hour rate wherever it has a cache, so needs no second look.
    let lacks_1h_rate = seller != "anthropic"
        && usage.remove(UsageKey::CACHE_WRITE_1H_TOKENS).is_some()
        && ask(&usage, tier, speed)?.total_price == quote.total_price;
    if lacks_1h_rate {
        return Err(Unpriced::NoRateForLifetime("cache_write_1h"));
    }
    if record.details.get(Detail::CacheWrite12h).is_some() {
        return Err(Unpriced::NoRateForLifetime("cache_write_12h"));
    }
    Usd::for_one_call(quote.total_price).ok_or(Unpriced::BadCounts)
}

fn usage(record: &Record) -> Usage {
    let mut usage = Usage::new();
    for (key, count) in [
        (UsageKey::INPUT_TOKENS, record.input_tokens),
        (UsageKey::CACHE_READ_TOKENS, record.cache_read_tokens),
        (UsageKey::CACHE_WRITE_TOKENS, record.cache_write_tokens),
        (UsageKey::OUTPUT_TOKENS, record.output_tokens),
        (UsageKey::OUTPUT_REASONING_TOKENS, record.reasoning_tokens),
    ] {
        usage.extend(count.map(|count| (key, count as f64)));
    }
    for (detail, count) in record.details.iter() {
        match detail {
            // The catalog has no such units. Thirty minutes is the ordinary write rate.
            Detail::CacheWrite30m | Detail::CacheWrite12h | Detail::WebFetches => continue,
            Detail::InputAudioSeconds => usage.extend([(UsageKey::AUDIO_SECONDS, count as f64)]),
            _ => {}
        }
        usage.insert(UsageKey::from_static(detail.as_str()), count as f64);
    }
    // A record keeps no zeros, but the catalog must be told that none of the audio was cached.
    if CACHE_READ_MODALITIES.iter().any(|detail| record.details.get(*detail).is_some()) {
        usage.extend(CACHE_READ_MODALITIES.map(|detail| {
            (UsageKey::from_static(detail.as_str()), record.details.get(detail).unwrap_or(0) as f64)
        }));
    }
    usage
}

/// `None` for a standard tier, which spares the catalog a search of its variants.
fn tier_context(tier: &str) -> Option<(&'static str, &str)> {
    let is = |names: &[&str]| names.iter().any(|name| tier.eq_ignore_ascii_case(name));
    if is(&["default", "standard", "auto", "on_demand"]) {
        None
    } else if is(&["batch"]) {
        Some(("processing", "batch"))
    } else if is(&["flex", "on_demand_flex"]) {
        Some(("service_tier", "flex"))
    } else if is(&["priority", "on_demand_priority"]) {
        Some(("service_tier", "priority"))
    } else {
        Some(("service_tier", tier))
    }
}

/// The catalog gives no rates both to free models and to those whose price it does not know.
fn is_free(quote: &PriceCalculation, provider: Option<&str>) -> bool {
    let model = quote.model_id.as_str();
    model.ends_with(":free")
        || match quote.provider_id.as_str() {
            "github-copilot" => true,
            "google" => provider == Some("gcp.gemini") && model.starts_with("gemma-"),
            _ => model == "moderation",
        }
}
