//! Learns a model's rates from `genai-prices`, which hands out only prices, by asking it about
//! calls that use one unit each.

use std::time::{Duration, UNIX_EPOCH};

use genai_prices::{PriceCalculation, PriceRequest, Usage, UsageKey};
use jiff::Timestamp;

use super::catalog::Catalog;
use crate::price::{Rates, Unit, schedule::Schedule};

/// No model takes more input, so no step lies beyond it.
const MAX_INPUT: u64 = 1 << 24;

/// Each unit with the catalog's keys for it and for what it is a part of.
const INPUTS: [(Unit, &[&str]); 8] = [
    (Unit::InputAudio, &["input_audio_tokens"]),
    (Unit::InputImage, &["input_image_tokens"]),
    (Unit::InputVideo, &["input_video_tokens"]),
    (Unit::CacheRead, &["cache_read_tokens"]),
    (Unit::CacheReadAudio, &["cache_read_tokens", "input_audio_tokens", "cache_audio_read_tokens"]),
    (Unit::CacheReadImage, &["cache_read_tokens", "input_image_tokens", "cache_image_read_tokens"]),
    (Unit::CacheWrite, &["cache_write_tokens"]),
    (Unit::CacheWrite1h, &["cache_write_tokens", "cache_write_1h_tokens"]),
];
const OUTPUTS: [(Unit, &[&str]); 6] = [
    (Unit::Output, &["output_tokens"]),
    (Unit::OutputAudio, &["output_tokens", "output_audio_tokens"]),
    (Unit::OutputImage, &["output_tokens", "output_image_tokens"]),
    (Unit::OutputVideo, &["output_tokens", "output_video_tokens"]),
    (Unit::Reasoning, &["output_tokens", "output_reasoning_tokens"]),
    (Unit::Citation, &["output_tokens", "output_citation_tokens"]),
];
const PIECES: [(Unit, &[&str]); 8] = [
    (Unit::WebSearch, &["web_searches"]),
    (Unit::FileSearch, &["storage_searches"]),
    (Unit::CodeExecution, &["code_executions"]),
    (Unit::RerankUnit, &["rerank_searches"]),
    (Unit::AudioSecond, &["audio_seconds", "input_audio_seconds"]),
    (Unit::Character, &["input_characters"]),
    (Unit::Page, &["input_document_pages"]),
    (Unit::AnnotatedPage, &["input_document_pages", "input_annotated_document_pages"]),
];

/// One model of the catalog, at one time.
#[derive(Clone, Copy)]
pub(super) struct Inquiry<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) seller: &'a str,
    pub(super) model: &'a str,
    pub(super) time: Timestamp,
    /// A tier or a speed, as the catalog's key and value.
    pub(super) variant: Option<(&'a str, &'a str)>,
}

pub(super) struct CatalogModel {
    pub(super) id: String,
    /// The seller does not list it, and the catalog has put another's price in its place.
    pub(super) is_borrowed: bool,
    pub(super) window: Option<u64>,
    pub(super) schedule: Schedule,
}

