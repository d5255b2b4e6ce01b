//! Takes out of an event stream the one chunk that has usage and no choices.
//!
//! The chunk is there because we asked for it. An application that did not may expect a choice in every
//! chunk.

use std::{mem, sync::LazyLock};

use bytes::Bytes;
use memchr::{memchr, memmem::Finder};
use serde::{Deserialize, de::IgnoredAny};

/// A longer line is not the usage chunk, which is some 500 bytes.
const MAX_LINE_BYTES: usize = 16 * 1024;

/// Nearly every ordinary chunk has this near its start, which rules it out without parsing it.
static HAS_CHOICE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br#""choices":[{"#));

/// Passes whole lines on at once. It holds back an unfinished line only while that could be the usage
/// chunk.
#[derive(Debug, Default)]
pub(super) struct UsageChunkFilter {
    position: Position,
    /// The unfinished line that is being held back.
    held: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Position {
    #[default]
    BetweenEvents,
    /// At the start of a line that is not its event's first.
    InEvent,
    /// In a line that is being passed on.
    InLine,
    /// After the usage chunk's line, and before the blank line that ends its event.
    AfterChunk,
    /// The usage chunk has been hidden, so everything else passes.
    Done,
}

impl UsageChunkFilter {
    /// What the application gets for the stream's next bytes.
    pub(super) fn pass(&mut self, mut bytes: Bytes) -> Bytes {
        if !self.held.is_empty() {
            self.held.extend_from_slice(&bytes);
            bytes = mem::take(&mut self.held).into();
        }
        if matches!(self.position, Position::AfterChunk | Position::Done) {
            return self.after_chunk(bytes);
        }
        let mut start = 0;
        while let Some(length) = memchr(b'\n', &bytes[start..]) {
            let line = &bytes[start..start + length];
            let next = start + length + 1;
            if self.position == Position::InLine {
                // The start of this line was passed on earlier.
                self.position = Position::InEvent;
            } else if line.trim_ascii().is_empty() {
                self.position = Position::BetweenEvents;
            } else if is_usage_chunk(line) {
                // If other fields of this event were passed on, its blank line must follow them.
                let keeps_blank_line = self.position == Position::InEvent;
                self.position =
                    if keeps_blank_line { Position::Done } else { Position::AfterChunk };
                let after = self.after_chunk(bytes.slice(next..));
                return [&bytes[..start], &after].concat().into();
            } else {
                self.position = Position::InEvent;
            }
            start = next;
        }
        if self.position != Position::InLine && could_be_usage_chunk(&bytes[start..]) {
            self.held.extend_from_slice(&bytes.split_off(start));
        } else if bytes[start..] != *b"\r" {
            // A line has begun. A lone `\r` does not count, since it may be half of a blank line.
            self.position = Position::InLine;
        }
        bytes
    }

    /// What is still held when the stream ends.
    pub(super) fn finish(&mut self) -> Option<Bytes> {
        let line = mem::take(&mut self.held);
        (!line.is_empty() && !is_usage_chunk(&line)).then(|| line.into())
    }

    /// Drops the blank line that ends the usage chunk's event, if that is still to come.
    fn after_chunk(&mut self, bytes: Bytes) -> Bytes {
        if self.position == Position::Done {
            return bytes;
        }
        let returns = bytes.iter().take_while(|byte| **byte == b'\r').count();
        let Some(&next) = bytes.get(returns) else { return Bytes::new() };
        self.position = Position::Done;
        let blank_line_length = if next == b'\n' { returns + 1 } else { returns };
        bytes.slice(blank_line_length..)
    }
}

/// A quick test that needs no parsing. `line` may be only the start of a line.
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

    let Some(data) = line.strip_prefix(b"data:") else { return false };
    if !could_be_usage_chunk(line) {
        return false;
    }
    let Ok(chunk) = serde_json::from_slice::<Chunk>(data) else { return false };
    chunk.usage.is_some() && chunk.error.is_none() && chunk.choices.unwrap_or_default().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}],\"usage\":null}\n\n";
    const USAGE: &str = "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 1}}\n\n";
    const DONE: &str = "data: [DONE]\n\n";

    fn pass<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut filter = UsageChunkFilter::default();
        let mut passed: Vec<u8> =
            pieces.into_iter().flat_map(|piece| filter.pass(piece.to_vec().into())).collect();
        passed.extend(filter.finish().unwrap_or_default());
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
        let mut filter = UsageChunkFilter::default();
        for piece in [TEXT, &TEXT[..30], &TEXT[30..TEXT.len() - 1], "\n", "data: [DONE]"] {
            assert_eq!(filter.pass(piece.into()), piece);
        }
    }

    #[test]
    fn a_line_without_end_is_not_gathered() {
        let mut filter = UsageChunkFilter::default();
        let mut passed = filter.pass("data: {\"a\": \"".into()).len();
        for _ in 0..100 {
            passed += filter.pass(vec![b'x'; 1000].into()).len();
            assert!(filter.held.len() <= MAX_LINE_BYTES);
        }
        assert_eq!(passed, 100_013);
    }
}
