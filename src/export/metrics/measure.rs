//! Turns what one record added to the totals into measurements.

use std::cmp::Ordering;

use opentelemetry::KeyValue;

use super::{instruments::Metric, series::SeriesNumber};
use crate::{
    export::Backend,
    model::{
        Code, CostGap, CostSource, Count, Detail, Keyed, MissCause, Name, Outcome, REFUSED, Record,
        Source, State, Timing, Usage, attribute::*,
    },
    pipeline::Increase,
};

/// Their dashboards were built for the conventions before version 0.1.0.
const READ_OLDER_METRICS: &[Backend] = &[Backend::GrafanaCloud, Backend::Logfire];

pub(super) struct Measurement {
    pub(super) stream: Stream,
    pub(super) value: f64,
}

/// A metric with all its labels. They are numbers here, and become text only for the SDK.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Stream {
    pub(super) metric: Metric,
    /// Stands for the labels that all of a call's measurements have.
    pub(super) series: SeriesNumber,
    facet: Facet,
    error: Option<Name>,
}

/// The labels that only some metrics have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Facet {
    None,
    Ending(State, Outcome),
    Modality(Modality),
    TokenType(TokenType),
    CostSource(CostSource),
    CostGap(CostGap),
    MissCause(MissCause),
    Resolved(Shortfall),
}

codes! {
    enum Modality {
        Text = "text",
        Image = "image",
        Audio = "audio",
        Unknown = "unknown",
    }
}

codes! {
    enum TokenType {
        Input = "input",
        Output = "output",
    }
}

codes! {
    enum Shortfall {
        Unpriced = "unpriced",
        Uncovered = "uncovered",
        Unbounded = "unbounded",
    }
}

type ByModality<T> = Keyed<Modality, T, { Modality::ALL.len() }>;

impl Stream {
    /// Adds the labels beyond those of its series.
    pub(super) fn add_own_labels(&self, labels: &mut Vec<KeyValue>) {
        let mut add =
            |key: &'static str, value: &'static str| labels.push(KeyValue::new(key, value));
        match self.facet {
            Facet::None => {}
            Facet::Ending(state, outcome) => {
                add(STATE, state.as_str());
                add(OUTCOME, outcome.as_str());
            }
            Facet::Modality(modality) => add("gen_ai.token.modality", modality.as_str()),
            Facet::TokenType(kind) => add("gen_ai.token.type", kind.as_str()),
            Facet::CostSource(source) => add("tracing_llm.cost.source", source.as_str()),
            Facet::CostGap(gap) => add("tracing_llm.cost.gap", gap.as_str()),
            Facet::MissCause(cause) => add(MISS_CAUSE, cause.as_str()),
            Facet::Resolved(shortfall) => add("tracing_llm.gap", shortfall.as_str()),
        }
        if let Some(error) = &self.error {
            labels.push(KeyValue::new(ERROR_TYPE, error.to_string()));
        }
    }
}

pub(super) struct Measurer<'a> {
    pub(super) record: &'a Record,
    pub(super) increase: &'a Increase,
    pub(super) series: SeriesNumber,
    pub(super) backend: Backend,
    pub(super) measurements: &'a mut Vec<Measurement>,
}

