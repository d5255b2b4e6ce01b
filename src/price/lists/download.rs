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

use super::{BUNDLED_CATALOG, BUNDLED_TABLE, age, convert::convert, table::LiteLlmTable};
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
        let in_catalog = |catalog: &Calculator| {
            catalog.providers().map(|provider| provider.models().count()).sum()
        };
        let in_table =
            |table: &LiteLlmTable| table.models.values().map(|models| models.len()).sum();
        let name = Path::new(self.as_str());
        let (text, models, bundled): (_, usize, usize) = match self {
            Self::GenaiPrices => {
                let text = String::from_utf8_lossy(json).into_owned();
                let models = in_catalog(&parse_catalog(name, &text)?.calculator);
                (text, models, in_catalog(&BUNDLED_CATALOG))
            }
            Self::LiteLlm => {
                let table = convert(json, BUNDLED_TABLE.date)
                    .map_err(|error| PricesError::unreadable(name, error))?;
                (table.to_json(), in_table(&table), in_table(&BUNDLED_TABLE))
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
            path.parent().map(fs::create_dir_all).transpose()?;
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

type Parse<T> = fn(&Path, &str) -> Result<T, PricesError>;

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
            (self.parse)(
                &self.path,
                &text.map_err(|error| PricesError::unreadable(&self.path, error))?,
            )
        };
        self.parsed.get_or_init(read).as_ref()
    }
}

#[derive(Debug)]
pub(super) struct Catalog {
    pub(super) calculator: Calculator,
    /// `None` if its data does not say.
    pub(super) date: Option<Date>,
}

pub(super) fn parse_catalog(path: &Path, json: &str) -> Result<Catalog, PricesError> {
    let calculator =
        Calculator::from_json(json).map_err(|error| PricesError::unreadable(path, error))?;
    // A catalog of the user's own making may name no day.
    let saved_on = || {
        let saved = jiff::Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()?;
        Some(jiff::tz::Offset::UTC.to_datetime(saved).date())
    };
    Ok(Catalog { calculator, date: age::of_catalog(json).or_else(saved_on) })
}

pub(super) fn parse_table(path: &Path, json: &str) -> Result<LiteLlmTable, PricesError> {
    serde_json::from_str(json).map_err(|error| PricesError::unreadable(path, error))
}
