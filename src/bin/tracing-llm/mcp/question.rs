//! The tools' arguments. Their comments are what the model reads.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, de::IgnoredAny};

use super::page::Page;
use crate::{
    query::{By, Filters},
    time,
};

#[derive(Deserialize, JsonSchema)]
pub struct ReportQuestion {
    /// What to group by; usage_id if left out. Days and hours are in UTC.
    #[serde(default = "by_usage_id")]
    pub by: Vec<By>,
    #[serde(flatten)]
    pub question: Question,
}

#[derive(Deserialize, JsonSchema)]
pub struct Question {
    /// Only calls that started at or after this: a date (2026-12-01, in UTC), an RFC 3339 time, or a
    /// span back from now (90m, 24h, 7d).
    since: Option<String>,
    /// Only calls that started before this, in the same forms. A date includes the whole of that day.
    until: Option<String>,
    /// Only calls with this usage id, which says what a call was for.
    usage_id: Option<String>,
    /// Only calls to this model, named as a report by model names it.
    model: Option<String>,
    /// Only calls to this provider.
    provider: Option<String>,
    /// Only calls in the conversation with this id.
    #[serde(alias = "conversation_id")]
    conversation: Option<String>,
    /// How many items to skip. An answer that was cut gives the `next_offset` to put here.
    #[serde(default)]
    offset: u64,
    /// The most items to return; 50 if left out. An answer is also cut at 32 KiB.
    limit: Option<usize>,
    /// Ignoring a misspelt filter would pass off the whole spend as a part of it.
    #[serde(flatten)]
    #[schemars(skip)]
    unknown: BTreeMap<String, IgnoredAny>,
}

impl Question {
    pub fn parse(self) -> Result<(Filters, Page)> {
        if let Some(name) = self.unknown.keys().next() {
            bail!("there is no argument `{name:.64}`");
        }
        let time = |name,
                    text: Option<String>,
                    parse: fn(&str) -> Result<Timestamp, &'static str>| {
            text.map(|text| parse(&text).map_err(|cause| anyhow!("`{name}`: {cause}"))).transpose()
        };
        let filters = Filters {
            since: time("since", self.since, time::start)?,
            until: time("until", self.until, time::end)?,
            usage_id: Vec::from_iter(self.usage_id),
            model: Vec::from_iter(self.model),
            provider: Vec::from_iter(self.provider),
            conversation: Vec::from_iter(self.conversation),
        };
        Ok((filters, Page::new(self.offset, self.limit)))
    }
}

fn by_usage_id() -> Vec<By> {
    vec![By::UsageId]
}
