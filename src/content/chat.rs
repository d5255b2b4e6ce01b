//! Messages in OpenAI's Chat Completions.

use super::{
    json::Object,
    parts,
    transcript::{Kind, Piece, Transcript},
};

pub(super) fn request(to: &mut Transcript, body: &Object<'_>) {
    to.history(body.messages, |to, position, message| {
        let message = message.object();
        to.select_message(position, message.role.word());
        if matches!(message.role.word(), "tool" | "function") {
            parts::tool_result(to, 0, message.tool_call_id, message.content);
        } else {
            reasoning(to, &message);
            parts::add_separately(to, message.content);
            after_content(to, &message);
        }
    });
}

/// A whole response or one chunk of a stream: they differ only in a choice's key.
pub(super) fn response(to: &mut Transcript, body: &Object<'_>) {
    body.choices.each(|position, choice| {
        let choice = choice.object();
        let message = if choice.delta.is_present() { choice.delta } else { choice.message };
        let message = message.object();
        to.select_message(choice.index.index().unwrap_or(position), "assistant");
        reasoning(to, &message);
        parts::add_joined(to, 0, message.content);
        after_content(to, &message);
    });
}

fn reasoning(to: &mut Transcript, message: &Object<'_>) {
    // Some servers send the same text under both names.
    if message.reasoning_content.is_string() {
        to.add(0, Piece::new(Kind::Reasoning, message.reasoning_content));
    } else if message.reasoning.is_string() {
        to.add(0, Piece::new(Kind::Reasoning, message.reasoning));
    }
}

/// Adds the parts that follow a message's content: its refusal, audio and tool calls.
fn after_content(to: &mut Transcript, message: &Object<'_>) {
    to.add(0, Piece::new(Kind::Text, message.refusal));
    if message.audio.is_present() {
        to.add(0, parts::blob("audio"));
        to.add(0, Piece::new(Kind::Text, message.audio.object().transcript));
    }
    if message.function_call.is_present() {
        let function = message.function_call.object();
        to.add(0, Piece { name: function.name, ..Piece::new(Kind::ToolCall, function.arguments) });
    }
    message.tool_calls.each(|position, call| {
        let call = call.object();
        let tool = if call.custom.is_present() { call.custom } else { call.function };
        let tool = tool.object();
        let body = if tool.input.is_present() { tool.input } else { tool.arguments };
        let piece = Piece { kind: Kind::ToolCall, id: call.id, name: tool.name, body };
        to.add(call.index.index().unwrap_or(position), piece);
    });
}
