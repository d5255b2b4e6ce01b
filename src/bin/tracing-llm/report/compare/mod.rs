//! Sets a range beside the one before it, and says what changed.

mod drivers;
mod ranges;
mod split;

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tracing_llm::{Coverage, Dimension, Group, GroupKey, Reading, Totals, Usd, text::Table};

use crate::{
    exit::BadUsage,
    filters::Filters,
    output::{UNKNOWN, digits},
    query::Ledgers,
    spreadsheet::Sheet,
    time,
};
use split::Split;

const DEFAULT_ROWS: usize = 10;

pub const HEADINGS: [&str; 9] = [
    "group",
    "change",
    "more calls",
    "larger calls",
    "cache hits",
    "price",
    "before",
    "now",
    "calls",
];

#[derive(Serialize)]
pub struct Comparison {
    coverage: Coverage,
    pub time_zone: String,
    previous: Range,
    current: Range,
    change_usd: f64,
    causes: Split,
    /// They add up to the change.
    pub rows: Vec<Row>,
    #[serde(skip)]
    pub filters: Filters,
    #[serde(skip)]
    pub reading: Reading,
}

#[derive(Serialize)]
struct Range {
    since: String,
    until: String,
    total: Totals,
}

/// Some calls, in the two ranges.
#[derive(Clone, Default)]
struct Pair {
    previous: Totals,
    current: Totals,
}

#[derive(Serialize)]
pub struct Row {
    /// `None` for all that no other row has.
    key: Option<GroupKey>,
    previous: Totals,
    current: Totals,
    change_usd: f64,
    #[serde(flatten)]
    split: Split,
}

impl Pair {
    fn add(&mut self, other: &Self) {
        self.previous += &other.previous;
        self.current += &other.current;
    }

    fn costs(&self) -> [f64; 2] {
        [&self.previous, &self.current]
            .map(|totals| totals.cost_usd.unwrap_or_default().to_dollars())
    }

    fn calls(&self) -> [f64; 2] {
        [&self.previous, &self.current].map(|totals| totals.calls as f64)
    }

    fn change(&self) -> f64 {
        let [previous, current] = self.costs();
        current - previous
    }
}

/// With no dimensions, it looks in all of them for the groups that explain the most.
pub fn compare(
    ledgers: &Ledgers,
    filters: &Filters,
    by: &[Dimension],
    top: Option<usize>,
) -> Result<Comparison> {
    if let Some(time) = by.iter().find(|by| by.is_time()) {
        return Err(BadUsage(format!(
            "--compare cannot group by {time}: no {time} is in both ranges"
        ))
        .into());
    }
    if !ledgers.can_be_read_again() {
        return Err(BadUsage(
            "--compare reads the ledgers more than once, so none may be a pipe".into(),
        )
        .into());
    }
    let [start, middle, end] = ranges::of(filters, Timestamp::now())?;
    let earlier = filters.between(start, middle);
    let later = filters.between(middle, end);
    let searched = match by {
        [] => drivers::dimensions(&ledgers.read(&later, &[])?),
        _ => by.to_vec(),
    };
    // The causes of the whole change are worked out for each usage id, whatever the rows are.
    let finer = [&searched[..], &[Dimension::UsageId]].concat();
    let previous = ledgers.read(&earlier, &finer)?;
    let current = ledgers.read(&later, &finer)?;

    let pairs_by = |by: &[Dimension]| {
        let mut pairs = BTreeMap::<GroupKey, Pair>::new();
        for Group { key, totals, .. } in &previous.summary.groups {
            pairs.entry(key.narrowed(by)).or_default().previous += totals;
        }
        for Group { key, totals, .. } in &current.summary.groups {
            pairs.entry(key.narrowed(by)).or_default().current += totals;
        }
        pairs
    };
    let pairs = pairs_by(&searched);
    let cells = pairs.iter().map(|(key, pair)| (key, pair.clone())).collect();
    let top = top.unwrap_or(DEFAULT_ROWS);
    let rows =
        if by.is_empty() { drivers::search(cells, top) } else { drivers::largest(cells, top) };

    let range = |since, until, reading: &Reading| Range {
        since: time::show(since, &filters.zone),
        until: time::show(until, &filters.zone),
        total: reading.summary.total.clone(),
    };
    let all =
        Pair { previous: previous.summary.total.clone(), current: current.summary.total.clone() };
    Ok(Comparison {
        coverage: previous.summary.coverage.max(current.summary.coverage),
        time_zone: filters.zone_name().to_owned(),
        previous: range(start, middle, &previous),
        current: range(middle, end, &current),
        change_usd: rounded(all.change()),
        causes: Split::of_all(pairs_by(&[Dimension::UsageId]).values()),
        rows: rows.into_iter().map(|(key, pair)| Row::new(key, pair)).collect(),
        filters: later,
        reading: current,
    })
}

