//! A run: the calls beneath one span. The meter keeps its totals for as long as this handle lives.

use std::sync::Arc;

use super::shared_meter::SharedMeter;
use crate::account::{Breakdown, Budget, Rule, Tally};

/// Shared by a run's public handle, its span and the calls beneath that.
pub(crate) struct RunHandle {
    pub(crate) number: u64,
    pub(super) rule: Option<Arc<Rule>>,
    meter: Arc<SharedMeter>,
}

impl RunHandle {
    pub(super) fn start(number: u64, budget: Option<Budget>, meter: &Arc<SharedMeter>) -> Self {
        let rule = budget.map(|budget| Arc::new(Rule::new(budget, None)));
        meter.lock().start_run(number, rule.clone());
        Self { number, rule, meter: Arc::clone(meter) }
    }

    /// Lowers coverage for calls that may be this run's, and that it cannot see.
    pub(crate) fn miss_calls(&self) {
        if let Some(tally) = self.meter.lock().tally_of_run(self.number) {
            tally.lose_records(1);
        }
    }

    pub(super) fn tally(&self) -> Tally {
        let tally = self.meter.lock().tally_of_run(self.number).cloned();
        tally.unwrap_or_else(|| Tally::new(Breakdown::by_usage_id()))
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        self.meter.lock().end_run(self.number);
    }
}
