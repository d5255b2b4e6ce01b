use std::{borrow::Cow, iter, ops::Range, str};

use jiff::Timestamp;

use super::{
    MAX_STRING,
    tape::{Token, key_bits},
};
use crate::model::{MAX_COUNT, Name, Unreadable};

/// A value in an indexed document, or the lack of one. Looking into what is missing, `null` or of
/// another type finds nothing, so paths chain without checks.
#[derive(Clone, Copy, Default)]
pub(in crate::wire) struct Json<'a> {
    document: &'a [u8],
    tokens: &'a [Token],
}

impl<'a> Json<'a> {
    /// The value that `tokens` begins with. A `null` gets no tokens, so it reads as missing.
    #[inline]
    pub(super) fn new(document: &'a [u8], tokens: &'a [Token]) -> Self {
        let tokens = match tokens.first() {
            Some(first) if first.first_byte != b'n' => tokens.get(..first.token_count as usize),
            _ => None,
        };
        Self { document, tokens: tokens.unwrap_or_default() }
    }

    /// Where the value stands in its document.
    #[inline]
    pub(in crate::wire) fn span(self) -> Range<usize> {
        self.tokens.first().map_or(0..0, |token| token.start as usize..token.end as usize)
    }

    /// The value as it is written.
    #[inline]
    pub(in crate::wire) fn raw(self) -> &'a [u8] {
        self.document.get(self.span()).unwrap_or_default()
    }

    pub(in crate::wire) fn exists(self) -> bool {
        !self.tokens.is_empty()
    }

    pub(in crate::wire) fn is_object(self) -> bool {
        self.tokens.first().is_some_and(|token| token.first_byte == b'{')
    }

    /// Whether this is a string, array or object with something in it.
    pub(in crate::wire) fn is_filled(self) -> bool {
        self.has_children() || !self.str_bytes().is_empty()
    }

    /// Whether this is an array or object with something in it.
    #[inline]
    pub(in crate::wire) fn has_children(self) -> bool {
        self.tokens.len() > 1
    }

    /// The member of an object that has this key.
    #[inline(always)]
    pub(in crate::wire) fn get(self, key: &str) -> Self {
        let bits = key_bits(key.as_bytes());
        let may_have_it =
            self.tokens.first().is_some_and(|object| object.key_filter & bits == bits);
        if may_have_it { self.find(key, bits) } else { Self::default() }
    }

    fn find(self, key: &str, bits: u32) -> Self {
        let mut rest = self.inside(b'{');
        while let [name, value, ..] = rest {
            let span = name.start as usize + 1..name.end as usize - 1;
            if name.key_filter == bits && self.document.get(span) == Some(key.as_bytes()) {
                return Self::new(self.document, rest.split_at(1).1);
            }
            rest = rest.get(1 + value.token_count as usize..).unwrap_or_default();
        }
        Self::default()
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
        Self::default()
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
        Self::default()
    }

    /// This value if it exists, else the other.
    #[inline]
    pub(in crate::wire) fn or(self, other: impl FnOnce() -> Self) -> Self {
        if self.exists() { self } else { other() }
    }

    /// An array's items.
    pub(in crate::wire) fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.inside(b'[');
        iter::from_fn(move || {
            let (item, after) = rest.split_at_checked(rest.first()?.token_count as usize)?;
            rest = after;
            Some(Self::new(self.document, item))
        })
    }

    /// An array's items, or the values of an object's members.
    pub(in crate::wire) fn values(self) -> impl Iterator<Item = Self> {
        self.items().chain(self.members().map(|(_, value)| value))
    }

    pub(in crate::wire) fn first(self) -> Self {
        self.items().next().unwrap_or_default()
    }

    pub(in crate::wire) fn members(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        self.members_with_spans().map(|(key, value, _)| (key, value))
    }

    /// As [`Json::members`], with where each value stands. A `null` has no [`Json::span`] to ask.
    #[inline]
    pub(in crate::wire) fn members_with_spans(
        self,
    ) -> impl Iterator<Item = (&'a [u8], Self, Range<usize>)> {
        let mut rest = self.inside(b'{');
        iter::from_fn(move || {
            let (key, from_value) = rest.split_first()?;
            let value = from_value.first()?;
            rest = from_value.get(value.token_count as usize..)?;
            let key = self.document.get(key.start as usize + 1..key.end as usize - 1)?;
            let span = value.start as usize..value.end as usize;
            Some((key, Self::new(self.document, from_value), span))
        })
    }

    /// The bytes between a string's quotes, with any escapes left in. Empty for any other value.
    #[inline]
    pub(in crate::wire) fn str_bytes(self) -> &'a [u8] {
        let Some(string) = self.tokens.first().filter(|token| token.first_byte == b'"') else {
            return &[];
        };
        self.document.get(string.start as usize + 1..string.end as usize - 1).unwrap_or_default()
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

    /// The tokens within this value if it opens with `opener`, a brace or a bracket. Else none.
    fn inside(self, opener: u8) -> &'a [Token] {
        match self.tokens {
            [first, inside @ ..] if first.first_byte == opener => inside,
            _ => &[],
        }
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
