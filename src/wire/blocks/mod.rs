//! Cuts a request into the blocks of its [`Outline`]. No key means different things in two formats,
//! so one walk serves them all.

mod hashes;
mod settings;
mod tools;

use std::hash::BuildHasher;

use hashes::SystemHashes;
use tools::Tools;

use super::{
    Format,
    json::Json,
    order::{Prompt, SYSTEM_KEYS},
};
use crate::model::{Block, Outline, Part, QuickHash};

const MARKER_KEYS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];

const STORED_HISTORY_KEYS: [&str; 5] =
    ["previous_response_id", "conversation", "cachedContent", "cached_content", "thread"];

/// `None` for a request that is not a conversation. `key` seeds every hash.
pub(super) fn outline(
    format: Format,
    request: Json<'_>,
    prompt: Prompt,
    key: u64,
) -> Option<Outline> {
    let messages = match format {
        Format::OpenAiChat
        | Format::Anthropic
        | Format::BedrockConverse
        | Format::BedrockInvoke => request.get("messages"),
        Format::OpenAiResponses => request.get("input"),
        Format::Gemini => request.get("contents"),
        _ => return None,
    };
    if !messages.is_filled() {
        return None;
    }
    let tools = request.any(&["tools", "functions"]).or(|| request.get("toolConfig").get("tools"));
    let tool_count = tools.items().count();
    let message_count = messages.items().count();
    let blocks = Vec::with_capacity(tool_count + 2 * message_count);
    let mut cutter = Cutter {
        outline: Outline { blocks, system_without_values: key, ..Outline::default() },
        key,
        is_converse: format == Format::BedrockConverse,
        has_media: prompt.has_media(),
        message: 0,
        tools: Tools::new(tool_count, message_count / 2, key),
    };
    cutter.add_tools(tools);
    cutter.outline.tools_end = cutter.outline.blocks.len();
    cutter.outline.system_end = cutter.outline.tools_end;
    let system = request.any(&SYSTEM_KEYS);
    cutter.add_content(system.get("parts").or(|| system), Part::System);
    cutter.add_messages(messages);
    cutter.note_marker_on(request);

    let mut outline = cutter.outline;
    outline.tool_names = cutter.tools.into_names();
    settings::read(request, key, &mut outline);
    // A hosted tool adds input. Anthropic's response shows whether one ran; for the other
    // providers, offering one is taken to mean that it did.
    outline.has_hidden_input = request.any(&STORED_HISTORY_KEYS).exists()
        || request.get("prompt").is_object()
        || (prompt.has_hosted_tools && format != Format::Anthropic);
    Some(outline)
}

/// Builds an outline. A *marker* is a request's instruction to cache everything up to that point.
struct Cutter {
    outline: Outline,
    key: u64,
    /// Bedrock's Converse has `cachePoint` as its marker, and ignores Claude's `cache_control`.
    is_converse: bool,
    /// Whether the [`Prompt`] has media or stored context. If not, no block is searched for them.
    has_media: bool,
    /// The place of the message that is being cut.
    message: u32,
    tools: Tools,
}

impl Cutter {
    fn add_tools(&mut self, tools: Json<'_>) {
        for tool in tools.items() {
            let declarations = tool.any(&["functionDeclarations", "function_declarations"]);
            if declarations.exists() {
                self.add_tools(declarations);
            } else if !self.take_cache_point(tool)
                && tool.get("defer_loading").boolean() != Some(true)
            {
                let definition = tool.any(&["function", "toolSpec", "custom"]).or(|| tool);
                let name = self.tools.place_of(definition.get("name"));
                self.push(tool, Part::Definition(name));
            }
        }
    }

    fn add_messages(&mut self, messages: Json<'_>) {
        if !messages.str_bytes().is_empty() {
            return self.push(messages, Part::User);
        }
        for message in messages.items() {
            self.add_message(message);
            self.message += 1;
        }
    }

