use std::marker::PhantomData;

use super::{Json, MAX_DEPTH, search};

/// A long request may be mostly a picture, so no more tokens than this are made room for in advance.
const MAX_RESERVED: usize = 4096;

/// A value or a key: where it stands in the text, and how many tokens it covers, itself included.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub start: u32,
    pub end: u32,
    pub token_count: u32,
    /// A key has its own [`key_bits`] here, and an object those of all its keys.
    pub key_filter: u32,
}

/// Two bits that depend on the key. Most of what a format asks an object for is not there, and these
/// tell without a search. For a key that is written in the source, the compiler works them out.
#[inline(always)]
pub(super) fn key_bits(key: &[u8]) -> u32 {
    let first = key.first().copied().map_or(0, usize::from);
    let last = key.last().copied().map_or(0, usize::from);
    let one = (key.len() * 5 + first) % 32;
    let other = (key.len() * 3 + last) % 32;
    (1 << one) | (1 << other)
}

/// A flat index of one JSON object. Its memory serves one event after another.
#[derive(Default)]
pub(in crate::wire) struct Tape(Vec<Token>);

impl Tape {
    /// Indexes the object at the start of `text`, if a whole and well-formed one is there.
    pub(in crate::wire) fn index<'a>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        self.index_with::<Events>(text)
    }

    /// The same for a request.
    pub(in crate::wire) fn index_request<'a>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        // A request has about one token in 64 bytes, and growing the index would copy it again and again.
        self.0.reserve((text.len() / 64).min(MAX_RESERVED));
        self.index_with::<Requests>(text)
    }

    #[inline(always)]
    fn index_with<'a, S: Strings>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        if text.first() != Some(&b'{') || u32::try_from(text.len()).is_err() {
            return None;
        }
        self.0.clear();
        self.0.reserve(128);
        Parser::<S> { text, tokens: &mut self.0, strings: PhantomData }.container(0, 1)?;
        Some(Json::new(text, &self.0))
    }

    #[cfg(test)]
    pub(in crate::wire) fn capacity(&self) -> usize {
        self.0.capacity() * size_of::<Token>()
    }
}

/// How the end of a string is best found. A function as an argument would not be inlined.
trait Strings {
    fn closing_quote(inside: &[u8]) -> Option<usize>;
}

/// Their strings are short, and none may run past the end of a line.
struct Events;

impl Strings for Events {
    #[inline(always)]
    fn closing_quote(inside: &[u8]) -> Option<usize> {
        search::closing_quote(inside)
    }
}

/// Their strings are long and full of escapes.
struct Requests;

impl Strings for Requests {
    #[inline(always)]
    fn closing_quote(inside: &[u8]) -> Option<usize> {
        search::unescaped_quote(inside)
    }
}

/// Each method takes the position of a value's first byte and returns the one after its last.
struct Parser<'a, S> {
    text: &'a [u8],
    tokens: &'a mut Vec<Token>,
    strings: PhantomData<S>,
}

impl<S: Strings> Parser<'_, S> {
    fn container(&mut self, start: usize, depth: usize) -> Option<usize> {
        if depth > MAX_DEPTH {
            return None;
        }
        let is_object = self.text.get(start) == Some(&b'{');
        let closer = if is_object { b'}' } else { b']' };
        let (slot, mut key_filter) = (self.tokens.len(), 0);
        self.push(start, start);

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
                (at, byte) = self.next_byte(at + 1).filter(|(_, byte)| *byte != closer)?;
            } else if byte != closer {
                return None;
            }
        }

        let token_count = (self.tokens.len() - slot) as u32;
        *self.tokens.get_mut(slot)? =
            Token { start: start as u32, end: at as u32 + 1, token_count, key_filter };
        Some(at + 1)
    }

    /// Also returns its [`key_bits`].
    #[inline(always)]
    fn key(&mut self, start: usize) -> Option<(usize, u32)> {
        let inside = self.text.get(start + 1..)?;
        let key = inside.get(..S::closing_quote(inside)?)?;
        let (end, key_filter) = (start + key.len() + 2, key_bits(key));
        self.tokens.push(Token {
            start: start as u32,
            end: end as u32,
            token_count: 1,
            key_filter,
        });
        Some((end, key_filter))
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Option<usize> {
        let length = S::closing_quote(self.text.get(start + 1..)?)?;
        Some(self.push(start, start + length + 2))
    }

    /// Numbers are checked when they are read, which few are.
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
        Some(self.push(start, start + length))
    }

    #[inline(always)]
    fn push(&mut self, start: usize, end: usize) -> usize {
        self.tokens.push(Token {
            start: start as u32,
            end: end as u32,
            token_count: 1,
            key_filter: 0,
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
