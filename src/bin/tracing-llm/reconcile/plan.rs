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
    /// `None` if the factor holds for all of the provider's.
    pub model: Option<String>,
    /// The bill's money over ours.
    pub factor: f64,
    /// TOML. `None` where our costs were stated or came from a plan, whose own rates need the factor.
    pub plan: Option<String>,
}

/// Without tokens, only a factor that several rows share tells another price from other traffic. So
/// this also corrects the cause of such rows.
pub fn suggest(rows: &mut [Row]) -> Vec<Suggestion> {
    let mut suggestions = Vec::new();
    for provider in BTreeSet::from_iter(rows.iter().map(|row| row.provider)) {
        let mut rows: Vec<_> =
            rows.iter_mut().filter(|row| row.provider == provider && is_evidence(row)).collect();
        let models = BTreeSet::from_iter(rows.iter().map(|row| row.model.clone()));
        let for_all = apply_common_factor(&mut rows);
        if let Some(factor) = for_all.filter(|factor| *factor < 1.0 || models.contains(&None)) {
            suggestions.push(Suggestion::new(provider, None, factor, &rows));
            continue;
        }
        let mut by_model = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            by_model.entry(row.model.clone()).or_default().push(row);
        }
        for (model, mut rows) in by_model.into_iter().filter(|(model, _)| model.is_some()) {
            suggestions.extend(
                for_all
                    .or_else(|| apply_common_factor(&mut rows))
                    .map(|factor| Suggestion::new(provider, model, factor, &rows)),
            );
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

/// The factor that all `rows` have, if there is one and it is not 1. It becomes the cause of each
/// row that differs.
fn apply_common_factor(rows: &mut [&mut Row]) -> Option<f64> {
    let sides = |row: &Row| (row.bill_usd.unwrap_or_default(), row.ledger_usd.unwrap_or_default());
    let bill: f64 = rows.iter().map(|row| row.bill_usd.unwrap_or_default().dollars()).sum();
    let ledger: f64 = rows.iter().map(|row| row.ledger_usd.unwrap_or_default().dollars()).sum();
    let fits = |factor: &f64| {
        rows.iter().all(|row| {
            let (bill, ledger) = sides(row);
            (bill - ledger.times(*factor)).abs() <= row.slack + bill.abs().times(1e-6)
        })
    };
    // People are given round discounts, so the roundest factor that fits is taken.
    let mut roundings = (2..=6)
        .map(|decimals| (bill / ledger * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals));
    let is_telling = rows.len() > 1 || rows.iter().all(|row| row.has_same_tokens);
    let differs = rows.iter().any(|row| row.cause != Cause::Match);
    let factor = roundings
        .find(fits)
        .filter(|factor| is_telling && differs && *factor > 0.0 && *factor != 1.0)?;
    for row in rows.iter_mut().filter(|row| row.cause != Cause::Match) {
        row.cause = Cause::Price;
        row.detail = Some(format!("the bill has {factor} times our cost"));
    }
    Some(factor)
}

impl Suggestion {
    fn new(provider: &'static str, model: Option<String>, factor: f64, rows: &[&mut Row]) -> Self {
        // A JSON string is a TOML string too.
        let of_model = model
            .as_ref()
            .map(|model| format!("model = {}\n", serde_json::json!(model)))
            .unwrap_or_default();
        let heading = format!("[[plan]]\nprovider = \"{provider}\"\n{of_model}");
        let plan = match (&model, rows.last()) {
            _ if rows.iter().any(|row| row.spent.is_planned) => None,
            _ if factor < 1.0 => {
                Some(format!("{heading}discount = \"{}%\"\n", rounded(100.0 * (1.0 - factor))))
            }
            (Some(model), Some(latest)) => raised_rates(&heading, model, latest, factor),
            _ => None,
        };
        Self { provider, model, factor, plan }
    }
}

/// A plan has no surcharge, so it lists each rate anew: one plan for each step of the input's length.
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

/// Takes off what floating point has added.
fn rounded(number: f64) -> f64 {
    (number * 1e9).round() / 1e9
}
