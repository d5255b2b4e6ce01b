use std::{marker::PhantomData, mem};

use super::{Json, MAX_DEPTH, search};

/// The most tokens that are reserved in advance. A long request may be mostly one picture, and
/// then has few tokens.
const MAX_RESERVED: usize = 4096;

/// A value or a key: where it stands in the text, and how many tokens it covers, itself included.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub start: u32,
    pub end: u32,
    pub token_count: u32,
    /// For a key, its [`key_bits`]. For an object, the union of those of its keys.
    pub key_filter: u32,
    /// This tells a value's type. It is copied here so that a walk over the tokens need not read the text.
    pub first_byte: u8,
}

/// The two bits that a key sets in its object's Bloom filter.
///
/// Most keys that a format looks up are missing, and the filter shows that without a search. For a
/// literal key, the bits are computed at compile time.
#[inline(always)]
pub(super) fn key_bits(key: &[u8]) -> u32 {
    let first = key.first().copied().map_or(0, usize::from);
    let last = key.last().copied().map_or(0, usize::from);
    let one = (key.len() * 5 + first) % 32;
    let other = (key.len() * 3 + last) % 32;
    (1 << one) | (1 << other)
}

/// A flat index of one JSON object. Its memory is reused for the next.
#[derive(Default)]
pub(in crate::wire) struct Tape(Vec<Token>);

impl Tape {
    /// Indexes the object at the start of `text`, if a whole and well-formed one is there.
    pub(in crate::wire) fn index<'a>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        self.index_with::<EventStrings>(text)
    }

    /// As [`Tape::index`], but quicker on the long strings of a request.
    pub(in crate::wire) fn index_request<'a>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        // A request has about one token in 64 bytes, and growing the index would copy it again and again.
        self.0.reserve((text.len() / 64).min(MAX_RESERVED));
        self.index_with::<RequestStrings>(text)
    }

    #[inline(always)]
    fn index_with<'a, S: Strings>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        if text.first() != Some(&b'{') || u32::try_from(text.len()).is_err() {
            return None;
        }
        self.0.clear();
        self.0.reserve(128);
        let mut parser = Parser::<S> { text, tokens: mem::take(&mut self.0), strings: PhantomData };
        let is_well_formed = parser.container(0, 1).is_some();
        self.0 = parser.tokens;
        is_well_formed.then(|| Json::new(text, &self.0))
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

/// Each method takes the position of a value's first byte and returns the one after its last.
struct Parser<'a, S> {
    text: &'a [u8],
    tokens: Vec<Token>,
    strings: PhantomData<S>,
}

impl<S: Strings> Parser<'_, S> {
    fn container(&mut self, start: usize, depth: usize) -> Option<usize> {
        if depth > MAX_DEPTH {
            return None;
        }
        let first_byte = *self.text.get(start)?;
        let is_object = first_byte == b'{';
        let closer = if is_object { b'}' } else { b']' };
        // The container's token comes before those of its contents, and is filled in at the end.
        let slot = self.tokens.len();
        self.push(first_byte, start, start);
        let mut key_filter = 0;

        let (mut at, mut byte) = self.next_byte(start + 1)?;
        while byte != closer {
            if is_object {
                if byte != b'"' {
                    return None;
                }
                let (key_end, bits) = self.key(at)?;
                key_filter |= bits;
                let (colon, b':') = self.next_byte(key_end)? else { return None };
                (at, byte) = self.next_byte(colon + 1)?;
            }
            let end = match byte {
                b'"' => self.string(at),
                b'{' | b'[' => self.container(at, depth + 1),
                _ => self.scalar(at),
            }?;
            (at, byte) = self.next_byte(end)?;
            if byte == b',' {
                (at, byte) = self.next_byte(at + 1)?;
                if byte == closer {
                    // JSON allows no trailing comma.
                    return None;
                }
            } else if byte != closer {
                return None;
            }
        }

        let token_count = (self.tokens.len() - slot) as u32;
        *self.tokens.get_mut(slot)? =
            Token { start: start as u32, end: at as u32 + 1, token_count, key_filter, first_byte };
        Some(at + 1)
    }

    /// Also returns the key's [`key_bits`].
    #[inline(always)]
    fn key(&mut self, start: usize) -> Option<(usize, u32)> {
        let inside = self.text.get(start + 1..)?;
        let key = inside.get(..S::closing_quote(inside)?)?;
        let end = start + key.len() + 2;
        let key_filter = key_bits(key);
        self.tokens.push(Token {
            start: start as u32,
            end: end as u32,
            token_count: 1,
            key_filter,
            first_byte: b'"',
        });
        Some((end, key_filter))
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Option<usize> {
        let length = S::closing_quote(self.text.get(start + 1..)?)?;
        Some(self.push(b'"', start, start + length + 2))
    }

    /// A number's syntax is checked only when it is read, since most never are.
    #[inline(always)]
    fn scalar(&mut self, start: usize) -> Option<usize> {
        let length = match self.text.get(start..)? {
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            number @ [b'-' | b'0'..=b'9', ..] => number
                .iter()
                .position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))?,
            _ => return None,
        };
        Some(self.push(*self.text.get(start)?, start, start + length))
    }

    #[inline(always)]
    fn push(&mut self, first_byte: u8, start: usize, end: usize) -> usize {
        self.tokens.push(Token {
            start: start as u32,
            end: end as u32,
            token_count: 1,
            key_filter: 0,
            first_byte,
        });
        end
    }

    /// The first byte from `at` on that is not white space, and its position.
    #[inline(always)]
    fn next_byte(&self, mut at: usize) -> Option<(usize, u8)> {
        loop {
            let byte = *self.text.get(at)?;
            if byte > b' ' || !byte.is_ascii_whitespace() {
                return Some((at, byte));
            }
            at += 1;
        }
    }
}
