//! List prices: from the `genai-prices` crate, then from LiteLLM's table, amended by our rules.

mod assemble;
mod convert;
mod download;
mod find;
mod genai;
mod region;
mod seller;
mod show;
mod table;

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use genai_prices::Calculator;
use jiff::civil::Date;

use download::Saved;
pub use download::{NewPriceList, PriceList};
pub use show::{ListedRate, Listing};
use table::LiteLlmTable;

use super::{PricesError, rules::RULES};

/// The latest day on which the data of genai-prices 0.2.1 says that a price was checked. The data
/// has no date of its own, and its start dates reach into the future.
const BUNDLED_CATALOG_DATE: Date = jiff::civil::date(2026, 10, 26);

const BUNDLED_TABLE_JSON: &str = include_str!("../data/litellm.json");

/// A test reads the file, so it cannot fail to parse.
static BUNDLED_TABLE: LazyLock<LiteLlmTable> =
    LazyLock::new(|| serde_json::from_str(BUNDLED_TABLE_JSON).unwrap_or_default());

/// Each list is the bundled one, unless a file takes its place.
#[derive(Clone, Debug, Default)]
pub(super) struct Lists {
    catalog: Option<Arc<Saved<Calculator>>>,
    table: Option<Arc<Saved<LiteLlmTable>>>,
}

impl Lists {
    pub(super) fn use_catalog_file(&mut self, path: &Path) -> Result<(), PricesError> {
        let saved = Saved::at(path, download::parse_catalog);
        saved.get().map_err(PricesError::clone)?;
        self.catalog = Some(Arc::new(saved));
        Ok(())
    }

    /// Takes what `prices update` saved, unless a file was named. It is read when first needed.
    pub(super) fn use_downloads(&mut self) {
        let catalog = || Saved::downloaded(PriceList::GenaiPrices, download::parse_catalog);
        self.catalog = self.catalog.take().or_else(catalog);
        self.table = Saved::downloaded(PriceList::LiteLlm, download::parse_table);
    }

    pub(super) fn catalog_date(&self) -> Option<Date> {
        Some(self.date(PriceList::GenaiPrices))
    }

    /// Decodes everything, so that the first call does not have to. Returns what is wrong with
    /// downloaded lists, for which the bundled ones stand in.
    pub(super) fn warm_up(&self) -> Vec<String> {
        LazyLock::force(&RULES);
        let _ = (self.catalog(), self.table());
        let catalog = self.catalog.iter().filter_map(|saved| saved.get().err());
        let errors = catalog.chain(self.table.iter().filter_map(|saved| saved.get().err()));
        errors.map(|error| format!("{error}. The bundled prices apply instead: run `tracing-llm prices update` again")).collect()
    }

    pub(super) fn has_provider(&self, id: &str) -> bool {
        seller::exactly(self.catalog(), id).is_some()
    }

    fn date(&self, list: PriceList) -> Date {
        let saved = match list {
            PriceList::GenaiPrices => {
                self.catalog.as_ref().and_then(|saved| saved.get().ok().and(saved.date))
            }
            PriceList::LiteLlm => Some(self.table().date),
        };
        saved.unwrap_or(BUNDLED_CATALOG_DATE)
    }

    fn has_newer_catalog(&self) -> bool {
        self.catalog.is_some()
    }

    fn catalog(&self) -> &Calculator {
        self.catalog
            .as_ref()
            .and_then(|saved| saved.get().ok())
            .unwrap_or_else(|| Calculator::bundled())
    }

    fn table(&self) -> &LiteLlmTable {
        let saved = self.table.as_ref().and_then(|saved| saved.get().ok());
        saved.filter(|table| table.date >= BUNDLED_TABLE.date).unwrap_or(&BUNDLED_TABLE)
    }
}
