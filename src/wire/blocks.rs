//! Cuts a request into the blocks of its [`Outline`]. No key means different things in two formats,
//! so one walk serves them all.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hasher},
};

use foldhash::fast::FixedState;
use jiff::SignedDuration;

use super::{Format, json::Json, order::Prompt};
use crate::model::{Block, Name, Outline, Part, QuickHash, text::start_of};

/// Each setting that can spoil a cache: its name, and the keys that lead to it.
const SETTINGS: [(&str, &[&str]); 17] = [
    ("tool_choice", &["tool_choice"]),
    ("toolChoice", &["toolConfig", "toolChoice"]),
    ("functionCallingConfig", &["toolConfig", "functionCallingConfig"]),
    ("thinking", &["thinking"]),
    ("thinking", &["additionalModelRequestFields", "thinking"]),
    ("output_config.effort", &["output_config", "effort"]),
    ("speed", &["speed"]),
    ("parallel_tool_calls", &["parallel_tool_calls"]),
    ("response_format", &["response_format"]),
    ("text.format", &["text", "format"]),
    ("text.verbosity", &["text", "verbosity"]),
    ("verbosity", &["verbosity"]),
    ("reasoning.effort", &["reasoning", "effort"]),
    ("reasoning_effort", &["reasoning_effort"]),
    ("service_tier", &["service_tier"]),
    ("prompt_cache_key", &["prompt_cache_key"]),
    ("cache_prompt", &["cache_prompt"]),
];

const SYSTEM_KEYS: [&str; 4] =
    ["system", "systemInstruction", "system_instruction", "instructions"];

const STORED_HISTORY_KEYS: [&str; 5] =
    ["previous_response_id", "conversation", "cachedContent", "cached_content", "thread"];

/// The longest name that providers allow for a tool.
const MAX_NAME_BYTES: usize = 128;

/// The most tools that providers allow in a request.
const MAX_TOOL_NAMES: usize = 1024;

/// `None` for a request that is not a conversation. `key` seeds every hash.
pub(super) fn outline(
    format: Format,
    request: Json<'_>,
    has_hosted_tools: bool,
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
    let tool_names = Vec::with_capacity(tool_count.min(MAX_TOOL_NAMES));
    let mut cutter = Cutter {
        outline: Outline { blocks, tool_names, system_without_values: key, ..Outline::default() },
        key,
        is_converse: format == Format::BedrockConverse,
        message: 0,
        tools_by_name: HashMap::with_capacity_and_hasher(tool_count, QuickHash::default()),
        tools_of_calls: HashMap::with_capacity_and_hasher(message_count / 2, QuickHash::default()),
    };
    cutter.add_tools(tools);
    cutter.outline.tools_end = cutter.outline.blocks.len();
    cutter.outline.system_end = cutter.outline.tools_end;
    let system = request.any(&SYSTEM_KEYS);
    cutter.add_content(system.get("parts").or(|| system), Part::System);
    cutter.add_messages(messages);
    cutter.note_marker_on(request);

    let mut outline = cutter.outline;
    read_settings(request, key, &mut outline);
    // A hosted tool adds input. Anthropic's response shows whether one ran; for the other
    // providers, offering one is taken to mean that it did.
    outline.has_hidden_input = request.any(&STORED_HISTORY_KEYS).exists()
        || request.get("prompt").is_object()
        || (has_hosted_tools && format != Format::Anthropic);
    Some(outline)
}

fn read_settings(request: Json<'_>, key: u64, outline: &mut Outline) {
    for (name, path) in SETTINGS {
        let value = path.iter().fold(request, |object, key| object.get(key));
        if value.exists() {
            outline.settings.push((name, hash(value.raw(), key)));
        }
    }
    let options = request.get("prompt_cache_options");
    outline.caches_only_marked = options.get("mode").str_bytes() == b"explicit";
    outline.lifetime = lifetime_in(options).or(outline.lifetime);
}

fn lifetime_in(options: Json<'_>) -> Option<SignedDuration> {
    str::from_utf8(options.get("ttl").str_bytes()).ok()?.parse().ok()
}

