//! Indexes a JSON object in place: one token for each value, linked to its first child and its next sibling.

use std::{marker::PhantomData, mem};

use super::{Json, MAX_DEPTH, search};

/// The most tokens that are reserved in advance. A long request may be mostly one picture, and
/// then has few tokens.
const MAX_RESERVED: usize = 2048;

/// A link that leads nowhere. It is past the end of any tape, so the check of bounds also ends a walk.
pub(super) const NO_TOKEN: u32 = u32::MAX;

/// One value. Its positions are in the text, and its links are places in the tape.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub start: u32,
    pub end: u32,
    pub key: Key,
    pub first_child: u32,
    pub next_sibling: u32,
    /// For an object, the union of the [`key_bits`] of its keys. For any other value, 0.
    pub key_filter: u32,
    /// This tells a value's type. It is copied here so that a walk over the tokens need not read the text.
    pub first_byte: u8,
}

/// Where the key of an object's member stands, without its quotes.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub start: u32,
    pub length: u32,
}

impl Key {
    const NONE: Self = Self { start: 0, length: 0 };
}

impl Token {
    #[inline]
    pub(super) fn has_children(&self) -> bool {
        self.first_child != NO_TOKEN
    }
}

/// The two bits that a key sets in its object's Bloom filter.
///
/// Most keys that a format looks up are missing, and the filter shows that without a search. For a
/// literal key, the bits are computed at compile time.
#[inline(always)]
pub(super) fn key_bits(key: &[u8]) -> u32 {
    let first = key.first().copied().map_or(0, usize::from);
    let last = key.last().copied().map_or(0, usize::from);
    let one = (key.len() + first) % 32;
    let other = (key.len() + 2 * last) % 32;
    (1 << one) | (1 << other)
}

/// A text with its index.
pub(in crate::wire) struct Document<'a> {
    pub(super) text: &'a [u8],
    pub(super) tokens: &'a [Token],
}

impl Document<'_> {
    /// The object that was indexed.
    pub(in crate::wire) fn root(&self) -> Json<'_> {
        Json::new(self, self.tokens.first())
    }
}

/// The memory of an index, which is reused for the next.
#[derive(Default)]
pub(in crate::wire) struct Tape(Vec<Token>);

impl Tape {
    /// Indexes the object at the start of `text`, if a whole and well-formed one is there.
    pub(in crate::wire) fn index<'a>(&'a mut self, text: &'a [u8]) -> Option<Document<'a>> {
        self.index_with::<EventStrings>(text)
    }

    /// As [`Tape::index`], but quicker on the long strings of a request.
    pub(in crate::wire) fn index_request<'a>(&'a mut self, text: &'a [u8]) -> Option<Document<'a>> {
        // A request has about one value in 100 bytes, and growing the index would copy it again and again.
        self.0.reserve((text.len() / 100).min(MAX_RESERVED));
        self.index_with::<RequestStrings>(text)
    }

    #[inline(always)]
    fn index_with<'a, S: Strings>(&'a mut self, text: &'a [u8]) -> Option<Document<'a>> {
        if text.first() != Some(&b'{') || u32::try_from(text.len()).is_err() {
            return None;
        }
        self.0.clear();
        self.0.reserve(64);
        let mut parser = Parser::<S> { text, tokens: mem::take(&mut self.0), strings: PhantomData };
        let is_well_formed = parser.object(0, Key::NONE, 1).is_some();
        self.0 = parser.tokens;
        is_well_formed.then_some(Document { text, tokens: &self.0 })
    }

    #[cfg(test)]
    pub(in crate::wire) fn capacity(&self) -> usize {
        self.0.capacity() * size_of::<Token>()
    }
}

/// How to find the end of a string. It is a trait because a function argument would not be inlined.
trait Strings {
    fn closing_quote(inside: &[u8]) -> Option<usize>;
}

/// The strings of events are short, and none may run past the end of a line.
struct EventStrings;

impl Strings for EventStrings {
    #[inline(always)]
    fn closing_quote(inside: &[u8]) -> Option<usize> {
        search::closing_quote(inside)
    }
}

/// The strings of requests are long and full of escapes.
struct RequestStrings;

impl Strings for RequestStrings {
    #[inline(always)]
    fn closing_quote(inside: &[u8]) -> Option<usize> {
        search::unescaped_quote(inside)
    }
}

/// The methods that read a value take the position of its first byte and return the one after its last.
struct Parser<'a, S> {
    text: &'a [u8],
    tokens: Vec<Token>,
    strings: PhantomData<S>,
}

