//! Anthropic's costs and usage: both generations of its API, which count cents, and the Console's CSV,
//! which counts dollars.

use anyhow::Result;

use super::{DAY, Fields, Layout, Line, Series};
use crate::reconcile::{
    item::{Item, Tokens},
    money::{Money, Unit},
};

/// Our name for the default workspace. The older API gives `null` for it, and never its real id.
pub const DEFAULT_WORKSPACE: &str = "default";

const fn layout(
    required_columns: &'static [&'static str],
    read: fn(&Fields) -> Result<(Series, Line)>,
) -> Layout {
    Layout { provider: "anthropic", required_columns, is_sparse: true, read }
}

pub static LAYOUTS: [Layout; 6] = [
    layout(&["usage_date_utc", "cost_usd"], cost_in_csv),
    layout(&["usage_date_utc", "usage_input_tokens_no_cache"], usage_in_csv),
    layout(&["starting_at", "cost_amount"], |row| cost(row, "cost_")),
    layout(&["starting_at", "amount"], |row| cost(row, "")),
    layout(&["starting_at", "uncached_input_tokens"], |row| usage(row, "")),
    layout(&["starting_at", "usage_uncached_input_tokens"], |row| usage(row, "usage_")),
];

fn line(row: &Fields) -> Result<Line> {
    let project = row.first(&["workspace_id", "group_workspace_id"]).map(str::to_owned);
    let line = Line { project, ..Line::during(row.time("starting_at")?, row.time("ending_at")?) };
    Ok(line.of_model(row.first(&["model", "group_model"])))
}

/// The CSV has a workspace's name and not its id. The name may be a person's, so the line gets no project.
fn line_in_csv(row: &Fields, model: &str) -> Result<Line> {
    let start = row.time("usage_date_utc")?;
    let is_hourly = row.text("usage_date_utc").is_some_and(|time| time.contains(':'));
    let length = if is_hourly { DAY / 24 } else { DAY };
    Ok(Line::during(start, start + length).of_model(row.text(model)))
}

fn cost(row: &Fields, prefix: &str) -> Result<(Series, Line)> {
    row.require_dollars(&format!("{prefix}currency"))?;
    let amount = |name| row.money(&format!("{prefix}{name}"), Unit::Cents);
    let line = Line { usd: amount("amount")?, list_usd: amount("list_amount")?, ..line(row)? };
    Ok((Series::Cost, by_cost_type(line, row)))
}

fn cost_in_csv(row: &Fields) -> Result<(Series, Line)> {
    let usd = row.money("cost_usd", Unit::Dollars)?;
    let list_usd = row.money("list_price_usd", Unit::Dollars)?;
    let line = Line { usd, list_usd, slack: Money::CENT, ..line_in_csv(row, "model")? };
    Ok((Series::Cost, by_cost_type(line, row)))
}

fn by_cost_type(line: Line, row: &Fields) -> Line {
    match row.first(&["cost_type", "group_cost_type"]) {
        None | Some("token" | "tokens") => line,
        Some("web_search" | "code_execution") => Line { item: Item::Fees, model: None, ..line },
        Some(other) => line.unreadable(other),
    }
}

fn usage(row: &Fields, prefix: &str) -> Result<(Series, Line)> {
    let columns = [
        "uncached_input_tokens",
        "cache_read_input_tokens",
        "cache_creation_ephemeral_5m_input_tokens",
        "cache_creation_ephemeral_1h_input_tokens",
        "output_tokens",
    ];
    let tokens = tokens(row, columns.map(|column| format!("{prefix}{column}")))?;
    Ok((
        Series::Usage(None),
        Line { tokens, requests: row.count(&format!("{prefix}requests"))?, ..line(row)? },
    ))
}

fn usage_in_csv(row: &Fields) -> Result<(Series, Line)> {
    let columns = [
        "input_tokens_no_cache",
        "input_tokens_cache_read",
        "input_tokens_cache_write_5m",
        "input_tokens_cache_write_1h",
        "output_tokens",
    ];
    let tokens = tokens(row, columns.map(|column| format!("usage_{column}")))?;
    Ok((Series::Usage(None), Line { tokens, ..line_in_csv(row, "model_version")? }))
}

/// Anthropic's count of input leaves out the cached tokens, and ours includes them.
fn tokens(row: &Fields, columns: [String; 5]) -> Result<Option<Tokens>> {
    let [uncached, read, written_5m, written_1h, output] =
        columns.map(|column| row.count(&column).map(Option::unwrap_or_default));
    let read = read?;
    let written = written_5m? + written_1h?;
    Ok(Some(Tokens {
        input: uncached? + read + written,
        cache_read: Some(read),
        cache_write: Some(written),
        output: output?,
    }))
}
