//! Measures what is left of each call after deduplication.

mod backlog;
mod budgets;
mod instruments;
mod recorder;
mod series;

use std::{cmp::Ordering, sync::Arc, time::Duration};

use backlog::Backlog;
use instruments::Metric;
use opentelemetry::{KeyValue, metrics::MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use recorder::{Instruments, Labelled};
#[cfg(feature = "otlp")]
pub(super) use series::MAX_LABEL_SETS;
use series::{SeriesTable, common_labels};

use super::{Backend, scope};
use crate::{
    model::attribute::*,
    model::{Code, Count, Detail, Keyed, Name, REFUSED, Record, Source, Timing, Usage},
    pipeline::{BudgetWarning, Increase, Monitor, Sink, Step, Submission},
};

codes! {
    enum Modality {
        Text = "text",
        Image = "image",
        Audio = "audio",
        Unknown = "unknown",
    }
}

/// Their dashboards were built for the conventions before version 0.1.0.
const READ_OLDER_METRICS: &[Backend] = &[Backend::GrafanaCloud, Backend::Logfire];

type ByModality<T> = Keyed<Modality, T, { Modality::ALL.len() }>;

struct Metrics {
    instruments: Arc<Instruments>,
    backend: Backend,
    series: SeriesTable,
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
    Box::new(Backlog::new(Metrics { instruments, backend, series: SeriesTable::new(tags) }, &meter))
}

impl Sink for Metrics {
    fn counted(&self, call: &Arc<Submission>) {
        for (record, increase) in call.increases() {
            let mut measurer = Measurer {
                to: self.instruments.labelled(&self.series.labels(increase, record)),
                backend: self.backend,
                record,
                increase,
                error: error_label(record),
            };
            measurer.count_call();
            measurer.count_tokens();
            measurer.count_cost();
            measurer.observe_sizes();
            measurer.observe_older_metrics();
            // A further model's work, or a batch's result, was not timed.
            if record.duration_ms.is_some() {
                measurer.observe_timing(&call.sighting.timing);
            }
        }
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
        let name = name.map(|name| KeyValue::new(name_key, name.to_string()));
        let operation = (!is_tool).then(|| KeyValue::new(OPERATION, operation.to_owned()));
        let labels: Vec<_> = [name, operation, error_label(record)].into_iter().flatten().collect();
        self.instruments.add(metric, duration.as_secs_f64(), &labels);
    }
}

/// Gives the instruments what one record added.
struct Measurer<'a> {
    to: Labelled<'a>,
    backend: Backend,
    record: &'a Record,
    increase: &'a Increase,
    error: Option<KeyValue>,
}

