//! The names of span fields and attributes: the GenAI conventions' current ones, and our own.

use super::{Count, Detail};

pub(crate) const USAGE_ID: &str = "usage_id";
pub(crate) const CONVERSATION_ID: &str = "gen_ai.conversation.id";
pub(crate) const AGENT_NAME: &str = "gen_ai.agent.name";
pub(crate) const TOOL_NAME: &str = "gen_ai.tool.name";
pub(crate) const OPERATION: &str = "gen_ai.operation.name";
pub(crate) const PROVIDER: &str = "gen_ai.provider.name";
pub(crate) const SERVER_ADDRESS: &str = "server.address";
pub(crate) const SERVER_PORT: &str = "server.port";
pub(crate) const REQUEST_MODEL: &str = "gen_ai.request.model";
pub(crate) const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub(crate) const RESPONSE_ID: &str = "gen_ai.response.id";
pub(crate) const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
pub(crate) const FIRST_CHUNK: &str = "gen_ai.response.time_to_first_chunk";
pub(crate) const SERVICE_TIER: &str = "openai.response.service_tier";
pub(crate) const ERROR_TYPE: &str = "error.type";
pub(crate) const HTTP_STATUS: &str = "http.response.status_code";
pub(crate) const COST: &str = "gen_ai.usage.cost";
pub(crate) const COST_AMOUNT: &str = "gen_ai.usage.cost.amount";
pub(crate) const COST_CURRENCY: &str = "gen_ai.usage.cost.currency";
pub(crate) const COST_SOURCE: &str = "gen_ai.usage.cost.source";
pub(crate) const STATE: &str = "tracing_llm.state";
pub(crate) const OUTCOME: &str = "tracing_llm.outcome";
pub(crate) const SPEED: &str = "tracing_llm.speed";
pub(crate) const REGION: &str = "tracing_llm.region";
pub(crate) const REFUSAL: &str = "tracing_llm.refusal";
pub(crate) const COST_GAPS: &str = "tracing_llm.cost.gaps";
pub(crate) const COST_MAX: &str = "tracing_llm.cost.max";
#[cfg(feature = "otel")]
pub(crate) const MISS_CAUSE: &str = "tracing_llm.cache_miss.cause";
pub(crate) const UNREADABLE: &str = "tracing_llm.unreadable";
pub(crate) const INCONSISTENT: &str = "tracing_llm.inconsistent";

pub(crate) const USAGE_PREFIX: &str = "gen_ai.usage.";

/// The two names of a count on a span.
#[derive(Clone, Copy)]
pub(crate) struct UsageName {
    pub(crate) on_call: &'static str,
    /// On a wrapper or an agent span, whose usage repeats that of the calls beneath it.
    #[cfg_attr(not(feature = "otel"), expect(dead_code, reason = "only export reads it"))]
    pub(crate) aggregated: &'static str,
}

macro_rules! usage {
    ($name:literal) => {
        UsageName {
            on_call: concat!("gen_ai.usage.", $name),
            aggregated: concat!("gen_ai.aggregated_usage.", $name),
        }
    };
}

impl Count {
    pub(crate) const fn attribute(self) -> UsageName {
        match self {
            Self::Input => usage!("input_tokens"),
            Self::CacheRead => usage!("cache_read.input_tokens"),
            Self::CacheWrite => usage!("cache_write.input_tokens"),
            Self::Output => usage!("output_tokens"),
            Self::Reasoning => usage!("reasoning.output_tokens"),
        }
    }
}

/// The details that the conventions have a name for.
pub(crate) const DETAILS: [(Detail, UsageName); 9] = [
    (Detail::InputText, usage!("text.input_tokens")),
    (Detail::InputImage, usage!("image.input_tokens")),
    (Detail::InputAudio, usage!("audio.input_tokens")),
    (Detail::CacheReadText, usage!("text.cache_read.input_tokens")),
    (Detail::CacheReadImage, usage!("image.cache_read.input_tokens")),
    (Detail::CacheReadAudio, usage!("audio.cache_read.input_tokens")),
    (Detail::OutputText, usage!("text.output_tokens")),
    (Detail::OutputImage, usage!("image.output_tokens")),
    (Detail::OutputAudio, usage!("audio.output_tokens")),
];

/// The current name for an older or a non-standard one.
pub(crate) fn renamed(name: &str) -> Option<&'static str> {
    let count = |count: Count| count.attribute().on_call;
    Some(match name.strip_prefix("gen_ai.")? {
        "system" => PROVIDER,
        "workflow.name" => AGENT_NAME,
        "usage.prompt_tokens" => count(Count::Input),
        "usage.cache_read_input_tokens" | "usage.cached_tokens" => count(Count::CacheRead),
        "usage.cache_creation.input_tokens" | "usage.cache_creation_input_tokens" => {
            count(Count::CacheWrite)
        }
        "usage.completion_tokens" => count(Count::Output),
        "usage.reasoning_tokens" => count(Count::Reasoning),
        "openai.request.seed" => "gen_ai.request.seed",
        "openai.request.response_format" => "gen_ai.output.type",
        "openai.request.service_tier" => "openai.request.service_tier",
        "openai.response.service_tier" => SERVICE_TIER,
        "openai.response.system_fingerprint" => "openai.response.system_fingerprint",
        _ => return None,
    })
}

/// An `error.type` that another crate wrote, unless it could be a message.
pub(crate) fn error_code(value: &str) -> &str {
    let is_code = |byte: u8| byte.is_ascii_alphabetic() || b"_.:".contains(&byte);
    let is_status = value.len() == 3 && value.bytes().all(|byte| byte.is_ascii_digit());
    if is_status || (value.len() <= 48 && value.bytes().all(is_code)) { value } else { "_OTHER" }
}
