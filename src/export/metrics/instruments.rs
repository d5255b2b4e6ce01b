//! Every metric's name, unit and buckets. `docs/telemetry.md` describes them.

use opentelemetry::metrics::{Counter, Histogram, Meter};

use crate::model::{ByCount, Count};

pub(super) struct Instruments {
    pub(super) tokens: ByCount<Counter<u64>>,
    pub(super) input_size: Histogram<u64>,
    pub(super) output_size: Histogram<u64>,
    pub(super) embeddings_size: Histogram<u64>,
    pub(super) inference_duration: Histogram<f64>,
    pub(super) embeddings_duration: Histogram<f64>,
    pub(super) operation_duration: Histogram<f64>,
    pub(super) first_chunk: Histogram<f64>,
    pub(super) chunk_gap: Histogram<f64>,
    pub(super) tool_duration: Histogram<f64>,
    pub(super) agent_duration: Histogram<f64>,
    pub(super) token_usage: Histogram<u64>,
    pub(super) usage_cost: Histogram<f64>,
    pub(super) calls: Counter<u64>,
    pub(super) cost: Counter<f64>,
    pub(super) unpriced: Counter<u64>,
    pub(super) uncovered: Counter<u64>,
    pub(super) unbounded: Counter<u64>,
    pub(super) gaps: Counter<u64>,
    pub(super) margin: Counter<f64>,
    pub(super) resolved_margin: Counter<f64>,
    pub(super) resolved: Counter<u64>,
    pub(super) duplicates: Counter<u64>,
    pub(super) refusals: Counter<u64>,
    pub(super) losses: Counter<u64>,
}

impl Instruments {
    pub(super) fn new(meter: &Meter) -> Self {
        let counter = |name: &'static str, unit: &'static str, description: &'static str| {
            meter.u64_counter(name).with_unit(unit).with_description(description).build()
        };
        let tokens = |name, description| counter(name, "{token}", description);
        let size = |name: &'static str, description: &'static str| {
            let histogram =
                meter.u64_histogram(name).with_unit("{token}").with_description(description);
            histogram.with_boundaries(buckets(1.0, 4.0, 14)).build()
        };
        let seconds = |name: &'static str, description: &'static str, boundaries| {
            let histogram = meter.f64_histogram(name).with_unit("s").with_description(description);
            histogram.with_boundaries(boundaries).build()
        };
        let duration = |name, description| seconds(name, description, buckets(0.01, 2.0, 14));
        let dollars = |name: &'static str, description: &'static str| {
            meter.f64_counter(name).with_unit("{USD}").with_description(description).build()
        };
        Self {
            tokens: ByCount::from_fn(|count| match count {
                Count::Input => {
                    tokens("gen_ai.client.inference.usage.input_tokens", "Input, cached or not")
                }
                Count::CacheRead => tokens(
                    "gen_ai.client.inference.usage.cache_read.input_tokens",
                    "Input read from a cache",
                ),
                Count::CacheWrite => tokens(
                    "gen_ai.client.inference.usage.cache_write.input_tokens",
                    "Input written to a cache",
                ),
                Count::Output => {
                    tokens("gen_ai.client.inference.usage.output_tokens", "Output, with reasoning")
                }
                Count::Reasoning => tokens(
                    "gen_ai.client.inference.usage.reasoning.output_tokens",
                    "Output that was reasoning",
                ),
            }),
            input_size: size("gen_ai.client.inference.operation.input_tokens", "Input per call"),
            output_size: size("gen_ai.client.inference.operation.output_tokens", "Output per call"),
            embeddings_size: size(
                "gen_ai.client.embeddings.operation.input_tokens",
                "Input per embeddings call",
            ),
            inference_duration: duration("gen_ai.client.inference.duration", "Length of a call"),
            embeddings_duration: duration(
                "gen_ai.client.embeddings.duration",
                "Length of an embeddings call",
            ),
            operation_duration: duration(
                "gen_ai.client.operation.duration",
                "Length of any request",
            ),
            first_chunk: duration(
                "gen_ai.client.inference.time_to_first_chunk",
                "Wait for a stream's first output",
            ),
            chunk_gap: duration(
                "gen_ai.client.inference.time_per_output_chunk",
                "Wait for each further output",
            ),
            tool_duration: duration("gen_ai.execute_tool.duration", "Length of a tool's run"),
            agent_duration: seconds(
                "gen_ai.invoke_agent.duration",
                "Length of an agent's run",
                buckets(0.1, 2.0, 13),
            ),
            token_usage: size(
                "gen_ai.client.token.usage",
                "Tokens, as older conventions have them",
            ),
            usage_cost: (meter.f64_histogram("gen_ai.usage.cost").with_unit("USD"))
                .with_description("The least that a call can have cost")
                .with_boundaries(buckets(0.0001, 10.0, 6))
                .build(),
            calls: counter("tracing_llm.calls", "{call}", "Calls, each once, as first seen"),
            cost: dollars("tracing_llm.cost", "The least that the calls can have cost"),
            margin: dollars(
                "tracing_llm.cost.margin",
                "How much more the calls with a bounded gap can have cost",
            ),
            resolved_margin: dollars(
                "tracing_llm.cost.resolved_margin",
                "Margin that a later sighting took away",
            ),
            unbounded: counter(
                "tracing_llm.unbounded_calls",
                "{call}",
                "Calls whose cost has no upper bound",
            ),
            gaps: counter(
                "tracing_llm.cost.gaps",
                "{call}",
                "Calls with each gap in their cost, as first seen",
            ),
            unpriced: counter(
                "tracing_llm.unpriced_calls",
                "{call}",
                "Calls that may be billed and have no cost",
            ),
            uncovered: counter(
                "tracing_llm.uncovered_calls",
                "{call}",
                "Calls with a gap in their cost, or no final usage",
            ),
            resolved: counter(
                "tracing_llm.resolved_calls",
                "{call}",
                "Such calls that a later sighting completed",
            ),
            duplicates: counter(
                "tracing_llm.duplicates",
                "{sighting}",
                "Sightings that were not counted again",
            ),
            refusals: counter(
                "tracing_llm.refusals",
                "{call}",
                "Calls that a budget kept from being sent",
            ),
            losses: counter("tracing_llm.losses", "{loss}", "What the layer itself lost"),
        }
    }
}

fn buckets(first: f64, factor: f64, count: usize) -> Vec<f64> {
    std::iter::successors(Some(first), |bound| Some(bound * factor)).take(count).collect()
}
