//! Stands in for the catalog in a build without it: only plans give prices.

use std::path::Path;

use super::{PricesError, Unpriced};
use crate::model::{Record, Usd};

#[derive(Clone, Debug, Default)]
pub(super) struct Catalog {}

impl Catalog {
    pub(super) fn from_file(path: &Path) -> Result<Self, PricesError> {
        Err(PricesError::in_file(path, None, "reading a catalog needs the `catalog` feature"))
    }

    pub(super) fn date(&self) -> Option<jiff::civil::Date> {
        None
    }

    pub(super) fn warm_up(&self) {}

    pub(super) fn has_provider(&self, _id: &str) -> bool {
        false
    }

    pub(super) fn price(
        &self,
        _record: &Record,
        _provider: Option<&str>,
        _url_path: Option<&str>,
        _may_use_url: bool,
    ) -> Result<Usd, Unpriced> {
        Err(Unpriced::NoCatalog)
    }
}
