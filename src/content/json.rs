//! A lazy view of JSON that borrows from the body, so that images and files are never copied.

use std::{collections::VecDeque, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// Any value, or none. Asking for what it is not gives nothing.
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

    /// One of the format's own words, such as a `type`. They are never escaped.
    pub(super) fn word(self) -> &'a str {
        self.raw().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or_default()
    }

    /// A string, or a start of it that is longer than `len` bytes.
    pub(super) fn string_start(self, len: usize) -> String {
        // An escape takes up to six bytes for one, and a surrogate pair takes twelve.
        const PAIR: usize = 12;
        let escaped = self.word();
        let end = escaped.len().min(len.saturating_add(PAIR).saturating_mul(6));
        (end.saturating_sub(PAIR)..=end)
            .rev()
            .filter_map(|end| escaped.get(..end))
            .find_map(|start| serde_json::from_str(&format!("\"{start}\"")).ok())
            .unwrap_or_default()
    }

    pub(super) fn object(self) -> Object<'a> {
        let object = Some(self.raw()).filter(|raw| raw.starts_with('{'));
        object.and_then(|raw| serde_json::from_str(raw).ok()).unwrap_or_default()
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
