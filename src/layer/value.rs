//! The value of a span's field, in whichever way it was recorded.

use std::{fmt, str::Chars};

use smol_str::{SmolStr, format_smolstr};

use crate::model::Name;

/// Formatted only if the field turns out to be one of ours: it may be a whole prompt.
#[derive(Clone, Copy)]
pub(super) enum Recorded<'a> {
    Integer(i128),
    Text(&'a str),
    /// `tracing` does not say whether this was `%value` or `?value`.
    Formatted(&'a dyn fmt::Debug),
}

/// A value that is there, and is no count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct BadCount;

const NONE: &str = "None";

impl Recorded<'_> {
    pub(super) fn name(self) -> Option<Name> {
        match self {
            Self::Integer(number) => Some(name_of_integer(number)),
            Self::Text(text) => Name::non_empty(text),
            Self::Formatted(value) => Name::non_empty(&text_of(value)?),
        }
    }

    /// The value of a tag, with whether that is all of it.
    pub(super) fn tag_value(self) -> (Option<Name>, bool) {
        let of = |text: &str| (Name::non_empty(text), text.len() <= Name::MAX_LEN);
        match self {
            Self::Integer(number) => (Some(name_of_integer(number)), true),
            Self::Text(text) => of(text),
            // A tenant who is called None would escape every budget without the tag.
            Self::Formatted(value) => of(text_of(value).as_deref().unwrap_or(NONE)),
        }
    }

    pub(super) fn is(self, word: &str) -> bool {
        self.name().is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    pub(super) fn number(self) -> Option<f64> {
        self.parsed()?.ok()
    }

    /// `None` if there is no value.
    pub(super) fn count(self) -> Option<Result<u64, BadCount>> {
        if let Self::Integer(number) = self {
            return Some(number.try_into().map_err(|_| BadCount));
        }
        let number = self.parsed()?.ok();
        let whole = number.filter(|number| *number >= 0.0 && number.fract() == 0.0);
        Some(whole.map(|number| number as u64).ok_or(BadCount))
    }

    /// `None` if there is no value. Unlike a name, no number has `Some(..)` or quotes of its own.
    fn parsed(self) -> Option<Result<f64, BadCount>> {
        let parse = |text: &str| text.trim().parse().map_err(|_| BadCount);
        let Self::Formatted(value) = self else { return Some(parse(&self.name()?)) };
        let text = format_smolstr!("{value:?}");
        let inner = inside_some(&text).unwrap_or(&text);
        let digits = inside_quotes(inner).unwrap_or(inner);
        if text == NONE || digits.is_empty() { None } else { Some(parse(digits)) }
    }
}

fn name_of_integer(number: i128) -> Name {
    // Nearly all fit, and formatting 128 bits takes several times as long.
    match i64::try_from(number) {
        Ok(number) => Name::format(format_args!("{number}")),
        Err(_) => Name::format(format_args!("{number}")),
    }
}

/// What `%value` wrote, or what `?value` wrote less its `Some(..)`, quotes and escapes.
///
/// It is `None` for `?None`, and for a type whose `Display` writes that word in the same way.
fn text_of(value: &dyn fmt::Debug) -> Option<SmolStr> {
    let text = format_smolstr!("{value:?}");
    if let Some(inner) = inside_some(&text) {
        // `{:#?}` spreads a real `Option` over several lines, and leaves displayed text as it is.
        if format_smolstr!("{value:#?}") == text {
            return Some(text);
        }
        return Some(unquoted(inner).unwrap_or_else(|| inner.into()));
    }
    if text != NONE && inside_quotes(&text).is_none() {
        return Some(text);
    }
    // A precision cuts a displayed string short, and neither `?None` nor `?"text"`.
    let is_displayed_string = format_smolstr!("{value:.0?}").is_empty();
    if is_displayed_string {
        Some(text)
    } else if text == NONE {
        None
    } else {
        Some(unquoted(&text).unwrap_or(text))
    }
}

fn inside_some(text: &str) -> Option<&str> {
    text.strip_prefix("Some(")?.strip_suffix(')')
}

fn inside_quotes(text: &str) -> Option<&str> {
    text.strip_prefix('"')?.strip_suffix('"')
}

/// The string that `Debug` writes as `literal`, if there is one.
fn unquoted(literal: &str) -> Option<SmolStr> {
    let mut rest = inside_quotes(literal)?.chars();
    let mut text = smol_str::SmolStrBuilder::new();
    while let Some(character) = rest.next() {
        match character {
            '"' => return None,
            '\\' => text.push(take_escaped(&mut rest)?),
            _ => text.push(character),
        }
    }
    Some(text.finish())
}

/// Reads what follows a backslash.
fn take_escaped(rest: &mut Chars<'_>) -> Option<char> {
    match rest.next()? {
        '0' => Some('\0'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'u' => {
            let (digits, after) = rest.as_str().strip_prefix('{')?.split_once('}')?;
            *rest = after.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        plain @ ('"' | '\'' | '\\') => Some(plain),
        _ => None,
    }
}
