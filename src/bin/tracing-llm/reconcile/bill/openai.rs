//! OpenAI's costs and usage. The dashboard's CSV has the API's fields as its columns.

use anyhow::Result;

use super::{Fields, Layout, Line, Series};
use crate::reconcile::{
    item::{Item, Tokens},
    money::Unit,
};

const fn layout(
    required_columns: &'static [&'static str],
    read: fn(&Fields) -> Result<(Series, Line)>,
) -> Layout {
    Layout { provider: "openai", required_columns, is_sparse: false, read }
}

pub static LAYOUTS: [Layout; 4] = [
    layout(&["start_time", "end_time", "amount_value"], cost),
    // Where `amount` is `null`, flattening gives no `amount_value`.
    layout(&["start_time", "end_time", "amount"], cost),
    layout(&["start_time", "end_time", "num_model_requests"], usage),
    layout(&["start_time", "end_time", "object"], usage),
];

/// How the lines for hosted tools are named.
const FEES: [&str; 5] = ["tool call", "web search", "file search", "code interpreter", "container"];

fn line(row: &Fields) -> Result<Line> {
    let project = row.text("project_id").map(str::to_owned);
    Ok(Line { project, ..Line::during(row.time("start_time")?, row.time("end_time")?) })
}

fn cost(row: &Fields) -> Result<(Series, Line)> {
    row.require_dollars("amount_currency")?;
    let list_amount =
        if row.has("list_amount_value") { "list_amount_value" } else { "list_amount" };
    let usd = row.money("amount_value", Unit::Dollars)?;
    let list_usd = row.money(list_amount, Unit::Dollars)?;
    let line = Line { usd, list_usd, ..line(row)? };
    let Some(name) = row.text("line_item") else {
        return Ok((Series::Cost, line.of_model(row.text("model"))));
    };

    // A name at its longest is `priority | gpt-realtime audio, cached input, long context`
    let lower = name.to_lowercase();
    let (product, kind) = lower.split_once(',').unwrap_or((&lower, ""));
    let product = product.rsplit('|').next().unwrap_or(product).trim();
    let product = [" audio", " image", " text"]
        .iter()
        .find_map(|modality| product.strip_suffix(modality))
        .unwrap_or(product);
    let kind = row.text("token_type").unwrap_or(kind);
    let is_model = !product.contains(char::is_whitespace)
        && (!kind.is_empty()
            || product.contains(|c: char| c == '-' || c.is_ascii_digit())
            || matches!(product, "whisper" | "tts"));
    let model = row.text("model").or(is_model.then_some(product));
    let words = lower.replace('_', " ");
    let line = if FEES.iter().any(|fee| words.contains(fee)) {
        Line { item: Item::Fees, ..line }
    } else if let Some(model) = model {
        let kind = if model.contains("embedding") { "input" } else { kind };
        Line { tokens: quantity(row, kind)?, ..line.of_model(Some(model)) }
    } else {
        line.unreadable(name)
    };
    Ok((Series::Cost, line))
}

/// The tokens that a line of costs is for, if it says.
fn quantity(row: &Fields, kind: &str) -> Result<Option<Tokens>> {
    let has = |word| kind.contains(word);
    if !(has("input") || has("output") || has("cache")) {
        return Ok(None);
    }
    let zeros = match row.text("quantity_unit") {
        None | Some("tokens") => 0,
        Some("1000_tokens") => 3,
        Some(_) => return Ok(None),
    };
    let Some(count) = row.count_in("quantity", zeros)? else { return Ok(None) };
    let zero = Tokens { cache_read: Some(0), cache_write: Some(0), ..Tokens::default() };
    let tokens = if has("output") {
        Tokens { output: count, ..zero }
    } else if has("write") {
        Tokens { input: count, cache_write: Some(count), ..zero }
    } else if has("cache") && !has("uncached") {
        Tokens { input: count, cache_read: Some(count), ..zero }
    } else {
        Tokens { input: count, ..zero }
    };
    Ok(Some(tokens))
}

fn usage(row: &Fields) -> Result<(Series, Line)> {
    // The API names the kind of endpoint. In CSV, only the columns show it.
    let object = row.text("object").and_then(|object| object.strip_prefix("organization.usage."));
    let kind = if let Some(object) = object {
        object.trim_end_matches(".result")
    } else if row.has("output_tokens") {
        "completions"
    } else if row.has("input_tokens") {
        "embeddings"
    } else {
        "other"
    };
    let series = Series::Usage(Some(kind.to_owned()));
    // The other kinds are billed by something that has no tokens to compare.
    if !matches!(kind, "completions" | "embeddings") {
        return Ok((series, line(row)?));
    }
    let cache_read = row.count("input_cached_tokens")?;
    let cache_write = row.count("input_cache_write_tokens")?;
    let output = row.count("output_tokens")?.unwrap_or(0);
    let tokens =
        row.count("input_tokens")?.map(|input| Tokens { input, cache_read, cache_write, output });
    Ok((
        series,
        Line {
            tokens,
            requests: row.count("num_model_requests")?,
            ..line(row)?.of_model(row.text("model"))
        },
    ))
}