impl Row {
    fn new(key: Option<GroupKey>, pair: Pair) -> Self {
        let change_usd = rounded(pair.change());
        let split = Split::of(&pair);
        Self { key, previous: pair.previous, current: pair.current, change_usd, split }
    }

    fn name(&self) -> String {
        let Some(key) = &self.key else { return "everything else".to_owned() };
        let mut parts = Vec::new();
        for (by, value) in key.iter() {
            parts.push(format!("{} {}", by.heading(), value.map_or(UNKNOWN, |value| value)));
        }
        parts.join(", ")
    }

    /// One for each of [`HEADINGS`].
    pub fn cells(&self) -> [String; 9] {
        let Split { calls_usd, size_usd, cache_usd, price_usd } = self.split;
        let cost = |totals: &Totals| {
            if totals.calls == 0 { "none".to_owned() } else { totals.display_cost() }
        };
        let has_unknown_cost = |totals: &Totals| totals.calls > 0 && totals.cost_usd.is_none();
        let is_unknown = has_unknown_cost(&self.previous) || has_unknown_cost(&self.current);
        // In a row that costs more than a dollar, changes are rounded to cents.
        let higher_cost = self.previous.cost_usd.max(self.current.cost_usd);
        let step = if higher_cost > Some(Usd::from_cents(100)) { 0.01 } else { 1e-9 };
        let change = |dollars: f64| {
            if is_unknown {
                UNKNOWN.to_owned()
            } else {
                signed(rounded((dollars / step).round() * step))
            }
        };
        [
            self.name(),
            change(self.change_usd),
            change(calls_usd),
            change(size_usd),
            change(cache_usd),
            change(price_usd),
            cost(&self.previous),
            cost(&self.current),
            format!("{} → {}", digits(self.previous.calls), digits(self.current.calls)),
        ]
    }
}

impl Comparison {
    /// The two ranges, the change, its causes, and a caveat if coverage is partial.
    pub fn sentences(&self) -> Vec<String> {
        let mut sentences =
            vec![self.describe("Before", &self.previous), self.describe("Now", &self.current)];
        if self.coverage != Coverage::NoData {
            let before = self.previous.total.cost_usd.unwrap_or_default().to_dollars();
            let share = if before > 0.0 {
                format!(" ({:+.0}%)", 100.0 * self.change_usd / before)
            } else {
                String::new()
            };
            sentences.push(format!("Change: {}{share}.", signed(self.change_usd)));
        }
        sentences.extend(self.causes.sentence());
        if self.coverage == Coverage::Partial {
            let caveat = "Coverage is partial, so changes are between the least that each range can have cost.";
            sentences.push(caveat.to_owned());
        }
        sentences
    }

    fn describe(&self, label: &str, range: &Range) -> String {
        let cost = if range.total.coverage == Coverage::NoData {
            "no data".to_owned()
        } else {
            range.total.display_cost()
        };
        let since = to_the_minute(&range.since);
        let until = to_the_minute(&range.until);
        format!("{label}: {cost}, from {since} to {until} ({}).", self.time_zone)
    }

    pub fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        for sentence in self.sentences() {
            writeln!(out, "{sentence}")?;
        }
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut table = Table::with_figures(1..HEADINGS.len());
        table.row(HEADINGS);
        table.rule();
        for row in &self.rows {
            table.row(row.cells());
        }
        write!(out, "\n{}", table.take())
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = "key previous.calls current.calls previous.cost_usd current.cost_usd change_usd \
                       calls_usd size_usd cache_usd price_usd previous.coverage current.coverage";
        let mut sheet = Sheet::new(out, columns.split(' '));
        for row in &self.rows {
            let row = serde_json::to_value(row)?;
            sheet.row(|column| column.split('.').try_fold(&row, Value::get))?;
        }
        sheet.finish()
    }
}

/// Shortens `2026-12-31T09:30:00Z` to `2026-12-31 09:30`.
fn to_the_minute(time: &str) -> String {
    time.chars().take("2026-12-31T09:30".len()).collect::<String>().replace('T', " ")
}

/// To the ninth decimal, beyond which sums of floats are noise. Adding zero turns `-0.0` into `0.0`.
fn rounded(dollars: f64) -> f64 {
    (dollars * 1e9).round() / 1e9 + 0.0
}

fn signed(dollars: f64) -> String {
    match Usd::from_dollars(dollars.abs()).filter(|amount| *amount > Usd::ZERO) {
        Some(amount) => format!("{}{amount}", if dollars < 0.0 { '-' } else { '+' }),
        None => "0".to_owned(),
    }
}
