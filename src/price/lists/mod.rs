//! List prices: from the catalog of `genai-prices`, then from LiteLLM's table, amended by our rules.
//!
//! Throughout this folder, *the catalog* is the first list and *the table* is the second. A *seller* is
//! whoever bills for a call, under the id that a list gives it, and a *maker* is whoever made the model.

mod age;
mod assemble;
mod catalog;
mod convert;
mod doubt;
mod download;
mod find;
mod genai;
mod lazy;
mod region;
mod seller;
mod show;
mod table;

use std::{
    path::Path,
    sync::{Arc, LazyLock},
    time::SystemTime,
};

use jiff::civil::Date;

use catalog::Catalog;
pub use download::{NewPriceList, PriceList};
use download::{Saved, SavedCatalog};
pub use show::{ListedRate, Listing};
use table::LiteLlmTable;

use super::{PricesError, rules::RULES};

const BUNDLED_CATALOG_JSON: &str = include_str!("../data/genai-prices.json");
const BUNDLED_TABLE_JSON: &str = include_str!("../data/litellm.json");

static BUNDLED_CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| Catalog::from_lines(BUNDLED_CATALOG_JSON));

/// A test reads the file, so it cannot fail to parse.
static BUNDLED_TABLE: LazyLock<LiteLlmTable> =
    LazyLock::new(|| LiteLlmTable::parse(BUNDLED_TABLE_JSON.into()).unwrap_or_default());

/// The bundled catalog as `genai-prices` itself decodes it, for tests to compare ours with.
#[cfg(test)]
pub(super) static WHOLE_CATALOG: LazyLock<genai_prices::Calculator> =
    LazyLock::new(|| genai_prices::Calculator::from_json(BUNDLED_CATALOG_JSON).unwrap());

/// Each list is the bundled one, unless a file takes its place.
#[derive(Clone, Debug, Default)]
pub(super) struct Lists {
    /// One that the user named. It applies however old it is.
    pinned_catalog: Option<Arc<Saved<SavedCatalog>>>,
    /// `None` unless they are wanted.
    downloads: Option<Arc<Downloads>>,
}

/// What `prices update` has saved. Each is read when first needed.
#[derive(Debug)]
struct Downloads {
    catalog: Option<Saved<SavedCatalog>>,
    table: Option<Saved<LiteLlmTable>>,
}

impl Downloads {
    fn find() -> Self {
        Self {
            catalog: Saved::downloaded(PriceList::GenaiPrices, download::parse_catalog),
            table: Saved::downloaded(PriceList::LiteLlm, download::parse_table),
        }
    }

    fn times_written(&self) -> [Option<SystemTime>; 2] {
        [
            self.catalog.as_ref().and_then(|it| it.written),
            self.table.as_ref().and_then(|it| it.written),
        ]
    }
}

impl Lists {
    pub(super) fn use_catalog_file(&mut self, path: &Path) -> Result<(), PricesError> {
        let saved = Saved::at(path, download::parse_checked_catalog);
        saved.get().map_err(PricesError::clone)?;
        self.pinned_catalog = Some(Arc::new(saved));
        Ok(())
    }

    pub(super) fn use_downloads(&mut self) {
        self.downloads = Some(Arc::new(Downloads::find()));
    }

    pub(super) fn uses_downloads(&self) -> bool {
        self.downloads.is_some()
    }

    /// These lists with the downloads as they are now. `None` if that changes nothing.
    pub(super) fn renewed(&self) -> Option<Self> {
        let known = self.downloads.as_ref()?;
        let found = Downloads::find();
        if found.times_written() == known.times_written() {
            return None;
        }
        Some(Self { downloads: Some(Arc::new(found)), ..self.clone() })
    }

    pub(super) fn catalog_date(&self) -> Option<Date> {
        Some(self.date(PriceList::GenaiPrices))
    }

    /// Reads the lists, so that the first call does not have to. Returns what is wrong with
    /// downloaded lists, for which the bundled ones stand in.
    pub(super) fn warm_up(&self) -> Vec<String> {
        LazyLock::force(&RULES);
        let _ = (self.catalog(), self.table());
        let Some(Downloads { catalog, table }) = self.downloads.as_deref() else {
            return Vec::new();
        };
        let catalog_error = catalog.as_ref().and_then(|saved| saved.get().err());
        let table_error = table.as_ref().and_then(|saved| saved.get().err());
        let mut warnings = Vec::new();
        for error in [catalog_error, table_error].into_iter().flatten() {
            warnings.push(format!(
                "{error}. The bundled prices apply instead: run `tracing-llm prices update` again"
            ));
        }
        warnings
    }

    pub(super) fn has_provider(&self, id: &str) -> bool {
        seller::exactly(self.catalog(), id).is_some()
    }

    fn date(&self, list: PriceList) -> Date {
        match list {
            PriceList::GenaiPrices => {
                let date = self.other_catalog().and_then(|other| other.date);
                date.or_else(|| BUNDLED_CATALOG.date()).unwrap_or_default()
            }
            PriceList::LiteLlm => self.table().date,
        }
    }

    /// The catalog that takes the place of the bundled one, if any does.
    fn other_catalog(&self) -> Option<&SavedCatalog> {
        if let Some(pinned) = &self.pinned_catalog {
            return pinned.get().ok();
        }
        let downloaded = self.downloads.as_ref()?.catalog.as_ref()?.get().ok()?;
        let is_outdated = downloaded.date.is_some() && downloaded.date < BUNDLED_CATALOG.date();
        if is_outdated { None } else { Some(downloaded) }
    }

    fn catalog(&self) -> &Catalog {
        self.other_catalog().map_or_else(|| &*BUNDLED_CATALOG, |other| &other.catalog)
    }

    fn table(&self) -> &LiteLlmTable {
        let downloaded = self.downloads.as_ref().and_then(|it| it.table.as_ref()?.get().ok());
        downloaded.filter(|table| table.date >= BUNDLED_TABLE.date).unwrap_or(&BUNDLED_TABLE)
    }
}
