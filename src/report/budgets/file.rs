//! Reads a file of budgets, keeping the line of every key for its errors.

use std::{collections::BTreeMap, path::Path, time::Duration};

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

/// What is wrong with the file, and where.
struct Mistake {
    /// In bytes from the start of the file.
    offset: usize,
    cause: String,
}

impl Mistake {
    fn at<T>(value: &Spanned<T>, cause: impl Into<String>) -> Self {
        Self { offset: value.span().start, cause: cause.into() }
    }
}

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
        // An empty file is more likely left by a failed mount or template than meant to cap nothing.
        if text.trim().is_empty() {
            let cause = "it is empty, and would cap nothing. Give it a `[[budget]]`";
            return Err(Error::in_budgets(format!("{}: {cause}", path.display())));
        }
        parse(&text).map_err(|Mistake { offset, cause }| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            Error::in_budgets(format!("{}, line {line}: {cause}", path.display()))
        })
    }
}

fn parse(text: &str) -> Result<Budgets, Mistake> {
    let file: File = toml::from_str(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        cause: error.message().to_owned(),
    })?;
    let holds_presumed =
        read(&file.holds, holds_presumed, "`holds` must be \"ceiling\" or \"presumed\"")?;
    let zone = read(&file.time_zone, zone, "`time_zone` must be a name such as \"Europe/Berlin\"")?;
    let wait = read(&file.wait, duration, "`wait` must be a time such as \"30s\"")?;
    let rules = file.budget.iter().map(rule).collect::<Result<_, _>>()?;
    Ok(Budgets { zone, wait, holds_presumed, rules })
}

/// Parses the value of an optional key. `cause` is the message for a value that `parse` refuses.
fn read<T>(
    text: &Option<Spanned<String>>,
    parse: impl Fn(&str) -> Option<T>,
    cause: &str,
) -> Result<Option<T>, Mistake> {
    let Some(text) = text else { return Ok(None) };
    match parse(text.get_ref().trim()) {
        Some(value) => Ok(Some(value)),
        None => Err(Mistake::at(text, cause)),
    }
}

fn zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).ok()
}

fn duration(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

fn holds_presumed(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "presumed" => Some(true),
        "ceiling" => Some(false),
        _ => None,
    }
}

fn refuses_offline(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "refuse" => Some(true),
        "continue" => Some(false),
        _ => None,
    }
}

fn period_named(text: &str) -> Option<Period> {
    match text.to_ascii_lowercase().as_str() {
        "day" => Some(Period::Day),
        "week" => Some(Period::Week),
        "month" => Some(Period::Month),
        _ => None,
    }
}

const DIMENSIONS: &str = "`usage_id`, `conversation` or a tag such as `tag.tenant`";

fn dimension(text: &str) -> Option<Dimension> {
    text.parse().ok().filter(Rule::can_use)
}

fn rule(table: &Spanned<Table>) -> Result<(Rule, BTreeMap<Dimension, Name>), Mistake> {
    let Table { usd, tokens, each, period, offline, r#where, warn_at, enforce } = table.get_ref();
    let limit = match (usd, tokens) {
        (Some(usd), None) => match Usd::from_dollars(*usd.get_ref()) {
            Some(cost) => Limit::Cost(cost),
            None => return Err(Mistake::at(usd, "`usd` must be an amount of 0 or more")),
        },
        (None, Some(tokens)) => Limit::Tokens(*tokens),
        _ => return Err(Mistake::at(table, "a budget needs either `usd` or `tokens`")),
    };
    let period = read(
        period,
        period_named,
        "`period` must be \"day\", \"week\" or \"month\"; leave it out for all time",
    )?;
    let each = read(each, dimension, &format!("`each` must be {DIMENSIONS}"))?;
    let refuses_offline =
        read(offline, refuses_offline, "`offline` must be \"refuse\" or \"continue\"")?
            .unwrap_or(false);
    let mut required = BTreeMap::new();
    if let Some(table) = r#where {
        read_where("", table.get_ref(), &mut required)
            .map_err(|cause| Mistake::at(table, cause))?;
    }
    let conditions = required.iter().filter_map(|(by, value)| Condition::new(by, value)).collect();
    let is_enforced = enforce.unwrap_or(true);
    let mut thresholds = match warn_at {
        Some(warn_at) => thresholds(warn_at)?,
        None => Thresholds::default(),
    };
    // A budget that refuses nothing warns at its limit.
    if !is_enforced {
        thresholds = thresholds.with(100);
    }
    let period = period.unwrap_or_default();
    Ok((
        Rule { limit, period, conditions, each, refuses_offline, is_enforced, thresholds },
        required,
    ))
}

fn thresholds(warn_at: &Spanned<Value>) -> Result<Thresholds, Mistake> {
    let listed = match warn_at.get_ref() {
        Value::Array(listed) => listed.as_slice(),
        only => std::slice::from_ref(only),
    };
    let mut thresholds = Thresholds::default();
    for value in listed {
        let percent: Option<u8> = match value {
            Value::String(text) => text.trim().trim_end_matches('%').trim_end().parse().ok(),
            Value::Integer(number) => u8::try_from(*number).ok(),
            _ => None,
        };
        let cause = "`warn_at` must be whole percentages from 1 to 255, such as [\"50%\", \"80%\"]";
        match percent {
            Some(percent) if percent > 0 => thresholds = thresholds.with(percent),
            _ => return Err(Mistake::at(warn_at, cause)),
        }
    }
    Ok(thresholds)
}

/// Adds the keys and values of a `where` table to `required`. `prefix` is the path of a nested table.
fn read_where(
    prefix: &str,
    table: &toml::Table,
    required: &mut BTreeMap<Dimension, Name>,
) -> Result<(), String> {
    for (key, value) in table {
        let key = format!("{prefix}{key}");
        let text = match value {
            // Without quotes, TOML takes `tag.plan` for a table.
            Value::Table(inner) => {
                read_where(&format!("{key}."), inner, required)?;
                continue;
            }
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Boolean(flag) => flag.to_string(),
            _ => return Err(format!("in `where`, {key:?} must be one value, such as \"free\"")),
        };
        let by =
            dimension(&key).ok_or_else(|| format!("in `where`, {key:?} must be {DIMENSIONS}"))?;
        if required.insert(by, text.into()).is_some() {
            return Err(format!("in `where`, {key:?} stands twice"));
        }
    }
    Ok(())
}
