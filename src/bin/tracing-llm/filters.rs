//! Which calls are asked about, and how they are grouped: what `report`, `calls` and `mcp` share.

use std::collections::BTreeMap;

use jiff::{Timestamp, tz::TimeZone};
use tracing_llm::{Dimension, Report};

use crate::{
    exit::BadUsage,
    output::printable,
    time::{self, Typed},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Calls that started at or after TIME: 2026-12-01, 2026-12, 2026-12-01T09:30+01:00, or a span
    /// back from now such as 24h or 7d
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    pub since: Option<Typed>,
    /// Calls that started before TIME. A date or a month includes the whole of it
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    pub until: Option<Typed>,
    /// The zone of days, and of times without an offset, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = time::zone)]
    pub tz: Option<TimeZone>,
    /// Calls with this usage id. Repeat this filter or one below to allow several values
    #[arg(long, value_name = "ID")]
    pub usage_id: Vec<String>,
    /// Calls to this model, named as `report --by model` names it
    #[arg(long, value_name = "NAME")]
    pub model: Vec<String>,
    /// Calls to this provider
    #[arg(long, value_name = "NAME")]
    pub provider: Vec<String>,
    /// Calls in this conversation
    #[arg(long, value_name = "ID", alias = "conversation-id")]
    pub conversation: Vec<String>,
    /// Calls beneath the agent of this name
    #[arg(long, value_name = "NAME")]
    pub agent: Vec<String>,
    /// Calls made by this service
    #[arg(long, value_name = "NAME")]
    pub service: Vec<String>,
    /// Calls beneath the tool of this name
    #[arg(long, value_name = "NAME")]
    pub tool: Vec<String>,
    /// Calls in this trace
    #[arg(long, value_name = "ID", alias = "trace-id")]
    pub trace: Vec<String>,
    /// Calls that ended in this error, as `report --by error` names it
    #[arg(long, value_name = "CODE", alias = "error-type")]
    pub error: Vec<String>,
    /// Calls with this tag. A call needs one of the values given for each key
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    pub tag: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Filters {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub zone: TimeZone,
    only: BTreeMap<Dimension, Vec<String>>,
}

/// The key is taken with or without `tag.`.
pub fn tag(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').unwrap_or_default();
    let key = key.trim().strip_prefix("tag.").unwrap_or(key.trim());
    if key.is_empty() || value.is_empty() {
        Err("expected KEY=VALUE, such as tenant=acme")
    } else {
        Ok((key.to_owned(), value.to_owned()))
    }
}

/// Each once, in the order given.
pub fn distinct(by: &[Dimension]) -> Vec<Dimension> {
    by.iter().enumerate().filter(|(at, it)| !by[..*at].contains(it)).map(|(_, it)| *it).collect()
}

impl FilterArgs {
    pub fn resolve(self) -> Result<Filters, BadUsage> {
        let zone = self.tz.unwrap_or(TimeZone::UTC);
        let now = Timestamp::now();
        let out_of_range = || BadUsage("a time is out of range in that zone".to_owned());
        let since =
            self.since.map(|time| time.start(&zone, now).ok_or_else(out_of_range)).transpose()?;
        let until =
            self.until.map(|time| time.end(&zone, now).ok_or_else(out_of_range)).transpose()?;
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
            return Err(BadUsage(format!("`since` ({since}) is not before `until` ({until})")));
        }
        let mut only = BTreeMap::from([
            (Dimension::UsageId, self.usage_id),
            (Dimension::Model, self.model),
            (Dimension::Provider, self.provider),
            (Dimension::Conversation, self.conversation),
            (Dimension::Agent, self.agent),
            (Dimension::Service, self.service),
            (Dimension::Tool, self.tool),
            (Dimension::Trace, self.trace),
            (Dimension::Error, self.error),
        ]);
        only.retain(|_, values| !values.is_empty());
        for (key, value) in self.tag {
            only.entry(Dimension::tag(&key)).or_default().push(value);
        }
        Ok(Filters { since, until, zone, only })
    }
}

impl Filters {
    pub fn apply<'a>(&self, mut report: Report<'a>) -> Report<'a> {
        if let Some(since) = self.since {
            report = report.since(since);
        }
        if let Some(until) = self.until {
            report = report.until(until);
        }
        for (dimension, values) in &self.only {
            for value in values {
                report = report.only(*dimension, value);
            }
        }
        report.time_zone(self.zone.clone())
    }

    /// The same calls of another time.
    pub fn between(&self, since: Timestamp, until: Timestamp) -> Self {
        Self { since: Some(since), until: Some(until), ..self.clone() }
    }

    pub fn zone_name(&self) -> &str {
        time::name_of(&self.zone)
    }

    /// One phrase for each filter that is set.
    pub fn describe(&self) -> Vec<String> {
        let times = [("since", self.since), ("before", self.until)].into_iter();
        let times = times
            .filter_map(|(word, time)| Some(format!("{word} {}", time::show(time?, &self.zone))));
        let values = self
            .only
            .iter()
            .map(|(by, values)| printable(&format!("{} {}", by.heading(), values.join(" or "))));
        times.chain(values).collect()
    }

    /// What to say in place of an empty table.
    pub fn no_data(&self) -> String {
        match &self.describe()[..] {
            [] => "No data: no calls are recorded.".to_owned(),
            filters => format!("No data: no calls match ({}).", filters.join(", ")),
        }
    }
}
