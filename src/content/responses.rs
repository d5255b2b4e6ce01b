//! Messages in OpenAI's Responses API.

use super::{
    json::{Object, RawJson},
    parts,
    transcript::{Kind, Piece, Transcript},
};

pub(super) fn request(to: &mut Transcript, body: &Object<'_>) {
    if body.input.is_string() {
        to.select_message(0, "user");
        parts::add_separately(to, body.input);
    }
    to.history(body.input, |to, position, entry| {
        let entry = entry.object();
        if entry.role.is_present() {
            to.select_message(position, entry.role.word());
            parts::add_separately(to, entry.content);
        } else if entry.r#type.word().ends_with("_output") {
            to.select_message(position, "tool");
            parts::tool_result(to, 0, entry.call_id, entry.output);
        } else {
            to.select_message(position, "assistant");
            item(to, 0, &entry);
        }
    });
}

pub(super) fn response(to: &mut Transcript, body: &Object<'_>) {
    to.select_message(0, "assistant");
    body.output.each(|slot, output| item(to, slot, &output.object()));
}

/// A stream gives its text three times: in deltas, in the finished item, and in the finished
/// response. A later copy is read only if the earlier ones brought nothing.
pub(super) fn event(to: &mut Transcript, event: &Object<'_>) {
    let slot = event.output_index.index().unwrap_or(0);
    let delta = |kind| Piece::new(kind, event.delta);
    to.select_message(0, "assistant");
    match event.r#type.word().strip_prefix("response.").unwrap_or_default() {
        "output_text.delta" | "refusal.delta" => to.add(slot, delta(Kind::Text)),
        "reasoning_text.delta" | "reasoning_summary_text.delta" => {
            to.add(slot, delta(Kind::Reasoning));
        }
        "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
            to.add(slot, delta(Kind::ToolCall));
        }
        "output_item.added" => {
            if let Some(call) = tool_call(&event.item.object()) {
                to.add(slot, Piece { body: RawJson::default(), ..call });
            }
        }
        "output_item.done" if !to.is_filled(slot) => item(to, slot, &event.item.object()),
        "completed" | "incomplete" if to.is_empty() => response(to, &event.response.object()),
        _ => {}
    }
}

fn item(to: &mut Transcript, slot: usize, item: &Object<'_>) {
    if let Some(call) = tool_call(item) {
        return to.add(slot, call);
    }
    match item.r#type.word() {
        "message" | "reasoning" => {
            parts::add_joined(to, slot, item.summary);
            parts::add_joined(to, slot, item.content);
        }
        "image_generation_call" => to.add(slot, parts::blob("image")),
        hosted if hosted.ends_with("_call") => {
            let name = if item.name.is_present() { item.name } else { item.r#type };
            to.add(
                slot,
                Piece { kind: Kind::ServerToolCall, id: item.id, name, body: item.arguments },
            );
        }
        _ => {}
    }
}

fn tool_call<'a>(item: &Object<'a>) -> Option<Piece<'a>> {
    let body = match item.r#type.word() {
        "function_call" => item.arguments,
        "custom_tool_call" => item.input,
        _ => return None,
    };
    Some(Piece { kind: Kind::ToolCall, id: item.call_id, name: item.name, body })
}
