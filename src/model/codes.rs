//! The fixed vocabularies of a record.

use std::{fmt, marker::PhantomData};

use serde::de;

/// An enum whose variants each have one fixed spelling in files, spans and metrics.
pub(crate) trait Code: Copy + PartialEq + fmt::Display + 'static {
    /// Every variant, in order.
    const ALL: &[Self];
    /// What a spelling from a later release is read as. Without one, that is an error.
    const UNKNOWN: Option<Self>;

    fn from_code(code: &str) -> Option<Self>;

    fn spelling(self) -> &'static str;

    /// The variant's place in [`Code::ALL`].
    fn index(self) -> usize;

    /// From its spelling, or in a binary format from its place, which is how it is written there.
    fn deserialize_code<'de, D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return deserializer.deserialize_str(Spelling(PhantomData));
        }
        let place = <u32 as de::Deserialize>::deserialize(deserializer)?;
        Self::ALL.get(place as usize).copied().ok_or_else(|| de::Error::custom("no such code"))
    }
}

struct Spelling<C>(PhantomData<C>);

impl<C: Code> de::Visitor<'_> for Spelling<C> {
    type Value = C;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one of")?;
        C::ALL.iter().try_for_each(|code| write!(f, " `{code}`"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<C, E> {
        let unknown = || E::invalid_value(de::Unexpected::Str(text), &self);
        C::from_code(text).or(C::UNKNOWN).ok_or_else(unknown)
    }
}

/// Declares a [`Code`]. `else` names the variant that stands for any spelling that is not listed.
macro_rules! codes {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident $(else $unknown:ident)? {
            $($(#[$variant_meta:meta])* $variant:ident = $code:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        $vis enum $name {
            $($(#[$variant_meta])* #[serde(rename = $code)] $variant,)+
        }

        impl $name {
            /// The spelling used in files, spans and metrics.
            $vis const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $code,)+
                }
            }
        }

        impl $crate::model::Code for $name {
            const ALL: &[Self] = &[$(Self::$variant),+];
            const UNKNOWN: Option<Self> = [$(Some(Self::$unknown),)? None][0];

            fn from_code(code: &str) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }

            fn spelling(self) -> &'static str {
                self.as_str()
            }

            fn index(self) -> usize {
                self as usize
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::model::Code::deserialize_code(deserializer)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

codes! {
    /// How a call was seen.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Source else Other {
        /// On the wire, in the response to a request that generates.
        #[default]
        Request = "request",
        /// On the wire, in a stored response that was fetched.
        Fetch = "fetch",
        /// On the wire, in a response that a gateway replayed from its cache.
        Replay = "replay",
        /// In a span's fields, or in counts that the application gave.
        Span = "span",
        /// In an agent's own log.
        Import = "import",
        /// In a way that this release does not know.
        Other = "other",
    }
}

impl Source {
    pub(crate) fn is_wire(self) -> bool {
        matches!(self, Self::Request | Self::Fetch | Self::Replay)
    }
}

codes! {
    /// How a call ended for the application.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Outcome else Other {
        /// It succeeded.
        #[default]
        Ok = "ok",
        /// The provider or the connection failed it.
        Error = "error",
        /// The application dropped it, or shut down, before its end.
        Cancelled = "cancelled",
        /// In a way that this release does not know.
        Other = "other",
    }
}

codes! {
    /// How much of a call's usage is known, from least to most.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum State else Other {
        /// A state that this release does not know. Any counts are taken as a lower bound.
        Other = "other",
        /// The call has begun. Only a ledger's line says so, and a later line takes its place.
        Open = "open",
        /// The call began, and its process is gone without having recorded its end.
        Interrupted = "interrupted",
        /// The measurement failed, for an [`Unreadable`] reason.
        Unreadable = "unreadable",
        /// The provider gave no counts.
        #[default]
        Unreported = "unreported",
        /// The call ended after some counts, but before the final ones.
        Partial = "partial",
        /// The final usage was seen.
        Measured = "measured",
    }
}

codes! {
    /// Why a measurement failed.
    #[non_exhaustive]
    pub enum Unreadable else Other {
        /// The body is not in the format that its URL promises.
        Malformed = "malformed",
        /// A body or one event is above 256 MiB.
        TooLarge = "too_large",
        /// The JSON is nested deeper than 128 levels.
        TooDeep = "too_deep",
        /// A count is negative, fractional, not a number, or above a trillion.
        BadCount = "bad_count",
        /// The body was still compressed where it was measured.
        Compressed = "compressed",
        /// A reason that this release does not know.
        Other = "other",
    }
}

codes! {
    /// Where a cost came from, in order of precedence.
    #[non_exhaustive]
    pub enum CostSource else Other {
        /// The response stated it.
        Provider = "provider",
        /// The user's own rates.
        Plan = "plan",
        /// Another crate stated it on its span.
        Span = "span",
        /// The price lists, at the time of the call.
        Catalog = "catalog",
        /// A source that this release does not know.
        Other = "other",
    }
}
