//! The summary of some ledgers: as a table, JSON, CSV or a page.

pub mod compare;
mod outlook;
mod page;
mod target;
mod what_if;

use std::{
    fs,
    io::{self, Write},
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::{Timestamp, civil::Date};
use serde::Serialize;
use serde_json::Value;
use tracing_llm::{Coverage, Dimension, Reading, Summary, Usd, text::counted};

use crate::{
    Done,
    filters::{self, FilterArgs, Filters},
    missing, output,
    query::{self, LedgerArgs, Ledgers, Pricing},
    spreadsheet::Sheet,
};
use compare::Comparison;
use outlook::{MonthEnd, Spread};

const EXAMPLES: &str = "\
Examples:
  tracing-llm report ledger.jsonl
  tracing-llm report ledger.jsonl fork.jsonl --by day,model --since 7d
  tracing-llm report ledger.jsonl --by tag.tenant --since 2026-12 --top 10
  tracing-llm report ledger.jsonl --compare --since 7d
  tracing-llm report ledger.jsonl --html spend.html";

const CSV_COLUMNS: [&str; 26] = [
    "calls",
    "cost_usd",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "measured",
    "partial",
    "unreported",
    "unreadable",
    "unmeasured",
    "unpriced",
    "unattributed",
    "duplicates",
    "coverage",
    "cost_max_usd",
    "cost_gaps",
    "cost_parts.input",
    "cost_parts.cache_read",
    "cost_parts.cache_write",
    "cost_parts.output",
    "cost_parts.fees",
    "uncached_usd",
    "interrupted",
    "in_flight",
];

/// Total the cost and tokens in ledgers
///
/// `$1–2` is a range, `≥` marks a lower bound and `--` an unknown.
/// The exit status is 3 if a line was damaged.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    ledgers: LedgerArgs,
    /// What to group by, separated by commas: usage-id, model, provider, conversation, agent, service,
    /// tool, trace, error, hour, day, week, month or tag.KEY [default: usage-id]
    #[arg(long, value_delimiter = ',')]
    by: Vec<Dimension>,
    /// List only the N costliest groups. The total is still of all
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Set the range beside the one before it, and name the groups that explain the change [default
    /// range: the last 7 days]
    #[arg(long)]
    compare: bool,
    /// Price every call anew, by today's lists and your plans. A cost that the provider stated stays
    #[arg(long)]
    reprice: bool,
    /// Price the same counts at another model's rates: MODEL, or PROVIDER/MODEL
    #[arg(long, value_name = "MODEL", conflicts_with = "reprice")]
    as_model: Option<String>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Print the groups as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also write a page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    filters: FilterArgs,
}

/// A summary, with the zone that its times are in if it has any.
#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<&'a str>,
    prices_date: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_at_todays_lists_usd: Option<Usd>,
    #[serde(flatten)]
    spread: Option<Spread>,
    #[serde(flatten)]
    month_end: Option<MonthEnd>,
}

