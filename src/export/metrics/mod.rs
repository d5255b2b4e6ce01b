//! Feeds synchronous instruments with what is left after deduplication.

mod instruments;
mod series;

use std::{cmp::Ordering, sync::OnceLock, time::Duration};

use opentelemetry::{
    KeyValue,
    metrics::{BoundHistogram, Histogram, Meter},
};

use instruments::Instruments;
#[cfg(feature = "otlp")]
pub(super) use series::MAX_LABEL_SETS;
use series::{Series, SeriesTable, common_labels};

use crate::{
    model::attribute::*,
    model::{
        Code, Count, Detail, Keyed, Name, Outcome, REFUSED, Record, Source, State, Timing, Usage,
        Usd,
    },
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

type ByModality<T> = Keyed<Modality, T, { Modality::ALL.len() }>;

pub(super) struct Metrics {
    instruments: Instruments,
    series: SeriesTable,
}

impl Metrics {
    pub(super) fn new(meter: &Meter, tags: Vec<Name>, monitor: &Monitor) -> Self {
        let instruments = Instruments::new(meter);
        let losses = instruments.losses.clone();
        monitor.on_loss.get_or_init(|| {
            Box::new(move |loss, count| {
                losses.add(count, &[KeyValue::new("tracing_llm.loss", loss.as_str())])
            })
        });
        Self { instruments, series: SeriesTable::new(tags) }
    }

    fn count_tokens(&self, series: &Series, usage: &Usage, is_embedding: bool) {
        for (kind, total) in usage.counts().entries() {
            // The conventions keep embeddings' input out of the counters.
            let Some(total) = total.filter(|_| !(is_embedding && kind == Count::Input)) else {
                continue;
            };
            for (modality, count) in split(kind, total, usage).entries() {
                let bind = || {
                    let label = KeyValue::new("gen_ai.token.modality", modality.as_str());
                    self.instruments.tokens[kind]
                        .bind(&series.labels_with((kind != Count::Reasoning).then_some(label)))
                };
                if count > 0 {
                    series.tokens[kind][modality].get_or_init(bind).add(count);
                }
            }
        }
    }

    fn count_call(&self, series: &Series, record: &Record) {
        let labels = || {
            let how = [
                KeyValue::new(STATE, record.state.as_str()),
                KeyValue::new(OUTCOME, record.outcome.as_str()),
            ];
            series.labels_with(how.into_iter().chain(error_label(record)))
        };
        if (record.state, record.outcome) == (State::Measured, Outcome::Ok) {
            series.good_calls.get_or_init(|| self.instruments.calls.bind(&labels())).add(1);
        } else {
            self.instruments.calls.add(1, &labels());
        }
        if record.error_type.as_deref() == Some(REFUSED) {
            self.instruments.refusals.add(1, &series.labels);
        }
    }

    fn count_gaps(&self, series: &Series, record: &Record, increase: &Increase) {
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
            gaps.add(1, &series.labels_with([KeyValue::new("tracing_llm.cost.gap", gap.as_str())]));
        }
        let (was, now) = increase.margins;
        for (counter, change) in
            [(margin, now.saturating_sub(was)), (resolved_margin, was.saturating_sub(now))]
        {
            if change > Usd::ZERO {
                counter.add(change.to_dollars(), &series.labels);
            }
        }
        for (name, trend, opened) in [
            ("unpriced", increase.unpriced, unpriced),
            ("uncovered", increase.uncovered, uncovered),
            ("unbounded", increase.unbounded, unbounded),
        ] {
            match trend {
                Ordering::Greater => opened.add(1, &series.labels),
                Ordering::Less => {
                    resolved.add(1, &series.labels_with([KeyValue::new("tracing_llm.gap", name)]))
                }
                Ordering::Equal => {}
            }
        }
    }

    fn observe_sizes(&self, series: &Series, record: &Record, increase: &Increase) {
        let (instruments, usage) = (&self.instruments, &increase.usage);
        if record.is_embedding() {
            // This histogram's sum is the total, so it takes every increase.
            observe(
                &instruments.embeddings_size,
                &series.embeddings_size,
                series,
                record,
                usage.input_tokens,
            );
        } else if increase.has_first_counts {
            observe(
                &instruments.input_size,
                &series.input_size,
                series,
                record,
                usage.input_tokens,
            );
            observe(
                &instruments.output_size,
                &series.output_size,
                series,
                record,
                usage.output_tokens,
            );
        }
    }

    fn observe_timing(&self, series: &Series, record: &Record, is_new_call: bool, timing: &Timing) {
        let instruments = &self.instruments;
        let seconds = Some(timing.duration.as_secs_f64());
        if record.source == Source::Fetch {
            observe(&instruments.fetch_duration, &series.fetch_duration, series, record, seconds);
        } else if is_new_call && record.is_embedding() {
            observe(
                &instruments.embeddings_duration,
                &series.embeddings_duration,
                series,
                record,
                seconds,
            );
        } else if is_new_call {
            observe(
                &instruments.inference_duration,
                &series.inference_duration,
                series,
                record,
                seconds,
            );
            if let Some(wait) = timing.first_chunk {
                series
                    .first_chunk
                    .get_or_init(|| instruments.first_chunk.bind(&series.labels))
                    .record(wait.as_secs_f64());
            }
        }
    }
}

impl Sink for Metrics {
    fn counted(&self, record: &Record, increase: &Increase, timing: Option<&Timing>) {
        let series = &*self.series.get(increase, record);
        if increase.is_new_call {
            self.count_call(series, record);
        } else {
            self.instruments.duplicates.add(1, &series.labels);
        }
        self.count_tokens(series, &increase.usage, record.is_embedding());
        if let Some((cost, source)) = increase.cost {
            let labels =
                || series.labels_with([KeyValue::new("tracing_llm.cost.source", source.as_str())]);
            series.cost[source]
                .get_or_init(|| self.instruments.cost.bind(&labels()))
                .add(cost.to_dollars());
        }
        self.count_gaps(series, record, increase);
        self.observe_sizes(series, record, increase);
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

fn observe<T>(
    histogram: &Histogram<T>,
    without_error: &OnceLock<BoundHistogram<T>>,
    series: &Series,
    record: &Record,
    value: Option<T>,
) {
    match (value, error_label(record)) {
        (None, _) => {}
        (Some(value), None) => {
            without_error.get_or_init(|| histogram.bind(&series.labels)).record(value)
        }
        (Some(value), error) => histogram.record(value, &series.labels_with(error)),
    }
}

fn error_label(record: &Record) -> Option<KeyValue> {
    record.error_type.as_ref().map(|code| KeyValue::new(ERROR_TYPE, code.to_string()))
}
