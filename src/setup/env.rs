//! The environment variables of our own.

use crate::plumbing::Env;

pub(super) const LEDGER: &str = "TRACING_LLM_LEDGER";
pub(super) const STORE: &str = "TRACING_LLM_STORE";
pub(super) const PRICES: &str = "TRACING_LLM_PRICES";
pub(super) const BUDGETS: &str = "TRACING_LLM_BUDGETS";
pub(super) const TAGS: &str = "TRACING_LLM_TAGS";
pub(super) const USAGE_ID: &str = "TRACING_LLM_USAGE_ID";
pub(super) const AGENT_NAME: &str = "TRACING_LLM_AGENT_NAME";
pub(super) const CONVERSATION_ID: &str = "TRACING_LLM_CONVERSATION_ID";
#[cfg(feature = "otel")]
pub(super) const BACKEND: &str = "TRACING_LLM_BACKEND";
pub(super) const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/// As OpenTelemetry's variables name it.
pub(super) fn service_name(env: Env) -> Option<String> {
    env.text("OTEL_SERVICE_NAME").or_else(|| {
        let attributes = env.text("OTEL_RESOURCE_ATTRIBUTES")?;
        let pairs = attributes.split(',').filter_map(|pair| pair.split_once('='));
        pairs
            .rev()
            .find(|(key, _)| key.trim() == "service.name")
            .map(|(_, name)| name.trim().to_owned())
    })
}
