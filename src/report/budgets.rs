//! A file of enforced budgets, and how full each is.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp, ToSpan, tz::TimeZone};
use serde::{Deserialize, Serialize};
use toml::{Spanned, Value};

use super::{Reading, Report};
use crate::{
    account::{Condition, Dimension, GroupKey, Limit, Period, Rule, Totals},
    model::{Error, Name, Usd},
    price::read_text,
    store::LedgerError,
};

const MAX_MIB: u64 = 1;

/// The budgets in a TOML file, as `TRACING_LLM_BUDGETS` names one.
///
/// ```toml
/// time_zone = "Europe/Berlin"   # UTC unless set
/// wait = "30s"                  # how long a call waits for others' holds
///
/// [[budget]]
/// usd = 50                      # or tokens
/// each = "tag.tenant"           # an allowance for each value; also usage_id, conversation
/// period = "month"              # or day. Leave out for all time
/// where = { "tag.plan" = "free" }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Budgets {
    pub(crate) zone: Option<TimeZone>,
    pub(crate) wait: Option<Duration>,
    /// Each with what its conditions were made of.
    pub(crate) rules: Vec<(Rule, BTreeMap<Dimension, Name>)>,
}

/// How full one allowance of a budget is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Standing {
    /// Such as `$50.00 a month for tag.tenant=acme`.
    pub budget: String,
    /// Whose allowance it is. It is empty for a budget without `each`.
    pub key: GroupKey,
    /// The share of the limit that is known to be spent: 1 is all of it.
    pub used: f64,
    /// The calls of the current period.
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    time_zone: Option<Spanned<String>>,
    wait: Option<Spanned<String>>,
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
    r#where: Option<Spanned<toml::Table>>,
}

/// A cause, and the byte offset that it points at.
type Located = (usize, String);

impl Budgets {
    /// Reads a file of at most 1 MiB.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or holds an unknown key or a wrong budget. The message has the line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = read_text(path, MAX_MIB)
            .map_err(|error| Error::in_budgets(path.display().to_string()).because(error))?;
        parse(&text).map_err(|(offset, cause)| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            Error::in_budgets(format!("{}, line {line}: {cause}", path.display()))
        })
    }

    /// Where their days and months begin.
    pub fn time_zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    /// How many budgets there are.
    pub fn len(&self) -> usize {
        self.rules.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// For each budget, its allowances in the period that `time` is in, the fullest first, and the
    /// reading that they come from. It reads the ledgers once for each budget.
    ///
    /// # Errors
    ///
    /// As [`Report::read`].
    pub fn standings(
        &self,
        ledgers: &[PathBuf],
        time: Timestamp,
    ) -> Result<Vec<(Vec<Standing>, Reading)>, LedgerError> {
        let zone = self.time_zone();
        let read = |(rule, conditions): &(Rule, BTreeMap<Dimension, Name>)| {
            let mut report = Report::new(ledgers).by(rule.each);
            if let Some((start, end)) = bounds(rule.period, time, &zone) {
                report = report.since(start).until(end);
            }
            let reading = conditions
                .iter()
                .fold(report, |report, (by, value)| report.only(*by, value))
                .read()?;
            let groups = reading
                .summary
                .groups
                .iter()
                .map(|group| (group.key.clone(), group.totals.clone()));
            let mut groups: Vec<_> =
                groups.filter(|(key, _)| key.iter().all(|(_, it)| it.is_some())).collect();
            if groups.is_empty() && rule.each.is_none() {
                groups.push((GroupKey(Vec::new()), reading.summary.total.clone()));
            }
            let standing = |(key, totals): (GroupKey, Totals)| {
                let own = key.iter().filter_map(|(by, value)| Some((by, value?)));
                let facts: BTreeMap<_, _> =
                    conditions.iter().map(|(by, value)| (*by, value)).chain(own).collect();
                Standing {
                    budget: rule.describe_for(facts.into_iter()),
                    used: share(rule.limit, &totals),
                    key,
                    totals,
                }
            };
            let mut standings: Vec<_> = groups.into_iter().map(standing).collect();
            standings.sort_by(|a, b| b.used.total_cmp(&a.used));
            Ok((standings, reading))
        };
        self.rules.iter().map(read).collect()
    }
}

fn bounds(period: Period, time: Timestamp, zone: &TimeZone) -> Option<(Timestamp, Timestamp)> {
    let today = zone.to_datetime(time).date();
    let (first, length) = match period {
        Period::AllTime => return None,
        Period::Month => (today.first_of_month(), 1.month()),
        Period::Day => (today, 1.day()),
    };
    let start = |day: jiff::civil::Date| zone.to_timestamp(day.into()).ok();
    start(first).zip(start(first.checked_add(length).ok()?))
}

fn share(limit: Limit, totals: &Totals) -> f64 {
    let (spent, limit) = match limit {
        Limit::Cost(limit) => {
            (totals.cost_usd.unwrap_or_default().to_dollars(), limit.to_dollars())
        }
        Limit::Tokens(limit) => (totals.counts().total() as f64, limit as f64),
    };
    if limit > 0.0 { spent / limit } else { 1.0 }
}

fn parse(text: &str) -> Result<Budgets, Located> {
    let file: File = toml::from_str(text)
        .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
    let zone = |name: &str| TimeZone::get(name).ok();
    let wait = |text: &str| text.parse::<SignedDuration>().ok()?.try_into().ok();
    Ok(Budgets {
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
    let Table { usd, tokens, each, period, r#where } = table.get_ref();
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
        "month" => Some(Period::Month),
        _ => None,
    };
    let period =
        read(period, named, "`period` must be \"day\" or \"month\"; leave it out for all time")?;
    let each = read(each, dimension, &format!("`each` must be {DIMENSIONS}"))?;
    let mut facts = BTreeMap::new();
    if let Some(table) = r#where {
        collect("", table.get_ref(), &mut facts).map_err(|cause| (table.span().start, cause))?;
    }
    let conditions = facts.iter().filter_map(|(by, value)| Condition::new(by, value)).collect();
    Ok((Rule { limit, period: period.unwrap_or_default(), conditions, each }, facts))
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
