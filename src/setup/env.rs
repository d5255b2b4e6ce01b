//! The environment variables of our own. An empty one counts as unset.

use std::{env, path::PathBuf};

pub(super) const LEDGER: &str = "TRACING_LLM_LEDGER";
pub(super) const PRICES: &str = "TRACING_LLM_PRICES";
pub(super) const USAGE_ID: &str = "TRACING_LLM_USAGE_ID";
pub(super) const AGENT_NAME: &str = "TRACING_LLM_AGENT_NAME";
pub(super) const CONVERSATION_ID: &str = "TRACING_LLM_CONVERSATION_ID";
pub(super) const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

pub(crate) fn path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Without the white space that files of variables tend to leave around a value.
pub(crate) fn text(variable: &str) -> Option<String> {
    let value = env::var_os(variable)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}
