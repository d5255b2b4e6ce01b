use std::ops::Range;

use super::{Json, search};

/// Members that change from one content event to the next without telling anything new.
///
/// `id` is among them because only a stream's first id is kept. An empty id does not become a
/// hole, so the first event that has a real one is still parsed.
fn is_volatile(key: &[u8]) -> bool {
    matches!(key, b"obfuscation" | b"sequence_number" | b"p" | b"created" | b"created_at" | b"id")
}

/// The last event that held output and nothing else, with holes where its text stood.
///
/// Nearly every event of a stream is the one before it with other text. An event that equals the
/// shape byte for byte outside the holes has the same members in the same places, so it cannot
/// hold usage, an error or a finish reason, and a few comparisons stand in for parsing it.
#[derive(Default)]
pub(in crate::wire) struct Shape {
    /// The event, less its last brace.
    bytes: Vec<u8>,
    holes: Vec<(Range<usize>, Hole)>,
    /// Which of the holes is the output.
    output: usize,
}

#[derive(Clone, Copy)]
enum Hole {
    /// The inside of the string that is the event's output.
    Output,
    /// The inside of another string.
    Text,
    Digits,
}

impl Shape {
    /// Takes the shape of `event`, a whole document that tells nothing but its `output`.
    pub(in crate::wire) fn learn(&mut self, event: Json<'_>, output: Json<'_>) {
        let bytes = event.raw().strip_suffix(b"}").unwrap_or_default().trim_ascii_end();
        if output.str_bytes().is_empty() || memchr::memchr2(b'\n', b'\r', event.raw()).is_some() {
            return;
        }
        self.bytes.clear();
        self.bytes.reserve(512);
        self.bytes.extend_from_slice(bytes);
        self.holes.clear();
        self.holes.reserve(8);
        for (key, value) in event.members() {
            let (hole, span) = if value.span().contains(&output.span().start) {
                self.output = self.holes.len();
                (Hole::Output, output.span())
            } else if !is_volatile(key) {
                continue;
            } else if !value.str_bytes().is_empty() {
                (Hole::Text, value.span())
            } else if value.exists() && value.raw().iter().all(u8::is_ascii_digit) {
                (Hole::Digits, value.span())
            } else {
                continue;
            };
            let place = match hole {
                // The quotes stay part of the shape.
                Hole::Output | Hole::Text => span.start + 1..span.end - 1,
                Hole::Digits => span,
            };
            self.holes.push((place, hole));
        }
    }

    /// If `bytes` begin with an event of this shape, on one line and with output that is not empty,
    /// returns what follows it.
    #[inline(always)]
    pub(in crate::wire) fn strip<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let mut rest = bytes;
        // How much of `self.bytes` has been matched.
        let mut done = 0;
        let mut holes = self.holes.as_slice();

        // Usually nothing before the output has changed, not even in the holes, so one comparison
        // covers all of it.
        let output_start = self.holes.get(self.output)?.0.start;
        if let Some(from_output) = bytes.strip_prefix(self.bytes.get(..output_start)?) {
            rest = from_output;
            done = output_start;
            holes = self.holes.get(self.output..)?;
        }
        for (place, hole) in holes {
            rest = search::after(rest, self.bytes.get(done..place.start)?)?;
            done = place.end;
            let filling = match hole {
                Hole::Output | Hole::Text => search::closing_quote(rest)?,
                Hole::Digits => rest.iter().position(|byte| !byte.is_ascii_digit())?,
            };
            if filling == 0 && !matches!(hole, Hole::Text) {
                return None;
            }
            rest = rest.get(filling..)?;
        }
        rest = search::after(rest, self.bytes.get(done..)?)?;
        // Anthropic pads each event with a varying number of spaces before its last brace.
        search::skip_spaces(rest).strip_prefix(b"}")
    }

    #[cfg(test)]
    pub(in crate::wire) fn capacity(&self) -> usize {
        self.bytes.capacity() + self.holes.capacity() * size_of::<(Range<usize>, Hole)>()
    }
}
