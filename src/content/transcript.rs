//! The messages of one attribute, gathered in bounded memory and written in the conventions' shape.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    fit::{self, CUT},
    json::RawJson,
    scrub::Scrubber,
};
use crate::model::text::start_of;

/// How far past the cap a text is gathered. A cut can leave half of a key, which the scrubber does
/// not recognise, so a text that was cut loses this much of its end again after scrubbing.
const MARGIN: usize = 8 * 1024;

/// What a message or a part is charged before its text, so that empty ones are bounded too.
const OVERHEAD: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Reasoning,
    ToolCall,
    ToolResult,
    ServerToolCall,
    ServerToolResult,
    /// An image, audio or a document, of which only this modality is kept.
    Blob(&'static str),
}

/// A part, or a piece of one, as a dialect found it.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub(super) kind: Kind,
    pub(super) id: RawJson<'a>,
    pub(super) name: RawJson<'a>,
    pub(super) body: RawJson<'a>,
}

impl<'a> Piece<'a> {
    pub(super) fn new(kind: Kind, body: RawJson<'a>) -> Self {
        Self { kind, id: RawJson::default(), name: RawJson::default(), body }
    }
}

pub(super) struct Transcript {
    messages: BTreeMap<usize, Message>,
    /// The message that pieces go to.
    current: Option<usize>,
    room: Room,
    /// Whether a whole message or part was left out.
    pub(super) is_incomplete: bool,
}

struct Message {
    role: &'static str,
    parts: Vec<Part>,
}

struct Part {
    /// The number by which a stream says which part a piece continues, such as a block's index.
    slot: usize,
    kind: Kind,
    id: Text,
    name: Text,
    body: Text,
}

#[derive(Default)]
struct Text {
    raw: String,
    is_cut: bool,
}

/// How many more bytes a transcript may hold, and how many one text may have.
struct Room {
    left: usize,
    per_text: usize,
}

impl Transcript {
    pub(super) fn new(max_bytes: usize) -> Self {
        let per_text = max_bytes.saturating_add(MARGIN);
        // Several long texts each get a share of the attribute.
        let room = Room { left: per_text.saturating_mul(8), per_text };
        Self { messages: BTreeMap::new(), current: None, room, is_incomplete: false }
    }