impl<S: Strings> Parser<'_, S> {
    fn object(&mut self, start: usize, own_key: Key, depth: usize) -> Option<usize> {
        let text = self.text;
        let object = self.open(b'{', start, own_key, depth)?;
        let Some(mut key_start) = after_byte(b'"', text, start + 1) else {
            let end = after_byte(b'}', text, start + 1)?;
            return self.close(object, None, end);
        };
        let mut key_filter = 0;
        loop {
            let inside = text.get(key_start..)?;
            let name = search::plain_key(inside).or_else(|| unusual_key::<S>(inside))?;
            let length = name.len();
            key_filter |= key_bits(name);
            let key = Key { start: key_start as u32, length: length as u32 };
            let after_colon = after_byte(b':', text, key_start + length + 1)?;

            let member = self.tokens.len();
            let end = self.value(text, after_colon, key, depth)?;
            match next_byte(text, end)? {
                (comma, b',') => key_start = after_byte(b'"', text, comma + 1)?,
                (brace, b'}') => {
                    self.tokens.get_mut(object)?.key_filter = key_filter;
                    return self.close(object, Some(member), brace + 1);
                }
                _ => return None,
            }
        }
    }

    fn array(&mut self, start: usize, own_key: Key, depth: usize) -> Option<usize> {
        let text = self.text;
        let array = self.open(b'[', start, own_key, depth)?;
        if let (bracket, b']') = next_byte(text, start + 1)? {
            return self.close(array, None, bracket + 1);
        }
        let mut at = start + 1;
        loop {
            let item = self.tokens.len();
            let end = self.value(text, at, Key::NONE, depth)?;
            match next_byte(text, end)? {
                (comma, b',') => at = comma + 1,
                (bracket, b']') => return self.close(array, Some(item), bracket + 1),
                _ => return None,
            }
        }
    }

    /// There may be white space before the value. `depth` is that of the container which it is in.
    #[inline(always)]
    fn value(&mut self, text: &[u8], at: usize, key: Key, depth: usize) -> Option<usize> {
        let (start, first_byte) = next_byte(text, at)?;
        let length = match first_byte {
            b'"' => S::closing_quote(text.get(start + 1..)?)? + 2,
            b'{' => return self.object(start, key, depth + 1),
            b'[' => return self.array(start, key, depth + 1),
            _ => length_of_scalar(text.get(start..)?)?,
        };
        self.push(first_byte, start, start + length, key);
        Some(start + length)
    }

    /// Adds a container's token, which comes before those of its contents, and returns its place.
    #[inline(always)]
    fn open(&mut self, first_byte: u8, start: usize, key: Key, depth: usize) -> Option<usize> {
        if depth > MAX_DEPTH {
            return None;
        }
        let place = self.tokens.len();
        self.push(first_byte, start, start, key);
        Some(place)
    }

    /// Fills in what was not known when the container at `place` was opened, and returns `end`.
    #[inline(always)]
    fn close(&mut self, place: usize, last_child: Option<usize>, end: usize) -> Option<usize> {
        let after_contents = self.tokens.len() as u32;
        let container = self.tokens.get_mut(place)?;
        container.end = end as u32;
        container.next_sibling = after_contents;
        if let Some(last_child) = last_child {
            container.first_child = place as u32 + 1;
            self.tokens.get_mut(last_child)?.next_sibling = NO_TOKEN;
        }
        Some(end)
    }

    /// The next token is taken to be its sibling, until [`Parser::close`] knows better.
    #[inline(always)]
    fn push(&mut self, first_byte: u8, start: usize, end: usize, key: Key) {
        self.tokens.push(Token {
            start: start as u32,
            end: end as u32,
            key,
            first_child: NO_TOKEN,
            next_sibling: self.tokens.len() as u32 + 1,
            key_filter: 0,
            first_byte,
        });
    }
}

/// As [`search::plain_key`], for the few keys that it does not find.
#[cold]
#[inline(never)]
fn unusual_key<S: Strings>(inside: &[u8]) -> Option<&[u8]> {
    inside.get(..S::closing_quote(inside)?)
}

/// A number's syntax is checked only when it is read, since most never are.
#[inline(always)]
fn length_of_scalar(from_scalar: &[u8]) -> Option<usize> {
    match from_scalar {
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Some(4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(5),
        [b'-' | b'0'..=b'9', ..] => from_scalar
            .iter()
            .position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')),
        _ => None,
    }
}

/// The position after `wanted`, if that is the first byte from `at` on that is not white space.
#[inline(always)]
fn after_byte(wanted: u8, text: &[u8], at: usize) -> Option<usize> {
    if text.get(at) == Some(&wanted) {
        return Some(at + 1);
    }
    let (at, byte) = next_byte(text, at)?;
    (byte == wanted).then_some(at + 1)
}

/// The first byte from `at` on that is not white space, and its position.
#[inline(always)]
fn next_byte(text: &[u8], at: usize) -> Option<(usize, u8)> {
    let byte = *text.get(at)?;
    if byte > b' ' {
        return Some((at, byte));
    }
    let at = after_white_space(text, at);
    Some((at, *text.get(at)?))
}

/// Most JSON has no white space, and the parser is quicker with this loop kept out of it.
#[cold]
#[inline(never)]
fn after_white_space(text: &[u8], at: usize) -> usize {
    text.len() - text.get(at..).unwrap_or_default().trim_ascii_start().len()
}