pub fn run(args: Args) -> Result<Done> {
    let filters = args.filters.resolve()?;
    let mut ledgers = what_if::load(args.ledgers, args.reprice, args.as_model.as_deref())?;
    let asked = filters::distinct(&args.by);
    let top = args.top.map(NonZeroUsize::get);
    let by = if asked.is_empty() { vec![Dimension::UsageId] } else { asked.clone() };
    if let Some(page) = &args.html {
        target::refuse_ledger(page, &ledgers.paths)?;
    }
    if args.compare {
        let comparison = compare::compare(&ledgers, &filters, &asked, top)?;
        if let Some(path) = &args.html {
            write_page(path, &ledgers, &comparison.filters, &by, Some(&comparison))?;
        }
        output::print(|out| match (args.json, args.csv) {
            (true, _) => output::json_line(out, &comparison),
            (_, true) => comparison.write_csv(out),
            _ => comparison.write_table(out),
        })?;
        if args.reprice || args.as_model.is_some() {
            ledgers.note_on_lists(&comparison.reading).iter().for_each(output::warn);
        }
        return Ok(query::conclude(&comparison.reading));
    }

    if ledgers.pricing == Pricing::AsStored {
        ledgers.pricing = Pricing::Checked;
    }
    let now = Timestamp::now();
    let is_on_running_month = outlook::is_on_running_month(&filters, &by, now);
    // The notes need groups by model and by day too. One reading has them all, and is regrouped for each use.
    let days = Vec::from_iter(is_on_running_month.then_some(Dimension::Day));
    let reading = match &args.html {
        None => ledgers.read(&filters, &[&by[..], &missing::SERVICE, &days].concat())?,
        Some(path) => write_page(path, &ledgers, &filters, &by, None)?,
    };
    let mut summary = reading.summary.regroup(&by);
    let spread = Spread::of(&summary, &by);
    let month_end =
        if is_on_running_month { MonthEnd::of(&reading.summary, &filters, now) } else { None };
    let unlisted = top.map_or(0, |top| keep_costliest(&mut summary, top));
    let has_no_data = summary.coverage == Coverage::NoData && summary.total.in_flight == 0;
    let has_times = by.iter().any(|by| by.is_time()) || filters.zone_name() != "UTC";
    let time_zone = has_times.then(|| filters.zone_name());
    let notes = [
        time_zone.map(|zone| format!("Times are in {zone}.")),
        (unlisted > 0)
            .then(|| format!("Not listed, but in the total: {}.", counted(unlisted, "more group"))),
        spread.as_ref().map(ToString::to_string),
        month_end.as_ref().map(ToString::to_string),
        ledgers.note_on_lists(&reading),
    ];
    output::print(|out| {
        if args.json {
            let json = Json {
                summary: &summary,
                time_zone,
                prices_date: ledgers.date_of_lists(),
                cost_at_todays_lists_usd: reading.cost_at_todays_lists_usd,
                spread,
                month_end,
            };
            output::json_line(out, &json)
        } else if args.csv {
            write_csv(out, &summary, &by, time_zone)
        } else if has_no_data {
            writeln!(out, "{}", filters.no_data())
        } else {
            writeln!(out, "{summary}")?;
            let notes = missing::unpriced(&reading.summary)
                .into_iter()
                .chain(summary.total.cost_breakdown())
                .chain(notes.into_iter().flatten());
            notes.into_iter().try_for_each(|note| writeln!(out, "{note}"))
        }
    })?;
    // JSON and CSV have no place for the notes, so those that matter become warnings.
    if (args.csv || args.json) && (args.reprice || args.as_model.is_some()) {
        ledgers.note_on_lists(&reading).iter().for_each(output::warn);
    }
    if args.csv && has_no_data {
        output::warn(filters.no_data());
    } else if args.csv && (summary.coverage == Coverage::Partial || summary.accepted_losses > 0) {
        missing::sentences(&reading.summary).iter().for_each(output::warn);
    }
    Ok(query::conclude(&reading))
}

/// Keeps the `top` costliest groups in their order, and returns how many were left out.
fn keep_costliest(summary: &mut Summary, top: usize) -> u64 {
    let groups = &summary.groups;
    let mut places = Vec::from_iter(0..groups.len());
    places.sort_by_key(|place| std::cmp::Reverse(groups[*place].totals.cost_usd));
    let unlisted = places.split_off(top.min(places.len())).len();
    places.sort();
    summary.groups = places.into_iter().map(|place| groups[place].clone()).collect();
    unlisted as u64
}

/// Returns a reading that is grouped by `by` and by model, among other things.
fn write_page(
    path: &Path,
    ledgers: &Ledgers,
    filters: &Filters,
    by: &[Dimension],
    comparison: Option<&Comparison>,
) -> Result<Reading> {
    let finer = [by, &missing::SERVICE, &[Dimension::UsageId, Dimension::Day]].concat();
    let mut reading = ledgers.read(filters, &finer)?;
    let mut owners = None;
    let mut explanation = None;
    if ledgers.can_be_read_again() {
        // By hour only if the history is short: a long one has too many to hold.
        if page::wants_hours(&reading.summary) {
            reading = ledgers.read(filters, &[&finer[..], &[Dimension::Hour]].concat())?;
        }
        explanation = Some(ledgers.explain(filters)?.0);
        let tags = reading.tag_keys.iter().map(|key| Dimension::tag(key));
        owners = Some(
            ledgers.read(filters, &Vec::from_iter(tags.chain([Dimension::Conversation])))?.summary,
        );
    }
    let contents = page::Contents {
        reading: &reading,
        by,
        owners: owners.as_ref(),
        comparison,
        explanation: explanation.as_ref(),
    };
    fs::write(path, page::render(&contents, ledgers, filters))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(reading)
}

fn write_csv(
    out: &mut dyn Write,
    summary: &Summary,
    by: &[Dimension],
    zone: Option<&str>,
) -> io::Result<()> {
    let figures = CSV_COLUMNS.into_iter().chain(zone.map(|_| "time_zone")).map(str::to_owned);
    let mut sheet = Sheet::new(out, by.iter().map(ToString::to_string).chain(figures));
    for group in &summary.groups {
        let mut group = serde_json::to_value(group)?;
        group["time_zone"] = zone.into();
        sheet.row(|column| {
            group["key"].get(column).or(column.split('.').try_fold(&group, Value::get))
        })?;
    }
    sheet.finish()
}
