//! What a call cost: the user's own plans first, then the catalog.

#[cfg_attr(not(feature = "catalog"), path = "no_catalog.rs")]
mod catalog;
mod error;
mod file;
mod host;
mod pattern;
mod plan;
mod rates;
mod rules;
#[cfg(test)]
mod tests;
mod unpriced;

use std::path::Path;

use catalog::Catalog;
pub use error::PricesError;
pub use plan::Plan;
pub use rates::Rates;
use rules::{Plans, Terms};
pub(crate) use unpriced::Unpriced;

use crate::model::{CostSource, Name, Record, State, Usd};
use crate::provider::{canonical_provider, provider_of};

/// What calls cost: your own [`Plan`]s, in front of the `genai-prices` catalog.
///
/// The default is the bundled catalog and no plans. A call that neither covers is unpriced.
///
/// ```
/// use tracing_llm::{Plan, Prices, Rates};
///
/// let prices = Prices::default()
///     .with_plan(Plan::host("localhost:11434").free())?
///     .with_plan(Plan::host("llm.example.com").served_by("anthropic"))?
///     .with_plan(Plan::provider("anthropic").discount_percent(20.0))?
///     .with_plan(Plan::provider("openai").model("gpt-5").rates(Rates::per_million(1.0, 8.0)))?;
/// # Ok::<(), tracing_llm::PricesError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Prices {
    rules: Plans,
    catalog: Catalog,
}

impl Prices {
    /// Reads plans from a TOML file of at most 1 MiB. Its keys are described at [`Plan`].
    ///
    /// A first line such as `catalog = "data.json"` names a newer catalog, relative to the file.
    ///
    /// # Errors
    ///
    /// If the file or its catalog cannot be read, or holds an unknown key or a wrong plan.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PricesError> {
        file::load(path.as_ref())
    }

    /// Adds a plan. Their order does not matter: the most specific one wins.
    ///
    /// # Errors
    ///
    /// If the plan is incomplete, names an unknown provider, or clashes with an earlier one.
    pub fn with_plan(mut self, plan: Plan) -> Result<Self, PricesError> {
        self.rules.add(plan, &self.catalog).map_err(|fault| PricesError::new(fault.cause))?;
        Ok(self)
    }

    /// Replaces the bundled catalog with a `genai-prices` data file of at most 64 MiB.
    ///
    /// Call this before adding plans for a provider that only the file knows.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is not such data.
    #[cfg(feature = "catalog")]
    pub fn with_catalog_file(mut self, path: impl AsRef<Path>) -> Result<Self, PricesError> {
        self.catalog = Catalog::from_file(path.as_ref())?;
        Ok(self)
    }

    /// How fresh the catalog is: the day the bundled data was last checked, or the day a catalog
    /// file was last written. `None` without the `catalog` feature.
    pub fn catalog_date(&self) -> Option<jiff::civil::Date> {
        self.catalog.date()
    }

    /// Decodes the bundled catalog, so that the first call does not have to.
    pub(crate) fn warm_up(&self) {
        self.catalog.warm_up();
    }

    /// Who served a call: the user's setting for its host, else whoever is known to run the host.
    pub(crate) fn provider_at(&self, host: &str, port: Option<u16>, path: &str) -> Option<Name> {
        let known = || provider_of(host, port, path).map(Name::from_static);
        self.rules.provider_for(host, port).cloned().or_else(known)
    }

    /// Settles the provider of a record that was made of a span's fields. The span's own claim
    /// counts only if it names no host.
    pub(crate) fn name_provider(&self, record: &mut Record) {
        record.provider = match &record.server_address {
            Some(host) => self.provider_at(host, record.server_port, ""),
            None => record.provider.as_deref().map(canonical_provider),
        };
    }

    /// Whether the user allows or forbids asking a host for the usage of its streams.
    pub(crate) fn include_usage(&self, host: &str, port: Option<u16>) -> Option<bool> {
        self.rules.include_usage(host, port)
    }

    /// The cost of a call whose response states none.
    pub(crate) fn price(
        &self,
        record: &Record,
        url_path: Option<&str>,
    ) -> Result<(Usd, CostSource), Unpriced> {
        let host = record.server_address.as_deref();
        let named = host.and_then(|host| self.rules.provider_for(host, record.server_port));
        let provider = named.or(record.provider.as_ref()).map(Name::as_str);
        let list_price = || {
            check_counts(record)?;
            self.catalog.price(record, provider, url_path, named.is_none())
        };
        let planned = match self.rules.terms(record, provider) {
            None => return Ok((list_price()?, CostSource::Catalog)),
            Some(Terms::Free) => Usd::ZERO,
            Some(Terms::Discount(discount)) => discount.apply(list_price()?),
            Some(Terms::Rates(rates)) => check_counts(record).and_then(|()| rates.cost(record))?,
        };
        Ok((planned, CostSource::Plan))
    }
}

/// Refuses counts from which any rate would give a wrong cost.
fn check_counts(record: &Record) -> Result<(), Unpriced> {
    // Transcription and reranking are billed in units other than tokens.
    let other_units = record.output_tokens.is_none() && !record.details.is_empty();
    let output_so_far = record.state == State::Partial && record.output_tokens.is_some();
    // Reasoning above output is let through: some servers report it, and only output is charged.
    let cached = record.counts().cached();
    // Some servers open a stream with zeros, and count only at its end.
    let only_zeros =
        record.state == State::Partial && record.input_tokens.max(record.output_tokens) == Some(0);
    if only_zeros || (record.input_tokens.is_none() && !other_units && !output_so_far) {
        Err(Unpriced::NoUsage)
    } else if cached > record.input_tokens.unwrap_or(0) {
        Err(Unpriced::BadCounts)
    } else {
        Ok(())
    }
}
