//! Prices the stored counts anew, for `--reprice` and `--as-model`.

use anyhow::Result;
use jiff::Timestamp;
use tracing_llm::Prices;

use crate::{
    exit::BadUsage,
    query::{LedgerArgs, Ledgers, Pricing},
};

/// A model that several sell is taken at its maker's price.
const MAKERS: [&str; 7] =
    ["anthropic", "openai", "gcp.gemini", "x_ai", "deepseek", "mistral", "cohere"];

pub(super) fn load(args: LedgerArgs, reprice: bool, as_model: Option<&str>) -> Result<Ledgers> {
    if !reprice && as_model.is_none() {
        return args.load();
    }
    let mut ledgers = args.with_plans_in_use().load()?;
    ledgers.pricing = match as_model {
        Some(named) => as_model_named(named.trim(), &ledgers.prices)?,
        None => Pricing::Anew,
    };
    Ok(ledgers)
}

fn as_model_named(named: &str, prices: &Prices) -> Result<Pricing, BadUsage> {
    let now = Timestamp::now();
    let at = |provider: &str, model: &str| Pricing::AsModel {
        provider: provider.to_owned(),
        model: model.to_owned(),
    };
    if let Some((provider, model)) = named.split_once('/')
        && let Some(listing) = prices.listings(model, Some(provider), now).first()
    {
        return Ok(at(&listing.provider, model));
    }
    let listings = prices.listings(named, None, now);
    let sellers: Vec<_> = listings.iter().map(|listing| listing.provider.as_str()).collect();
    match (MAKERS.into_iter().find(|maker| sellers.contains(maker)), &sellers[..]) {
        (Some(seller), _) | (None, &[seller]) => Ok(at(seller, named)),
        (None, []) => Err(BadUsage(format!("--as-model: no list or plan has rates for {named}"))),
        (None, [first, ..]) => Err(BadUsage(format!(
            "--as-model: {named} is sold by {}. Name one, as in {first}/{named}",
            sellers.join(", ")
        ))),
    }
}
