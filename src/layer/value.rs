//! The value of a span's field, in whichever way it was recorded.

use std::fmt;

use crate::model::Name;

/// Formatted only if the field turns out to be one of ours: it may be a whole prompt.
#[derive(Clone, Copy)]
pub(super) enum Recorded<'a> {
    Integer(i128),
    Text(&'a str),
    Formatted(&'a dyn fmt::Debug),
}

/// A value that is there, and is no count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct BadCount;

impl Recorded<'_> {
    pub(super) fn name(self) -> Option<Name> {
        self.whole_name().0
    }

    /// With whether that is all of it.
    pub(super) fn whole_name(self) -> (Option<Name>, bool) {
        let of = |text: &str| (Name::non_empty(text), text.len() <= Name::MAX_LEN);
        match self {
            Self::Integer(number) => (Some(Name::format(format_args!("{number}"))), true),
            Self::Text(text) => of(text),
            // `?value` wraps what `%value` would have given in `Some(..)` and quotes.
            Self::Formatted(value) => match smol_str::format_smolstr!("{value:?}").as_str() {
                "None" => of(""),
                text => of(unwrapped(unwrapped(text, "Some(", ")"), "\"", "\"")),
            },
        }
    }

    pub(super) fn is(self, word: &str) -> bool {
        self.name().is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    pub(super) fn number(self) -> Option<f64> {
        self.name()?.trim().parse().ok()
    }

    pub(super) fn count(self) -> Option<Result<u64, BadCount>> {
        if let Self::Integer(number) = self {
            return Some(number.try_into().map_err(|_| BadCount));
        }
        let number = self.name()?.trim().parse::<f64>().ok();
        let whole = number.filter(|number| *number >= 0.0 && number.fract() == 0.0);
        Some(whole.map(|number| number as u64).ok_or(BadCount))
    }
}

fn unwrapped<'a>(text: &'a str, open: &str, close: &str) -> &'a str {
    text.strip_prefix(open).and_then(|inner| inner.strip_suffix(close)).unwrap_or(text)
}
