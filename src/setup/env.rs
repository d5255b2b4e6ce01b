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

/// The service's name from OpenTelemetry's variables. If the attributes repeat it, the last one counts.
pub(super) fn service_name(env: Env) -> Option<String> {
    if let Some(name) = env.text("OTEL_SERVICE_NAME") {
        return Some(name);
    }
    let attributes = env.text("OTEL_RESOURCE_ATTRIBUTES")?;
    let mut pairs = attributes.split(',').filter_map(|pair| pair.split_once('='));
    let (_, name) = pairs.rfind(|(key, _)| key.trim() == "service.name")?;
    Some(name.trim().to_owned())
}
