//! Which ledgers to read, and which of their calls: what `report`, `calls` and `mcp` share.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::ProgressBar;
use jiff::Timestamp;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use tracing_llm::{Dimension, Prices, Reading, Report};

use crate::{Done, exit::BadUsage, output, plans::path_in, time};

pub const LEDGER_VARIABLE: &str = "TRACING_LLM_LEDGER";

#[derive(clap::Args)]
pub struct LedgerArgs {
    /// Ledgers, gzipped or not, or folders of them; a call in several counts once [default: the one that TRACING_LLM_LEDGER names]
    #[arg(value_name = "LEDGER")]
    ledgers: Vec<PathBuf>,
    /// Price unpriced records and close gaps with these plans (TOML); no file is changed
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
}

pub struct Ledgers {
    pub paths: Vec<PathBuf>,
    prices: Option<Prices>,
}

impl LedgerArgs {
    pub fn load(self) -> Result<Ledgers> {
        let mut paths = self.ledgers;
        if paths.is_empty() {
            let unnamed = || BadUsage(format!("name a ledger, or set {LEDGER_VARIABLE}"));
            paths.push(path_in(LEDGER_VARIABLE).ok_or_else(unnamed)?);
        }
        let prices = self.prices.map(Prices::from_file).transpose()?;
        Ok(Ledgers { paths, prices: prices.map(Prices::with_downloaded_lists) })
    }
}

impl Ledgers {
    pub fn report<'a>(&self, filters: &Filters) -> Result<Report<'a>, BadUsage> {
        let mut report = Report::new(&self.paths);
        if let Some((since, until)) = filters.since.zip(filters.until).filter(|(a, b)| a >= b) {
            return Err(BadUsage(format!("`since` ({since}) is not before `until` ({until})")));
        }
        if let Some(time) = filters.since {
            report = report.since(time);
        }
        if let Some(time) = filters.until {
            report = report.until(time);
        }
        for (dimension, values) in filters.values() {
            report = values.iter().fold(report, |report, value| report.only(dimension, value));
        }
        Ok(match &self.prices {
            Some(prices) => report.prices(prices.clone()),
            None => report,
        })
    }

    /// A bar for reading them so many times.
    pub fn progress(&self, passes: u64) -> ProgressBar {
        output::progress("Reading", passes * Report::new(&self.paths).bytes())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Calls that started at or after TIME: 2026-12-01, 2026-12-01T09:30+01:00, or a span back from
    /// now such as 24h or 7d. Without an offset it is in UTC
    #[arg(long, value_name = "TIME", value_parser = time::start)]
    pub since: Option<Timestamp>,
    /// Calls that started before TIME. A date includes the whole of that day
    #[arg(long, value_name = "TIME", value_parser = time::end)]
    pub until: Option<Timestamp>,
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
}

impl Filters {
    fn values(&self) -> [(Dimension, &[String]); 4] {
        [
            (Dimension::UsageId, &self.usage_id),
            (Dimension::Model, &self.model),
            (Dimension::Provider, &self.provider),
            (Dimension::Conversation, &self.conversation),
        ]
    }

    /// One phrase for each filter that is set.
    pub fn describe(&self) -> Vec<String> {
        let times = [("since", self.since), ("before", self.until)];
        let times =
            times.into_iter().filter_map(|(word, time)| Some(format!("{word} {:.0}", time?)));
        let values = self.values().into_iter().filter(|(_, values)| !values.is_empty());
        let values = values.map(|(dimension, values)| {
            format!("{} {}", heading(dimension), output::printable(&values.join(" or ")))
        });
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

/// What calls are grouped by. Days and hours are in UTC.
#[derive(Clone, Copy, clap::ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum By {
    #[value(alias = "usage_id")]
    #[serde(alias = "usage-id")]
    UsageId,
    Model,
    Provider,
    #[value(aliases = ["conversation-id", "conversation_id"])]
    #[serde(alias = "conversation_id")]
    Conversation,
    Day,
    Hour,
}

/// Each once, in the order given.
pub fn dimensions(by: &[By]) -> Vec<Dimension> {
    let mut dimensions = Vec::new();
    for by in by {
        let dimension = match by {
            By::UsageId => Dimension::UsageId,
            By::Model => Dimension::Model,
            By::Provider => Dimension::Provider,
            By::Conversation => Dimension::Conversation,
            By::Day => Dimension::Day,
            By::Hour => Dimension::Hour,
        };
        if !dimensions.contains(&dimension) {
            dimensions.push(dimension);
        }
    }
    dimensions
}

pub fn heading(dimension: Dimension) -> String {
    dimension.as_str().replace('_', " ")
}

/// Warns of each line that was skipped.
pub fn conclude(reading: &Reading) -> Done {
    reading.damaged_lines.iter().for_each(output::warn);
    let damaged = reading.summary.total.damaged_lines;
    let unlisted = damaged - reading.damaged_lines.len() as u64;
    if unlisted > 0 {
        output::warn(format_args!("and {}", output::counted(unlisted, "more damaged line")));
    }
    Done::partly_if(damaged > 0)
}
