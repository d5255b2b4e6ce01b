//! Which fields and attributes of other crates hold content.

/// What stands before a key's first dot, and what after. On keys this short, a plain loop is several
/// times quicker than `split_once`.
pub(crate) fn split_namespace(key: &str) -> (&str, &str) {
    let dot = key.bytes().position(|byte| byte == b'.');
    dot.map_or((key, ""), |dot| (&key[..dot], &key[dot + 1..]))
}

/// Whether `key` holds content, in the current or an older spelling of the GenAI conventions, or in
/// that of OpenInference or OpenLLMetry.
#[inline]
pub(crate) fn is_content_key(key: &str) -> bool {
    // This runs for every attribute of every span, so the first three letters rule most out before
    // the lists are searched. Each namespace in `is_listed` needs its letters here.
    matches!(
        key.as_bytes().first_chunk(),
        Some(
            b"gen"
                | b"llm"
                | b"inp"
                | b"out"
                | b"emb"
                | b"ret"
                | b"rer"
                | b"doc"
                | b"mes"
                | b"too"
                | b"tra"
        )
    ) && is_listed(key)
}

fn is_listed(key: &str) -> bool {
    let (namespace, rest) = split_namespace(key);
    // Lists are also written flattened, as in `gen_ai.prompt.0.content`.
    let is_under = |names: &[&str]| {
        let mut tails = names.iter().filter_map(|name| rest.strip_prefix(name));
        tails.any(|tail| tail.is_empty() || tail.starts_with('.'))
    };
    match namespace {
        "gen_ai" => is_under(GEN_AI) && !matches!(rest, "prompt.name" | "prompt.version"),
        "llm" => is_under(LLM),
        "input" | "output" => rest == "value",
        "embedding" => is_under(&["embeddings", "text", "vector"]),
        "retrieval" => is_under(&["documents"]),
        "reranker" => is_under(&["query", "input_documents", "output_documents"]),
        "document" | "message" => is_under(&["content", "contents", "tool_calls"]),
        "tool" => is_under(&["description", "parameters", "json_schema"]),
        "tool_call" => rest == "function.arguments",
        "traceloop" => is_under(&[
            "entity.input",
            "entity.output",
            "prompt.template",
            "prompt.template_variables",
        ]),
        _ => false,
    }
}

const GEN_AI: &[&str] = &[
    "input.messages",
    "output.messages",
    "system_instructions",
    "tool.definitions",
    "tool.description",
    "tool.call.arguments",
    "tool.call.result",
    "tool.arguments",
    "tool.result",
    "request.stop_sequences",
    "prompt",
    "completion",
    "content",
    "choice",
    "event.content",
    "system.message",
    "user.message",
    "assistant.message",
    "tool.message",
    "task.input",
    "task.output",
    "retrieval.query",
    "retrieval.documents",
    "memory.query",
    "memory.records",
    "memory.record.content",
    "memory.content",
    "evaluation.explanation",
];

const LLM: &[&str] = &[
    "input_messages",
    "output_messages",
    "prompts",
    "choices",
    "completions",
    "function_call",
    "tools",
    "invocation_parameters",
    "prompt_template.template",
    "prompt_template.variables",
    "request.functions",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_keys_are_told_from_the_rest() {
        let content = "gen_ai.input.messages gen_ai.system_instructions gen_ai.prompt \
        gen_ai.prompt.0.content gen_ai.prompt.variable.city gen_ai.completion.1.tool_calls.0.arguments \
        gen_ai.tool.call.result gen_ai.retrieval.query.text gen_ai.memory.records input.value \
        llm.input_messages.0.message.content traceloop.entity.output";
        for key in content.split(' ') {
            assert!(is_content_key(key), "{key}");
        }
        let rest = "gen_ai.prompt.name gen_ai.prompt.version gen_ai.usage.prompt_tokens gen_ai.system \
        gen_ai.output.type gen_ai.tool.call.id gen_ai.input.messages_ref llm.token_count.prompt \
        message input.mime_type";
        for key in rest.split(' ') {
            assert!(!is_content_key(key), "{key}");
        }
    }
}
