//! The environment variables of our own.

pub(super) use crate::plumbing::env::path;

pub(super) const LEDGER: &str = "TRACING_LLM_LEDGER";
pub(super) const PRICES: &str = "TRACING_LLM_PRICES";
pub(super) const USAGE_ID: &str = "TRACING_LLM_USAGE_ID";
pub(super) const AGENT_NAME: &str = "TRACING_LLM_AGENT_NAME";
pub(super) const CONVERSATION_ID: &str = "TRACING_LLM_CONVERSATION_ID";
pub(super) const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
