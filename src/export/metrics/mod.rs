//! Feeds synchronous instruments with what is left after deduplication.

mod instruments;
mod series;

use std::{cmp::Ordering, time::Duration};

use opentelemetry::{
    KeyValue,
    metrics::{Histogram, Meter},
};

use instruments::Instruments;
#[cfg(feature = "otlp")]
pub(super) use series::MAX_LABEL_SETS;
use series::{Labels, SeriesTable, common_labels};

use super::Backend;
use crate::{
    model::attribute::*,
    model::{Code, Count, Detail, Keyed, Name, REFUSED, Record, Source, Timing, Usage, Usd},
    pipeline::{Increase, Monitor, Sink, Step},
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

pub(super) struct Metrics {
    instruments: Instruments,
    backend: Backend,
    series: SeriesTable,
}

impl Metrics {
    pub(super) fn new(meter: &Meter, backend: Backend, tags: Vec<Name>, monitor: &Monitor) -> Self {
        let instruments = Instruments::new(meter);
        let losses = instruments.losses.clone();
        monitor.on_loss.get_or_init(|| {
            Box::new(move |loss, count| {
                losses.add(count, &[KeyValue::new("tracing_llm.loss", loss.as_str())])
            })
        });
        Self { instruments, backend, series: SeriesTable::new(tags) }
    }

    fn count_tokens(&self, series: &mut Labels, usage: &Usage, is_embedding: bool) {
        for (kind, total) in usage.counts().entries() {
            // The conventions keep embeddings' input out of the counters.
            let Some(total) = total.filter(|_| !(is_embedding && kind == Count::Input)) else {
                continue;
            };
            for (modality, count) in split(kind, total, usage).entries() {
                let label = KeyValue::new("gen_ai.token.modality", modality.as_str());
                if count > 0 {
                    series.with((kind != Count::Reasoning).then_some(label), |labels| {
                        self.instruments.tokens[kind].add(count, labels);
                    });
                }
            }
        }
    }

    fn count_call(&self, series: &mut Labels, record: &Record) {
        let how = [
            KeyValue::new(STATE, record.state.as_str()),
            KeyValue::new(OUTCOME, record.outcome.as_str()),
        ];
        let how = how.into_iter().chain(error_label(record));
        series.with(how, |labels| self.instruments.calls.add(1, labels));
        if record.error_type.as_deref() == Some(REFUSED) {
            self.instruments.refusals.add(1, series.alone());
        }
    }

    fn count_gaps(&self, series: &mut Labels, record: &Record, increase: &Increase) {
        let Instruments {
            unpriced,
            uncovered,
            unbounded,
            resolved,
            gaps,
            margin,
            resolved_margin,
            ..
        } = &self.instruments;
        for gap in record.cost_gaps.iter().filter(|_| increase.is_new_call) {
            series.with([KeyValue::new("tracing_llm.cost.gap", gap.as_str())], |all| {
                gaps.add(1, all)
            });
        }
        let (was, now) = increase.margins;
        for (counter, change) in
            [(margin, now.saturating_sub(was)), (resolved_margin, was.saturating_sub(now))]
        {
            if change > Usd::ZERO {
                counter.add(change.to_dollars(), series.alone());
            }
        }
        for (name, trend, opened) in [
            ("unpriced", increase.unpriced, unpriced),
            ("uncovered", increase.uncovered, uncovered),
            ("unbounded", increase.unbounded, unbounded),
        ] {
            match trend {
                Ordering::Greater => opened.add(1, series.alone()),
                Ordering::Less => series
                    .with([KeyValue::new("tracing_llm.gap", name)], |all| resolved.add(1, all)),
                Ordering::Equal => {}
            }
        }
    }

    fn observe_sizes(&self, series: &mut Labels, record: &Record, increase: &Increase) {
        let (instruments, usage) = (&self.instruments, &increase.usage);
        if record.is_embedding() {
            // This histogram's sum is the total, so it takes every increase.
            observe(&instruments.embeddings_size, series, record, usage.input_tokens);
        } else if increase.has_first_counts {
            observe(&instruments.input_size, series, record, usage.input_tokens);
            observe(&instruments.output_size, series, record, usage.output_tokens);
        }
    }

    fn observe_timing(
        &self,
        series: &mut Labels,
        record: &Record,
        is_new_call: bool,
        timing: &Timing,
    ) {
        let instruments = &self.instruments;
        let seconds = Some(timing.duration.as_secs_f64());
        if record.source == Source::Fetch {
            return observe(&instruments.operation_duration, series, record, seconds);
        }
        if is_new_call && self.backend.is_among(READ_OLDER_METRICS) {
            observe(&instruments.operation_duration, series, record, seconds);
        }
        if is_new_call && record.is_embedding() {
            observe(&instruments.embeddings_duration, series, record, seconds);
        } else if is_new_call {
            observe(&instruments.inference_duration, series, record, seconds);
            if let Some(wait) = timing.first_chunk {
                instruments.first_chunk.record(wait.as_secs_f64(), series.alone());
            }
        }
    }

    /// These take every increase, since their sums are what back ends show as totals.
    fn observe_older_metrics(&self, series: &mut Labels, Increase { usage, cost, .. }: &Increase) {
        for (kind, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
            if let Some(tokens) = tokens.filter(|_| self.backend.is_among(READ_OLDER_METRICS)) {
                series.with([KeyValue::new("gen_ai.token.type", kind)], |labels| {
                    self.instruments.token_usage.record(tokens, labels);
                });
            }
        }
        if let Some((cost, _)) = cost.filter(|_| self.backend.is_among(&[Backend::GrafanaCloud])) {
            self.instruments.usage_cost.record(cost.to_dollars(), series.alone());
        }
    }
}

impl Sink for Metrics {
    fn counted(&self, record: &Record, increase: &Increase, timing: Option<&Timing>) {
        let series = &mut self.series.labels(increase, record);
        if increase.is_new_call {
            self.count_call(series, record);
        } else if !record.is_batch() {
            self.instruments.duplicates.add(1, series.alone());
        }
        self.count_tokens(series, &increase.usage, record.is_embedding());
        if let Some((cost, source)) = increase.cost {
            series.with([KeyValue::new("tracing_llm.cost.source", source.as_str())], |labels| {
                self.instruments.cost.add(cost.to_dollars(), labels);
            });
        }
        self.count_gaps(series, record, increase);
        self.observe_sizes(series, record, increase);
        self.observe_older_metrics(series, increase);
        if let Some(timing) = timing {
            self.observe_timing(series, record, increase.is_new_call, timing);
        }
    }

    fn chunk_gap(&self, call: &Record, gap: Duration) {
        self.instruments.chunk_gap.record(gap.as_secs_f64(), &common_labels(call));
    }

    fn step_ended(&self, Step { is_tool, name, record, duration }: &Step<'_>) {
        let operation = record.operation.as_deref().unwrap_or_default();
        let (histogram, name_key) = match is_tool {
            true => (&self.instruments.tool_duration, TOOL_NAME),
            false if operation.starts_with("invoke_") => {
                (&self.instruments.agent_duration, AGENT_NAME)
            }
            false => return,
        };
        let name = name.map(|name| KeyValue::new(name_key, name.to_string()));
        let operation = (!is_tool).then(|| KeyValue::new(OPERATION, operation.to_owned()));
        let labels: Vec<_> = [name, operation, error_label(record)].into_iter().flatten().collect();
        histogram.record(duration.as_secs_f64(), &labels);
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
    let parts = ByModality::from_fn(|modality| usage.details.get(detail(modality)?));
    let parts = parts.map(|part| part.unwrap_or(0));
    let (mut parts, rest) = match total.checked_sub(parts.values().sum()) {
        Some(rest) => (parts, rest),
        None => (ByModality::default(), total),
    };
    parts[Modality::Unknown] = rest;
    parts
}

fn observe<T>(histogram: &Histogram<T>, series: &mut Labels, record: &Record, value: Option<T>) {
    if let Some(value) = value {
        series.with(error_label(record), |labels| histogram.record(value, labels));
    }
}

fn error_label(record: &Record) -> Option<KeyValue> {
    record.error_type.as_ref().map(|code| KeyValue::new(ERROR_TYPE, code.to_string()))
}
