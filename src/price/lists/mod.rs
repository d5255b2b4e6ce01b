//! List prices: from the catalog of `genai-prices`, then from LiteLLM's table, amended by our rules.

mod age;
mod assemble;
mod convert;
mod doubt;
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
    time::SystemTime,
};

use genai_prices::Calculator;
use jiff::civil::Date;

use download::{Catalog, Saved};
pub use download::{NewPriceList, PriceList};
pub use show::{ListedRate, Listing};
use table::LiteLlmTable;

use super::{PricesError, rules::RULES};

const BUNDLED_CATALOG_JSON: &str = include_str!("../data/genai-prices.json");
const BUNDLED_TABLE_JSON: &str = include_str!("../data/litellm.json");

/// Tests read both files, so neither can fail to parse.
pub(super) static BUNDLED_CATALOG: LazyLock<Calculator> = LazyLock::new(|| {
    Calculator::from_json(BUNDLED_CATALOG_JSON).expect("the bundled catalog is valid")
});
static BUNDLED_TABLE: LazyLock<LiteLlmTable> =
    LazyLock::new(|| serde_json::from_str(BUNDLED_TABLE_JSON).unwrap_or_default());

static BUNDLED_CATALOG_DATE: LazyLock<Date> =
    LazyLock::new(|| age::of_catalog(BUNDLED_CATALOG_JSON).unwrap_or_default());

/// Each list is the bundled one, unless a file takes its place.
#[derive(Clone, Debug, Default)]
pub(super) struct Lists {
    /// One that the user named. It applies however old it is.
    pinned_catalog: Option<Arc<Saved<Catalog>>>,
    /// `None` unless they are wanted.
    downloads: Option<Arc<Downloads>>,
}

/// What `prices update` has saved. Each is read when first needed.
#[derive(Debug)]
struct Downloads {
    catalog: Option<Saved<Catalog>>,
    table: Option<Saved<LiteLlmTable>>,
}

impl Downloads {
    fn find() -> Self {
        Self {
            catalog: Saved::downloaded(PriceList::GenaiPrices, download::parse_catalog),
            table: Saved::downloaded(PriceList::LiteLlm, download::parse_table),
        }
    }

    fn stamps(&self) -> [Option<SystemTime>; 2] {
        [
            self.catalog.as_ref().and_then(|it| it.written),
            self.table.as_ref().and_then(|it| it.written),
        ]
    }
}

impl Lists {
    pub(super) fn use_catalog_file(&mut self, path: &Path) -> Result<(), PricesError> {
        let saved = Saved::at(path, download::parse_catalog);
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
        let (known, found) = (self.downloads.as_ref()?, Downloads::find());
        (found.stamps() != known.stamps())
            .then(|| Self { downloads: Some(Arc::new(found)), ..self.clone() })
    }

    pub(super) fn catalog_date(&self) -> Option<Date> {
        Some(self.date(PriceList::GenaiPrices))
    }

    /// Decodes everything, so that the first call does not have to. Returns what is wrong with
    /// downloaded lists, for which the bundled ones stand in.
    pub(super) fn warm_up(&self) -> Vec<String> {
        LazyLock::force(&RULES);
        let _ = (self.catalog(), self.table());
        let Some(Downloads { catalog, table }) = self.downloads.as_deref() else {
            return Vec::new();
        };
        let of_catalog = catalog.iter().filter_map(|saved| saved.get().err());
        let errors = of_catalog.chain(table.iter().filter_map(|saved| saved.get().err()));
        errors.map(|error| format!("{error}. The bundled prices apply instead: run `tracing-llm prices update` again")).collect()
    }

    pub(super) fn has_provider(&self, id: &str) -> bool {
        seller::exactly(self.catalog(), id).is_some()
    }

    fn date(&self, list: PriceList) -> Date {
        match list {
            PriceList::GenaiPrices => {
                self.other_catalog().and_then(|it| it.date).unwrap_or(*BUNDLED_CATALOG_DATE)
            }
            PriceList::LiteLlm => self.table().date,
        }
    }

    /// The catalog that takes the place of the bundled one, if any does.
    fn other_catalog(&self) -> Option<&Catalog> {
        if let Some(pinned) = &self.pinned_catalog {
            return pinned.get().ok();
        }
        let downloaded = self.downloads.as_ref()?.catalog.as_ref()?.get().ok()?;
        downloaded.date.is_none_or(|date| date >= *BUNDLED_CATALOG_DATE).then_some(downloaded)
    }

    fn catalog(&self) -> &Calculator {
        self.other_catalog().map_or_else(|| &*BUNDLED_CATALOG, |other| &other.calculator)
    }

    fn table(&self) -> &LiteLlmTable {
        let downloaded = self.downloads.as_ref().and_then(|it| it.table.as_ref()?.get().ok());
        downloaded.filter(|table| table.date >= BUNDLED_TABLE.date).unwrap_or(&BUNDLED_TABLE)
    }
}