impl Inquiry<'_> {
    pub(super) fn find(self) -> Option<CatalogModel> {
        let id = self.ask(0, &[], 0)?.model_id;
        let excerpt = self.catalog.excerpt(self.seller, self.model)?;
        let own = excerpt.calculator.providers().filter(|provider| provider.id() == self.seller);
        let own = own.flat_map(|provider| provider.models()).find(|model| model.id() == id);
        let window = own.and_then(|model| model.context_window());
        Some(CatalogModel { is_borrowed: own.is_none(), window, schedule: self.schedule(), id })
    }

    /// Whether the catalog would still take the name for `id` with a letter added, which shows that it
    /// matches only the name's start.
    pub(super) fn matches_any_ending(self, id: &str) -> bool {
        let longer = format!("{}z", self.model);
        Inquiry { model: &longer, ..self }.ask(0, &[], 0).is_some_and(|price| price.model_id == id)
    }

    pub(super) fn schedule(self) -> Schedule {
        let mut input = 1;
        let mut schedule = Schedule::flat(self.rates(input));
        while let Some(next) = self.next_step(input) {
            schedule.push(next - 1, self.rates(next));
            input = next;
        }
        schedule
    }

    pub(super) fn varies_within_day(self) -> bool {
        let excerpt = self.catalog.excerpt(self.seller, self.model);
        if !excerpt.is_some_and(|excerpt| excerpt.may_vary_within_day) {
            return false;
        }
        let midnight = self.time.as_second() - self.time.as_second().rem_euclid(86_400);
        let at = |half_hour: i64| {
            Timestamp::from_second(midnight + half_hour * 1800).unwrap_or(self.time)
        };
        let now = self.plain_rates(1);
        (0..48).any(|half_hour| Inquiry { time: at(half_hour), ..self }.plain_rates(1) != now)
    }

    /// The shortest input beyond `input` at which the rates are no longer the same.
    fn next_step(self, input: u64) -> Option<u64> {
        let rates = self.plain_rates(input);
        if self.plain_rates(MAX_INPUT) == rates {
            return None;
        }
        // The catalog does not tell where its steps are, so this is a binary search.
        let mut with_same_rates = input;
        let mut with_other_rates = MAX_INPUT;
        while with_other_rates - with_same_rates > 1 {
            let middle = with_same_rates.midpoint(with_other_rates);
            if self.plain_rates(middle) == rates {
                with_same_rates = middle;
            } else {
                with_other_rates = middle;
            }
        }
        Some(with_other_rates)
    }

    /// The rates of plain input and of plain output, in a call with this much input.
    pub(super) fn plain_rates(self, input: u64) -> Option<(f64, f64)> {
        let price = self.ask(input, &["output_tokens"], 1)?;
        Some((per_million(price.input_price, input), per_million(price.output_price, 1)))
    }

    /// A unit has a rate of its own only if it changes the price.
    fn rates(self, input: u64) -> Rates {
        const PIECES_ASKED: u64 = 1_000_000;

        let mut rates = Rates::default();
        let Some(plain) = self.ask(input, &[], 0) else { return rates };
        let mut learn = |unit: Unit, rate: Option<f64>| {
            let inherited = unit.parent().and_then(|parent| rates.nearest(parent)).unwrap_or(0.0);
            rates.0[unit] = rate.filter(|rate| *rate != inherited);
        };
        learn(Unit::Input, Some(per_million(plain.input_price, input)));
        for (unit, keys) in INPUTS {
            learn(
                unit,
                self.ask(input, keys, input).map(|price| per_million(price.input_price, input)),
            );
        }
        for (unit, keys) in OUTPUTS {
            learn(unit, self.ask(input, keys, 1).map(|price| per_million(price.output_price, 1)));
        }
        learn(Unit::Request, Some(rounded(plain.total_price - plain.input_price)));
        for (unit, keys) in PIECES {
            let price = self.ask(input, keys, PIECES_ASKED);
            learn(
                unit,
                price.map(|price| {
                    rounded(price.total_price - plain.total_price) / PIECES_ASKED as f64
                }),
            );
        }
        rates
    }

    /// The price of a call with this input, and `count` of each key.
    fn ask(self, input: u64, keys: &[&'static str], count: u64) -> Option<PriceCalculation> {
        let mut usage = Usage::new();
        usage.insert(UsageKey::INPUT_TOKENS, input as f64);
        usage.extend(keys.iter().map(|key| (UsageKey::from_static(key), count as f64)));
        let since_epoch = Duration::from_secs(self.time.as_second().try_into().unwrap_or(0));
        let time = UNIX_EPOCH.checked_add(since_epoch).unwrap_or(UNIX_EPOCH);
        let mut request = PriceRequest::new(self.model, &usage)
            .with_provider_id(self.seller)
            .with_timestamp(time);
        request.price_context.extend(self.variant);
        self.catalog.excerpt(self.seller, self.model)?.calculator.calculate(&request).ok()
    }
}

fn per_million(price: f64, tokens: u64) -> f64 {
    rounded(price * 1e6 / tokens as f64)
}

/// Takes off what floating point has added. No list has more decimals.
pub(super) fn rounded(rate: f64) -> f64 {
    (rate * 1e9).round() / 1e9
}
