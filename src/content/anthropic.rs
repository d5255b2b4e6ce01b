//! Messages in Anthropic's Messages API.

use super::{
    json::{Object, RawJson},
    parts,
    transcript::{Kind, Piece, Transcript},
};

pub(super) fn request(to: &mut Transcript, body: &Object<'_>) {
    to.history(body.messages, |to, position, message| {
        let message = message.object();
        to.select_message(position, message.role.word());
        parts::add_separately(to, message.content);
    });
}

pub(super) fn response(to: &mut Transcript, body: &Object<'_>) {
    to.select_message(0, "assistant");
    body.content.each(|slot, block| parts::block(to, slot, &block.object()));
}

pub(super) fn event(to: &mut Transcript, event: &Object<'_>) {
    let slot = event.index.index().unwrap_or(0);
    to.select_message(0, "assistant");
    match event.r#type.word() {
        "message_start" => response(to, &event.message.object()),
        "content_block_start" => {
            let mut block = event.content_block.object();
            // A tool's block starts with `{}` as a placeholder. Its real input follows in deltas.
            if block.input.raw().trim_matches(['{', ' ', '}']).is_empty() {
                block.input = RawJson::default();
            }
            parts::block(to, slot, &block);
        }
        "content_block_delta" => {
            let delta = event.delta.object();
            to.add(slot, Piece::new(Kind::Text, delta.text));
            to.add(slot, Piece::new(Kind::Reasoning, delta.thinking));
            if let Some(call @ (Kind::ToolCall | Kind::ServerToolCall)) = to.kind_in(slot) {
                to.add(slot, Piece::new(call, delta.partial_json));
            }
        }
        _ => {}
    }
}
