//! What a call takes up of a budget while its cost is not known.
//!
//! In flight it *holds* its ceiling. If it ends with no cost, it is *charged* what it presumably cost.
//! Both are pure functions of the request and of how it ended, and are stored with the record.

use std::time::Duration;

use super::{Lack, Prices, bill};
use crate::model::{
    AlikeRequests, BATCH, CostGap, Demand, Headway, Hold, Name, Outcome, PieceDemand, Record,
    State, TIMEOUT, TokenDemand, Usage, Usd,
};

/// Few models write faster, and a model may be reasoning while its stream is silent.
const TOKENS_PER_SECOND: f64 = 200.0;

/// A provider that we have lost touch with goes on working. It is taken to do so for this long.
const MIN_UNWATCHED: Duration = Duration::from_secs(20);

const NOTHING: Hold = Hold { usd: Some(Usd::ZERO), tokens: Some(0) };

/// How a call that has not begun stands with budgets.
pub(crate) struct Outlook {
    /// `None` if nothing bounds it.
    pub(crate) ceiling: Option<Hold>,
    /// For the case that its process does not live to end it.
    pub(crate) charge: Option<Hold>,
    /// What is lacking, if it cannot be priced at all.
    pub(crate) lack: Option<Lack>,
}

impl Prices {
    pub(crate) fn outlook(&self, record: &Record, demand: &Demand) -> Outlook {
        let (most, lack) = self.most(record, demand);
        match demand {
            Demand::Tokens(tokens) => {
                let charge = self.presumed(record, tokens, Headway::default(), most);
                Outlook { ceiling: Some(most), charge: Some(charge), lack }
            }
            Demand::Pieces(_) => Outlook { ceiling: None, charge: Some(most), lack },
            Demand::Batch(Some(_)) => Outlook { ceiling: Some(most), charge: Some(most), lack },
            Demand::Batch(None) => Outlook { ceiling: None, charge: None, lack },
        }
    }

    /// Gives a call that has ended, and has been priced, its charge if it needs one. `asked_for` is the
    /// model that its request named.
    pub(crate) fn set_charge(
        &self,
        record: &mut Record,
        asked_for: Option<&Name>,
        demand: Option<&Demand>,
        headway: Headway,
    ) {
        let is_unpriced = record.cost_gaps.contains(CostGap::Model);
        let is_measured = record.state == State::Measured && record.input_tokens.is_some();
        let is_exact = record.cost_usd.is_some() && record.cost_gaps.is_empty();
        if !record.may_have_been_billed() || (is_measured && !is_unpriced) {
            return;
        }
        let under_asked_model = is_unpriced.then(|| Record {
            request_model: asked_for.cloned(),
            response_model: None,
            part: None,
            ..record.clone()
        });
        let priced = under_asked_model.as_ref().unwrap_or(record);

        let (ceiling, mut charge) = match demand {
            _ if is_measured => {
                let Some(usd) = self.at_most(priced, priced.usage()) else { return };
                (None, Hold { usd: Some(usd), tokens: Some(priced.counts().total()) })
            }
            Some(Demand::Tokens(tokens)) => {
                let (most, _) = self.ceiling(priced, tokens);
                (Some(most), self.presumed(priced, tokens, headway, most))
            }
            Some(Demand::Pieces(_)) if is_exact => return,
            Some(demand @ (Demand::Pieces(_) | Demand::Batch(Some(_)))) => {
                (None, self.most(priced, demand).0)
            }
            Some(Demand::Batch(None)) | None => return,
        };
        if was_turned_down(record) {
            charge = NOTHING;
        }
        if let Some(most) = record.cost().upper_bound() {
            charge.usd = Some(charge.usd.map_or(most, |usd| usd.min(most)));
        }
        record.hold = ceiling;
        record.charge = Some(charge);
    }

    /// The most that a request can come to, as far as can be told.
    fn most(&self, record: &Record, demand: &Demand) -> (Hold, Option<Lack>) {
        match demand {
            Demand::Tokens(tokens) => self.ceiling(record, tokens),
            Demand::Pieces(pieces) => self.as_ordered(record, pieces),
            Demand::Batch(Some(requests)) => self.sum_of_ceilings(record, requests),
            Demand::Batch(None) if self.card_unless_free(record).is_none() => (NOTHING, None),
            Demand::Batch(None) => (Hold::default(), Some(Lack::Batch)),
        }
    }

    fn ceiling(&self, record: &Record, demand: &TokenDemand) -> (Hold, Option<Lack>) {
        let (card, is_free) = self.card_for(record);
        let hold = bill::hold(record, &card, demand.limits);
        if is_free {
            return (Hold { usd: Some(Usd::ZERO), ..hold }, None);
        }
        (hold, card.lack.filter(|lack| lack.is_of_model()))
    }

