//! Our records beside the provider's own bill.
//!
//! ```text
//! files ─ bill ─┬─ by_day, by_call ─ rows ─ plan ─ table
//! ledgers ─ ours ┘
//! ```

mod bill;
mod by_call;
mod by_day;
mod item;
mod money;
mod ours;
mod plan;
mod row;
mod table;

use std::{collections::BTreeMap, ops::ControlFlow, path::PathBuf};

use anyhow::Result;
use bill::{Bill, DAY, Series, start_of};
use money::{Money, Unit};
use ours::Ours;
use plan::Suggestion;
use row::{Cause, Row};
use serde::Serialize;
use tracing_llm::{Dimension, Reading};

use crate::{
    Done, output,
    query::{self, LedgerArgs, Ledgers},
};

const EXAMPLES: &str = "\
Examples:
  tracing-llm reconcile ledger.jsonl --bill costs.csv usage.csv
  tracing-llm reconcile ledger.jsonl --bill costs.json --check --tolerance 1%";

/// Compare the ledgers with a provider's bill, and give each difference its cause
///
/// A bill is OpenAI's or Anthropic's usage or costs, or OpenRouter's activity, as CSV or as saved
/// JSON pages. Only its providers and its days, in UTC, are looked at.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    ledgers: LedgerArgs,
    /// The provider's files; what stands in several counts once
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    bill: Vec<PathBuf>,
    /// Exit with 1 if finished days differ by more than the tolerance, outside our ranges
    #[arg(long)]
    check: bool,
    /// Dollars, or a share of the bill such as 1%
    #[arg(long, value_name = "AMOUNT", default_value = "0", value_parser = tolerance, requires = "check")]
    tolerance: Tolerance,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
enum Tolerance {
    Dollars(Money),
    Share(f64),
}

#[derive(Serialize)]
struct Outcome {
    /// `None` if only usage was given.
    bill_usd: Option<Money>,
    ledger_usd: Money,
    ledger_max_usd: Option<Money>,
    difference_usd: Option<Money>,
    /// The difference, by cause.
    causes: BTreeMap<Cause, Option<Money>>,
    rows: Vec<Row>,
    plans: Vec<Suggestion>,
    notes: Vec<String>,
}

pub fn run(args: Args) -> Result<Done> {
    let ledgers = args.ledgers.load()?;
    let bill = bill::read(&args.bill)?;
    bill.warnings.iter().for_each(output::warn);
    let (Ours { mut days, calls }, reading) = read_ledgers(&ledgers, &bill)?;
    let by_sums = bill.days.iter().filter(|(_, day)| !day.series.contains_key(&Series::Calls));
    let mut rows: Vec<_> = by_sums
        .flat_map(|(key, day)| by_day::compare(*key, day, days.remove(key).unwrap_or_default()))
        .collect();
    rows.extend(by_call::compare(&bill, calls));
    let outcome = Outcome::of(rows, &reading);
    output::print(|out| {
        if args.json { output::json_line(out, &outcome) } else { table::write(out, &outcome) }
    })?;

    let done = query::conclude(&reading);
    if args.check
        && let Some(excess) = outcome.excess_over(args.tolerance)
    {
        output::tell("check failed", excess);
        return Ok(Done::WithFaults);
    }
    Ok(done)
}

fn read_ledgers(ledgers: &Ledgers, bill: &Bill) -> Result<(Ours, Reading)> {
    let days = bill.days.keys().map(|(provider, day)| (*provider, start_of(*day)));
    let times: Vec<_> =
        days.chain(bill.calls.values().map(|call| ("openrouter", call.start))).collect();
    let first = times.iter().map(|(_, time)| *time).min();
    let last = times.iter().map(|(_, time)| *time).max();
    // A call that the bill names may have begun on the day before.
    let mut report = ledgers
        .unfiltered()
        .since(first.unwrap_or_default() - DAY)
        .until(last.unwrap_or_default() + DAY * 2);
    for provider in bill::PROVIDERS {
        if times.iter().any(|(billed, _)| *billed == provider) {
            report = report.only(Dimension::Provider, provider);
        }
    }

    let bar = ledgers.progress(2);
    let mut ours = Ours::default();
    let reading = report.by([]).on_progress(|bytes| bar.inc(bytes)).read_calls(|record| {
        ours.take(&record, bill);
        ControlFlow::Continue(())
    })?;
    Ok((ours, reading))
}