    /// Reads a list of messages from its end, so that the oldest are the ones left out.
    pub(super) fn history(
        &mut self,
        list: RawJson<'_>,
        read: impl Fn(&mut Self, usize, RawJson<'_>),
    ) {
        let newest = list.last(self.room.per_text / OVERHEAD);
        self.is_incomplete |= newest.front().is_some_and(|(position, _)| *position > 0);
        for (position, message) in newest.into_iter().rev() {
            if self.room.left == 0 {
                self.is_incomplete = true;
                break;
            }
            read(self, position, message);
        }
    }

    /// Sends the pieces that follow to the message at `position`.
    pub(super) fn select_message(&mut self, position: usize, role: &str) {
        let role = match role {
            "system" | "developer" => "system",
            "assistant" => "assistant",
            "tool" | "function" => "tool",
            _ => "user",
        };
        if self.messages.contains_key(&position) || self.room.take(OVERHEAD) {
            self.messages.entry(position).or_insert(Message { role, parts: Vec::new() });
            self.current = Some(position);
        } else {
            self.is_incomplete = true;
            self.current = None;
        }
    }

    /// Continues the last part of this kind in `slot`, unless the piece has another id.
    pub(super) fn add(&mut self, slot: usize, piece: Piece<'_>) {
        let is_prose = matches!(piece.kind, Kind::Text | Kind::Reasoning);
        if is_prose && piece.body.word().is_empty() {
            return;
        }
        let Some(message) = self.current.and_then(|at| self.messages.get_mut(&at)) else { return };
        let id = piece.id.string_start(self.room.per_text);
        let kind = piece.kind;
        let continued = message.parts.iter().rposition(|part| {
            part.slot == slot && part.kind == kind && (id.is_empty() || part.id.raw == id)
        });
        let position = match continued {
            Some(position) => position,
            None => {
                if !self.room.take(OVERHEAD) {
                    self.is_incomplete = true;
                    return;
                }
                message.parts.push(Part {
                    slot,
                    kind,
                    id: Text::default(),
                    name: Text::default(),
                    body: Text::default(),
                });
                message.parts.len() - 1
            }
        };
        let part = &mut message.parts[position];
        for (text, value) in [(&mut part.id, piece.id), (&mut part.name, piece.name)] {
            if text.raw.is_empty() {
                text.push(value, &mut self.room);
            }
        }
        part.body.push(piece.body, &mut self.room);
    }

    /// The kind of the last part in `slot`.
    pub(super) fn kind_in(&self, slot: usize) -> Option<Kind> {
        self.parts().rfind(|part| part.slot == slot).map(|part| part.kind)
    }

    /// Whether any text has come for `slot`.
    pub(super) fn is_filled(&self, slot: usize) -> bool {
        self.parts().any(|part| part.slot == slot && !part.body.raw.is_empty())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts().next().is_none()
    }

    fn parts(&self) -> impl DoubleEndedIterator<Item = &Part> {
        self.messages.values().flat_map(|message| &message.parts)
    }

    pub(super) fn to_parts(&self, scrubber: &Scrubber<'_>) -> Vec<Value> {
        let mut parts: Vec<Value> = self.parts().map(|part| part.to_json(scrubber)).collect();
        if self.is_incomplete {
            parts.push(json!({"type": "text", "content": CUT}));
        }
        parts
    }

    pub(super) fn to_messages(&self, scrubber: &Scrubber<'_>) -> Vec<Value> {
        let mut messages = Vec::new();
        if self.is_incomplete {
            let any_message = json!({"parts": []});
            messages.push(fit::note(Some(&any_message), CUT));
        }
        for message in self.messages.values() {
            if message.parts.is_empty() {
                continue;
            }
            let parts: Value = message.parts.iter().map(|part| part.to_json(scrubber)).collect();
            messages.push(json!({"role": message.role, "parts": parts}));
        }
        messages
    }
}

impl Room {
    /// Says whether there was room for `bytes`. If there was not, none is left afterwards.
    fn take(&mut self, bytes: usize) -> bool {
        let left = self.left.checked_sub(bytes);
        self.left = left.unwrap_or(0);
        left.is_some()
    }
}

impl Text {
    /// Appends a string's text, or any other value's JSON.
    fn push(&mut self, value: RawJson<'_>, room: &mut Room) {
        if self.is_cut {
            return;
        }
        let allowed = room.left.min(room.per_text - self.raw.len());
        let string = value.is_string().then(|| value.string_start(allowed));
        let text = string.as_deref().unwrap_or(value.raw());
        let kept = start_of(text, allowed);
        self.raw.push_str(kept);
        self.is_cut = kept.len() < text.len();
        room.take(kept.len());
    }

    fn scrubbed(&self, scrubber: &Scrubber<'_>) -> Value {
        if self.raw.is_empty() && !self.is_cut {
            return Value::Null;
        }
        let mut text = scrubber.text(&self.raw);
        if self.is_cut {
            text.truncate(start_of(&text, text.len().saturating_sub(MARGIN)).len());
            text.push_str(CUT);
        }
        text.into()
    }

    fn structured(&self, scrubber: &Scrubber<'_>) -> Value {
        let value = if self.is_cut { None } else { scrubber.structured(&self.raw) };
        value.unwrap_or_else(|| self.scrubbed(scrubber))
    }
}

impl Part {
    fn to_json(&self, scrubber: &Scrubber<'_>) -> Value {
        let id = self.id.scrubbed(scrubber);
        let name = self.name.scrubbed(scrubber);
        let text = || self.body.scrubbed(scrubber);
        let data = || self.body.structured(scrubber);
        match self.kind {
            Kind::Text => json!({"type": "text", "content": text()}),
            Kind::Reasoning => json!({"type": "reasoning", "content": text()}),
            Kind::ToolCall => {
                json!({"type": "tool_call", "id": id, "name": name, "arguments": data()})
            }
            Kind::ToolResult => json!({"type": "tool_call_response", "id": id, "response": data()}),
            Kind::ServerToolCall => json!({
                "type": "server_tool_call", "id": id, "name": name,
                "server_tool_call": {"type": name, "arguments": data()},
            }),
            Kind::ServerToolResult => json!({
                "type": "server_tool_call_response", "id": id,
                "server_tool_call_response": {"type": name},
            }),
            Kind::Blob(modality) => json!({"type": "blob", "modality": modality}),
        }
    }
}
