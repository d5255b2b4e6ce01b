//! Warns that an allowance has reached a threshold: once, however many processes find that it has.

use std::{
    fmt,
    sync::{Weak, atomic::Ordering},
};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    Pipeline, Topic,
    backend::WarningId,
    meter::{Crossing, Reach},
};
use crate::{model::Name, plumbing::block_on};

/// An allowance has reached one of its budget's [thresholds](crate::Budget::warn_at).
///
/// It displays as a sentence with what is spent and presumed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BudgetWarning {
    /// Such as `$50.00 a month for tag.tenant=acme`.
    pub budget: String,
    /// Whose allowance it is, if the budget has one for each tenant or the like: here, `acme`.
    pub holder: Option<Name>,
    /// The threshold, in percent of the limit.
    pub percent: u8,
    /// The budget without its holder. There are only as many as there are budgets.
    pub(crate) label: String,
    amounts: String,
}

impl BudgetWarning {
    fn of(Crossing { allowance, is_of_a_run, percent, drawn }: &Crossing) -> Self {
        let limit = allowance.rule.limit;
        let [spent, presumed] = [drawn.spent, drawn.presumed].map(|it| limit.in_its_unit(it));
        let (budget, label) = match is_of_a_run {
            true => (format!("{} for this run", allowance.describe()), "a run's".to_owned()),
            false => (allowance.describe(), allowance.describe_budget()),
        };
        Self {
            budget,
            holder: allowance.holder().cloned(),
            percent: *percent,
            label,
            amounts: format!("{spent} spent and {presumed} presumed"),
        }
    }
}

impl fmt::Display for BudgetWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { budget, percent, amounts, .. } = self;
        write!(f, "the budget of {budget} has reached {percent}%, with {amounts}")
    }
}

impl Pipeline {
    /// No lock may be held. Where the back end has to be asked, that is left to a thread of ours.
    pub(super) fn warn_of_crossings_soon(&self) {
        let process = self.process();
        if process.backend.reach() == Reach::Process {
            return self.warn_of_crossings();
        }
        let pipeline = Weak::clone(&self.this);
        process.background.add_long(move |_| {
            if let Some(pipeline) = pipeline.upgrade() {
                pipeline.warn_of_crossings();
            }
        });
    }

    pub(super) fn warn_of_crossings(&self) {
        let crossings = self.meter.lock().take_crossings();
        for crossing in crossings {
            let warning = BudgetWarning::of(&crossing);
            if crossing.is_of_a_run || self.is_first_to_warn(&crossing, &warning) {
                self.monitor.budget_warnings.fetch_add(1, Ordering::Relaxed);
                self.monitor.announce(Topic::Budgets, &warning.to_string());
                self.outlets.each_sink(|sink| sink.budget_warned(&warning));
            }
        }
    }

    /// A budget whose limit has been changed has another name, and so warns anew.
    fn is_first_to_warn(&self, crossing: &Crossing, warning: &BudgetWarning) -> bool {
        let until = crossing.allowance.period(&self.layout.zone).map(|(_, until)| until);
        let subject =
            format!("{} {} {:?}", warning.budget, warning.percent, until.map(|it| it.as_second()));
        let id = WarningId { hash: xxh3_64(subject.as_bytes()), until };
        block_on(self.process().backend.is_first_to_warn(id))
    }

    /// A budget with a misspelt `each` would cap nothing, in silence.
    pub(super) fn warn_of_unplaced_calls(&self) {
        let unplaced = self.meter.lock().unplaced().to_vec();
        for allowance in unplaced {
            let budget = allowance.describe_budget();
            self.monitor.warn(Topic::Budgets, ("unplaced", &budget), || {
                let each = allowance.rule.each?;
                Some(format!(
                    "a call has no `{each}`, so the budget of {budget} does not apply to it. If it \
                     should, check the spelling, and the spans above the call"
                ))
            });
        }
    }
}
