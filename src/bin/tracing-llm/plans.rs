//! The user's file of pricing plans.

use std::{env, path::PathBuf};

use tracing_llm::{Prices, PricesError};

use crate::output;

pub const VARIABLE: &str = "TRACING_LLM_PRICES";

/// For the commands that price new calls.
#[derive(clap::Args)]
pub struct Plans {
    /// Your pricing plans (TOML) [default: the file that TRACING_LLM_PRICES names]
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
}

impl Plans {
    pub fn path(&self) -> Option<PathBuf> {
        self.prices.clone().or_else(|| path_in(VARIABLE))
    }

    /// The plans, if there are any, in front of the price lists.
    pub fn load(&self) -> Result<Prices, PricesError> {
        self.path()
            .map_or_else(|| Ok(Prices::default()), Prices::from_file)
            .map(Prices::with_downloaded_lists)
    }
}

/// Warns of each downloaded list that is passed over. It reads the lists, if nothing has yet.
pub fn warn_of_lists(prices: &Prices) {
    prices.warm_up().iter().for_each(output::warn);
}

/// An empty variable counts as unset, as it does in the library.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
