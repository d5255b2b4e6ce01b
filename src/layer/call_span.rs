//! The span of a [`Call`](crate::Call), and the ordinary fields in which other layers find its result.

use tracing::{
    Metadata, Span,
    field::{Empty, Value},
};

use crate::{
    model::{Count, Counts, Outcome, Record, Source},
    pipeline::Increase,
};

/// The layer makes no node of a span with this target: the call makes its own.
pub(crate) const CALL_TARGET: &str = "tracing_llm::call";

/// How many fields [`open_call_span`] declares.
const FIELD_COUNT: usize = 37;

/// The fields that samplers may need are set at once, and the rest by [`describe`].
pub(crate) fn open_call_span(operation: &str, record: &Record) -> Span {
    let name = match &record.request_model {
        Some(model) if record.source == Source::Request => [operation, model].join(" "),
        _ => operation.to_owned(),
    };
    tracing::info_span!(
        target: CALL_TARGET,
        "llm_call",
        otel.name = name.as_str(),
        otel.kind = "client",
        gen_ai.operation.name = operation,
        gen_ai.provider.name = record.provider.as_deref(),
        gen_ai.request.model = record.request_model.as_deref(),
        server.address = record.server_address.as_deref(),
        server.port = record.server_port.map(i64::from),
        usage_id = Empty,
        gen_ai.agent.name = Empty,
        gen_ai.conversation.id = Empty,
        gen_ai.response.id = Empty,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_write.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        gen_ai.aggregated_usage.input_tokens = Empty,
        gen_ai.aggregated_usage.cache_read.input_tokens = Empty,
        gen_ai.aggregated_usage.cache_write.input_tokens = Empty,
        gen_ai.aggregated_usage.output_tokens = Empty,
        gen_ai.aggregated_usage.reasoning.output_tokens = Empty,
        gen_ai.usage.cost.amount = Empty,
        gen_ai.usage.cost.currency = Empty,
        gen_ai.usage.cost.source = Empty,
        tracing_llm.cost.max = Empty,
        tracing_llm.cost.gaps = Empty,
        tracing_llm.cache_miss.cause = Empty,
        tracing_llm.cache_miss.tokens = Empty,
        tracing_llm.cache_miss.usd = Empty,
        tracing_llm.cache_miss.at = Empty,
        tracing_llm.state = Empty,
        tracing_llm.outcome = Empty,
        tracing_llm.duplicate = Empty,
        http.response.status_code = Empty,
        "error.type" = Empty,
        otel.status_code = Empty,
    )
}

/// Records a span's last fields, which must be given in the order of their declaration.
/// `tracing::record_all!` would look up each by its name, which takes as long as pricing the call.
macro_rules! record_last {
    ($span:expr, $($($name:tt).+ = $value:expr,)+) => {
        if let Some(fields) = $span.metadata().map(Metadata::fields) {
            let names = [$(stringify!($($name).+)),+];
            let first = fields.len() - names.len();
            debug_assert!(fields.iter().skip(first).map(|field| field.name()).eq(names.map(|name| name.trim_matches('"'))));
            let mut values = [None; FIELD_COUNT];
            let last = [$(&$value as &dyn Value),+];
            values[first..].copy_from_slice(&last.map(Some));
            $span.record_all(&fields.value_set_all(&values));
        }
    };
}

/// What a call's span is to say of its usage.
#[derive(Clone, Copy)]
pub(super) enum Share<'a> {
    /// What it added to the totals.
    Added(&'a Increase),
    /// The same, but the span around it will export these counts, and nothing can take them off that.
    CostOnly(&'a Increase),
    /// All that it saw: a wrapper may still complete it.
    Seen,
    /// It repeats the calls beneath it.
    Repeated,
}

pub(super) fn describe(span: &Span, record: &Record, share: Share<'_>) {
    let (own, repeated, increase) = match share {
        Share::Added(new) => (new.usage.counts(), Counts::default(), Some(new)),
        Share::CostOnly(new) => (Counts::default(), new.usage.counts(), Some(new)),
        Share::Seen => (record.counts(), Counts::default(), None),
        Share::Repeated => (Counts::default(), record.counts(), None),
    };
    // Bridges turn unsigned numbers into text.
    let [own, repeated] = [own, repeated].map(|all| all.map(|count| count.map(u64::cast_signed)));
    let cost = increase.and_then(|new| new.cost);
    let gaps = record.cost_gaps.iter().map(|gap| gap.as_str()).collect::<Vec<_>>().join(",");
    let is_new_call = increase.is_some_and(|new| new.is_new_call);
    let miss = if is_new_call { record.cache_miss.as_ref() } else { None };
    record_last!(
        span,
        usage_id = increase.map_or(&record.usage_id, |new| &new.usage_id).as_str(),
        gen_ai.agent.name = record.agent.as_deref(),
        gen_ai.conversation.id = record.conversation_id.as_deref(),
        gen_ai.response.id = record.response_id.as_deref(),
        gen_ai.response.model = record.response_model.as_deref(),
        gen_ai.usage.input_tokens = own[Count::Input],
        gen_ai.usage.cache_read.input_tokens = own[Count::CacheRead],
        gen_ai.usage.cache_write.input_tokens = own[Count::CacheWrite],
        gen_ai.usage.output_tokens = own[Count::Output],
        gen_ai.usage.reasoning.output_tokens = own[Count::Reasoning],
        gen_ai.aggregated_usage.input_tokens = repeated[Count::Input],
        gen_ai.aggregated_usage.cache_read.input_tokens = repeated[Count::CacheRead],
        gen_ai.aggregated_usage.cache_write.input_tokens = repeated[Count::CacheWrite],
        gen_ai.aggregated_usage.output_tokens = repeated[Count::Output],
        gen_ai.aggregated_usage.reasoning.output_tokens = repeated[Count::Reasoning],
        gen_ai.usage.cost.amount = cost.map(|(cost, _)| cost.to_dollars()),
        gen_ai.usage.cost.currency = cost.map(|_| "USD"),
        gen_ai.usage.cost.source = cost.map(|(_, source)| source.as_str()),
        tracing_llm.cost.max = record.cost_max_usd.map(|most| most.to_dollars()),
        tracing_llm.cost.gaps = (!gaps.is_empty()).then_some(gaps.as_str()),
        tracing_llm.cache_miss.cause = miss.map(|miss| miss.cause.as_str()),
        tracing_llm.cache_miss.tokens = miss.map(|miss| miss.tokens.cast_signed()),
        tracing_llm.cache_miss.usd = miss.and_then(|miss| miss.usd).map(|usd| usd.to_dollars()),
        tracing_llm.cache_miss.at = miss.and_then(|miss| miss.at.as_deref()),
        tracing_llm.state = record.state.as_str(),
        tracing_llm.outcome = record.outcome.as_str(),
        tracing_llm.duplicate = increase.is_some_and(|new| !new.is_new_call).then_some(true),
        http.response.status_code = record.http_status.map(i64::from),
        "error.type" = record.error_type.as_deref(),
        otel.status_code = (record.outcome == Outcome::Error).then_some("ERROR"),
    );
}
