//! Agent and tool spans as OpenTelemetry's GenAI conventions describe them.

use tracing::{Span, field::Empty, info_span};

/// A span for one run of an agent. Its name is the usage id of the calls beneath it, unless a
/// span sets `usage_id`.
///
/// `gen_ai.conversation.id` and `error.type` can be [recorded](Span::record) on it.
///
/// ```
/// let span = tracing_llm::agent_span("researcher");
/// span.record("gen_ai.conversation.id", "thread-7");
/// ```
pub fn agent_span(name: &str) -> Span {
    info_span!(
        target: "tracing_llm::agent",
        "invoke_agent",
        otel.name = format_args!("invoke_agent {name}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = name,
        gen_ai.conversation.id = Empty,
        "error.type" = Empty,
    )
}

/// A span for one run of a tool. Calls beneath it are its own, even inside another call's span.
///
/// `gen_ai.tool.call.id` and `error.type` can be [recorded](Span::record) on it.
pub fn tool_span(name: &str) -> Span {
    info_span!(
        target: "tracing_llm::tool",
        "execute_tool",
        otel.name = format_args!("execute_tool {name}"),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        gen_ai.tool.call.id = Empty,
        "error.type" = Empty,
    )
}
