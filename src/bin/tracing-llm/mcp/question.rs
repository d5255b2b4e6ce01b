//! The tools' arguments. Their comments are what the model reads.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, de::IgnoredAny};

use tracing_llm::Dimension;

use super::page::Page;
use crate::{
    filters::{FilterArgs, Filters},
    time,
};

#[derive(Deserialize, JsonSchema)]
pub struct ReportQuestion {
    /// What to group by: any of usage_id (the default), model, provider, conversation, agent, service,
    /// tool, trace, error, hour, day, week, month, and a tag such as tag.tenant. Each answer lists the `tag_keys` in use.
    #[serde(default = "by_usage_id")]
    #[schemars(with = "Vec<String>")]
    pub by: Vec<Dimension>,
    #[serde(flatten)]
    pub question: Question,
}

#[derive(Deserialize, JsonSchema)]
pub struct CompareQuestion {
    /// What the rows are, as for `report` but with no time. If left out, they are the groups of any kind that
    /// explain the most.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub by: Vec<Dimension>,
    #[serde(flatten)]
    pub question: Question,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetsQuestion {
    /// The most allowances of each budget to return, the fullest first; 20 if left out.
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Question {
    /// Only calls that started at or after this: a date (2026-12-01), a month (2026-12), an RFC 3339
    /// time, or a span back from now (90m, 24h, 7d).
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
    /// Only calls beneath the agent of this name.
    agent: Option<String>,
    /// Only calls made by this service.
    service: Option<String>,
    /// Only calls beneath the tool of this name.
    tool: Option<String>,
    /// Only calls in the trace with this id.
    trace: Option<String>,
    /// Only calls that ended in the error with this code.
    error: Option<String>,
    /// Only calls that have all these tags, as {"tenant": "acme"}.
    #[serde(default)]
    tags: BTreeMap<String, String>,
    /// The zone of days, and of times without an offset, such as Europe/Berlin; UTC if left out.
    tz: Option<String>,
    /// How many items to skip. An answer that was cut gives the `next_offset` to put here.
    #[serde(default)]
    offset: u64,
    /// The most items to return; 50 if left out. An answer is also cut at 32 KiB.
    pub limit: Option<usize>,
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
        let in_argument = |name: &'static str| move |cause| anyhow!("`{name}`: {cause}");
        let tag = |(key, value)| {
            crate::filters::tag(&format!("{key}={value}")).map_err(in_argument("tags"))
        };
        let filters = FilterArgs {
            since: self
                .since
                .as_deref()
                .map(time::parse)
                .transpose()
                .map_err(in_argument("since"))?,
            until: self
                .until
                .as_deref()
                .map(time::parse)
                .transpose()
                .map_err(in_argument("until"))?,
            tz: self.tz.as_deref().map(time::zone).transpose().map_err(in_argument("tz"))?,
            tag: self.tags.into_iter().map(tag).collect::<Result<_>>()?,
            usage_id: Vec::from_iter(self.usage_id),
            model: Vec::from_iter(self.model),
            provider: Vec::from_iter(self.provider),
            conversation: Vec::from_iter(self.conversation),
            agent: Vec::from_iter(self.agent),
            service: Vec::from_iter(self.service),
            tool: Vec::from_iter(self.tool),
            trace: Vec::from_iter(self.trace),
            error: Vec::from_iter(self.error),
        };
        Ok((filters.resolve()?, Page::new(self.offset, self.limit)))
    }
}

fn by_usage_id() -> Vec<Dimension> {
    vec![Dimension::UsageId]
}
