//! What a report does with the costs that were stored.

use std::{
    hash::BuildHasher,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use jiff::Timestamp;

use crate::{
    account::Arrival,
    model::{BATCH, Cost, CostGap, CostSource, Detail, Name, QuickHash, Record, Source, VERSION},
    price::Prices,
};

#[derive(Default)]
pub(super) enum Pricing {
    #[default]
    AsStored,
    /// The same, while looking out for a list price that has been corrected since.
    Checked(Box<PriceCheck>),
    /// Prices the records that have no cost, or no exact one.
    Late(Prices),
    /// Prices again the records that were at list price.
    ListsAnew(Prices),
    /// Prices again every record whose cost nobody stated.
    Anew(Prices),
    /// Prices the calls of chat as if this model had answered them.
    AsModel { prices: Prices, provider: Name, model: Name },
}

impl Pricing {
    /// Whether every cost stays as it was stored.
    pub(super) fn changes_nothing(&self) -> bool {
        matches!(self, Self::AsStored | Self::Checked(_))
    }

    pub(super) fn prices(&self) -> Option<&Prices> {
        match self {
            Self::AsStored => None,
            Self::Checked(check) => Some(&check.prices),
            Self::Late(prices)
            | Self::ListsAnew(prices)
            | Self::Anew(prices)
            | Self::AsModel { prices, .. } => Some(prices),
        }
    }

    /// May give a record another cost, and says how it then counts.
    pub(super) fn apply(&self, record: &mut Record) -> Arrival {
        if matches!(self, Self::AsStored) || record.is_opening() || !record.may_have_been_billed() {
            return Arrival::Read;
        }
        let is_at_list = record.cost_source == Some(CostSource::Catalog);
        let cost = match self {
            Self::Checked(check) if is_at_list => {
                check.look_at(record);
                None
            }
            Self::Late(prices) => narrowed(record, prices),
            Self::ListsAnew(prices) if is_at_list => anew(record, prices),
            Self::Anew(prices) => anew(record, prices),
            Self::AsModel { prices, provider, model } => as_model(record, prices, provider, model),
            _ => None,
        };
        let Some(cost) = cost.filter(|cost| *cost != record.cost()) else { return Arrival::Read };
        // Only from version 2 on does a cost without gaps mean an exact one.
        record.v = VERSION;
        record.set_cost(cost);
        if matches!(self, Self::Late(_)) { Arrival::PricedLate } else { Arrival::Read }
    }
}

/// A cost for a record that had none, or an exact one within its range.
fn narrowed(record: &Record, prices: &Prices) -> Option<Cost> {
    let stored = record.cost();
    if stored.least.is_some() && stored.gaps.is_empty() {
        return None;
    }
    let cost = prices.quote(record).cost;
    let is_in_range =
        cost.least >= stored.least && stored.most.is_none_or(|most| cost.least <= Some(most));
    let is_news = stored.least.is_none() || (cost.gaps.is_empty() && is_in_range);
    (cost.least.is_some() && is_news).then_some(cost)
}

/// `None` if the lists have dropped its model since, which makes the stored cost no less true.
fn anew(record: &Record, prices: &Prices) -> Option<Cost> {
    let cost = prices.quote(record).cost;
    // A provider's fees have a price even without the model, so a cost alone does not show that it is known.
    let was_model_known = record.cost_usd.is_some() && !record.cost_gaps.contains(CostGap::Model);
    let has_lost_its_model = was_model_known && cost.gaps.contains(CostGap::Model);
    if cost.least.is_none() || has_lost_its_model {
        return None;
    }
    Some(cost)
}

/// `None` for what no other model of chat could have done, or that cost nothing for being cached.
fn as_model(record: &Record, prices: &Prices, provider: &Name, model: &Name) -> Option<Cost> {
    if !is_chat(record) || record.source == Source::Replay {
        return None;
    }
    let mut imagined = Record {
        provider: Some(provider.clone()),
        response_model: Some(model.clone()),
        service_tier: record.service_tier.clone().filter(|tier| *tier == BATCH),
        limits: record.limits,
        outcome: record.outcome,
        ..Record::new(Name::default(), Timestamp::now(), record.source)
    };
    imagined.set_usage(record.state, record.usage());
    Some(prices.quote(&imagined).cost)
}

fn is_chat(record: &Record) -> bool {
    const MEDIA_WORK: [Detail; 8] = [
        Detail::InputAudio,
        Detail::InputAudioSeconds,
        Detail::InputCharacters,
        Detail::OutputAudio,
        Detail::OutputImage,
        Detail::OutputImages,
        Detail::OutputVideo,
        Detail::OutputVideoSeconds,
    ];

    match record.operation.as_deref() {
        Some("embeddings" | "rerank" | "ocr" | BATCH) => false,
        // The conventions have this one name for Gemini's chat, and for speech, pictures and video.
        Some("generate_content") => {
            let has_media_work = MEDIA_WORK.iter().any(|work| record.details.get(*work).is_some());
            record.input_tokens.is_some() && !has_media_work
        }
        _ => record.counts_tokens(),
    }
}

/// Prices one record of each kind anew, since pricing all would slow every report down.
pub(super) struct PriceCheck {
    pub(super) prices: Prices,
    /// Hashes of the kinds that were seen lately, each in the place that it picks.
    kinds: [AtomicU64; 1024],
    has_found_a_difference: AtomicBool,
}

impl PriceCheck {
    pub(super) fn new(prices: Prices) -> Box<Self> {
        let kinds = std::array::from_fn(|_| AtomicU64::new(0));
        Box::new(Self { prices, kinds, has_found_a_difference: false.into() })
    }

    pub(super) fn has_found_a_difference(&self) -> bool {
        self.has_found_a_difference.load(Relaxed)
    }

    fn look_at(&self, record: &Record) {
        /// Below this, no model has a dearer rate for long input.
        const LONG_INPUT: u64 = 32_000;

        let day = record.time.as_second() / 86_400;
        let length = record.input_tokens.map(|tokens| tokens / LONG_INPUT);
        let cache = [record.cache_read_tokens, record.cache_write_tokens].map(|it| it > Some(0));
        let kind = (&record.provider, record.model(), &record.service_tier, day, length, cache);
        let kind = QuickHash::default().hash_one(kind);
        let place = &self.kinds[kind as usize % self.kinds.len()];
        if place.load(Relaxed) == kind || self.has_found_a_difference() {
            return;
        }
        place.store(kind, Relaxed);
        if anew(record, &self.prices).is_some_and(|cost| cost.least != record.cost_usd) {
            self.has_found_a_difference.store(true, Relaxed);
        }
    }
}
