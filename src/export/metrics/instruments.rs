//! Every metric's name, unit and buckets. `docs/reference/metrics.md` describes them.

use crate::model::{Code, Keyed};

codes! {
    pub(super) enum Metric {
        Input = "gen_ai.client.inference.usage.input_tokens",
        CacheRead = "gen_ai.client.inference.usage.cache_read.input_tokens",
        CacheWrite = "gen_ai.client.inference.usage.cache_write.input_tokens",
        Output = "gen_ai.client.inference.usage.output_tokens",
        Reasoning = "gen_ai.client.inference.usage.reasoning.output_tokens",
        InputSize = "gen_ai.client.inference.operation.input_tokens",
        OutputSize = "gen_ai.client.inference.operation.output_tokens",
        EmbeddingsSize = "gen_ai.client.embeddings.operation.input_tokens",
        InferenceDuration = "gen_ai.client.inference.duration",
        EmbeddingsDuration = "gen_ai.client.embeddings.duration",
        OperationDuration = "gen_ai.client.operation.duration",
        FirstChunk = "gen_ai.client.inference.time_to_first_chunk",
        ChunkGap = "gen_ai.client.inference.time_per_output_chunk",
        ToolDuration = "gen_ai.execute_tool.duration",
        AgentDuration = "gen_ai.invoke_agent.duration",
        TokenUsage = "gen_ai.client.token.usage",
        UsageCost = "gen_ai.usage.cost",
        Calls = "tracing_llm.calls",
        Withdrawn = "tracing_llm.withdrawn_calls",
        Cost = "tracing_llm.cost",
        Margin = "tracing_llm.cost.margin",
        ResolvedMargin = "tracing_llm.cost.resolved_margin",
        Unbounded = "tracing_llm.unbounded_calls",
        Gaps = "tracing_llm.cost.gaps",
        MissCost = "tracing_llm.cache_miss.cost",
        Unpriced = "tracing_llm.unpriced_calls",
        Uncovered = "tracing_llm.uncovered_calls",
        Resolved = "tracing_llm.resolved_calls",
        Duplicates = "tracing_llm.duplicates",
        Refusals = "tracing_llm.refusals",
        BudgetWarnings = "tracing_llm.budget.warnings",
        Losses = "tracing_llm.losses",
    }
}

pub(super) type ByMetric<T> = Keyed<Metric, T, { Metric::ALL.len() }>;

/// What a metric's values are, and how they are summed.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) unit: &'static str,
    pub(super) is_whole: bool,
    /// A counter has none.
    buckets: Option<Buckets>,
}

/// Upper bounds, each of which is `factor` times the one before.
#[derive(Clone, Copy)]
struct Buckets {
    first: f64,
    factor: f64,
    count: usize,
}

const TOKENS: Kind = Kind { unit: "{token}", is_whole: true, buckets: None };
const CALLS: Kind = Kind { unit: "{call}", ..TOKENS };
const SIGHTINGS: Kind = Kind { unit: "{sighting}", ..TOKENS };
const WARNINGS: Kind = Kind { unit: "{warning}", ..TOKENS };
const LOSSES: Kind = Kind { unit: "{loss}", ..TOKENS };
const DOLLARS: Kind = Kind { unit: "{USD}", is_whole: false, buckets: None };
const SIZES: Kind =
    Kind { buckets: Some(Buckets { first: 1.0, factor: 4.0, count: 14 }), ..TOKENS };
const TIMES: Kind = Kind {
    unit: "s",
    is_whole: false,
    buckets: Some(Buckets { first: 0.01, factor: 2.0, count: 14 }),
};
const LONG_TIMES: Kind =
    Kind { buckets: Some(Buckets { first: 0.1, factor: 2.0, count: 13 }), ..TIMES };
const COSTS: Kind = Kind {
    unit: "USD",
    is_whole: false,
    buckets: Some(Buckets { first: 0.0001, factor: 10.0, count: 6 }),
};

impl Metric {
    /// Its kind and its description.
    pub(super) fn about(self) -> (Kind, &'static str) {
        match self {
            Self::Input => (TOKENS, "Input, cached or not"),
            Self::CacheRead => (TOKENS, "Input read from a cache"),
            Self::CacheWrite => (TOKENS, "Input written to a cache"),
            Self::Output => (TOKENS, "Output, with reasoning"),
            Self::Reasoning => (TOKENS, "Output that was reasoning"),
            Self::InputSize => (SIZES, "Input per call"),
            Self::OutputSize => (SIZES, "Output per call"),
            Self::EmbeddingsSize => (SIZES, "Input per embeddings call"),
            Self::InferenceDuration => (TIMES, "Length of a call"),
            Self::EmbeddingsDuration => (TIMES, "Length of an embeddings call"),
            Self::OperationDuration => (TIMES, "Length of any request"),
            Self::FirstChunk => (TIMES, "Wait for a stream's first output"),
            Self::ChunkGap => (TIMES, "Wait for each further output"),
            Self::ToolDuration => (TIMES, "Length of a tool's run"),
            Self::AgentDuration => (LONG_TIMES, "Length of an agent's run"),
            Self::TokenUsage => (SIZES, "Tokens, as older conventions have them"),
            Self::UsageCost => (COSTS, "The least that a call can have cost"),
            Self::Calls => (CALLS, "Calls, each once, as first seen"),
            Self::Withdrawn => (CALLS, "Such calls that turned out to be none of their own"),
            Self::Cost => (DOLLARS, "The least that the calls can have cost"),
            Self::Margin => (DOLLARS, "How much more the calls with a bounded gap can have cost"),
            Self::ResolvedMargin => (DOLLARS, "Margin that a later sighting took away"),
            Self::Unbounded => (CALLS, "Calls whose cost has no upper bound"),
            Self::Gaps => (CALLS, "Calls with each gap in their cost, as first seen"),
            Self::MissCost => (DOLLARS, "The part of the cost that came of cache misses"),
            Self::Unpriced => (CALLS, "Calls that may be billed and have no cost"),
            Self::Uncovered => (CALLS, "Calls with a gap in their cost, or no final usage"),
            Self::Resolved => (CALLS, "Such calls that a later sighting completed"),
            Self::Duplicates => (SIGHTINGS, "Sightings that were not counted again"),
            Self::Refusals => (CALLS, "Calls that a budget kept from being sent"),
            Self::BudgetWarnings => (WARNINGS, "Thresholds that allowances have reached"),
            Self::Losses => (LOSSES, "What the layer itself lost"),
        }
    }
}

impl Kind {
    pub(super) fn is_histogram(self) -> bool {
        self.buckets.is_some()
    }

    /// The upper bounds of a histogram's buckets.
    pub(super) fn bounds(self) -> Option<Vec<f64>> {
        let Buckets { first, factor, count } = self.buckets?;
        Some(std::iter::successors(Some(first), |bound| Some(bound * factor)).take(count).collect())
    }
}