impl Outcome {
    fn of(mut rows: Vec<Row>, reading: &Reading) -> Self {
        let plans = plan::suggest(&mut rows);
        let bill_usd = rows.iter().filter_map(|row| row.bill_usd).reduce(|sum, more| sum + more);
        let bill_usd = bill_usd.or(rows.is_empty().then_some(Money::ZERO));
        // A day that has usage and no costs must not pass for a free one.
        let counted = || rows.iter().filter(|row| row.bill_usd.is_some() || bill_usd.is_none());
        let ledger_usd = counted().filter_map(|row| row.ledger_usd).sum();
        let mut causes = BTreeMap::new();
        for row in &rows {
            let sum: &mut Option<Money> = causes.entry(row.cause).or_default();
            if let Some(difference) = row.difference_usd {
                *sum.get_or_insert_default() += difference;
            }
        }
        let total = &reading.summary.total;
        let has_losses =
            total.lost_records + total.damaged_lines + total.missing_files + total.unattributed > 0;
        let notes = [
            (bill_usd.is_none(), "The files have usage and no costs, so only tokens are compared."),
            (
                counted().count() < rows.len(),
                "Days that have usage and no costs are not in the total.",
            ),
            (
                causes.contains_key(&Cause::Unfinished),
                "An unfinished day had not ended when the file was saved, or is only in part in it. It is not judged.",
            ),
            (
                causes.contains_key(&Cause::FreeAllowance),
                "A free allowance runs out, so no plan stands for it: our costs are what those calls would cost without it.",
            ),
            (has_losses, "The ledgers lack some records, which show here as unmetered traffic."),
        ];
        Self {
            bill_usd,
            ledger_usd,
            ledger_max_usd: counted()
                .map(|row| row.ledger_max_usd)
                .sum::<Option<_>>()
                .filter(|_| !has_losses),
            difference_usd: bill_usd.map(|bill| bill - ledger_usd),
            notes: notes
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, note)| note.to_owned())
                .collect(),
            causes,
            rows,
            plans,
        }
    }

    /// Differences in opposite directions do not cancel out. Rows with no money are held by their tokens.
    fn excess_over(&self, tolerance: Tolerance) -> Option<String> {
        let judged = || self.rows.iter().filter(|row| row.cause != Cause::Unfinished);
        if !self.rows.is_empty() && judged().next().is_none() {
            return Some("no day had ended when the bill was saved, going by its files' times, so none was judged".to_owned());
        }
        let unaccounted = || judged().filter(|row| row.is_unaccounted());
        let unpriced = |row: &&Row| row.bill_usd.is_none();
        let dollars: Money =
            unaccounted().filter_map(|row| row.difference_usd).map(Money::abs).sum();
        let tokens = unaccounted().filter(unpriced).filter_map(Row::token_difference);
        let tokens: i64 = tokens.map(|more| more.input.abs() + more.output.abs()).sum();
        let (allowed_dollars, allowed_tokens) = match tolerance {
            Tolerance::Dollars(dollars) => (dollars, 0.0),
            Tolerance::Share(share) => {
                let billed: i64 = judged()
                    .filter(unpriced)
                    .filter_map(|row| row.bill_tokens)
                    .map(|it| it.total())
                    .sum();
                (
                    judged().filter_map(|row| row.bill_usd).sum::<Money>().abs().times(share),
                    billed as f64 * share,
                )
            }
        };
        if dollars > allowed_dollars {
            Some(format!(
                "the bill and the ledgers differ by {dollars}, and the tolerance is {allowed_dollars}"
            ))
        } else {
            let count = output::counted(tokens.unsigned_abs(), "token");
            (tokens as f64 > allowed_tokens)
                .then(|| format!("the usage and the ledgers differ by {count}"))
        }
    }
}

fn tolerance(text: &str) -> Result<Tolerance, &'static str> {
    let text = text.trim().trim_start_matches('$');
    let amount = Money::parse(text.trim_end_matches('%').trim_end(), Unit::Dollars)
        .filter(|it| *it >= Money::ZERO);
    let amount = amount.ok_or("expected dollars such as 0.50, or a share such as 1%")?;
    Ok(if text.ends_with('%') {
        Tolerance::Share(amount.dollars() / 100.0)
    } else {
        Tolerance::Dollars(amount)
    })
}
