//! What a call cost: as stated, by the user's own plans, or by the price lists.
//!
//! ```text
//! plans ─┐
//! lists ─┼─ resolve ─ Card (cached) ─┐
//! rules ─┘                           ├─ bill ─ Cost
//!                    record ─ items ─┘
//! ```
//!
//! Whatever was billed and has no rate is a gap. Nothing is priced as if it were absent.

mod bill;
mod card;
mod cards;
mod charge;
mod error;
#[cfg(feature = "toml")]
mod file;
mod host;
mod input_rates;
mod items;
mod lack;
#[cfg_attr(not(feature = "catalog"), path = "no_lists.rs")]
mod lists;
mod pattern;
mod plan;
mod plans;
mod rates;
mod refusal;
mod resolve;
#[cfg(feature = "catalog")]
mod rules;
mod schedule;
#[cfg(test)]
mod tests;
mod tier;
mod unit;

#[cfg(feature = "toml")]
use std::path::Path;
use std::sync::Arc;

pub(crate) use bill::is_sum_of_passes;
use card::Card;
use cards::Cards;
pub(crate) use charge::Outlook;
pub use error::PricesError;
#[cfg(feature = "toml")]
pub(crate) use file::read as read_text;
pub(crate) use input_rates::InputRates;
pub(crate) use lack::Lack;
use lists::Lists;
#[cfg(feature = "catalog")]
pub use lists::{ListedRate, Listing, NewPriceList, PriceList};
pub use plan::Plan;
use plans::{Plans, Terms};
pub use rates::Rates;
use resolve::Query;
pub use unit::Unit;

use crate::{
    model::{Cost, CostGap, CostSource, Name, Outcome, Record, Source, State, Usd},
    provider::{canonical_provider, provider_of},
};

/// What calls cost: your own [`Plan`]s, in front of the price lists.
///
/// The default is the bundled lists and no plans. A call that neither covers is unpriced.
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
    plans: Plans,
    /// Clones share it until their plans or their choice of lists differ.
    cards: Arc<Cards>,
}

/// A cost, and what a plan would have to supply to make it exact.
pub(crate) struct Quote {
    pub(crate) cost: Cost,
    pub(crate) lack: Option<Lack>,
}

impl Prices {
    /// Reads plans from a TOML file of at most 1 MiB. Its keys are described at [`Plan`].
    ///
    /// A first line such as `catalog = "data.json"` names a newer catalog, relative to the file.
    ///
    /// # Errors
    ///
    /// If the file or its catalog cannot be read, or holds an unknown key or a wrong plan.
    #[cfg(feature = "toml")]
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PricesError> {
        file::load(path.as_ref())
    }

    /// Adds a plan. Their order does not matter: the most specific one wins.
    ///
    /// # Errors
    ///
    /// If the plan is incomplete, names an unknown provider, or clashes with an earlier one.
    pub fn with_plan(mut self, plan: Plan) -> Result<Self, PricesError> {
        let lists = self.lists();
        self.plans.add(plan, &lists).map_err(|fault| PricesError::new(fault.cause))?;
        Ok(Self { cards: Cards::of(lists), ..self })
    }

    /// Replaces the bundled catalog with a `genai-prices` data file of at most 64 MiB.
    ///
    /// Call this before adding plans for a provider that only the file knows.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is not such data.
    #[cfg(feature = "catalog")]
    pub fn with_catalog_file(self, path: impl AsRef<Path>) -> Result<Self, PricesError> {
        self.with_pinned_catalog(path.as_ref())
    }

    #[cfg(feature = "toml")]
    fn with_pinned_catalog(self, path: &Path) -> Result<Self, PricesError> {
        let mut lists = self.lists();
        lists.use_catalog_file(path)?;
        Ok(Self { cards: Cards::of(lists), ..self })
    }

    /// Uses the lists that `tracing-llm prices update` saved, where their data is no older than the
    /// bundled one and no catalog file was named. The [builder](crate::Builder) does this itself, unless it
    /// is told to ignore the environment.
    #[must_use]
    pub fn with_downloaded_lists(self) -> Self {
        let mut lists = self.lists();
        lists.use_downloads();
        Self { cards: Cards::of(lists), ..self }
    }