    fn add_message(&mut self, message: Json<'_>) {
        let content = message.any(&["content", "parts"]);
        let part = match message.get("role").str_bytes() {
            b"system" | b"developer" => Part::System,
            b"assistant" | b"model" => Part::Assistant,
            b"tool" | b"function" => Part::Result(self.tools.of_result(message)),
            // An item of the Responses API that is no message.
            b"" if !matches!(message.get("type").str_bytes(), b"" | b"message") => {
                return self.add_block(message, Part::Assistant);
            }
            _ => Part::User,
        };
        let reasoning = message.first_filled(&["reasoning_content", "reasoning"]);
        if reasoning.exists() {
            self.push(reasoning, Part::Reasoning);
        }
        self.add_content(content, part);
        for call in message.get("tool_calls").items() {
            self.tools.note_call(call.get("id"), call.any(&["function", "custom"]).get("name"));
            self.push(call, Part::Assistant);
        }
        self.note_marker_on(message);
    }

    /// `content` is a text, one block or a list of blocks.
    #[inline(always)]
    fn add_content(&mut self, content: Json<'_>, part: Part) {
        if !content.str_bytes().is_empty() {
            self.push(content, part);
        } else if content.is_object() {
            self.add_block(content, part);
        }
        for block in content.items() {
            if !self.take_cache_point(block) {
                self.add_block(block, part);
            }
        }
    }

    /// `part` is that of its message.
    fn add_block(&mut self, block: Json<'_>, part: Part) {
        let kind = block.get("type").str_bytes();
        let call = block.any(&["toolUse", "functionCall", "function_call"]);
        let result = block.any(&["toolResult", "functionResponse", "function_response"]);
        let part = if result.exists()
            || kind.ends_with(b"tool_result")
            || kind.ends_with(b"call_output")
        {
            Part::Result(self.tools.of_result(result.or(|| block)))
        } else if call.exists() || kind.ends_with(b"tool_use") || kind.ends_with(b"_call") {
            let call = call.or(|| block);
            self.tools.note_call(call.any(&["call_id", "toolUseId", "id"]), call.get("name"));
            Part::Assistant
        } else if matches!(kind, b"thinking" | b"redacted_thinking" | b"reasoning" | b"compaction")
            || block.get("reasoningContent").exists()
        {
            Part::Reasoning
        } else {
            part
        };
        self.push(block, part);
    }

    fn push(&mut self, block: Json<'_>, part: Part) {
        let text = text_of(block);
        let is_all_text = !self.has_media || text.exists() || matches!(part, Part::Definition(_));
        let (bytes, has_media) = if is_all_text {
            (text.or(|| block).raw().len() as u64, false)
        } else {
            Prompt::size_of_part(block)
        };
        // The role goes into the hash: the same words under another role are another prompt.
        let seed =
            self.key ^ u64::from(part.is_by_model()) ^ (u64::from(part == Part::System) << 1);
        let hash = if part == Part::System && self.outline.messages().is_empty() {
            self.extend_system_prompt(block, seed)
        } else {
            hashes::of_block(block, seed)
        };
        self.outline.blocks.push(Block {
            hash,
            bytes: u32::try_from(bytes).unwrap_or(u32::MAX),
            message: self.message,
            part,
            has_media,
        });
        self.note_marker_on(block);
        for inner in block.get("content").items() {
            self.note_marker_on(inner);
        }
    }

    /// Makes the next block part of the system prompt, and returns its hash.
    #[inline(never)]
    fn extend_system_prompt(&mut self, block: Json<'_>, seed: u64) -> u64 {
        let hashes = SystemHashes::of(block, seed);
        let outline = &mut self.outline;
        outline.system_end += 1;
        outline.system_without_values =
            QuickHash::default().hash_one((outline.system_without_values, hashes.without_values));
        hashes.whole
    }

    #[inline(always)]
    fn note_marker_on(&mut self, object: Json<'_>) {
        let marker = object.any(&MARKER_KEYS);
        if marker.exists() && !self.is_converse {
            self.mark(marker);
        }
    }

    /// Says whether `block` is Converse's marker, which stands after what it marks.
    #[inline(always)]
    fn take_cache_point(&mut self, block: Json<'_>) -> bool {
        let marker = block.get("cachePoint");
        if marker.exists() {
            self.mark(marker);
        }
        marker.exists()
    }

    fn mark(&mut self, marker: Json<'_>) {
        self.outline.markers.push(self.outline.blocks.len());
        self.outline.lifetime = settings::lifetime_in(marker);
    }
}

/// The string of a block that is only text, whichever way it is written.
#[inline(always)]
fn text_of(block: Json<'_>) -> Json<'_> {
    if block.is_object() { block.get("text") } else { block }
}
