//! Strips the bulky members out of a JSON object, so that `serde` has little left to parse.

use super::json::{Keep, Skim};

pub(crate) struct SkeletonMaker(Skim);

impl SkeletonMaker {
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
        // A skim would not notice control characters, such as the zeros that a crash leaves in a file.
        let least_byte = json.iter().fold(u8::MAX, |least, byte| least.min(*byte));
        if least_byte < b' ' {
            return None;
        }
        match self.0.push(json) {
            Ok(Some([])) => str::from_utf8(self.0.kept()).ok(),
            _ => None,
        }
    }
}
