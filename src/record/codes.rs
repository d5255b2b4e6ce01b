//! The fixed vocabularies of a record.

/// Declares an enum whose variants each have one fixed spelling in files, spans and metrics.
macro_rules! codes {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $code:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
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

            #[allow(dead_code, reason = "only some vocabularies are parsed by hand")]
            pub(crate) fn from_code(code: &str) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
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
    pub enum Source {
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
    pub enum Outcome {
        /// It succeeded.
        #[default]
        Ok = "ok",
        /// The provider or the connection failed it.
        Error = "error",
        /// The application dropped it, or shut down, before its end.
        Cancelled = "cancelled",
    }
}

codes! {
    /// How much of a call's usage is known, from least to most.
    #[derive(Default)]
    pub enum State {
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
    pub enum Unreadable {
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
        #[serde(other)]
        Other = "other",
    }
}

codes! {
    /// Where a cost came from, in order of precedence.
    pub enum CostSource {
        /// The response stated it.
        Provider = "provider",
        /// The user's own rates.
        Plan = "plan",
        /// The `genai-prices` catalog, at the time of the call.
        Catalog = "catalog",
    }
}
