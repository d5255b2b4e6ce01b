//! Content as OpenAI's two APIs and Anthropic's all write it: a string, or a list of typed blocks.
//!
//! Each function tries both forms, since adding a list as text does nothing, and nor does visiting
//! the items of a string.

use super::{
    json::{Object, RawJson},
    transcript::{Kind, Piece, Transcript},
};

/// Adds each block of a message as a part of its own.
pub(super) fn add_separately(to: &mut Transcript, content: RawJson<'_>) {
    to.add(0, Piece::new(Kind::Text, content));
    content.each(|slot, item| block(to, slot, &item.object()));
}

/// Adds blocks that continue one another, as those of a stream do.
pub(super) fn add_joined(to: &mut Transcript, slot: usize, content: RawJson<'_>) {
    to.add(slot, Piece::new(Kind::Text, content));
    content.each(|_, item| block(to, slot, &item.object()));
}

pub(super) fn block(to: &mut Transcript, slot: usize, block: &Object<'_>) {
    let call = |kind| Piece { kind, id: block.id, name: block.name, body: block.input };
    let piece = match block.r#type.word() {
        "text" | "input_text" | "output_text" => Piece::new(Kind::Text, block.text),
        "refusal" => Piece::new(Kind::Text, block.refusal),
        "summary_text" | "reasoning_text" => Piece::new(Kind::Reasoning, block.text),
        "thinking" => {
            // Mistral's is a list of text blocks.
            let thought = |text| Piece::new(Kind::Reasoning, text);
            block.thinking.each(|_, item| to.add(slot, thought(item.object().text)));
            thought(block.thinking)
        }
        "tool_use" => call(Kind::ToolCall),
        "server_tool_use" | "mcp_tool_use" => call(Kind::ServerToolCall),
        "tool_result" => return tool_result(to, slot, block.tool_use_id, block.content),
        // What a hosted tool returned is mostly encrypted or encoded, so only its kind is kept.
        hosted if hosted.ends_with("_tool_result") => Piece {
            id: block.tool_use_id,
            name: block.r#type,
            ..Piece::new(Kind::ServerToolResult, RawJson::default())
        },
        other => match modality(other) {
            Some(modality) => blob(modality),
            None => return,
        },
    };
    to.add(slot, piece);
}

pub(super) fn tool_result(to: &mut Transcript, slot: usize, id: RawJson<'_>, content: RawJson<'_>) {
    let result = |body| Piece { id, ..Piece::new(Kind::ToolResult, body) };
    to.add(slot, result(if content.is_string() { content } else { RawJson::default() }));
    content.each(|_, item| {
        let item = item.object();
        let piece = match modality(item.r#type.word()) {
            Some(modality) => blob(modality),
            None => result(item.text),
        };
        to.add(slot, piece);
    });
}

pub(super) fn blob<'a>(modality: &'static str) -> Piece<'a> {
    Piece::new(Kind::Blob(modality), RawJson::default())
}

fn modality(block_type: &str) -> Option<&'static str> {
    match block_type {
        "image" | "image_url" | "input_image" => Some("image"),
        "audio" | "input_audio" => Some("audio"),
        "video_url" | "input_video" => Some("video"),
        "document" | "file" | "input_file" => Some("document"),
        _ => None,
    }
}
