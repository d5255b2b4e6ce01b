//! The summary of some ledgers: as a table, JSON, CSV or a page.

mod page;
mod target;

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde_json::Value;
use tracing_llm::{Coverage, Dimension, Reading, Summary};

use crate::{
    Done, missing, output,
    query::{self, By, Filters, LedgerArgs, Ledgers},
    spreadsheet::Sheet,
};

const EXAMPLES: &str = "\
Examples:
  tracing-llm report ledger.jsonl
  tracing-llm report ledger.jsonl fork.jsonl --by day,model --since 7d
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
    /// What to group by, separated by commas; days and hours are in UTC
    #[arg(long, value_delimiter = ',', default_value = "usage-id", ignore_case = true)]
    by: Vec<By>,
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
    filters: Filters,
}

pub fn run(args: Args) -> Result<Done> {
    let (ledgers, filters) = (args.ledgers.load()?, &args.filters);
    let by = query::dimensions(&args.by);
    // Read finer than asked, and regroup for each use.
    let finer = [&by[..], &missing::SERVICE].concat();
    let reading = match &args.html {
        None => read(&ledgers, filters, &finer)?,
        Some(path) => {
            target::refuse_ledger(path, &ledgers.paths)?;
            let reading = read_for_page(&ledgers, filters, &finer)?;
            let page = page::render(&reading, &by, &ledgers.paths, filters);
            fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
            reading
        }
    };

    let summary = reading.summary.regroup(&by);
    let has_no_data = summary.coverage == Coverage::NoData && summary.total.in_flight == 0;
    output::print(|out| {
        if args.json {
            output::json_line(out, &summary)
        } else if args.csv {
            write_csv(out, &summary, &by)
        } else if has_no_data {
            writeln!(out, "{}", filters.no_data())
        } else {
            writeln!(out, "{summary}")?;
            let notes = missing::unpriced(&reading.summary)
                .into_iter()
                .chain(summary.total.cost_breakdown());
            notes.into_iter().try_for_each(|note| writeln!(out, "{note}"))
        }
    })?;
    // CSV has no place for these.
    if args.csv && has_no_data {
        output::warn(filters.no_data());
    } else if args.csv && summary.coverage == Coverage::Partial {
        missing::sentences(&reading.summary).iter().for_each(output::warn);
    }
    Ok(query::conclude(&reading))
}

fn read(ledgers: &Ledgers, filters: &Filters, by: &[Dimension]) -> Result<Reading> {
    let bar = ledgers.progress(1);
    Ok(ledgers
        .report(filters)?
        .by(by.iter().copied())
        .on_progress(|bytes| bar.inc(bytes))
        .read()?)
}

/// By day, and again by hour if that shows a short history: a long one has too many hours to hold.
fn read_for_page(ledgers: &Ledgers, filters: &Filters, by: &[Dimension]) -> Result<Reading> {
    let by = [by, &[Dimension::UsageId, Dimension::Day]].concat();
    let daily = read(ledgers, filters, &by)?;
    let can_read_again = ledgers.paths.iter().all(|path| path.is_file() || path.is_dir());
    if can_read_again && page::wants_hours(&daily.summary) {
        return read(ledgers, filters, &[&by[..], &[Dimension::Hour]].concat());
    }
    Ok(daily)
}

fn write_csv(out: &mut dyn Write, summary: &Summary, by: &[Dimension]) -> io::Result<()> {
    let columns = by.iter().map(|dimension| dimension.as_str()).chain(CSV_COLUMNS);
    let mut sheet = Sheet::new(out, columns.collect());
    for group in &summary.groups {
        let group = serde_json::to_value(group)?;
        sheet.row(|column| {
            group["key"].get(column).or(column.split('.').try_fold(&group, Value::get))
        })?;
    }
    sheet.finish()
}