impl Measurer<'_> {
    fn count_call(&mut self) {
        let Self { to, record, increase, error, .. } = self;
        if increase.withdrawn_calls > 0 {
            to.add(Metric::Withdrawn, increase.withdrawn_calls as f64, &[]);
        }
        if !increase.is_new_call {
            if !record.is_batch() {
                to.add(Metric::Duplicates, 1.0, &[]);
            }
            return;
        }
        let state = KeyValue::new(STATE, record.state.as_str());
        let outcome = KeyValue::new(OUTCOME, record.outcome.as_str());
        match error {
            Some(error) => to.add(Metric::Calls, 1.0, &[state, outcome, error.clone()]),
            None => to.add(Metric::Calls, 1.0, &[state, outcome]),
        }
        if record.error_type.as_deref() == Some(REFUSED) {
            to.add(Metric::Refusals, 1.0, &[]);
        }
        if let Some((cause, usd)) =
            record.cache_miss.as_ref().and_then(|miss| Some((miss.cause, miss.usd?)))
        {
            to.add(
                Metric::MissCost,
                usd.to_dollars(),
                &[KeyValue::new(MISS_CAUSE, cause.as_str())],
            );
        }
        for gap in record.cost_gaps.iter() {
            to.add(Metric::Gaps, 1.0, &[KeyValue::new("tracing_llm.cost.gap", gap.as_str())]);
        }
    }

    fn count_tokens(&mut self) {
        let usage = &self.increase.usage;
        for (kind, total) in usage.counts().entries() {
            let Some(total) = total else { continue };
            let metric = match kind {
                // The conventions keep embeddings' input out of the counters.
                Count::Input if self.record.is_embedding() => continue,
                Count::Input => Metric::Input,
                Count::CacheRead => Metric::CacheRead,
                Count::CacheWrite => Metric::CacheWrite,
                Count::Output => Metric::Output,
                Count::Reasoning => Metric::Reasoning,
            };
            for (modality, count) in
                split(kind, total, usage).entries().filter(|(_, count)| *count > 0)
            {
                let label = KeyValue::new("gen_ai.token.modality", modality.as_str());
                self.to.add(
                    metric,
                    count as f64,
                    (kind != Count::Reasoning).then_some(label).as_slice(),
                );
            }
        }
    }

    fn count_cost(&mut self) {
        let Self { to, increase, .. } = self;
        if let Some((cost, source)) = increase.cost {
            let label = KeyValue::new("tracing_llm.cost.source", source.as_str());
            to.add(Metric::Cost, cost.to_dollars(), &[label]);
        }
        let (was, now) = increase.margins;
        match now.cmp(&was) {
            Ordering::Greater => to.add(Metric::Margin, now.saturating_sub(was).to_dollars(), &[]),
            Ordering::Less => {
                to.add(Metric::ResolvedMargin, was.saturating_sub(now).to_dollars(), &[])
            }
            Ordering::Equal => {}
        }
        for (name, trend, opened) in [
            ("unpriced", increase.unpriced, Metric::Unpriced),
            ("uncovered", increase.uncovered, Metric::Uncovered),
            ("unbounded", increase.unbounded, Metric::Unbounded),
        ] {
            match trend {
                Ordering::Greater => to.add(opened, 1.0, &[]),
                Ordering::Less => {
                    to.add(Metric::Resolved, 1.0, &[KeyValue::new("tracing_llm.gap", name)])
                }
                Ordering::Equal => {}
            }
        }
    }

    fn observe_sizes(&mut self) {
        let usage = &self.increase.usage;
        let [input, output] =
            [usage.input_tokens, usage.output_tokens].map(|it| it.map(|tokens| tokens as f64));
        if self.record.is_embedding() {
            // This histogram's sum is the total, so it takes every increase.
            self.observe(Metric::EmbeddingsSize, input);
        } else if self.increase.has_first_counts {
            self.observe(Metric::InputSize, input);
            self.observe(Metric::OutputSize, output);
        }
    }

    /// These take every increase, since their sums are what back ends show as totals.
    fn observe_older_metrics(&mut self) {
        let Self { to, backend, increase: Increase { usage, cost, .. }, .. } = self;
        for (kind, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
            if let Some(tokens) = tokens.filter(|_| backend.is_among(READ_OLDER_METRICS)) {
                to.add(
                    Metric::TokenUsage,
                    tokens as f64,
                    &[KeyValue::new("gen_ai.token.type", kind)],
                );
            }
        }
        if let Some((cost, _)) = cost.filter(|_| backend.is_among(&[Backend::GrafanaCloud])) {
            to.add(Metric::UsageCost, cost.to_dollars(), &[]);
        }
    }

    fn observe_timing(&mut self, timing: &Timing) {
        let seconds = Some(timing.duration.as_secs_f64());
        if self.record.source == Source::Fetch {
            return self.observe(Metric::OperationDuration, seconds);
        }
        if !self.increase.is_new_call {
            return;
        }
        if self.backend.is_among(READ_OLDER_METRICS) {
            self.observe(Metric::OperationDuration, seconds);
        }
        if self.record.is_embedding() {
            return self.observe(Metric::EmbeddingsDuration, seconds);
        }
        self.observe(Metric::InferenceDuration, seconds);
        if let Some(wait) = timing.first_chunk {
            self.to.add(Metric::FirstChunk, wait.as_secs_f64(), &[]);
        }
    }

    fn observe(&mut self, metric: Metric, value: Option<f64>) {
        value.into_iter().for_each(|value| self.to.add(metric, value, self.error.as_slice()));
    }
}

/// Parts that add up to more than the total are not believed.
fn split(count: Count, total: u64, usage: &Usage) -> ByModality<u64> {
    let detail = |modality| match (count, modality) {
        (Count::Input, Modality::Text) => Some(Detail::InputText),
        (Count::Input, Modality::Image) => Some(Detail::InputImage),
        (Count::Input, Modality::Audio) => Some(Detail::InputAudio),
        (Count::CacheRead, Modality::Text) => Some(Detail::CacheReadText),
        (Count::CacheRead, Modality::Image) => Some(Detail::CacheReadImage),
        (Count::CacheRead, Modality::Audio) => Some(Detail::CacheReadAudio),
        (Count::Output, Modality::Text) => Some(Detail::OutputText),
        (Count::Output, Modality::Image) => Some(Detail::OutputImage),
        (Count::Output, Modality::Audio) => Some(Detail::OutputAudio),
        _ => None,
    };
    let parts =
        ByModality::from_fn(|modality| detail(modality).map_or(0, |it| usage.details.count(it)));
    let (mut parts, rest) = match total.checked_sub(parts.values().sum()) {
        Some(rest) => (parts, rest),
        None => (ByModality::default(), total),
    };
    parts[Modality::Unknown] = rest;
    parts
}

fn error_label(record: &Record) -> Option<KeyValue> {
    record.error_type.as_ref().map(|code| KeyValue::new(ERROR_TYPE, code.to_string()))
}
