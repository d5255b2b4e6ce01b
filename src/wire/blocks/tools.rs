//! Tells which tool a definition, a call or a result is of.

use std::collections::HashMap;

use super::hashes;
use crate::{
    model::{Name, QuickHash, text::start_of},
    wire::json::Json,
};

/// The longest name that providers allow for a tool.
const MAX_NAME_BYTES: usize = 128;

/// The most tools that providers allow in a request.
const MAX_TOOL_NAMES: usize = 1024;

/// The tools of one request. Each is known by its place among the names.
pub(super) struct Tools {
    names: Vec<Name>,
    /// By the hash of the name.
    places: HashMap<u64, u16, QuickHash>,
    /// The tool of each call so far, by the hash of the call's id. Most results name only that id.
    calls: HashMap<u64, Option<u16>, QuickHash>,
    seed: u64,
}

impl Tools {
    pub(super) fn new(expected_tools: usize, expected_calls: usize, seed: u64) -> Self {
        let expected_tools = expected_tools.min(MAX_TOOL_NAMES);
        Self {
            names: Vec::with_capacity(expected_tools),
            places: HashMap::with_capacity_and_hasher(expected_tools, QuickHash::default()),
            calls: HashMap::with_capacity_and_hasher(expected_calls, QuickHash::default()),
            seed,
        }
    }

    pub(super) fn into_names(self) -> Vec<Name> {
        self.names
    }

    pub(super) fn note_call(&mut self, id: Json<'_>, name: Json<'_>) {
        let tool = self.place_of(name);
        if !id.str_bytes().is_empty() {
            self.calls.insert(hashes::of_bytes(id.str_bytes(), self.seed), tool);
        }
    }

    pub(super) fn of_result(&mut self, result: Json<'_>) -> Option<u16> {
        if let Some(tool) = self.place_of(result.get("name")) {
            return Some(tool);
        }
        let id = result.any(&["tool_use_id", "tool_call_id", "call_id", "toolUseId"]).str_bytes();
        self.calls.get(&hashes::of_bytes(id, self.seed)).copied().flatten()
    }

    /// The place of this name, which is added if it is new. `None` if it is missing, is no name, or
    /// would be one too many.
    pub(super) fn place_of(&mut self, name: Json<'_>) -> Option<u16> {
        if !name.exists() {
            return None;
        }
        let name = name.str_bytes();
        let hashed = hashes::of_bytes(name, self.seed);
        if let Some(place) = self.places.get(&hashed) {
            return Some(*place);
        }
        // A model that garbles a call may put its arguments into the name. Those are content, which
        // must not be kept.
        if !name.iter().all(|byte| is_in_a_name(*byte)) || self.names.len() >= MAX_TOOL_NAMES {
            return None;
        }
        let place = u16::try_from(self.names.len()).ok()?;
        let text = str::from_utf8(name).ok()?;
        self.names.push(Name::non_empty(start_of(text, MAX_NAME_BYTES))?);
        self.places.insert(hashed, place);
        Some(place)
    }
}

fn is_in_a_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b':')
}
