//! A JSON object less its bulk, for a parser that would be slow to pass over that.

use super::json::{Keep, Skim};

pub(crate) struct Skeletons(Skim);

impl Skeletons {
    /// For Claude Code's logs, whose texts and tools' results are most of their bytes.
    pub(crate) fn of_transcripts() -> Self {
        Self(Skim::new(|key| match key {
            b"content" | b"toolUseResult" => Keep::Nothing,
            b"usage" => Keep::Everything,
            _ => Keep::Members,
        }))
    }

    /// `None` unless `json` seems to be one whole object. Long strings are cut.
    pub(crate) fn of(&mut self, json: &[u8]) -> Option<&str> {
        self.0.reset();
        // A skim passes over control characters, such as the zeros that a crash leaves.
        let is_text = json.iter().fold(u8::MAX, |least, byte| least.min(*byte)) >= b' ';
        let is_whole = is_text && self.0.push(json) == Ok(Some(&[]));
        is_whole.then(|| str::from_utf8(self.0.kept()).ok())?
    }
}
