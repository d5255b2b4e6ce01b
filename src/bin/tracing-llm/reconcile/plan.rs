//! Finds a steady factor between the bill's money and ours, and writes the plan that has it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tracing_llm::Prices;

use super::{
    bill::start_of,
    money::Money,
    row::{Cause, Row},
};

#[derive(Serialize)]
pub struct Suggestion {
    pub provider: &'static str,
    /// `None` if the factor holds for all of the provider's models.
    pub model: Option<String>,
    /// The bill's money over ours.
    pub factor: f64,
    /// The plan, as TOML. `None` if our costs were not at list prices, since a new plan would apply the
    /// factor to those, or if there are no listed rates to raise.
    pub plan: Option<String>,
}

/// Suggests a plan for each provider or model whose bill is a steady multiple of our cost.
///
/// It also corrects the cause of those rows to [`Cause::Price`]. On a bill without tokens, one row cannot
/// tell another price from other traffic, but a factor that several rows share can.
pub fn suggest(rows: &mut [Row]) -> Vec<Suggestion> {
    let mut suggestions = Vec::new();
    for provider in BTreeSet::from_iter(rows.iter().map(|row| row.provider)) {
        let mut rows: Vec<_> =
            rows.iter_mut().filter(|row| row.provider == provider && is_evidence(row)).collect();
        let has_row_without_model = rows.iter().any(|row| row.model.is_none());
        let common_factor = apply_common_factor(&mut rows);
        // One plan can give a discount on all models. Higher prices need a plan for each model.
        if let Some(factor) = common_factor
            && (factor < 1.0 || has_row_without_model)
        {
            suggestions.push(Suggestion::new(provider, None, factor, &rows));
            continue;
        }
        let mut by_model = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            by_model.entry(row.model.clone()).or_default().push(row);
        }
        for (model, mut rows) in by_model {
            if model.is_none() {
                continue;
            }
            if let Some(factor) = common_factor.or_else(|| apply_common_factor(&mut rows)) {
                suggestions.push(Suggestion::new(provider, model, factor, &rows));
            }
        }
    }
    suggestions
}

/// Whether our cost is exact, and nothing shows that the two sides are about different calls.
fn is_evidence(row: &Row) -> bool {
    let is_exact = row.ledger_usd > Some(Money::ZERO) && row.ledger_usd == row.ledger_max_usd;
    let has_same_calls =
        row.has_same_tokens || (row.bill_tokens.is_none() && row.bill_usd > Some(Money::ZERO));
    is_exact
        && has_same_calls
        && row.bill_usd.is_some()
        && row.line.is_none()
        && !matches!(row.cause, Cause::Unfinished | Cause::FreeAllowance)
}

/// Finds the factor that all `rows` have, if there is one and it is not 1, and makes it the cause of each
/// row that differs.
fn apply_common_factor(rows: &mut [&mut Row]) -> Option<f64> {
    // Any single row has some factor. That shows a price only if its tokens are known to be ours.
    let has_enough_evidence = rows.len() > 1 || rows.iter().all(|row| row.has_same_tokens);
    if !has_enough_evidence || rows.iter().all(|row| row.cause == Cause::Match) {
        return None;
    }
    let factor = roundest_factor(rows).filter(|factor| *factor > 0.0 && *factor != 1.0)?;
    for row in rows.iter_mut().filter(|row| row.cause != Cause::Match) {
        row.cause = Cause::Price;
        row.detail = Some(format!("the bill has {factor} times our cost"));
    }
    Some(factor)
}

/// The factor with the fewest decimals that fits every row, since discounts are usually round numbers.
fn roundest_factor(rows: &[&mut Row]) -> Option<f64> {
    let bill: f64 = rows.iter().map(|row| row.bill_usd.unwrap_or_default().dollars()).sum();
    let ledger: f64 = rows.iter().map(|row| row.ledger_usd.unwrap_or_default().dollars()).sum();
    for decimals in 2..=6 {
        let scale = 10_f64.powi(decimals);
        let factor = (bill / ledger * scale).round() / scale;
        if rows.iter().all(|row| fits(row, factor)) {
            return Some(factor);
        }
    }
    None
}

/// Whether the row's bill is `factor` times our cost, but for rounding.
fn fits(row: &Row, factor: f64) -> bool {
    let bill = row.bill_usd.unwrap_or_default();
    let ledger = row.ledger_usd.unwrap_or_default();
    (bill - ledger.times(factor)).abs() <= row.slack + bill.abs().times(1e-6)
}

impl Suggestion {
    fn new(provider: &'static str, model: Option<String>, factor: f64, rows: &[&mut Row]) -> Self {
        // A JSON string is a TOML string too.
        let of_model = model
            .as_ref()
            .map(|model| format!("model = {}\n", serde_json::json!(model)))
            .unwrap_or_default();
        let heading = format!("[[plan]]\nprovider = \"{provider}\"\n{of_model}");
        let plan = if rows.iter().any(|row| row.spent.has_custom_price) {
            None
        } else if factor < 1.0 {
            Some(format!("{heading}discount = \"{}%\"\n", rounded(100.0 * (1.0 - factor))))
        } else if let Some(model) = &model
            && let Some(latest) = rows.last()
        {
            raised_rates(&heading, model, latest, factor)
        } else {
            None
        };
        Self { provider, model, factor, plan }
    }
}

/// A plan can give a discount but no surcharge, so higher prices are written out rate by rate. Where the
/// rates rise with the length of the input, each step gets a plan of its own.
fn raised_rates(heading: &str, model: &str, row: &Row, factor: f64) -> Option<String> {
    let listing = Prices::default()
        .with_downloaded_lists()
        .listings(model, Some(row.provider), start_of(row.day))
        .pop()?;
    let mut steps = BTreeMap::<u64, BTreeMap<_, _>>::new();
    for rate in listing.rates {
        let factor = if rate.unit.is_tokens() { factor } else { 1.0 };
        steps
            .entry(rate.above_input_tokens)
            .or_default()
            .insert(rate.unit, rounded(rate.usd * factor));
    }
    let mut plans = Vec::new();
    let mut rates = BTreeMap::new();
    for (above, changed) in steps {
        rates.extend(changed);
        let step =
            if above > 0 { format!("above_input_tokens = {above}\n") } else { String::new() };
        let lines: String = rates.iter().map(|(unit, rate)| format!("{unit} = {rate}\n")).collect();
        plans.push(format!("{heading}{step}{lines}"));
    }
    Some(plans.join("\n"))
}

/// Rounds to nine decimals, so that 0.30000000000000004 is printed as 0.3.
fn rounded(number: f64) -> f64 {
    (number * 1e9).round() / 1e9
}
