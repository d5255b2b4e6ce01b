use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::model::{Error, TAG_PREFIX, TagKey};

/// What calls can be grouped by. It displays, parses and serializes as `usage_id` or `tag.tenant`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Dimension {
    /// What the call was for.
    UsageId,
    /// The model that answered, else the one that was asked for.
    Model,
    /// Who served the call.
    Provider,
    /// The conversation id.
    Conversation,
    /// The day on which the call started, as `2026-12-31`. Times are in UTC unless a zone is given.
    Day,
    /// The hour in which the call started, as `2026-12-31T09:00Z` or `2026-12-31T10:00+01:00`.
    Hour,
    /// The week from Monday in which the call started, as `2026-W53`.
    Week,
    /// The month in which the call started, as `2026-12`.
    Month,
    /// The nearest agent's name.
    Agent,
    /// The service that made the call.
    Service,
    /// The nearest tool's name.
    Tool,
    /// The OpenTelemetry trace.
    Trace,
    /// The code of the error that the call ended in.
    Error,
    /// The value of one tag. See [`Dimension::tag`].
    Tag(TagKey),
}

impl Dimension {
    const NAMED: [Self; 13] = {
        use Dimension::*;
        [
            UsageId,
            Model,
            Provider,
            Conversation,
            Agent,
            Service,
            Tool,
            Trace,
            Self::Error,
            Hour,
            Day,
            Week,
            Month,
        ]
    };

    /// The tag with this key: `Dimension::tag("tenant")` for the field `tag.tenant`.
    pub fn tag(key: &str) -> Self {
        Self::Tag(TagKey::new(key))
    }

    /// The spelling used in files. For a tag it is only `tag`, and `Display` adds the key.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::UsageId => "usage_id",
            Self::Model => "model",
            Self::Provider => "provider",
            Self::Conversation => "conversation_id",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Week => "week",
            Self::Month => "month",
            Self::Agent => "agent",
            Self::Service => "service",
            Self::Tool => "tool",
            Self::Trace => "trace",
            Self::Error => "error",
            Self::Tag(_) => "tag",
        }
    }

    /// Its name for people: `usage id`, or `tag.tenant`.
    pub fn heading(self) -> String {
        if let Self::Tag(_) = self { self.to_string() } else { self.as_str().replace('_', " ") }
    }

    /// Whether it is an hour, a day, a week or a month.
    pub const fn is_time(self) -> bool {
        matches!(self, Self::Hour | Self::Day | Self::Week | Self::Month)
    }

    /// Whether an entry's [owner](super::Owner) has its value.
    pub(super) const fn is_of_owner(self) -> bool {
        matches!(self, Self::Agent | Self::Service | Self::Tag(_))
    }

    /// Whether only a call's [best line](super::best_lines) has its value.
    pub(super) const fn is_a_circumstance(self) -> bool {
        matches!(self, Self::Tool | Self::Trace | Self::Error)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(key) => f.pad(&[TAG_PREFIX, key.as_str()].concat()),
            named => f.pad(named.as_str()),
        }
    }
}

/// But for a tag's key, it takes either case, `-` for `_`, and `conversation` without its `_id`.
impl FromStr for Dimension {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if let Some((prefix, key)) = text.split_at_checked(TAG_PREFIX.len())
            && prefix.eq_ignore_ascii_case(TAG_PREFIX)
            && !key.is_empty()
        {
            return Ok(Self::tag(key));
        }
        let name = text.to_ascii_lowercase().replace('-', "_");
        let name = match name.as_str() {
            "conversation" => Self::Conversation.as_str(),
            "trace_id" => Self::Trace.as_str(),
            "error_type" => Self::Error.as_str(),
            name => name,
        };
        Self::NAMED.into_iter().find(|named| named.as_str() == name).ok_or_else(|| {
            Error::new(format!("expected {} or tag.KEY", Self::NAMED.map(Self::as_str).join(", ")))
        })
    }
}

impl Serialize for Dimension {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Dimension {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
