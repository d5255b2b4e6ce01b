//! The rates that apply to a model, with where each comes from.

use std::sync::Arc;

use jiff::{Timestamp, civil::Date};
use serde::Serialize;

use super::{PriceList, find::Found, genai::rounded, region::Region, table::TableModel};
use crate::{
    model::{CostGaps, Name, Record, Source},
    price::{Lack, Prices, Rates, Unit, card::Card, schedule::Schedule},
    provider::{self, canonical_provider},
};

/// The rates of one model at one provider.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// Who sells it.
    pub provider: Name,
    /// Those that apply, after plans and corrections.
    pub rates: Vec<ListedRate>,
    /// Why a call's cost would not be exact.
    pub gaps: CostGaps,
}

/// One rate, in dollars for a million [tokens](Unit::is_tokens) or for one piece.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedRate {
    /// What it is for.
    pub unit: Unit,
    /// It applies to calls with more input than this.
    pub above_input_tokens: u64,
    /// The least that it can be.
    pub usd: f64,
    /// The most, if that differs.
    pub max_usd: Option<f64>,
    /// `plan`, the name of a [`PriceList`], or the source of one of this crate's own rules.
    pub source: String,
    /// How fresh that source is.
    pub date: Option<Date>,
    /// The lists that say otherwise, with what they say.
    pub disagreeing: Vec<(PriceList, f64)>,
}

impl Prices {
    /// The standard rates of a model at `time`, at one provider or at each that has any.
    pub fn listings(&self, model: &str, provider: Option<&str>, time: Timestamp) -> Vec<Listing> {
        let providers = match provider {
            Some(provider) => vec![canonical_provider(provider)],
            // The name that stands for both of Google's would only repeat them.
            None => provider::all()
                .filter(|name| *name != "gcp.gen_ai")
                // The catalog has one list for all of Google, but Claude is only on Vertex AI.
                .filter(|name| *name != "gcp.gemini" || !model.contains("claude"))
                .map(Name::from_static)
                .collect(),
        };
        let call = |provider: Name| Record {
            // The plain host, for those whose price depends on it.
            server_address: (provider == "gcp.vertex_ai")
                .then(|| "aiplatform.googleapis.com".into()),
            provider: Some(provider),
            response_model: Some(model.trim().into()),
            ..Record::new(Name::default(), time, Source::Request)
        };
        providers.into_iter().filter_map(|provider| self.listing(&call(provider))).collect()
    }

    fn listing(&self, record: &Record) -> Option<Listing> {
        let (query, plan) = self.query(record);
        let in_use = self.cards.lists();
        let card = self.card(query, plan);
        let listed = in_use.card(query);
        let is_free = plan.is_some_and(|(_, terms)| terms.is_free);
        if card.lack.is_some_and(Lack::is_of_model) && !is_free {
            return None;
        }
        let free = || Arc::new(Card::of(Schedule::flat(Rates::per_million(0.0, 0.0))));
        let card = if is_free { free() } else { card };
        let (found, _) = Found::of(&in_use, query, &Region::Anywhere);
        let lists: [(_, Option<Schedule>); 2] = [
            (PriceList::GenaiPrices, found.catalog.as_ref().map(|model| model.schedule.clone())),
            (PriceList::LiteLlm, found.table.map(TableModel::standard)),
        ];
        let mut rates = Vec::new();
        for step in card.least.steps() {
            let at = |schedule: &Schedule, unit| schedule.at(step.above + 1).get(unit).map(rounded);
            for (unit, usd) in step.rates.iter().map(|(unit, rate)| (unit, rounded(rate))) {
                if step.above > 0 && card.least.base().get(unit).map(rounded) == Some(usd) {
                    continue;
                }
                let said = lists
                    .iter()
                    .filter_map(|(list, schedule)| Some((*list, at(schedule.as_ref()?, unit)?)));
                let (agreeing, disagreeing): (Vec<_>, Vec<_>) =
                    said.partition(|(_, rate)| *rate == usd);
                let rule = found.rules.iter().rev().find(|rule| rule.sets(unit));
                let (source, date) = match (agreeing.first(), rule) {
                    _ if plan.is_some() && at(&listed.least, unit) != Some(usd) => {
                        ("plan".to_owned(), None)
                    }
                    (Some((list, _)), _) => (list.to_string(), Some(in_use.date(*list))),
                    (None, Some(rule)) => (rule.source.clone(), Some(rule.checked.0)),
                    (None, None) => ("derived".to_owned(), None),
                };
                let max_usd = at(&card.most, unit).filter(|most| *most != usd);
                rates.push(ListedRate {
                    unit,
                    above_input_tokens: step.above,
                    usd,
                    max_usd,
                    source,
                    date,
                    disagreeing,
                });
            }
        }
        Some(Listing { provider: record.provider.clone()?, rates, gaps: card.gaps })
    }
}