impl Measurer<'_> {
    pub(super) fn measure(mut self, timing: &Timing) {
        self.count_call();
        self.count_tokens();
        self.count_cost();
        self.observe_sizes();
        self.observe_older_metrics();
        // A further model's work, or a batch's result, was not timed.
        if self.record.duration_ms.is_some() {
            self.observe_timing(timing);
        }
    }

    fn count_call(&mut self) {
        let record = self.record;
        if self.increase.withdrawn_calls > 0 {
            self.add(Metric::Withdrawn, self.increase.withdrawn_calls as f64, Facet::None);
        }
        if !self.increase.is_new_call {
            if !record.is_batch() {
                self.add(Metric::Duplicates, 1.0, Facet::None);
            }
            return;
        }
        self.add_with_error(Metric::Calls, 1.0, Facet::Ending(record.state, record.outcome));
        if record.error_type.as_deref() == Some(REFUSED) {
            self.add(Metric::Refusals, 1.0, Facet::None);
        }
        if let Some(miss) = &record.cache_miss
            && let Some(usd) = miss.usd
        {
            self.add(Metric::MissCost, usd.to_dollars(), Facet::MissCause(miss.cause));
        }
        for gap in record.cost_gaps.iter() {
            self.add(Metric::Gaps, 1.0, Facet::CostGap(gap));
        }
    }

    fn count_tokens(&mut self) {
        let usage = &self.increase.usage;
        for (kind, total) in usage.counts().entries() {
            let Some(total @ 1..) = total else { continue };
            let metric = match kind {
                // The conventions keep embeddings' input out of the counters.
                Count::Input if self.record.is_embedding() => continue,
                Count::Input => Metric::Input,
                Count::CacheRead => Metric::CacheRead,
                Count::CacheWrite => Metric::CacheWrite,
                Count::Output => Metric::Output,
                Count::Reasoning => {
                    self.add(Metric::Reasoning, total as f64, Facet::None);
                    continue;
                }
            };
            if usage.details.is_empty() {
                self.add(metric, total as f64, Facet::Modality(Modality::Unknown));
                continue;
            }
            for (modality, count) in split_by_modality(kind, total, usage).entries() {
                if count > 0 {
                    self.add(metric, count as f64, Facet::Modality(modality));
                }
            }
        }
    }

    fn count_cost(&mut self) {
        let increase = self.increase;
        if let Some((cost, source)) = increase.cost {
            self.add(Metric::Cost, cost.to_dollars(), Facet::CostSource(source));
        }
        let (was, now) = increase.margins;
        if now > was {
            self.add(Metric::Margin, now.saturating_sub(was).to_dollars(), Facet::None);
        } else if now < was {
            self.add(Metric::ResolvedMargin, was.saturating_sub(now).to_dollars(), Facet::None);
        }
        for (shortfall, trend, opened) in [
            (Shortfall::Unpriced, increase.unpriced, Metric::Unpriced),
            (Shortfall::Uncovered, increase.uncovered, Metric::Uncovered),
            (Shortfall::Unbounded, increase.unbounded, Metric::Unbounded),
        ] {
            match trend {
                Ordering::Greater => self.add(opened, 1.0, Facet::None),
                Ordering::Less => self.add(Metric::Resolved, 1.0, Facet::Resolved(shortfall)),
                Ordering::Equal => {}
            }
        }
    }

    fn observe_sizes(&mut self) {
        let usage = &self.increase.usage;
        if self.record.is_embedding() {
            // This histogram's sum is the total, so it takes every increase.
            self.observe_size(Metric::EmbeddingsSize, usage.input_tokens);
        } else if self.increase.has_first_counts {
            self.observe_size(Metric::InputSize, usage.input_tokens);
            self.observe_size(Metric::OutputSize, usage.output_tokens);
        }
    }

    fn observe_size(&mut self, metric: Metric, tokens: Option<u64>) {
        if let Some(tokens) = tokens {
            self.add_with_error(metric, tokens as f64, Facet::None);
        }
    }

    /// These take every increase, since their sums are what back ends show as totals.
    fn observe_older_metrics(&mut self) {
        let Increase { usage, cost, .. } = self.increase;
        if self.backend.is_among(READ_OLDER_METRICS) {
            for (kind, tokens) in
                [(TokenType::Input, usage.input_tokens), (TokenType::Output, usage.output_tokens)]
            {
                if let Some(tokens) = tokens {
                    self.add(Metric::TokenUsage, tokens as f64, Facet::TokenType(kind));
                }
            }
        }
        if self.backend.is_among(&[Backend::GrafanaCloud])
            && let Some((cost, _)) = cost
        {
            self.add(Metric::UsageCost, cost.to_dollars(), Facet::None);
        }
    }

    fn observe_timing(&mut self, timing: &Timing) {
        let seconds = timing.duration.as_secs_f64();
        if self.record.source == Source::Fetch {
            return self.add_with_error(Metric::OperationDuration, seconds, Facet::None);
        }
        if !self.increase.is_new_call {
            return;
        }
        if self.backend.is_among(READ_OLDER_METRICS) {
            self.add_with_error(Metric::OperationDuration, seconds, Facet::None);
        }
        if self.record.is_embedding() {
            return self.add_with_error(Metric::EmbeddingsDuration, seconds, Facet::None);
        }
        self.add_with_error(Metric::InferenceDuration, seconds, Facet::None);
        if let Some(wait) = timing.first_chunk {
            self.add(Metric::FirstChunk, wait.as_secs_f64(), Facet::None);
        }
    }

    fn add(&mut self, metric: Metric, value: f64, facet: Facet) {
        let stream = Stream { metric, series: self.series, facet, error: None };
        self.measurements.push(Measurement { stream, value });
    }

    /// For a metric that has the call's `error.type` among its labels.
    fn add_with_error(&mut self, metric: Metric, value: f64, facet: Facet) {
        let error = self.record.error_type.clone();
        let stream = Stream { metric, series: self.series, facet, error };
        self.measurements.push(Measurement { stream, value });
    }
}

/// Parts that add up to more than the total are not believed.
fn split_by_modality(count: Count, total: u64, usage: &Usage) -> ByModality<u64> {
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
