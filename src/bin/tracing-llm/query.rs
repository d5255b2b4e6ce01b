//! Which ledgers to read: what `report`, `calls`, `budgets`, `reconcile` and `mcp` share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::ProgressBar;
use jiff::civil::Date;
use tracing_llm::{Dimension, Explanation, Prices, Reading, Report};

use crate::{
    Done,
    exit::BadUsage,
    filters::Filters,
    missing, output,
    plans::{self, path_in, warn_of_lists},
    store,
};

pub const LEDGER_VARIABLE: &str = "TRACING_LLM_LEDGER";

#[derive(clap::Args)]
pub struct LedgerArgs {
    /// Ledgers, gzipped or not, folders of them, or a store's URL; a call in several counts once [default: TRACING_LLM_LEDGER, else TRACING_LLM_STORE]
    #[arg(value_name = "LEDGER")]
    ledgers: Vec<PathBuf>,
    /// Price unpriced records and close gaps with these plans (TOML); no file is changed
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
}

pub struct Ledgers {
    pub paths: Vec<PathBuf>,
    /// Today's lists, and any plans that were named.
    pub prices: Prices,
    pub pricing: Pricing,
}

/// What is done with the costs that the ledgers hold.
#[derive(Clone, PartialEq)]
pub enum Pricing {
    AsStored,
    /// The same, while finding out whether today's lists would give others.
    Checked,
    CloseGaps,
    Anew,
    AsModel {
        provider: String,
        model: String,
    },
}

pub fn named_or_default(mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>, BadUsage> {
    if paths.is_empty() {
        let unnamed =
            || BadUsage(format!("name a ledger, or set {LEDGER_VARIABLE} or {}", store::VARIABLE));
        paths.push(match path_in(LEDGER_VARIABLE) {
            Some(ledger) => ledger,
            None => store::in_variable()?.ok_or_else(unnamed)?,
        });
    }
    Ok(paths)
}

/// True for a pipe or a device.
pub fn is_readable_only_once(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

impl LedgerArgs {
    /// Falls back on the plans that the environment names. Pricing calls anew without the
    /// application's own plans would drop its discounts.
    pub fn with_plans_in_use(self) -> Self {
        Self { prices: self.prices.or_else(|| path_in(plans::VARIABLE)), ..self }
    }

    pub fn load(self) -> Result<Ledgers> {
        let paths = named_or_default(self.ledgers)?;
        let Some(plans) = self.prices else {
            let prices = Prices::default().with_downloaded_lists();
            return Ok(Ledgers { paths, prices, pricing: Pricing::AsStored });
        };
        let prices = Prices::from_file(plans)?.with_downloaded_lists();
        warn_of_lists(&prices);
        Ok(Ledgers { paths, prices, pricing: Pricing::CloseGaps })
    }
}

impl Ledgers {
    pub fn report<'a>(&self, filters: &Filters) -> Report<'a> {
        filters.apply(self.unfiltered())
    }

    pub fn unfiltered<'a>(&self) -> Report<'a> {
        let report = Report::new(&self.paths);
        let prices = self.prices.clone();
        match &self.pricing {
            Pricing::AsStored => report,
            Pricing::Checked => report.check_list_prices(prices),
            Pricing::CloseGaps => report.prices(prices),
            Pricing::Anew => report.reprice(prices),
            Pricing::AsModel { provider, model } => report.as_model(prices, provider, model),
        }
    }

    pub fn date_of_lists(&self) -> Option<Date> {
        self.prices.catalog_date()
    }

    /// Names the lists' date, and says what they make, or would make, of the stored costs.
    pub fn note_on_lists(&self, reading: &Reading) -> Option<String> {
        let date = self.date_of_lists()?;
        match &self.pricing {
            Pricing::Anew => {
                return Some(format!(
                    "These are not the stored costs, but those at the lists of {date} and your plans."
                ));
            }
            Pricing::AsModel { provider, model } => {
                let model = output::printable(&format!("{model} at {provider}"));
                return Some(format!(
                    "These are the same counts at the rates of {model}, as of {date}. Its tokens may differ."
                ));
            }
            _ => {}
        }
        let costs = reading.summary.total.cost_usd.zip(reading.cost_at_todays_lists_usd);
        let Some((stored, listed)) = costs else {
            return Some(format!("Today's price lists are of {date}."));
        };
        let difference = stored.max(listed).saturating_sub(stored.min(listed));
        let direction = if listed > stored { "more" } else { "less" };
        Some(format!(
            "Today's price lists, of {date}, give {listed} for these calls: {difference} {direction} than was stored."
        ))
    }

    /// Reads them with a bar for progress.
    pub fn read(&self, filters: &Filters, by: &[Dimension]) -> Result<Reading> {
        let bar = self.progress(1);
        Ok(self
            .report(filters)
            .by(by.iter().copied())
            .on_progress(|bytes| bar.inc(bytes))
            .read()?)
    }

    /// The reading is grouped by model and provider.
    pub fn explain(&self, filters: &Filters) -> Result<(Explanation, Reading)> {
        let bar = self.progress(2);
        Ok(self
            .report(filters)
            .by(missing::SERVICE)
            .on_progress(|bytes| bar.inc(bytes))
            .explain()?)
    }

    /// Whether none is a pipe.
    pub fn can_be_read_again(&self) -> bool {
        !self.paths.iter().any(|path| is_readable_only_once(path))
    }

    /// A bar for reading them so many times.
    pub fn progress(&self, passes: u64) -> ProgressBar {
        output::progress("Reading", passes * Report::new(&self.paths).bytes())
    }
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
