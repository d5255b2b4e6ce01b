//! Takes out of an event stream the one chunk that has usage and no choices.

use std::{mem, sync::LazyLock};

use bytes::Bytes;
use memchr::{memchr, memmem::Finder};
use serde::{Deserialize, de::IgnoredAny};

/// A longer line is not the usage chunk, which is some 500 bytes.
const MAX_LINE_BYTES: usize = 16 * 1024;

/// How nearly every other chunk shows, early on, that it is not the one.
static HAS_CHOICE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br#""choices":[{"#));

/// Holds back no whole line, and an unfinished one only while it could be the usage chunk.
#[derive(Debug, Default)]
pub(super) struct UsageChunk {
    place: Place,
    /// The start of a line.
    held: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Place {
    #[default]
    BetweenEvents,
    /// At the start of a line that is not its event's first.
    InEvent,
    /// In a line that is being passed on.
    InLine,
    /// After the chunk's line, before the blank one that ends it.
    AfterChunk,
    Done,
}

impl UsageChunk {
    /// What the application gets for the stream's next bytes.
    pub(super) fn hide(&mut self, mut bytes: Bytes) -> Bytes {
        if !self.held.is_empty() {
            self.held.extend_from_slice(&bytes);
            bytes = mem::take(&mut self.held).into();
        }
        if matches!(self.place, Place::AfterChunk | Place::Done) {
            return self.after_chunk(bytes);
        }
        let mut start = 0;
        while let Some(length) = memchr(b'\n', &bytes[start..]) {
            let (line, next) = (&bytes[start..start + length], start + length + 1);
            self.place = match self.place {
                Place::InLine => Place::InEvent,
                _ if line.trim_ascii().is_empty() => Place::BetweenEvents,
                _ if !is_usage_chunk(line) => Place::InEvent,
                place => {
                    // An event that began with other fields still needs its blank line.
                    self.place =
                        if place == Place::InEvent { Place::Done } else { Place::AfterChunk };
                    let after = self.after_chunk(bytes.slice(next..));
                    return [&bytes[..start], &after].concat().into();
                }
            };
            start = next;
        }
        if self.place != Place::InLine && could_be_usage_chunk(&bytes[start..]) {
            self.held.extend_from_slice(&bytes.split_off(start));
        } else if bytes[start..] != *b"\r" {
            self.place = Place::InLine;
        }
        bytes
    }

    /// What is still held when the stream ends.
    pub(super) fn rest(&mut self) -> Option<Bytes> {
        let line = mem::take(&mut self.held);
        (!line.is_empty() && !is_usage_chunk(&line)).then(|| line.into())
    }

    fn after_chunk(&mut self, bytes: Bytes) -> Bytes {
        if self.place == Place::Done {
            return bytes;
        }
        let skipped = bytes.iter().take_while(|byte| **byte == b'\r').count();
        let Some(next) = bytes.get(skipped) else { return Bytes::new() };
        self.place = Place::Done;
        bytes.slice(skipped + usize::from(*next == b'\n')..)
    }
}

/// Of a line, or the start of one.
fn could_be_usage_chunk(line: &[u8]) -> bool {
    let Some(data) = line.strip_prefix(b"data:") else { return b"data:".starts_with(line) };
    matches!(data.trim_ascii_start(), [] | [b'{', ..])
        && line.len() <= MAX_LINE_BYTES
        && HAS_CHOICE.find(data).is_none()
}

fn is_usage_chunk(line: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Chunk {
        choices: Option<Vec<IgnoredAny>>,
        usage: Option<IgnoredAny>,
        error: Option<IgnoredAny>,
    }

    let data = line.strip_prefix(b"data:").filter(|_| could_be_usage_chunk(line));
    data.and_then(|data| serde_json::from_slice(data).ok()).is_some_and(|chunk: Chunk| {
        chunk.usage.is_some()
            && chunk.error.is_none()
            && chunk.choices.unwrap_or_default().is_empty()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}],\"usage\":null}\n\n";
    const USAGE: &str = "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 1}}\n\n";
    const DONE: &str = "data: [DONE]\n\n";

    fn pass<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut chunk = UsageChunk::default();
        let mut passed: Vec<u8> =
            pieces.into_iter().flat_map(|piece| chunk.hide(piece.to_vec().into())).collect();
        passed.extend(chunk.rest().unwrap_or_default());
        String::from_utf8(passed).unwrap()
    }

    #[track_caller]
    fn assert_becomes(stream: &[&str], expected: &[&str]) {
        for line_end in ["\n", "\r\n"] {
            let [stream, expected] =
                [stream, expected].map(|text| text.concat().replace('\n', line_end));
            for cut in 1..=stream.len() {
                let (start, end) = stream.as_bytes().split_at(cut);
                assert_eq!(pass([start, end]), expected, "cut at {cut}");
                assert_eq!(pass(stream.as_bytes().chunks(cut)), expected, "cut every {cut}");
            }
        }
    }

    #[test]
    fn the_chunk_is_hidden_however_the_bytes_are_cut() {
        assert_becomes(&[TEXT, ": ping\n\n", USAGE, DONE], &[TEXT, ": ping\n\n", DONE]);
        assert_becomes(&[TEXT, USAGE.trim_end()], &[TEXT]);
        assert_becomes(&["id: 7\n", USAGE, DONE], &["id: 7\n\n", DONE]);
    }

    #[test]
    fn only_one_chunk_is_hidden() {
        assert_becomes(&[USAGE, USAGE, DONE], &[USAGE, DONE]);
    }

    #[test]
    fn a_chunk_that_says_anything_else_passes() {
        let stream = [
            "data: {\"choices\": [], \"prompt_filter_results\": [], \"usage\": null}\n\n",
            "data: {\"choices\": [{\"finish_reason\": \"stop\"}], \"usage\": {\"prompt_tokens\": 1}}\n\n",
            "data: {\"error\": {\"code\": 500}, \"usage\": {\"prompt_tokens\": 1}}\n\n",
            "data: {\"choices\": [], \"usa",
        ];
        assert_becomes(&stream, &stream);
    }

    #[test]
    fn other_chunks_wait_for_nothing() {
        let mut chunk = UsageChunk::default();
        for piece in [TEXT, &TEXT[..30], &TEXT[30..TEXT.len() - 1], "\n", "data: [DONE]"] {
            assert_eq!(chunk.hide(piece.into()), piece);
        }
    }

    #[test]
    fn a_line_without_end_is_not_gathered() {
        let mut chunk = UsageChunk::default();
        let mut passed = chunk.hide("data: {\"a\": \"".into()).len();
        for _ in 0..100 {
            passed += chunk.hide(vec![b'x'; 1000].into()).len();
            assert!(chunk.held.len() <= MAX_LINE_BYTES);
        }
        assert_eq!(passed, 100_013);
    }
}
