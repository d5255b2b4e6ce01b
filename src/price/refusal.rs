//! Claude's refusals before any output, most of which are free although their usage has counts.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde::Deserialize;

use super::Quote;
use crate::model::{CostGap, CostParts, CostSource, Record, Usd};

/// The tests price each kind of refusal, so the file cannot fail to parse.
static RULE: LazyLock<Categories> =
    LazyLock::new(|| serde_json::from_str(include_str!("data/refusals.json")).unwrap_or_default());

#[derive(Default, Deserialize)]
struct Categories {
    billed: Vec<String>,
    free: Vec<String>,
    billed_since: Timestamp,
}

pub(super) fn apply(record: &Record, quote: &mut Quote) {
    let is_claude = record.model().is_some_and(|model| model.contains("claude"));
    let Some(category) = record.refusal.as_deref().filter(|_| is_claude) else { return };
    let (rule, cost) = (&*RULE, &mut quote.cost);
    let is_in = |categories: &[String]| categories.iter().any(|listed| listed == category);
    let is_free = record.time < rule.billed_since || is_in(&rule.free);
    if is_in(&rule.billed) && !is_free {
        return;
    }
    if is_free {
        (cost.gaps, cost.most, quote.lack) = Default::default();
    } else {
        cost.most = cost.upper_bound();
        cost.gaps.insert(CostGap::Unverified);
    }
    let is_priced = is_free || cost.most.is_some();
    cost.least = is_priced.then_some(Usd::ZERO);
    cost.source = cost.source.or(Some(CostSource::Catalog)).filter(|_| is_priced);
    (cost.parts, cost.uncached) = (is_priced.then(CostParts::default), None);
}
