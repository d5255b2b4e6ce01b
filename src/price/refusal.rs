//! Claude's refusals before any output, most of which are free although their usage has counts.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde::Deserialize;

use super::Quote;
use crate::model::{Cost, CostGap, CostParts, CostSource, Record, Usd};

/// The tests price each kind of refusal, so the file cannot fail to parse.
static RULE: LazyLock<Categories> =
    LazyLock::new(|| serde_json::from_str(include_str!("data/refusals.json")).unwrap_or_default());

#[derive(Default, Deserialize)]
struct Categories {
    billed: Vec<String>,
    free: Vec<String>,
    billed_since: Timestamp,
}

/// Takes the cost off a refusal that is free, and makes a range of one that may be.
pub(super) fn apply(record: &Record, quote: &mut Quote) {
    let Some(category) = record.refusal.as_deref() else { return };
    if !record.model().is_some_and(|model| model.contains("claude")) {
        return;
    }
    let is_in = |categories: &[String]| categories.iter().any(|listed| listed == category);
    let is_free = record.time < RULE.billed_since || is_in(&RULE.free);
    if is_in(&RULE.billed) && !is_free {
        return;
    }

    let mut cost = Cost::default();
    if is_free {
        quote.lack = None;
    } else {
        // A category in neither list costs nothing, or as much as its counts come to.
        cost.most = quote.cost.upper_bound();
        cost.gaps = quote.cost.gaps;
        cost.gaps.insert(CostGap::Unverified);
    }
    if is_free || cost.most.is_some() {
        cost.least = Some(Usd::ZERO);
        cost.source = quote.cost.source.or(Some(CostSource::Catalog));
        cost.parts = Some(CostParts::default());
    }
    quote.cost = cost;
}
