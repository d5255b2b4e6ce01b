//! Input that should have come from the provider's cache, and did not.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Name, Usd, text::digits};

codes! {
    /// Why a call did not read from the cache what an earlier one had left there.
    #[non_exhaustive]
    pub enum MissCause else Other {
        /// The model caches only what is marked, and nothing was.
        NoMarkers = "no_markers",
        /// Too much time had passed.
        Expired = "expired",
        /// The same tools came in another order.
        ToolsReordered = "tools_reordered",
        /// A tool was added, taken away or redefined.
        ToolsChanged = "tools_changed",
        /// The system prompt differed only in digits or ids.
        SystemValue = "system_value",
        /// The system prompt differed in its words.
        SystemChanged = "system_changed",
        /// An earlier message differed, or was gone.
        HistoryEdited = "history_edited",
        /// A setting that the cache depends on differed.
        SettingChanged = "setting_changed",
        /// The conversation went on with another model.
        ModelChanged = "model_changed",
        /// So many blocks were added that the provider did not look back as far as the cached ones.
        Lookback = "lookback",
        /// Nothing that was seen explains it.
        Unexplained = "unexplained",
        /// A cause that this release does not know.
        Other = "other",
    }
}

impl MissCause {
    /// What happens, as a clause: "the tools change their order".
    pub fn description(self) -> &'static str {
        match self {
            Self::NoMarkers => "requests have no cache marker, so nothing is cached",
            Self::Expired => "the cache expires between turns",
            Self::ToolsReordered => "the tools change their order",
            Self::ToolsChanged => "the tools change within a conversation",
            Self::SystemValue => "the system prompt has a value that changes from call to call",
            Self::SystemChanged => "the system prompt changes within a conversation",
            Self::HistoryEdited => "earlier messages are edited or dropped",
            Self::SettingChanged => "a setting changes within a conversation",
            Self::ModelChanged => "the model changes within a conversation",
            Self::Lookback => "a turn adds more blocks than the provider looks back over",
            Self::Unexplained => "the cache is not read, though the prompt's start is the same",
            Self::Other => "the cache is not read, for a reason that a later release names",
        }
    }

    /// What to change, as a sentence.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::NoMarkers => {
                "Turn on your client's prompt caching: `cache_control` for Claude, `cachePoint` in Bedrock's Converse."
            }
            Self::Expired => "Ask for a longer lifetime, or shorten the prompt before a pause.",
            Self::ToolsReordered => "Sort the tools by name. A `HashMap` has no fixed order.",
            Self::ToolsChanged => "Offer the same tools on every turn, or defer the rare ones.",
            Self::SystemValue => "Move the time, count or id into the newest message.",
            Self::SystemChanged => {
                "Keep the system prompt fixed, and put news into the newest message."
            }
            Self::HistoryEdited => "Only append. If you must trim, do so rarely, and by much.",
            Self::SettingChanged => "Keep that setting the same for a whole conversation.",
            Self::ModelChanged => "Change models between conversations, or after compacting one.",
            Self::Lookback => "Keep a marker where the last request had its last one.",
            Self::Unexplained => {
                "The provider may have chosen another machine. Where it takes a `prompt_cache_key`, send one."
            }
            Self::Other => "Upgrade tracing-llm.",
        }
    }
}

/// What one call lost of the provider's prompt cache. It displays as a clause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CacheMiss {
    /// Why.
    pub cause: MissCause,
    /// How many more tokens should have been read.
    pub tokens: u64,
    /// The part of the call's cost that came of this. `None` if the call has no rates, or if
    /// `tokens` is only the provider's estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd: Option<Usd>,
    /// Where the request first differed: `tools`, `system`, `messages[3]` or a setting's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Name>,
}

impl CacheMiss {
    /// From Anthropic's or OpenAI's own diagnosis. `None` if that names no difference.
    pub(crate) fn of_verdict(reason: &[u8], estimated_tokens: Option<u64>) -> Option<Box<Self>> {
        let (cause, at) = match reason {
            b"model_changed" => (MissCause::ModelChanged, "model"),
            b"tools_changed" => (MissCause::ToolsChanged, "tools"),
            b"system_changed" => (MissCause::SystemChanged, "system"),
            b"messages_changed" | b"input_changed" | b"context_compacted" => {
                (MissCause::HistoryEdited, "messages")
            }
            b"prompt_cache_key_changed" => (MissCause::SettingChanged, "prompt_cache_key"),
            b"service_tier_changed" => (MissCause::SettingChanged, "service_tier"),
            b"text_format_changed" => (MissCause::SettingChanged, "text.format"),
            b"reasoning_effort_changed" => (MissCause::SettingChanged, "reasoning.effort"),
            b"verbosity_changed" => (MissCause::SettingChanged, "text.verbosity"),
            _ => return None,
        };
        let tokens = estimated_tokens.filter(|tokens| *tokens > 0)?;
        Some(Box::new(Self { cause, tokens, usd: None, at: Some(Name::from_static(at)) }))
    }
}

impl fmt::Display for CacheMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause.description())?;
        if let Some(at) = &self.at {
            write!(f, " (at `{at}`)")?;
        }
        write!(f, ", which lost {} cached tokens", digits(self.tokens))?;
        match self.usd {
            Some(usd) => write!(f, " and cost {usd}"),
            None => Ok(()),
        }
    }
}
