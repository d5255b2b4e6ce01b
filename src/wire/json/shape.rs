use super::{Json, search};

/// Members that change from one content event to the next without telling anything new. Of the
/// ids in a stream only the first counts, and an empty one is never made a hole.
const VOLATILE: [&[u8]; 6] =
    [b"obfuscation", b"sequence_number", b"p", b"created", b"created_at", b"id"];

/// The last event that held output and nothing else, with holes where its text stood.
///
/// Nearly every event of a stream is the one before it with other text. An event that equals the
/// shape byte for byte outside the holes has the same members in the same places, so it cannot
/// hold usage, an error or a finish reason, and a few comparisons stand in for parsing it.
#[derive(Default)]
pub(in crate::wire) struct Shape {
    /// The bytes around the holes.
    fixed: Vec<u8>,
    /// Each hole, after the number of fixed bytes that lead up to it.
    holes: Vec<(usize, Hole)>,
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
        if output.tag().is_empty() || memchr::memchr2(b'\n', b'\r', event.raw()).is_some() {
            return;
        }
        self.fixed.clear();
        self.fixed.reserve(512);
        self.holes.clear();
        self.holes.reserve(8);

        let mut copied = 0;
        for (key, value) in event.members() {
            let (hole, span) = if value.span().contains(&output.span().start) {
                (Hole::Output, output.span())
            } else if !VOLATILE.contains(&key) {
                continue;
            } else if !value.tag().is_empty() {
                (Hole::Text, value.span())
            } else if value.exists() && value.raw().iter().all(u8::is_ascii_digit) {
                (Hole::Digits, value.span())
            } else {
                continue;
            };
            let quote = usize::from(!matches!(hole, Hole::Digits));
            let lead = bytes.get(copied..span.start + quote).unwrap_or_default();
            self.fixed.extend_from_slice(lead);
            self.holes.push((lead.len(), hole));
            copied = span.end - quote;
        }
        self.fixed.extend_from_slice(bytes.get(copied..).unwrap_or_default());
    }

    /// If `bytes` begin with one line's event of this shape, with output, returns what follows it.
    #[inline]
    pub(in crate::wire) fn strip<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        if self.holes.is_empty() {
            return None;
        }
        let (mut rest, mut fixed) = (bytes, self.fixed.as_slice());
        for &(length, hole) in &self.holes {
            let lead;
            (lead, fixed) = fixed.split_at_checked(length)?;
            rest = rest.strip_prefix(lead)?;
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
        search::skip_spaces(rest.strip_prefix(fixed)?).strip_prefix(b"}")
    }

    #[cfg(test)]
    pub(in crate::wire) fn capacity(&self) -> usize {
        self.fixed.capacity() + self.holes.capacity() * size_of::<(usize, Hole)>()
    }
}
