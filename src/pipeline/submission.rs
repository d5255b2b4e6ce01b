//! A sighting on its way through the pipeline. It gets its price, and then what it added to the totals.

use std::{
    borrow::{Borrow, BorrowMut, Cow},
    iter,
    sync::Arc,
};

use super::{Monitor, PendingVerdict, RunHandle, Topic};
use crate::{
    account::Increase,
    model::{Cost, CostSource, Name, Record, Sighting, Source, Usd},
    price::{Lack, Prices, Quote},
};

pub(crate) struct Submission {
    /// Boxed, since it is large and changes hands many times.
    pub(crate) sighting: Box<Sighting>,
    /// Its node's place in the order of opening.
    pub(crate) number: u64,
    /// Another sighting of the call may come with the same id.
    pub(crate) may_share_id: bool,
    /// The numbers of the runs that it is beneath.
    pub(super) runs: Vec<u64>,
    /// Present if a span may be waiting.
    pub(super) verdict: Option<Arc<PendingVerdict>>,
    /// Once it is priced: a record for each further model that it bills.
    other_models: Vec<Record>,
    /// Once it is counted: what each record added. It stays empty for one that is no call.
    pub(super) increases: Vec<Increase>,
    /// For the span of an agent, a tool or a run: the cost of the calls beneath it.
    pub(crate) beneath: Subtotal,
}

/// The least that some calls cost.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subtotal {
    pub(crate) usd: Option<Usd>,
    pub(crate) may_be_more: bool,
}

impl Subtotal {
    pub(crate) const UNKNOWN: Self = Self { usd: None, may_be_more: true };

    pub(crate) fn add(&mut self, other: Self) {
        self.usd = Usd::add_known(self.usd, other.usd);
        self.may_be_more |= other.may_be_more;
    }
}

impl Submission {
    pub(crate) fn new(
        sighting: Box<Sighting>,
        number: u64,
        runs: &[Arc<RunHandle>],
        verdict: Option<Arc<PendingVerdict>>,
    ) -> Self {
        Self {
            sighting,
            number,
            may_share_id: false,
            runs: runs.iter().map(|run| run.number).collect(),
            verdict,
            other_models: Vec::new(),
            increases: Vec::new(),
            beneath: Subtotal::default(),
        }
    }

    pub(super) fn price(&mut self, prices: &Prices, monitor: &Monitor) {
        let sighting = &mut *self.sighting;
        let record = &mut sighting.record;
        if record.source == Source::Replay && record.cost_usd.is_none() {
            record.set_cost(Cost::exact(Usd::ZERO, CostSource::Provider));
        }
        for (work, part) in sighting.other_models.drain(..).zip(1..) {
            let id = Name::format(format_args!("{}.{part}", record.id));
            self.other_models.push(record.other_model(id, part, work));
        }
        let asked_for = record.request_model.clone();
        let own = iter::once((record, sighting.demand.as_ref()));
        for (record, demand) in own.chain(self.other_models.iter_mut().map(|other| (other, None))) {
            let Quote { cost, lack } = prices.quote(record);
            record.set_cost(cost);
            if let Some(lack) = lack {
                warn_of(&lack, record, monitor);
            }
            prices.set_charge(record, asked_for.as_ref(), demand, sighting.headway);
        }
    }

    /// What it added, once it is counted.
    pub(super) fn subtotal(&self) -> Subtotal {
        let mut sum = Subtotal::default();
        for increase in &self.increases {
            let usd = increase.cost.map(|(cost, _)| cost);
            sum.add(Subtotal { usd, may_be_more: increase.uncovered.is_gt() });
        }
        sum
    }

    /// Its own, and then those of further models.
    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        iter::once(&self.sighting.record).chain(&self.other_models)
    }

    /// Each record with what it added to the totals.
    #[cfg(feature = "otel")]
    pub(crate) fn increases(&self) -> impl Iterator<Item = (&Record, &Increase)> {
        self.records().zip(&self.increases)
    }

    /// What all its records added. `None` if it was no call of its own.
    pub(crate) fn increase_for_span(&self) -> Option<Cow<'_, Increase>> {
        let (own, others) = self.increases.split_first()?;
        let mut sum = Cow::Borrowed(own);
        for other in others {
            sum.to_mut().add(other);
        }
        Some(sum)
    }

    /// The call's one span has the cost of all its models, so it needs all their gaps and bounds.
    pub(crate) fn record_for_span(&self) -> Cow<'_, Record> {
        let mut record = Cow::Borrowed(&self.sighting.record);
        if !self.other_models.is_empty() {
            let record = record.to_mut();
            let mut most = record.cost().upper_bound();
            for other in &self.other_models {
                most = most.zip(other.cost().upper_bound()).map(|(sum, more)| sum + more);
                record.cost_gaps.insert(other.cost_gaps);
            }
            record.cost_max_usd = if record.cost_gaps.is_empty() { None } else { most };
        }
        record
    }
}

impl Borrow<Sighting> for Submission {
    fn borrow(&self) -> &Sighting {
        &self.sighting
    }
}

impl BorrowMut<Sighting> for Submission {
    fn borrow_mut(&mut self) -> &mut Sighting {
        &mut self.sighting
    }
}

fn warn_of(lack: &Lack, record: &Record, monitor: &Monitor) {
    // An unknown host needs one plan, whatever its models.
    let model = if matches!(lack, Lack::UnknownHost) { None } else { record.model() };
    let subject = (std::mem::discriminant(lack), &record.provider, &record.server_address, model);
    monitor.warn(Topic::Prices, subject, || lack.advice(record));
}
