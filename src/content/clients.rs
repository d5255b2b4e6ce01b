//! The crates whose events and spans may quote a prompt, a reply or a key.

/// Crates are listed by whole name and not by prefix, since an application may well be called
/// `rig_demo` or `aws_agent`.
#[rustfmt::skip]
const LLM_CLIENTS: &[&str] = &[
    "async_openai", "async_openai_wasm", "genai", "reqwest_eventsource", "eventsource_stream",
    "eventsource_client", "rig", "rig_agent", "rig_bedrock", "rig_candle", "rig_core",
    "rig_eternalai", "rig_fastembed", "rig_gemini_grpc", "rig_http", "rig_memory", "rig_reqwest",
    "rig_rmcp", "rig_tungstenite", "rig_vertexai",
];

#[cfg(feature = "otel")]
#[rustfmt::skip]
const TRANSPORTS: &[&str] = &[
    "aws_config", "aws_credential_types", "aws_runtime", "aws_sigv4", "aws_types", "h2", "hyper",
    "hyper_rustls", "hyper_tls", "hyper_util", "reqwest", "reqwest_middleware", "reqwest_retry",
    "reqwest_tracing", "rustls", "rustls_native_certs", "rustls_platform_verifier",
];

#[inline]
pub(crate) fn crate_of(target: &str) -> &str {
    &target[..target.bytes().position(|byte| byte == b':').unwrap_or(target.len())]
}

/// Whether a target is in a crate that parses LLMs' replies.
pub(crate) fn is_llm_client(target: &str) -> bool {
    let name = crate_of(target);
    LLM_CLIENTS.contains(&name) || name.starts_with("aws_sdk_bedrock")
}

/// Whether a target is in an LLM client's crate, or in the HTTP stack beneath one.
#[cfg(feature = "otel")]
pub(crate) fn is_client_crate(target: &str) -> bool {
    let is_listed = |name: &str| {
        is_llm_client(name)
            || TRANSPORTS.contains(&name)
            || ["aws_sdk_", "aws_smithy_"].iter().any(|family| name.starts_with(family))
    };
    // This runs for every span, so the first two letters rule most out before the lists are searched.
    matches!(
        target.as_bytes().first_chunk(),
        Some(b"as" | b"aw" | b"ev" | b"ge" | b"h2" | b"hy" | b"re" | b"ri" | b"ru")
    ) && is_listed(crate_of(target))
}

#[cfg(all(test, feature = "otel"))]
mod tests {
    #[test]
    fn every_listed_crate_passes_the_test_of_its_first_letters() {
        assert!(
            super::LLM_CLIENTS
                .iter()
                .chain(super::TRANSPORTS)
                .all(|name| super::is_client_crate(name))
        );
    }
}
