//! A lazy view of JSON that borrows from the body, so that images and files are never copied.

use std::{collections::VecDeque, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// Any JSON value, or a missing one. Reading it as another type gives an empty result, not an error.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct RawJson<'a>(#[serde(borrow)] Option<&'a RawValue>);

macro_rules! object {
    ($($field:ident)+) => {
        /// The fields that any of the dialects gives meaning to.
        #[derive(Default, Deserialize)]
        #[serde(default)]
        pub(super) struct Object<'a> {
            $(#[serde(borrow)] pub(super) $field: RawJson<'a>,)+
        }
    };
}

object! {
    arguments audio call_id choices content content_block custom delta function function_call id
    index input instructions item message messages name output output_index partial_json reasoning
    reasoning_content refusal response role summary system text thinking tool_call_id tool_calls
    tool_use_id transcript r#type
}

impl<'a> RawJson<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    pub(super) fn is_present(self) -> bool {
        self.0.is_some()
    }

    pub(super) fn is_string(self) -> bool {
        self.raw().starts_with('"')
    }

    pub(super) fn raw(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    pub(super) fn index(self) -> Option<usize> {
        self.raw().parse().ok()
    }

    /// The text between a string's quotes, with any escapes left in. It suits a format's own words,
    /// such as a `type`, which have none. Empty for any other value.
    pub(super) fn word(self) -> &'a str {
        self.raw().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or_default()
    }

    /// A string with its escapes decoded. Of a long one only the start is decoded, but always more
    /// than `len` bytes, so that the caller can tell that it did not fit.
    pub(super) fn string_start(self, len: usize) -> String {
        // An escape takes up to six bytes for one, and a surrogate pair takes twelve.
        const PAIR: usize = 12;
        let escaped = self.word();
        let end = escaped.len().min(len.saturating_add(PAIR).saturating_mul(6));
        // The cut may fall inside a character or an escape, so step back until the start is valid.
        for end in (end.saturating_sub(PAIR)..=end).rev() {
            if let Some(start) = escaped.get(..end)
                && let Ok(text) = decode(&format!("\"{start}\""))
            {
                return text;
            }
        }
        String::new()
    }

    pub(super) fn object(self) -> Object<'a> {
        if !self.raw().starts_with('{') {
            return Object::default();
        }
        serde_json::from_str(self.raw()).unwrap_or_default()
    }

    /// Visits an array's items with their positions.
    pub(super) fn each(self, visit: impl FnMut(usize, Self)) {
        struct Items<F>(F);

        impl<'a, F: FnMut(usize, RawJson<'a>)> Visitor<'a> for Items<F> {
            type Value = ();

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
                let mut position = 0;
                while let Some(item) = items.next_element()? {
                    (self.0)(position, item);
                    position += 1;
                }
                Ok(())
            }
        }

        if self.raw().starts_with('[') {
            // The text was checked when it was borrowed, so this cannot fail.
            _ = serde_json::Deserializer::from_str(self.raw()).deserialize_seq(Items(visit));
        }
    }

    /// Up to `count` of an array's last items, with their positions.
    pub(super) fn last(self, count: usize) -> VecDeque<(usize, Self)> {
        let mut last = VecDeque::new();
        self.each(|position, item| {
            last.push_back((position, item));
            if last.len() > count {
                last.pop_front();
            }
        });
        last
    }
}

/// A JSON string's text, with U+FFFD for half of a surrogate pair. JavaScript leaves such halves when it cuts
/// text, and `serde_json` accepts them only as bytes.
fn decode(string: &str) -> serde_json::Result<String> {
    struct Lossy;

    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    serde_json::Deserializer::from_str(string).deserialize_bytes(Lossy)
}
