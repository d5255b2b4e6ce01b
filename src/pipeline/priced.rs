//! A call that has its cost, on its way from the totals to the sinks.

use std::iter;

use super::{Monitor, Submission, Topic};
use crate::{
    account::Increase,
    model::{Cost, CostSource, Name, Record, Source, State, Usd},
    price::{Lack, Prices, Quote},
};

pub(super) struct PricedCall {
    pub(super) submission: Submission,
    /// A record for each further model that it bills.
    other_models: Vec<Record>,
    /// What each record added to the totals. It is empty until they have been counted.
    pub(super) increases: Vec<Increase>,
}

impl PricedCall {
    pub(super) fn new(mut submission: Submission, prices: &Prices, monitor: &Monitor) -> Self {
        let sighting = &mut *submission.sighting;
        let record = &mut sighting.record;
        if record.source == Source::Replay && record.cost_usd.is_none() {
            record.set_cost(Cost::exact(Usd::ZERO, CostSource::Provider));
        }
        let mut other_models = Vec::new();
        for (work, part) in sighting.other_models.drain(..).zip(1..) {
            let id = Name::format(format_args!("{}.{part}", record.id));
            other_models.push(record.other_model(id, part, work));
        }
        for record in iter::once(record).chain(&mut other_models) {
            let Quote { cost, lack } = prices.quote(record);
            record.set_cost(cost);
            if let Some(lack) = lack {
                warn_of(&lack, record, monitor);
            }
        }
        let record = &mut sighting.record;
        let is_open_ended = record.state != State::Measured && record.may_have_been_billed();
        if is_open_ended && sighting.bounds.is_some() {
            record.hold = Some(prices.hold(record, sighting.bounds).0);
        }
        Self { submission, other_models, increases: Vec::new() }
    }

    pub(super) fn own_record(&self) -> &Record {
        &self.submission.sighting.record
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        iter::once(self.own_record()).chain(&self.other_models)
    }

    /// The call's one span has the cost of all its models, so it needs all their gaps and bounds.
    pub(super) fn widen_range_for_span(&mut self) {
        let record = &mut self.submission.sighting.record;
        let mut most = record.cost().upper_bound();
        for other in &self.other_models {
            most = most.zip(other.cost().upper_bound()).map(|(sum, more)| sum + more);
            record.cost_gaps.insert(other.cost_gaps);
        }
        record.cost_max_usd = if record.cost_gaps.is_empty() { None } else { most };
    }
}

fn warn_of(lack: &Lack, record: &Record, monitor: &Monitor) {
    // An unknown host needs one plan, whatever its models.
    let model = if matches!(lack, Lack::UnknownHost) { None } else { record.model() };
    let subject = (std::mem::discriminant(lack), &record.provider, &record.server_address, model);
    monitor.warn(Topic::Prices, subject, || lack.advice(record));
}