    /// What the pictures, characters or seconds that a request orders come to.
    fn as_ordered(&self, record: &Record, demand: &PieceDemand) -> (Hold, Option<Lack>) {
        let Some(card) = self.card_unless_free(record) else {
            return (Hold { tokens: Some(demand.usage.counts().total()), ..NOTHING }, None);
        };
        let lack = card.lack.filter(|lack| lack.is_of_model());
        if let Some(model) = demand.usual_model
            && lack.is_some()
            && record.model().is_none()
        {
            let usual = Record {
                provider: Some(Name::from_static("openai")),
                request_model: Some(Name::from_static(model)),
                time: record.time,
                ..Record::default()
            };
            return self.as_ordered(&usual, demand);
        }
        let usd = bill::at_most(&card, demand.usage.clone());
        (Hold { usd, tokens: Some(demand.usage.counts().total()) }, lack)
    }

    fn sum_of_ceilings(&self, batch: &Record, all: &[AlikeRequests]) -> (Hold, Option<Lack>) {
        let mut usd = Usd::ZERO;
        let mut tokens = 0_u64;
        let mut lack = None;
        for requests in all {
            let one = Record {
                operation: requests.is_embedding.then(|| Name::from_static("embeddings")),
                request_model: requests.model.clone().or(batch.request_model.clone()),
                service_tier: Some(Name::from_static(BATCH)),
                url_path: None,
                ..batch.clone()
            };
            let demand = TokenDemand { limits: requests.limits, ..TokenDemand::default() };
            let (each, its_lack) = self.ceiling(&one, &demand);
            let pico = each.usd.unwrap_or_default().pico();
            usd = usd + Usd::from_pico(pico.saturating_mul(requests.count.into()));
            tokens = tokens.saturating_add(each.tokens.unwrap_or(0).saturating_mul(requests.count));
            lack = lack.or(its_lack);
        }
        (Hold { usd: Some(usd.min(Usd::MAX_PER_CALL)), tokens: Some(tokens) }, lack)
    }

    /// What a call without final usage presumably used: its input, and as much output as a fast model
    /// writes in the time that it ran. That is never more than `most`.
    fn presumed(
        &self,
        record: &Record,
        demand: &TokenDemand,
        headway: Headway,
        most: Hold,
    ) -> Hold {
        if demand.is_for_background || headway.is_in_background {
            return most;
        }
        let (card, is_free) = self.card_for(record);
        let mut usage = record.usage();
        let presumed_input = demand.presumed_input.min(card.window.unwrap_or(u64::MAX));
        usage.input_tokens.get_or_insert(presumed_input);
        if !record.is_embedding() {
            let max_output = demand.limits.output_tokens.or(card.max_output);
            let each_choice =
                written_by_one_choice(record, headway).min(max_output.unwrap_or(u64::MAX));
            let output = each_choice.saturating_mul(demand.limits.choices.unwrap_or(1));
            let output = output.max(headway.output_seen).max(usage.output_tokens.unwrap_or(0));
            usage.output_tokens = Some(output);
            if let Some(kind) = demand.output_kind {
                usage.details.set(kind, output);
            }
        }
        let tokens = Some(usage.counts().total());
        let usd = if is_free { Some(Usd::ZERO) } else { bill::at_most(&card, usage) };
        Hold { usd: capped(usd, most.usd), tokens: capped(tokens, most.tokens) }
    }

    fn at_most(&self, record: &Record, usage: Usage) -> Option<Usd> {
        match self.card_unless_free(record) {
            Some(card) => bill::at_most(&card, usage),
            None => Some(Usd::ZERO),
        }
    }
}

/// Whether the provider answered with an error, and so did no work. A gateway's 502 or 504 says only
/// that it has lost touch with the provider.
fn was_turned_down(record: &Record) -> bool {
    let has_error_status = record.http_status >= Some(300) && !has_lost_touch(record);
    has_error_status && record.state < State::Partial
}

fn has_lost_touch(record: &Record) -> bool {
    record.is_opening()
        || matches!(record.http_status, Some(502 | 504))
        || record.error_type.as_deref() == Some(TIMEOUT)
}

fn written_by_one_choice(record: &Record, headway: Headway) -> u64 {
    // A provider stops a stream when the client hangs up, but finishes any other answer.
    let goes_on = has_lost_touch(record) || (!headway.is_stream && record.outcome != Outcome::Ok);
    let ran = if goes_on { headway.ran.max(MIN_UNWATCHED) } else { headway.ran };
    (ran.as_secs_f64() * TOKENS_PER_SECOND).ceil() as u64
}

/// A bound that is not known does not lower the amount.
fn capped<T: Ord>(amount: Option<T>, bound: Option<T>) -> Option<T> {
    match (amount, bound) {
        (Some(amount), Some(bound)) => Some(amount.min(bound)),
        (amount, _) => amount,
    }
}
