//! Stands in for the price lists in a build without them: only plans give prices.

use super::{Lack, card::Card, resolve::Query};

#[derive(Clone, Debug, Default)]
pub(super) struct Lists {}

impl Lists {
    #[cfg(feature = "toml")]
    pub(super) fn use_catalog_file(
        &mut self,
        path: &std::path::Path,
    ) -> Result<(), super::PricesError> {
        Err(super::PricesError::in_file(
            path,
            None,
            "reading a catalog needs the `catalog` feature",
        ))
    }

    pub(super) fn use_downloads(&mut self) {}

    pub(super) fn uses_downloads(&self) -> bool {
        false
    }

    pub(super) fn renewed(&self) -> Option<Self> {
        None
    }

    pub(super) fn catalog_date(&self) -> Option<jiff::civil::Date> {
        None
    }

    pub(super) fn warm_up(&self) -> Vec<String> {
        Vec::new()
    }

    pub(super) fn has_provider(&self, _id: &str) -> bool {
        false
    }

    pub(super) fn card(&self, _query: Query<'_>) -> Card {
        Card::lacking(Lack::NoLists)
    }
}
