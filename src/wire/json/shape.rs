use std::ops::Range;

use super::{Json, search};

/// Members that change from one content event to the next without telling anything new. Of the
/// ids in a stream only the first counts, and an empty one is never made a hole.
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
    /// Takes the shape of `event`, a whole document in which `output` is the only news.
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
            let quote = usize::from(!matches!(hole, Hole::Digits));
            self.holes.push((span.start + quote..span.end - quote, hole));
        }
    }

    /// If `bytes` begin with one line's event of this shape, with output, returns what follows it.
    #[inline(always)]
    pub(in crate::wire) fn strip<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        // Mostly, all before the output is as it was, and one comparison passes the holes there too.
        let before_output = self.holes.get(self.output)?.0.start;
        let (mut rest, mut done, holes) = match bytes.strip_prefix(self.bytes.get(..before_output)?)
        {
            Some(rest) => (rest, before_output, self.holes.get(self.output..)?),
            None => (bytes, 0, self.holes.as_slice()),
        };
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
        // Anthropic pads each event with a varying number of spaces before its last brace.
        search::skip_spaces(search::after(rest, self.bytes.get(done..)?)?).strip_prefix(b"}")
    }

    #[cfg(test)]
    pub(in crate::wire) fn capacity(&self) -> usize {
        self.bytes.capacity() + self.holes.capacity() * size_of::<(Range<usize>, Hole)>()
    }
}
