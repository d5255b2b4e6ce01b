//! Reads a file of budgets, keeping the line of every key for its errors.

use std::{collections::BTreeMap, path::Path};

use jiff::{SignedDuration, tz::TimeZone};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::Budgets;
use crate::{
    account::{Condition, Dimension, Limit, Period, Rule, Thresholds},
    model::{Error, Name, Usd},
    price::read_text,
};

const MAX_MIB: u64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    time_zone: Option<Spanned<String>>,
    wait: Option<Spanned<String>>,
    holds: Option<Spanned<String>>,
    #[serde(default)]
    budget: Vec<Spanned<Table>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    usd: Option<Spanned<f64>>,
    tokens: Option<u64>,
    each: Option<Spanned<String>>,
    period: Option<Spanned<String>>,
    offline: Option<Spanned<String>>,
    r#where: Option<Spanned<toml::Table>>,
    warn_at: Option<Spanned<Value>>,
    enforce: Option<bool>,
}

/// A cause, and the byte offset that it points at.
type Located = (usize, String);

impl Budgets {
    /// Reads a file of at most 1 MiB.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is empty, or holds an unknown key or a wrong budget. The message has the line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = read_text(path, MAX_MIB)
            .map_err(|error| Error::in_budgets(path.display().to_string()).because(error))?;
        // A failed mount or template leaves one, and nobody means it.
        if text.trim().is_empty() {
            let cause = "it is empty, and would cap nothing. Give it a `[[budget]]`";
            return Err(Error::in_budgets(format!("{}: {cause}", path.display())));
        }
        parse(&text).map_err(|(offset, cause)| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            Error::in_budgets(format!("{}, line {line}: {cause}", path.display()))
        })
    }
}

fn parse(text: &str) -> Result<Budgets, Located> {
    let file: File = toml::from_str(text)
        .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
    let zone = |name: &str| TimeZone::get(name).ok();
    let wait = |text: &str| text.parse::<SignedDuration>().ok()?.try_into().ok();
    let is_presumed = |text: &str| match text.to_ascii_lowercase().as_str() {
        "presumed" => Some(true),
        "ceiling" => Some(false),
        _ => None,
    };
    Ok(Budgets {
        holds_presumed: read(
            &file.holds,
            is_presumed,
            "`holds` must be \"ceiling\" or \"presumed\"",
        )?,
        zone: read(&file.time_zone, zone, "`time_zone` must be a name such as \"Europe/Berlin\"")?,
        wait: read(&file.wait, wait, "`wait` must be a time such as \"30s\"")?,
        rules: file.budget.iter().map(rule).collect::<Result<_, _>>()?,
    })
}

fn read<T>(
    text: &Option<Spanned<String>>,
    parse: impl Fn(&str) -> Option<T>,
    cause: &str,
) -> Result<Option<T>, Located> {
    let parse = |text: &Spanned<String>| {
        parse(text.get_ref().trim()).ok_or_else(|| (text.span().start, cause.to_owned()))
    };
    text.as_ref().map(parse).transpose()
}

const DIMENSIONS: &str = "`usage_id`, `conversation` or a tag such as `tag.tenant`";

fn dimension(text: &str) -> Option<Dimension> {
    text.parse().ok().filter(Rule::can_use)
}

fn rule(table: &Spanned<Table>) -> Result<(Rule, BTreeMap<Dimension, Name>), Located> {
    let Table { usd, tokens, each, period, offline, r#where, warn_at, enforce } = table.get_ref();
    let limit = match (usd, tokens) {
        (Some(usd), None) => Limit::Cost(
            Usd::from_dollars(*usd.get_ref())
                .ok_or((usd.span().start, "`usd` must be an amount of 0 or more".to_owned()))?,
        ),
        (None, Some(tokens)) => Limit::Tokens(*tokens),
        _ => {
            return Err((table.span().start, "a budget needs either `usd` or `tokens`".to_owned()));
        }
    };
    let named = |text: &str| match text.to_ascii_lowercase().as_str() {
        "day" => Some(Period::Day),
        "week" => Some(Period::Week),
        "month" => Some(Period::Month),
        _ => None,
    };
    let period = read(
        period,
        named,
        "`period` must be \"day\", \"week\" or \"month\"; leave it out for all time",
    )?;
    let each = read(each, dimension, &format!("`each` must be {DIMENSIONS}"))?;
    let refuses = |text: &str| match text.to_ascii_lowercase().as_str() {
        "refuse" => Some(true),
        "continue" => Some(false),
        _ => None,
    };
    let refuses_offline =
        read(offline, refuses, "`offline` must be \"refuse\" or \"continue\"")? == Some(true);
    let mut facts = BTreeMap::new();
    if let Some(table) = r#where {
        collect("", table.get_ref(), &mut facts).map_err(|cause| (table.span().start, cause))?;
    }
    let conditions = facts.iter().filter_map(|(by, value)| Condition::new(by, value)).collect();
    let is_enforced = enforce.unwrap_or(true);
    let mut thresholds = warn_at.as_ref().map(thresholds).transpose()?.unwrap_or_default();
    if !is_enforced {
        thresholds = thresholds.with(100);
    }
    let period = period.unwrap_or_default();
    Ok((Rule { limit, period, conditions, each, refuses_offline, is_enforced, thresholds }, facts))
}

fn thresholds(warn_at: &Spanned<Value>) -> Result<Thresholds, Located> {
    let listed = match warn_at.get_ref() {
        Value::Array(listed) => listed.as_slice(),
        only => std::slice::from_ref(only),
    };
    let mut thresholds = Thresholds::default();
    for value in listed {
        let percent = match value {
            Value::String(text) => text.trim().trim_end_matches('%').trim_end().parse().ok(),
            Value::Integer(number) => u8::try_from(*number).ok(),
            _ => None,
        };
        let cause = "`warn_at` must be whole percentages from 1 to 255, such as [\"50%\", \"80%\"]";
        let percent = percent.filter(|percent| *percent > 0);
        thresholds = thresholds.with(percent.ok_or((warn_at.span().start, cause.to_owned()))?);
    }
    Ok(thresholds)
}

fn collect(
    prefix: &str,
    table: &toml::Table,
    facts: &mut BTreeMap<Dimension, Name>,
) -> Result<(), String> {
    for (key, value) in table {
        let key = format!("{prefix}{key}");
        let text = match value {
            // Without quotes, TOML takes `tag.plan` for a table.
            Value::Table(inner) => {
                collect(&format!("{key}."), inner, facts)?;
                continue;
            }
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Boolean(flag) => flag.to_string(),
            _ => return Err(format!("in `where`, {key:?} must be one value, such as \"free\"")),
        };
        let by =
            dimension(&key).ok_or_else(|| format!("in `where`, {key:?} must be {DIMENSIONS}"))?;
        if facts.insert(by, text.into()).is_some() {
            return Err(format!("in `where`, {key:?} stands twice"));
        }
    }
    Ok(())
}
