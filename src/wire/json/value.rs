use std::{borrow::Cow, iter, ops::Range, str};

use jiff::Timestamp;

use super::{
    MAX_STRING,
    tape::{Document, NO_TOKEN, Token, key_bits},
};
use crate::model::{MAX_COUNT, Name, Unreadable};

/// A value in an indexed document, or the lack of one. Looking into what is missing, `null` or of
/// another type finds nothing, so paths chain without checks.
///
/// It is only two pointers, so that it is passed in registers. Walks over a request are much slower otherwise.
#[derive(Clone, Copy)]
pub(in crate::wire) struct Json<'a> {
    document: &'a Document<'a>,
    token: Option<&'a Token>,
}

impl Default for Json<'_> {
    fn default() -> Self {
        Self { document: &Document { text: &[], tokens: &[] }, token: None }
    }
}

impl<'a> Json<'a> {
    #[inline]
    pub(super) fn new(document: &'a Document<'a>, token: Option<&'a Token>) -> Self {
        Self { document, token }
    }

    /// Where the value stands in its document, even if it is `null`.
    #[inline]
    pub(in crate::wire) fn span(self) -> Range<usize> {
        self.token.map_or(0..0, |token| token.start as usize..token.end as usize)
    }

    /// The value as it is written. Empty if it is missing or `null`.
    #[inline]
    pub(in crate::wire) fn raw(self) -> &'a [u8] {
        if !self.exists() {
            return &[];
        }
        self.document.text.get(self.span()).unwrap_or_default()
    }

    /// Whether it is neither missing nor `null`.
    pub(in crate::wire) fn exists(self) -> bool {
        self.token.is_some_and(|token| token.first_byte != b'n')
    }

    pub(in crate::wire) fn is_object(self) -> bool {
        self.opening_with(b'{').is_some()
    }

    /// Whether this is a string, array or object with something in it.
    pub(in crate::wire) fn is_filled(self) -> bool {
        self.has_children() || !self.str_bytes().is_empty()
    }

    /// Whether this is an array or object with something in it.
    #[inline]
    pub(in crate::wire) fn has_children(self) -> bool {
        self.token.is_some_and(Token::has_children)
    }

    /// The member of an object that has this key.
    #[inline(always)]
    pub(in crate::wire) fn get(self, key: &str) -> Self {
        let bits = key_bits(key.as_bytes());
        let Some(object) = self.token.filter(|object| object.key_filter & bits == bits) else {
            return self.with(None);
        };
        let has_the_key = |member: &&Token| {
            member.key.length as usize == key.len() && self.key_of(member) == key.as_bytes()
        };
        self.with(self.children_of(Some(object)).find(has_the_key))
    }

    /// The first of these members that exists.
    #[inline(always)]
    pub(in crate::wire) fn any(self, keys: &[&str]) -> Self {
        for key in keys {
            let value = self.get(key);
            if value.exists() {
                return value;
            }
        }
        self.with(None)
    }

    /// The first of these members that [is filled](Self::is_filled).
    #[inline(always)]
    pub(in crate::wire) fn first_filled(self, keys: &[&str]) -> Self {
        for key in keys {
            let value = self.get(key);
            if value.is_filled() {
                return value;
            }
        }
        self.with(None)
    }

    /// This value if it exists, else the other.
    #[inline]
    pub(in crate::wire) fn or(self, other: impl FnOnce() -> Self) -> Self {
        if self.exists() { self } else { other() }
    }

    /// An array's items.
    pub(in crate::wire) fn items(self) -> impl Iterator<Item = Self> {
        self.children_of(self.opening_with(b'[')).map(move |item| self.with(Some(item)))
    }

    /// An array's items, or the values of an object's members.
    pub(in crate::wire) fn values(self) -> impl Iterator<Item = Self> {
        self.children_of(self.token).map(move |value| self.with(Some(value)))
    }

    pub(in crate::wire) fn first(self) -> Self {
        self.items().next().unwrap_or_default()
    }

    #[inline]
    pub(in crate::wire) fn members(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        self.children_of(self.opening_with(b'{'))
            .map(move |member| (self.key_of(member), self.with(Some(member))))
    }

    /// The bytes between a string's quotes, with any escapes left in. Empty for any other value.
    #[inline]
    pub(in crate::wire) fn str_bytes(self) -> &'a [u8] {
        let Some(string) = self.opening_with(b'"') else { return &[] };
        let inside = string.start as usize + 1..string.end as usize - 1;
        self.document.text.get(inside).unwrap_or_default()
    }

    /// A string that is not empty, with its escapes decoded.
    pub(in crate::wire) fn name(self) -> Option<Name> {
        let bytes = self.str_bytes();
        let bytes = bytes.get(..MAX_STRING).unwrap_or(bytes);
        if bytes.is_empty() {
            return None;
        }
        let text = match memchr::memchr(b'\\', bytes) {
            // A skim may have cut it inside an escape.
            Some(_) if bytes.len() == MAX_STRING => return None,
            Some(_) => Cow::Owned(serde_json::from_slice::<String>(self.raw()).ok()?),
            None => String::from_utf8_lossy(bytes),
        };
        Name::non_empty(&text)
    }

    /// How many characters a string has.
    pub(in crate::wire) fn characters(self) -> u64 {
        serde_json::from_slice(self.raw()).map_or(0, |text: String| text.chars().count() as u64)
    }

    pub(in crate::wire) fn boolean(self) -> Option<bool> {
        match self.raw() {
            b"true" => Some(true),
            b"false" => Some(false),
            _ => None,
        }
    }

    pub(in crate::wire) fn number(self) -> Option<f64> {
        parse_finite(self.raw())
    }

    /// A number, whether it is written as `28` or as `"28"`.
    pub(in crate::wire) fn number_or_quoted(self) -> Option<f64> {
        self.number().or_else(|| parse_finite(self.str_bytes()))
    }

    /// A time in seconds since the Unix epoch, or in RFC 3339. The epoch itself is a placeholder,
    /// and gives `None`.
    pub(in crate::wire) fn time(self) -> Option<Timestamp> {
        let time = match self.integer() {
            Some(seconds) => Timestamp::from_second(seconds).ok()?,
            None => str::from_utf8(self.str_bytes()).ok()?.parse().ok()?,
        };
        (time > Timestamp::UNIX_EPOCH).then_some(time)
    }

    /// A length of time, rounded up to whole seconds. It fails as [`Json::count`] does.
    pub(in crate::wire) fn seconds(self) -> Result<Option<u64>, Unreadable> {
        if !self.exists() {
            return Ok(None);
        }
        let rounded_up = self.number_or_quoted().map(|seconds| seconds.ceil() as i64);
        to_count(rounded_up).map(Some)
    }

    /// A whole number, also one written as `28.0`.
    pub(in crate::wire) fn integer(self) -> Option<i64> {
        let raw = self.raw();
        // The usual case. Eighteen digits cannot overflow.
        if matches!(raw.len(), 1..=18) && raw.iter().all(u8::is_ascii_digit) {
            return Some(raw.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')));
        }
        if let Ok(integer) = str::from_utf8(raw).ok()?.parse() {
            return Some(integer);
        }
        let number = self.number()?;
        let is_exact = number.fract() == 0.0 && number.abs() < 2_f64.powi(53);
        is_exact.then_some(number as i64)
    }

    /// A count of tokens or requests, or `None` if it is missing. Any other value is an error.
    #[inline]
    pub(in crate::wire) fn count(self) -> Result<Option<u64>, Unreadable> {
        if !self.exists() {
            return Ok(None);
        }
        to_count(self.integer()).map(Some)
    }

    /// This value's token, if the value is of the type that `first_byte` begins.
    #[inline(always)]
    fn opening_with(self, first_byte: u8) -> Option<&'a Token> {
        self.token.filter(|token| token.first_byte == first_byte)
    }

    #[inline(always)]
    fn children_of(self, container: Option<&Token>) -> impl Iterator<Item = &'a Token> {
        let mut link = container.map_or(NO_TOKEN, |container| container.first_child);
        iter::from_fn(move || {
            let child = self.document.tokens.get(link as usize)?;
            link = child.next_sibling;
            Some(child)
        })
    }

    /// Another value of the same document.
    #[inline(always)]
    fn with(self, token: Option<&'a Token>) -> Self {
        Self { token, ..self }
    }

    #[inline(always)]
    fn key_of(self, member: &Token) -> &'a [u8] {
        let start = member.key.start as usize;
        self.document.text.get(start..start + member.key.length as usize).unwrap_or_default()
    }
}

fn parse_finite(text: &[u8]) -> Option<f64> {
    let number: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    number.is_finite().then_some(number)
}

/// Accepts a count only if it was read as a whole number from 0 to [`MAX_COUNT`].
pub(in crate::wire) fn to_count(integer: Option<i64>) -> Result<u64, Unreadable> {
    integer
        .and_then(|integer| u64::try_from(integer).ok())
        .filter(|count| *count <= MAX_COUNT)
        .ok_or(Unreadable::BadCount)
}
