//! The metrics of budgets. Their labels name a budget and never a tenant, so there are only a few.

use std::sync::Arc;

use opentelemetry::{KeyValue, metrics::Meter};

use crate::pipeline::{BudgetWarning, Monitor};

const BUDGET: &str = "tracing_llm.budget";

/// How many allowances of each budget are shown.
const RANKS: usize = 5;

pub(super) fn observe_fullest(meter: &Meter, monitor: &Arc<Monitor>) {
    let monitor = Arc::downgrade(monitor);
    meter
        .f64_observable_gauge("tracing_llm.budget.used")
        .with_unit("{share}")
        .with_description(
            "The share of its limit that each of a budget's fullest allowances is charged",
        )
        .with_callback(move |gauge| {
            let Some(monitor) = monitor.upgrade() else { return };
            let Some(fullest) = monitor.fullest.get() else { return };
            for (budget, shares) in fullest(RANKS) {
                for (used, rank) in shares.into_iter().zip(1_i64..) {
                    let rank = KeyValue::new("tracing_llm.budget.rank", rank);
                    gauge.observe(used, &[KeyValue::new(BUDGET, budget.clone()), rank]);
                }
            }
        })
        .build();
}

pub(super) fn labels_of(warning: &BudgetWarning) -> [KeyValue; 2] {
    let threshold = KeyValue::new("tracing_llm.budget.threshold", i64::from(warning.percent));
    [KeyValue::new(BUDGET, warning.label.clone()), threshold]
}
