//! Measures what is left of each call after deduplication.

mod backlog;
mod budgets;
mod instruments;
mod measure;
mod recorder;
mod series;

use std::{sync::Arc, time::Duration};

use backlog::Backlog;
use instruments::Metric;
use opentelemetry::{KeyValue, metrics::MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use recorder::Instruments;
#[cfg(feature = "otlp")]
pub(super) use series::MAX_LABEL_SETS;
use series::common_labels;

use super::{Backend, scope};
use crate::{
    model::{Name, Record, attribute::*},
    pipeline::{BudgetWarning, Monitor, Sink, Step, Submission},
};

struct Metrics {
    instruments: Arc<Instruments>,
    backlog: Arc<Backlog>,
}

/// The sink that records through `provider`. `tags` are the keys of the tags that are labels.
pub(super) fn sink(
    provider: &SdkMeterProvider,
    backend: Backend,
    tags: Vec<Name>,
    monitor: &Arc<Monitor>,
) -> Box<dyn Sink> {
    let meter = provider.meter_with_scope(scope());
    let instruments = Arc::new(Instruments::new(&meter));
    let for_losses = Arc::clone(&instruments);
    monitor.on_loss.get_or_init(|| {
        Box::new(move |loss, count| {
            let label = KeyValue::new("tracing_llm.loss", loss.as_str());
            for_losses.add(Metric::Losses, count as f64, &[label]);
        })
    });
    budgets::observe_fullest(&meter, monitor);
    let backlog = Backlog::new(&meter, Arc::clone(&instruments), backend, tags);
    Box::new(Metrics { instruments, backlog })
}

impl Sink for Metrics {
    fn counted(&self, call: &Submission) {
        self.backlog.add(call);
    }

    fn defers_work(&self) -> bool {
        true
    }

    fn do_deferred_work(&self) -> Option<Duration> {
        self.backlog.record_all();
        None
    }

    fn chunk_gap(&self, call: &Record, gap: Duration) {
        self.instruments.add(Metric::ChunkGap, gap.as_secs_f64(), &common_labels(call));
    }

    fn budget_warned(&self, warning: &BudgetWarning) {
        self.instruments.add(Metric::BudgetWarnings, 1.0, &budgets::labels_of(warning));
    }

    fn step_ended(&self, Step { is_tool, name, record, duration }: &Step<'_>) {
        let operation = record.operation.as_deref().unwrap_or_default();
        let (metric, name_key) = match is_tool {
            true => (Metric::ToolDuration, TOOL_NAME),
            false if operation.starts_with("invoke_") => (Metric::AgentDuration, AGENT_NAME),
            false => return,
        };
        let mut labels = Vec::new();
        if let Some(name) = name {
            labels.push(KeyValue::new(name_key, name.to_string()));
        }
        if !is_tool {
            labels.push(KeyValue::new(OPERATION, operation.to_owned()));
        }
        if let Some(error) = &record.error_type {
            labels.push(KeyValue::new(ERROR_TYPE, error.to_string()));
        }
        self.instruments.add(metric, duration.as_secs_f64(), &labels);
    }
}
