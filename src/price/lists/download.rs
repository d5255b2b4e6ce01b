//! Newer price lists in the user's cache folder. Nothing here uses the network.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

use etcetera::BaseStrategy;
use genai_prices::Calculator;
use jiff::civil::Date;

use super::{
    BUNDLED_CATALOG, BUNDLED_TABLE, catalog::Catalog, convert::convert, table::LiteLlmTable,
};
use crate::price::{PricesError, file};

codes! {
    /// One of the lists that prices come from.
    #[non_exhaustive]
    pub enum PriceList {
        /// The dated prices of [genai-prices](https://github.com/pydantic/genai-prices), which come first.
        GenaiPrices = "genai-prices",
        /// [LiteLLM](https://github.com/BerriAI/litellm)'s table, for what those lack.
        LiteLlm = "litellm",
    }
}

/// A list that has been checked, and can be saved.
#[derive(Debug)]
pub struct NewPriceList {
    list: PriceList,
    text: String,
    models: usize,
}

impl PriceList {
    /// The most bytes that a list may have: 64 MiB.
    pub const MAX_BYTES: u64 = 64 << 20;

    /// Where its makers publish it.
    pub fn url(self) -> &'static str {
        match self {
            Self::GenaiPrices => genai_prices::REMOTE_DATA_URL,
            Self::LiteLlm => {
                "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json"
            }
        }
    }

    /// Checks a copy of the list, as its makers publish it.
    ///
    /// # Errors
    ///
    /// If it is not such a list, or has fewer than half as many models as the bundled one.
    pub fn check(self, json: &[u8]) -> Result<NewPriceList, PricesError> {
        let name = Path::new(self.as_str());
        let (text, models, bundled): (_, usize, usize) = match self {
            Self::GenaiPrices => {
                let text = String::from_utf8_lossy(json).into_owned();
                let SavedCatalog { catalog, .. } = parse_checked_catalog(name, text)?;
                (catalog.to_lines(), catalog.count_models(), BUNDLED_CATALOG.count_models())
            }
            Self::LiteLlm => {
                let table = convert(json, BUNDLED_TABLE.date)
                    .map_err(|error| PricesError::unreadable(name, error))?;
                let models = table.models.values().map(|models| models.len()).sum();
                (table.to_json(), models, BUNDLED_TABLE.count_models())
            }
        };
        if models == 0 || models < bundled / 2 {
            let cause = format!(
                "it prices {models} models, and the bundled list {bundled}, so it is not whole"
            );
            return Err(PricesError::in_file(name, None, cause));
        }
        Ok(NewPriceList { list: self, text, models })
    }

    fn path(self) -> io::Result<PathBuf> {
        let cache = etcetera::choose_base_strategy().map_err(io::Error::other)?.cache_dir();
        Ok(cache.join("tracing-llm/prices").join(format!("{self}.json")))
    }
}

impl NewPriceList {
    /// How many models it prices.
    pub fn models(&self) -> usize {
        self.models
    }

    /// Puts it in the user's cache folder, in one step, and gives its path.
    ///
    /// # Errors
    ///
    /// If the folder cannot be found or written.
    pub fn save(&self) -> Result<PathBuf, PricesError> {
        let path = self
            .list
            .path()
            .map_err(|error| PricesError::unreadable(Path::new(self.list.as_str()), error))?;
        let unfinished = path.with_extension(format!("{}.part", std::process::id()));
        let write = || {
            if let Some(folder) = path.parent() {
                fs::create_dir_all(folder)?;
            }
            let mut file = fs::File::create(&unfinished)?;
            file.write_all(self.text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&unfinished, &path)
        };
        write().map_err(|error| {
            let _ = fs::remove_file(&unfinished);
            PricesError::unreadable(&path, error)
        })?;
        Ok(path)
    }
}

/// A list in a file, which is read when it is first needed.
#[derive(Debug)]
pub(super) struct Saved<T> {
    path: PathBuf,
    /// `None` if there is no such file.
    pub(super) written: Option<SystemTime>,
    parse: Parse<T>,
    parsed: OnceLock<Result<T, PricesError>>,
}

type Parse<T> = fn(&Path, String) -> Result<T, PricesError>;

impl<T> Saved<T> {
    pub(super) fn at(path: &Path, parse: Parse<T>) -> Self {
        let written = path.metadata().and_then(|metadata| metadata.modified()).ok();
        Self { path: path.to_owned(), written, parse, parsed: OnceLock::new() }
    }

    pub(super) fn downloaded(list: PriceList, parse: Parse<T>) -> Option<Self> {
        Some(Self::at(&list.path().ok()?, parse)).filter(|saved| saved.written.is_some())
    }

    pub(super) fn get(&self) -> Result<&T, &PricesError> {
        let read = || {
            let text = file::read(&self.path, PriceList::MAX_BYTES >> 20);
            let text = text.map_err(|error| PricesError::unreadable(&self.path, error))?;
            (self.parse)(&self.path, text)
        };
        self.parsed.get_or_init(read).as_ref()
    }
}

#[derive(Debug)]
pub(super) struct SavedCatalog {
    pub(super) catalog: Catalog,
    /// `None` if neither its data nor its file says.
    pub(super) date: Option<Date>,
}

/// For a file that was checked when it was saved.
pub(super) fn parse_catalog(path: &Path, json: String) -> Result<SavedCatalog, PricesError> {
    let catalog = Catalog::parse(json).map_err(|error| PricesError::unreadable(path, error))?;
    // A catalog of the user's own making may name no day.
    let saved_on = || {
        let saved = jiff::Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()?;
        Some(jiff::tz::Offset::UTC.to_datetime(saved).date())
    };
    Ok(SavedCatalog { date: catalog.date().or_else(saved_on), catalog })
}

/// For any other file. It has every model decoded, so that a wrong one is an error now.
pub(super) fn parse_checked_catalog(
    path: &Path,
    json: String,
) -> Result<SavedCatalog, PricesError> {
    Calculator::from_json(&json).map_err(|error| PricesError::unreadable(path, error))?;
    parse_catalog(path, json)
}

pub(super) fn parse_table(path: &Path, json: String) -> Result<LiteLlmTable, PricesError> {
    LiteLlmTable::parse(json.into()).map_err(|error| PricesError::unreadable(path, error))
}
