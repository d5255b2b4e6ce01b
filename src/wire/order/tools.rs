//! Tells the tools that the client runs from those that the provider does.

use super::Prompt;
use crate::wire::json::Json;

/// The members of a request that let the provider do more than one pass of one model.
const HOSTED_KEYS: [&str; 9] = [
    "web_search_options",
    "search_parameters",
    "mcp_servers",
    "plugins",
    "connectors",
    "guardrailConfig",
    "fallbacks",
    "models",
    "agent",
];

/// How the types begin of the tools that the client runs and the provider describes.
const BUILT_IN: [&str; 7] =
    ["bash_", "text_editor_", "memory_", "computer", "browser", "local_shell", "apply_patch"];

/// The longest description that a provider adds for one of those, and for a set of them.
const TOOL_TOKENS: u64 = 2000;
const TOOLSET_TOKENS: u64 = 8000;

enum Tool {
    /// All that the model is told of it is in the request.
    Declared,
    BuiltIn {
        tokens: u64,
    },
    Hosted,
}

pub(super) fn read(request: Json<'_>, prompt: &mut Prompt) {
    prompt.has_hosted_tools = request.any(&HOSTED_KEYS).exists()
        || request.get("reasoning").get("mode").str_bytes() == b"pro"
        || compacts(request.get("context_management"));
    let tools = request.get("tools").items().chain(request.get("toolConfig").get("tools").items());
    for tool in tools {
        match kind_of(tool) {
            Tool::Declared => {}
            Tool::BuiltIn { tokens } => prompt.built_in_tokens += tokens,
            Tool::Hosted => prompt.has_hosted_tools = true,
        }
    }
}

/// Compaction is a pass of its own. Other edits only take something out.
fn compacts(management: Json<'_>) -> bool {
    let mut edits = management.items().chain(management.get("edits").items());
    edits.any(|edit| edit.get("type").str_bytes().starts_with(b"compact"))
}

fn kind_of(tool: Json<'_>) -> Tool {
    let kind = tool.get("type").str_bytes();
    let runs_locally = match kind {
        b"" => return kind_by_members(tool),
        b"function" | b"custom" | b"namespace" => return Tool::Declared,
        b"browser_search" => false,
        b"shell" => matches!(tool.get("environment").get("type").str_bytes(), b"" | b"local"),
        b"tool_search" => tool.get("execution").str_bytes() == b"client",
        _ => BUILT_IN.iter().any(|start| kind.starts_with(start.as_bytes())),
    };
    let is_set = memchr::memmem::find(kind, b"toolset").is_some();
    match (runs_locally, is_set) {
        (true, true) => Tool::BuiltIn { tokens: TOOLSET_TOKENS },
        (true, false) => Tool::BuiltIn { tokens: TOOL_TOKENS },
        (false, _) => Tool::Hosted,
    }
}

/// Anthropic's own tools need no type. Gemini and Bedrock name the kind by a key.
fn kind_by_members(tool: Json<'_>) -> Tool {
    if tool.get("name").exists() {
        return Tool::Declared;
    }
    let mut kind = Tool::Declared;
    for (key, _) in tool.members().filter(|(_, value)| value.exists()) {
        match key {
            b"functionDeclarations" | b"function_declarations" | b"toolSpec" | b"cachePoint" => {}
            b"computerUse" | b"computer_use" => kind = Tool::BuiltIn { tokens: TOOLSET_TOKENS },
            _ => return Tool::Hosted,
        }
    }
    kind
}
