//! The five counts that every call and every total has.

use super::{Code, Keyed};

/// The largest count that is believed. No call comes near a trillion tokens.
pub(crate) const MAX_COUNT: u64 = 1_000_000_000_000;

codes! {
    pub(crate) enum Count {
        Input = "input",
        CacheRead = "cache read",
        CacheWrite = "cache write",
        Output = "output",
        Reasoning = "reasoning",
    }
}

pub(crate) type ByCount<T> = Keyed<Count, T, { Count::ALL.len() }>;

/// `None` for a count that was not reported.
pub(crate) type Counts = ByCount<Option<u64>>;

impl Counts {
    pub(crate) fn known(self) -> impl Iterator<Item = u64> {
        self.values().flatten()
    }

    /// A sum stays unknown only if both its terms are.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self::from_fn(|count| {
            self[count].into_iter().chain(other[count]).reduce(u64::saturating_add)
        })
    }

    /// The input that is known to have been read from a cache or written to one.
    pub(crate) fn cached(self) -> u64 {
        self[Count::CacheRead].unwrap_or(0).saturating_add(self[Count::CacheWrite].unwrap_or(0))
    }

    /// Input plus output, as far as they are known.
    pub(crate) fn total(self) -> u64 {
        self[Count::Input].unwrap_or(0).saturating_add(self[Count::Output].unwrap_or(0))
    }
}

/// Gives access by [`Count`] to a public struct that has a field for each.
macro_rules! has_counts {
    ($name:ident) => {
        has_counts!($name: Input input_tokens, CacheRead cache_read_tokens,
            CacheWrite cache_write_tokens, Output output_tokens, Reasoning reasoning_tokens);
    };
    ($name:ident: $($count:ident $field:ident),+) => {
        impl $name {
            pub(crate) fn counts(&self) -> $crate::model::Counts {
                $crate::model::Counts::from_fn(|count| match count {
                    $($crate::model::Count::$count => self.$field,)+
                })
            }

            pub(crate) fn set_counts(&mut self, counts: $crate::model::Counts) {
                $(self.$field = counts[$crate::model::Count::$count];)+
            }
        }
    };
}