/// Builds an outline. A *marker* is a request's instruction to cache everything up to that point.
struct Cutter {
    outline: Outline,
    key: u64,
    /// Bedrock's Converse has `cachePoint` as its marker, and ignores Claude's `cache_control`.
    is_converse: bool,
    /// The place of the message that is being cut.
    message: u32,
    /// Each tool's place among the outline's names, by the hash of its name.
    tools_by_name: HashMap<u64, u16, QuickHash>,
    /// The tool of each call, by the hash of the call's id. Most results name only that id.
    tools_of_calls: HashMap<u64, Option<u16>, QuickHash>,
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
                let name = self.place_of(definition.get("name"));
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
            b"tool" | b"function" => Part::Result(self.tool_of_result(message)),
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
            self.note_call(call.get("id"), call.any(&["function", "custom"]).get("name"));
            self.push(call, Part::Assistant);
        }
        self.note_marker_on(message);
    }

    /// `content` is a text, one block or a list of blocks.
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
            Part::Result(self.tool_of_result(result.or(|| block)))
        } else if call.exists() || kind.ends_with(b"tool_use") || kind.ends_with(b"_call") {
            let call = call.or(|| block);
            self.note_call(call.any(&["call_id", "toolUseId", "id"]), call.get("name"));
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
        let content = block.get("content");
        let is_all_text = text.exists()
            || !content.str_bytes().is_empty()
            || matches!(part, Part::Definition(_))
            || block.get("input").is_object();
        let (bytes, has_media) = if is_all_text {
            (text.or(|| block).raw().len() as u64, false)
        } else {
            Prompt::size_of_part(block)
        };
        let is_of_system_prompt = part == Part::System && self.outline.messages().is_empty();
        // The role goes into the hash: the same words under another role are another prompt.
        let seed =
            self.key ^ u64::from(part.is_by_model()) ^ (u64::from(part == Part::System) << 1);
        self.outline.blocks.push(Block {
            hash: hash_without_markers(block, seed),
            bytes: u32::try_from(bytes).unwrap_or(u32::MAX),
            message: self.message,
            part,
            has_media,
        });
        if is_of_system_prompt {
            let outline = &mut self.outline;
            outline.system_end = outline.blocks.len();
            outline.system_without_values =
                hash_without_values(text.raw(), outline.system_without_values);
        }
        self.note_marker_on(block);
        for inner in content.items() {
            self.note_marker_on(inner);
        }
    }

    fn note_marker_on(&mut self, object: Json<'_>) {
        let marker = object.any(&["cache_control", "prompt_cache_breakpoint"]);
        if marker.exists() && !self.is_converse {
            self.mark(marker);
        }
    }

    /// Says whether `block` is Converse's marker, which stands after what it marks.
    fn take_cache_point(&mut self, block: Json<'_>) -> bool {
        let marker = block.get("cachePoint");
        if marker.exists() {
            self.mark(marker);
        }
        marker.exists()
    }

    fn mark(&mut self, marker: Json<'_>) {
        self.outline.markers.push(self.outline.blocks.len());
        self.outline.lifetime = lifetime_in(marker);
    }

    fn note_call(&mut self, id: Json<'_>, name: Json<'_>) {
        let tool = self.place_of(name);
        if !id.str_bytes().is_empty() {
            self.tools_of_calls.insert(hash(id.str_bytes(), self.key), tool);
        }
    }

    fn tool_of_result(&mut self, result: Json<'_>) -> Option<u16> {
        let id = result.any(&["tool_use_id", "tool_call_id", "call_id", "toolUseId"]);
        if let Some(tool) = self.place_of(result.get("name")) {
            return Some(tool);
        }
        self.tools_of_calls.get(&hash(id.str_bytes(), self.key)).copied().flatten()
    }

    /// The place of a tool's name among the outline's names, to which it is added if it is new.
    fn place_of(&mut self, name: Json<'_>) -> Option<u16> {
        if !name.exists() {
            return None;
        }
        let hashed = hash(name.str_bytes(), self.key);
        if let Some(place) = self.tools_by_name.get(&hashed) {
            return Some(*place);
        }
        // A model that garbles a call may put its arguments into the name. Those are content, which
        // must not be kept.
        if !name.str_bytes().iter().all(|byte| is_in_a_name(*byte)) {
            return None;
        }
        let names = &mut self.outline.tool_names;
        if names.len() >= MAX_TOOL_NAMES {
            return None;
        }
        let place = u16::try_from(names.len()).ok()?;
        let text = str::from_utf8(name.str_bytes()).ok()?;
        names.push(Name::non_empty(start_of(text, MAX_NAME_BYTES))?);
        self.tools_by_name.insert(hashed, place);
        Some(place)
    }
}

/// These hashes are never stored, so they can use a quicker function than the XXH3 of those that are.
fn hash(bytes: &[u8], seed: u64) -> u64 {
    let mut hasher = FixedState::with_seed(seed).build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

fn is_in_a_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b':')
}

/// The string of a block that is only text, whichever way it is written.
fn text_of(block: Json<'_>) -> Json<'_> {
    if block.is_object() { block.get("text") } else { block }
}

/// Markers move from turn to turn, and are no part of what is cached.
fn hash_without_markers(block: Json<'_>, seed: u64) -> u64 {
    let text = text_of(block);
    if text.exists() {
        return hash(text.raw(), seed);
    }
    let mut sum = seed;
    for (key, value) in block.members() {
        if matches!(key, b"content") && value.first().exists() {
            sum = value.items().fold(sum, |sum, inner| hash_without_markers(inner, sum));
        } else if value.exists() && !matches!(key, b"cache_control" | b"prompt_cache_breakpoint") {
            sum = hash(value.raw(), sum);
        }
    }
    sum
}

/// Leaves out each word that has a digit, such as a time, a count or an id.
fn hash_without_values(mut text: &[u8], mut sum: u64) -> u64 {
    let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    while let Some(digit) = first_digit(text) {
        let (before, from_digit) = text.split_at(digit);
        let word_start = digit - before.iter().rev().take_while(is_in_word).count();
        sum = hash(&text[..word_start], sum);
        text = &from_digit[from_digit.iter().take_while(is_in_word).count()..];
    }
    hash(text, sum)
}

fn first_digit(text: &[u8]) -> Option<usize> {
    const STRIDE: usize = 32;
    // This does not short-circuit, so that the compiler can vectorise it.
    let has_digit =
        |stride: &[u8]| stride.iter().fold(false, |found, byte| found | byte.is_ascii_digit());
    let strides_without = text.chunks_exact(STRIDE).take_while(|stride| !has_digit(stride)).count();
    let skipped = strides_without * STRIDE;
    Some(skipped + text[skipped..].iter().position(u8::is_ascii_digit)?)
}
