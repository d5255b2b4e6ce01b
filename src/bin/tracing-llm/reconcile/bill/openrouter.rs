//! OpenRouter's activity: by call or by day, as CSV or from its API.

use anyhow::{Context, Result};

use super::{DAY, Fields, Layout, Line, Series};
use crate::reconcile::{
    item::{Tokens, add_known},
    money::{Money, Unit},
};

const fn layout(
    required_columns: &'static [&'static str],
    is_sparse: bool,
    read: fn(&Fields) -> Result<(Series, Line)>,
) -> Layout {
    Layout { provider: "openrouter", required_columns, is_sparse, read }
}

pub static LAYOUTS: [Layout; 3] = [
    layout(&["generation_id", "created_at", "cost_total"], true, call_in_csv),
    // One call that was looked up says nothing of the rest of its day.
    layout(&["id", "created_at", "total_cost"], false, call),
    layout(&["date", "usage", "requests"], true, day),
];

fn call_in_csv(row: &Fields) -> Result<(Series, Line)> {
    let line = Line {
        usd: cost(row, "cost_total", "byok_usage_inference")?,
        // The export cuts each cost to six decimals.
        slack: Money::MILLIONTH,
        tokens: tokens(row, ["tokens_prompt", "tokens_cached", "tokens_completion"])?,
        ..one_call(row, "generation_id")?
    };
    Ok((Series::Calls, line))
}

fn call(row: &Fields) -> Result<(Series, Line)> {
    let usd = if row.text("is_byok") == Some("true") {
        cost(row, "total_cost", "upstream_inference_cost")?
    } else {
        row.money("total_cost", Unit::Dollars)?
    };
    let line = Line {
        usd,
        tokens: tokens(
            row,
            ["native_tokens_prompt", "native_tokens_cached", "native_tokens_completion"],
        )?,
        ..one_call(row, "id")?
    };
    Ok((Series::Calls, line))
}

fn one_call(row: &Fields, id: &str) -> Result<Line> {
    let time = row.time("created_at")?;
    let id = row.text(id).with_context(|| format!("`{id}` is empty"))?;
    let line = Line::during(time, time).of_model(row.first(&["model", "model_permaslug"]));
    Ok(Line { response_id: Some(id.to_owned()), requests: Some(1), ..line })
}

fn day(row: &Fields) -> Result<(Series, Line)> {
    let start = row.time("date")?;
    let requests = row.count("requests")?;
    let byok_column = if row.has("byok_usage") { "byok_usage" } else { "byok_usage_inference" };
    let line = Line {
        usd: cost(row, "usage", byok_column)?,
        slack: Money::MILLIONTH.times(requests.unwrap_or(1) as f64),
        tokens: tokens(row, ["prompt_tokens", "cached_tokens", "completion_tokens"])?,
        requests,
        ..Line::during(start, start + DAY).of_model(row.first(&[
            "model",
            "slug",
            "model_permaslug",
        ]))
    };
    Ok((Series::Cost, line))
}

/// OpenRouter's charge, plus what the provider charged to the user's own key (BYOK). Our records
/// include both.
fn cost(row: &Fields, router_column: &str, byok_column: &str) -> Result<Option<Money>> {
    let mut cost = row.money(router_column, Unit::Dollars)?;
    add_known(&mut cost, row.money(byok_column, Unit::Dollars)?);
    Ok(cost)
}

fn tokens(row: &Fields, [input, cached, output]: [&str; 3]) -> Result<Option<Tokens>> {
    let cache_read = row.count(cached)?;
    let output = row.count(output)?.unwrap_or(0);
    Ok(row.count(input)?.map(|input| Tokens { input, cache_read, cache_write: None, output }))
}