    pub(crate) fn uses_downloads(&self) -> bool {
        self.cards.lists().uses_downloads()
    }

    /// Takes up lists that have been saved since, once they have been read. Returns warnings as
    /// [`warm_up`](Self::warm_up) does.
    pub(crate) fn renew_downloads(&self) -> Vec<String> {
        let Some(lists) = self.cards.lists().renewed() else { return Vec::new() };
        let warnings = lists.warm_up();
        self.cards.replace_lists(lists);
        warnings
    }

    fn lists(&self) -> Lists {
        Lists::clone(&self.cards.lists())
    }

    /// How fresh the catalog is: the last day on which its data says that a price was checked.
    /// `None` without the `catalog` feature.
    pub fn catalog_date(&self) -> Option<jiff::civil::Date> {
        self.cards.lists().catalog_date()
    }

    /// Reads the lists now, so that the first call does not have to. Returns a warning for each
    /// downloaded list that cannot be used, for which the bundled one stands in.
    pub fn warm_up(&self) -> Vec<String> {
        self.cards.lists().warm_up()
    }

    /// Who served a call: the user's setting for its host, else whoever is known to run the host.
    pub(crate) fn provider_at(&self, host: &str, port: Option<u16>, path: &str) -> Option<Name> {
        let known = || provider_of(host, port, path).map(Name::from_static);
        self.plans.provider_for(host, port).cloned().or_else(known)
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
        self.plans.include_usage(host, port)
    }

    /// The cost of a call. Any that the record has already is one that was stated.
    pub(crate) fn quote(&self, record: &Record) -> Quote {
        let (query, plan) = self.query(record);
        let mut cost = record.cost();
        match (cost.source, plan) {
            _ if !record.may_have_been_billed() => {}
            (Some(CostSource::Provider), _) | (Some(CostSource::Span), None) => {
                let is_cut_short =
                    record.state == State::Unreported && record.outcome != Outcome::Ok;
                let is_running = record.state == State::Partial || is_cut_short;
                if is_running && record.source != Source::Replay {
                    cost.gaps.insert(CostGap::Usage);
                }
            }
            (_, Some((_, terms))) if terms.is_free => {
                cost = Cost::exact(Usd::ZERO, CostSource::Plan)
            }
            _ if record.is_batch() => cost = Cost::unknown(CostGap::Batch),
            _ => {
                let source = if plan.is_some() { CostSource::Plan } else { CostSource::Catalog };
                let mut quote = bill::bill(record, &self.card(query, plan), source);
                refusal::apply(record, &mut quote);
                return quote;
            }
        }
        Quote { cost, lack: None }
    }

    /// Also says whether a plan makes the call free.
    fn card_for(&self, record: &Record) -> (Arc<Card>, bool) {
        let (query, plan) = self.query(record);
        (self.card(query, plan), plan.is_some_and(|(_, terms)| terms.is_free))
    }

    fn card_unless_free(&self, record: &Record) -> Option<Arc<Card>> {
        let (card, is_free) = self.card_for(record);
        (!is_free).then_some(card)
    }

    /// The call as the lists are asked about it, and the plan that covers it, with its number.
    fn query<'a>(&'a self, record: &'a Record) -> (Query<'a>, Option<(usize, &'a Terms)>) {
        let host = record.server_address.as_deref();
        let named = host.and_then(|host| self.plans.provider_for(host, record.server_port));
        let provider = named.or(record.provider.as_ref()).map(Name::as_str);
        let plan = self.plans.terms(record, provider);
        let query = Query {
            record,
            provider,
            is_named_by_user: named.is_some(),
            plan_has_tier: plan.is_some_and(|(_, terms)| terms.has_tier),
            plan_has_speed: plan.is_some_and(|(_, terms)| terms.has_speed),
        };
        (query, plan)
    }

    fn card(&self, query: Query<'_>, plan: Option<(usize, &Terms)>) -> Arc<Card> {
        let (number, terms) = plan.unzip();
        self.cards.get(query.record, number, |lists| resolve::resolve(query, terms, lists))
    }
}
