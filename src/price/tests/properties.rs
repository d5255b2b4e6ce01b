//! The cards, held to what `genai-prices` itself calculates.

use std::time::{Duration, UNIX_EPOCH};

use genai_prices::{PriceRequest, UsageKey};

use super::*;
use crate::price::{lists::WHOLE_CATALOG, rules::RULES};

/// Sellers whose own prices the catalog has.
const SELLERS: [&str; 9] = [
    "anthropic",
    "openai",
    "google",
    "mistral",
    "groq",
    "x-ai",
    "cohere",
    "moonshotai",
    "together",
];

/// Where a rule of ours corrects the catalog, or adds a fee that it lacks.
const CORRECTED: [&str; 5] = ["mistral-large", "search", "grok-3", "grok-4-", "grok-code"];

#[test]
fn a_card_gives_the_catalogs_own_price_for_any_text_call() {
    let (catalog, prices, mut random) =
        (&*WHOLE_CATALOG, Prices::default(), fastrand::Rng::with_seed(12));
    let (mut compared, mut wrong) = (0, Vec::new());
    for seller in catalog.providers().filter(|seller| SELLERS.contains(&seller.id())) {
        let provider = if seller.id() == "google" {
            "gcp.gemini".into()
        } else {
            canonical_provider(seller.id())
        };
        let models = seller.models().map(|model| model.id());
        for model in models.filter(|model| !CORRECTED.iter().any(|part| model.contains(part))) {
            for _ in 0..20 {
                // Some lie at the steps of long-context rates.
                let inputs = [
                    random.u64(1..2_000_000),
                    random.u64(199_999..200_002),
                    random.u64(271_999..272_002),
                ];
                let (input, output) = (inputs[random.usize(..3)], random.u64(..100_000));
                let read = random.u64(..=input) * random.u64(..2);
                let written = random.u64(..=input - read) * random.u64(..2);
                let usage = Usage {
                    cache_read_tokens: Some(read),
                    cache_write_tokens: Some(written),
                    ..Usage::new(input, output)
                };
                let mut record = using(usage, &[], call(&provider, model));
                record.time -= jiff::SignedDuration::from_hours(random.i64(0..24 * 400));

                let mut counts = genai_prices::Usage::new();
                let keys =
                    ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"];
                counts.extend(
                    keys.map(UsageKey::from_static)
                        .into_iter()
                        .zip([input, read, written, output].map(|count| count as f64)),
                );
                let request = PriceRequest::new(model, &counts).with_provider_id(seller.id());
                let Ok(theirs) = catalog.calculate(&request.with_timestamp(
                    UNIX_EPOCH + Duration::from_secs(record.time.as_second() as u64),
                )) else {
                    continue;
                };
                // The catalog charges nothing for what it has no rate for, and cached input as plain.
                let ours = prices.quote(&record).cost;
                let has_own_cache_rate = || {
                    let plain = using(Usage::new(input, output), &[], record.clone());
                    prices
                        .quote(&plain)
                        .cost
                        .least
                        .is_some_and(|plain| is_near(plain.to_dollars(), theirs.total_price))
                };
                match ours.least.filter(|_| {
                    ours.gaps.is_empty() && theirs.input_price > 0.0 && theirs.output_price > 0.0
                }) {
                    Some(ours) if is_near(ours.to_dollars(), theirs.total_price) => compared += 1,
                    Some(_) if has_own_cache_rate() => {}
                    Some(ours) => wrong.push(format!(
                        "{provider} {model} {:?}: {ours}, not {}",
                        record.usage(),
                        theirs.total_price
                    )),
                    None => {}
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(compared > 4000, "{compared}");
}

/// The sellers that most calls go to, by the catalog's names.
const MAIN_SELLERS: &str = "openai anthropic google azure aws mistral groq x-ai deepseek cohere";

#[test]
fn in_each_month_a_cost_is_the_catalogs_or_holds_it_unless_a_rule_says_otherwise() {
    let (catalog, prices) = (&*WHOLE_CATALOG, Prices::default());
    let firsts = jiff::civil::date(2026, 1, 1).series(jiff::Span::new().months(1)).take(12);
    let noons = firsts.map(|day| jiff::tz::Offset::UTC.to_timestamp(day.at(12, 0, 0, 0)).unwrap());
    let times: Vec<_> = noons.chain([jiff::Timestamp::now()]).collect();
    let mut counts = genai_prices::Usage::new();
    counts.extend(
        [("input_tokens", 10_000.0), ("output_tokens", 1_000.0)]
            .map(|(key, count)| (UsageKey::from_static(key), count)),
    );

    let (mut compared, mut wrong) = (0, std::collections::BTreeMap::new());
    for seller in
        catalog.providers().filter(|it| MAIN_SELLERS.split(' ').any(|main| main == it.id()))
    {
        let provider = if seller.id() == "google" {
            "gcp.gemini".into()
        } else {
            canonical_provider(seller.id())
        };
        for (model, time) in
            seller.models().flat_map(|model| times.iter().map(move |time| (model.id(), *time)))
        {
            let request = PriceRequest::new(model, &counts).with_provider_id(seller.id());
            let Ok(theirs) = catalog
                .calculate(&request.with_timestamp(std::time::SystemTime::try_from(time).unwrap()))
            else {
                continue;
            };
            // It charges nothing for what it has no rate for.
            if theirs.input_price == 0.0 || theirs.output_price == 0.0 {
                continue;
            }
            let record =
                Record { time, ..using(Usage::new(10_000, 1_000), &[], call(&provider, model)) };
            let ours = prices.quote(&record).cost;
            assert!(
                ours.least.is_some() || !ours.gaps.is_empty(),
                "{model} is unpriced, with no gap"
            );
            let least = ours.least.map_or(0.0, Usd::to_dollars);
            let most =
                if ours.gaps.is_empty() { Some(least) } else { ours.most.map(Usd::to_dollars) };
            let holds = least - 1e-9 <= theirs.total_price
                && most.is_none_or(|most| theirs.total_price <= most + 1e-9);
            let is_ruled = RULES.rule.iter().any(|rule| {
                let sets_price = rule.prefer.is_some()
                    || rule.billed_as.is_some()
                    || rule.peak.is_some()
                    || !rule.rates.is_empty();
                sets_price && rule.covers(&provider, &model.to_ascii_lowercase(), "", time)
            });
            compared += u32::from(holds && most.is_some());
            if !holds && !is_ruled {
                wrong.insert(
                    (provider.clone(), model),
                    format!("{time}: {least} to {most:?}, not {}", theirs.total_price),
                );
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(compared > 13 * 300, "{compared}");
}

fn is_near(ours: f64, theirs: f64) -> bool {
    (ours - theirs).abs() <= 1e-9 + theirs * 1e-8
}
