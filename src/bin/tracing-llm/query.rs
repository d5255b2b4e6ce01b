//! Which ledgers to read: what `report`, `calls`, `budgets`, `reconcile` and `mcp` share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::ProgressBar;
use tracing_llm::{Dimension, Prices, Reading, Report};

use crate::{
    Done,
    exit::BadUsage,
    filters::Filters,
    output,
    plans::{path_in, warn_of_lists},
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
    prices: Option<Prices>,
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

/// Or a device: anything that can be read only once.
pub fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

impl LedgerArgs {
    pub fn load(self) -> Result<Ledgers> {
        let paths = named_or_default(self.ledgers)?;
        let prices = self.prices.map(Prices::from_file).transpose()?;
        Ok(Ledgers {
            paths,
            prices: prices.map(Prices::with_downloaded_lists).inspect(warn_of_lists),
        })
    }
}

impl Ledgers {
    pub fn report<'a>(&self, filters: &Filters) -> Report<'a> {
        filters.apply(self.unfiltered())
    }

    pub fn unfiltered<'a>(&self) -> Report<'a> {
        self.prices.clone().into_iter().fold(Report::new(&self.paths), Report::prices)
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

    /// Whether none is a pipe.
    pub fn can_be_read_again(&self) -> bool {
        !self.paths.iter().any(|path| is_pipe(path))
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
