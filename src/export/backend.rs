//! The back ends, and the attributes that each reads in the place of the conventions' own.

use opentelemetry::KeyValue;
use serde::Serialize;

use crate::{model::Usage, pipeline::Increase};

codes! {
    /// Where spans and metrics end up. Naming one leaves out the names that only others read.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Backend {
        /// The conventions' names, and those of every back end below.
        #[default]
        Any = "any",
        /// Only the conventions' names, which are all that Jaeger and our dashboard need.
        OpenTelemetry = "opentelemetry",
        /// Datadog. Its intake takes only deltas, so metrics are sent as such.
        Datadog = "datadog",
        /// Grafana Cloud's AI observability.
        GrafanaCloud = "grafana-cloud",
        /// Honeycomb.
        Honeycomb = "honeycomb",
        /// Langfuse.
        Langfuse = "langfuse",
        /// Logfire.
        Logfire = "logfire",
        /// MLflow.
        Mlflow = "mlflow",
        /// Phoenix.
        Phoenix = "phoenix",
        /// SigNoz.
        Signoz = "signoz",
    }
}

impl Backend {
    pub(super) fn is_among(self, readers: &[Self]) -> bool {
        self == Self::Any || readers.contains(&self)
    }

    /// Repeats what a call added under further names. No back end sums two of them.
    pub(super) fn repeat(self, increase: &Increase, mut set: impl FnMut(KeyValue)) {
        use Backend::*;

        let usage = &increase.usage;
        if let Some(tokens) = usage.cache_write_tokens.filter(|tokens| *tokens > 0)
            && self.is_among(&[Phoenix, Signoz])
        {
            set(KeyValue::new("gen_ai.usage.cache_creation.input_tokens", tokens.cast_signed()));
        }
        if self.is_among(&[Langfuse]) && usage.input_tokens.or(usage.output_tokens).is_some() {
            set(KeyValue::new("langfuse.observation.usage_details", parts_that_add_up(usage)));
        }
        if self.is_among(&[Langfuse, Mlflow])
            && let Some(user) = increase.tags.get("user")
        {
            set(KeyValue::new("user.id", user.to_string()));
        }
        let Some(cost) = increase.cost.map(|(cost, _)| cost.to_dollars()) else { return };
        for (reader, key) in [
            (Datadog, "gen_ai.cost.estimated_total"),
            (Langfuse, "gen_ai.usage.cost"),
            (Logfire, "operation.cost"),
        ] {
            if self.is_among(&[reader]) {
                set(KeyValue::new(key, cost));
            }
        }
        if self.is_among(&[Mlflow]) {
            set(KeyValue::new("mlflow.llm.cost", json_object([("total_cost", Some(cost))])));
        }
    }
}

/// Langfuse adds up every count that it finds, unless it is given these instead.
fn parts_that_add_up(usage: &Usage) -> String {
    let rest = |whole: Option<u64>, part: u64| whole.map(|whole| whole.saturating_sub(part));
    let if_any = |part: Option<u64>| part.filter(|tokens| *tokens > 0);
    json_object([
        ("input", rest(usage.input_tokens, usage.counts().cached())),
        ("input_cached_tokens", if_any(usage.cache_read_tokens)),
        ("input_cache_creation", if_any(usage.cache_write_tokens)),
        ("output", rest(usage.output_tokens, usage.reasoning_tokens.unwrap_or(0))),
        ("output_reasoning_tokens", if_any(usage.reasoning_tokens)),
    ])
}

/// Of the members that have a value. No key needs an escape.
fn json_object<const N: usize>(members: [(&'static str, Option<impl Serialize>); N]) -> String {
    let mut json = Vec::with_capacity(32 * N);
    json.push(b'{');
    for (key, value) in members {
        let Some(value) = value else { continue };
        if json.len() > 1 {
            json.push(b',');
        }
        json.push(b'"');
        json.extend_from_slice(key.as_bytes());
        json.extend_from_slice(b"\":");
        // Neither the buffer nor a number can fail.
        let _ = serde_json::to_writer(&mut json, &value);
    }
    json.push(b'}');
    String::from_utf8(json).unwrap_or_default()
}
