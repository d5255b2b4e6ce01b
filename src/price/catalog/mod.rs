//! List prices, from the `genai-prices` crate.

mod quote;
mod seller;

use std::{path::Path, sync::Arc};

use genai_prices::Calculator;
use jiff::{Timestamp, civil::Date, tz::Offset};

use super::{PricesError, Unpriced, file, pattern};
use crate::model::{Record, Usd};

/// The latest day on which the data of genai-prices 0.2.1 says that a price was checked. The data
/// has no date of its own, and its start dates reach into the future.
const BUNDLED_DATE: Date = jiff::civil::date(2026, 10, 26);

const MAX_FILE_MIB: u64 = 64;

#[derive(Clone, Debug, Default)]
pub(super) enum Catalog {
    #[default]
    Bundled,
    File {
        calculator: Arc<Calculator>,
        written: Option<Date>,
    },
}

impl Catalog {
    pub(super) fn from_file(path: &Path) -> Result<Self, PricesError> {
        let json =
            file::read(path, MAX_FILE_MIB).map_err(|error| PricesError::unreadable(path, error))?;
        let calculator =
            Calculator::from_json(json).map_err(|error| PricesError::unreadable(path, error))?;
        let written = path.metadata().and_then(|metadata| metadata.modified()).ok();
        let written = written.and_then(|time| Timestamp::try_from(time).ok());
        Ok(Self::File {
            calculator: Arc::new(calculator),
            written: written.map(|time| Offset::UTC.to_datetime(time).date()),
        })
    }

    pub(super) fn date(&self) -> Option<Date> {
        match self {
            Self::Bundled => Some(BUNDLED_DATE),
            Self::File { written, .. } => *written,
        }
    }

    pub(super) fn warm_up(&self) {
        // The first price compiles patterns that later ones share.
        let record = Record { input_tokens: Some(1), ..Record::default() };
        let _ = quote::price(self.calculator(), "openai", "gpt-4o", &record, None);
    }

    pub(super) fn has_provider(&self, id: &str) -> bool {
        seller::exactly(self.calculator(), id).is_some()
    }

    /// `may_use_url` is false once the user has named the host's provider.
    pub(super) fn price(
        &self,
        record: &Record,
        provider: Option<&str>,
        url_path: Option<&str>,
        may_use_url: bool,
    ) -> Result<Usd, Unpriced> {
        let calculator = self.calculator();
        let path = url_path.unwrap_or_default();
        // Every provider of the bundled data has its name here. A file may use one that is not.
        let may_use_url = may_use_url && (provider.is_none() || matches!(self, Self::File { .. }));
        let host = record.server_address.as_deref().filter(|_| may_use_url);
        let seller = provider
            .and_then(|provider| seller::by_name(calculator, provider, path))
            .or_else(|| seller::by_url(calculator, host?, path))
            .ok_or(provider.map_or(Unpriced::UnknownHost, |_| Unpriced::UnknownProvider))?;

        // A model that answers under an unlisted name need not cost what was asked for. Bedrock
        // gets a second try, as its request may name only an opaque profile.
        let tries = if seller == "aws" { 2 } else { 1 };
        pattern::names(record, provider)
            .take(tries)
            .map(crate::provider::bare_model)
            // Vertex's OpenAI endpoint puts the publisher in front.
            .map(|name| name.strip_prefix("google/").filter(|_| seller == "google").unwrap_or(name))
            .map(|name| quote::price(calculator, seller, name, record, provider))
            .find(|price| *price != Err(Unpriced::UnknownModel))
            .unwrap_or(Err(Unpriced::UnknownModel))
    }

    fn calculator(&self) -> &Calculator {
        match self {
            Self::Bundled => Calculator::bundled(),
            Self::File { calculator, .. } => calculator,
        }
    }
}
