//! Our records beside the provider's own bill.
//!
//! 1. [`bill`] reads the provider's files, and [`ours`] sums the ledgers' calls on the same days.
//! 2. [`by_day`] and [`by_call`] pair the two sides up. Each pair is a [`Row`], with a [`Cause`].
//! 3. [`plan`] looks for a steady factor between the two, such as a discount.
//! 4. [`table`] prints the result.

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
use item::add_known;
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
    let mut rows = Vec::new();
    for (key, day) in &bill.days {
        // A day for which the bill lists single calls is compared call by call instead.
        if !day.series.contains_key(&Series::Calls) {
            rows.extend(by_day::compare(*key, day, days.remove(key).unwrap_or_default()));
        }
    }
    rows.extend(by_call::compare(&bill, calls));
    let outcome = Outcome::of(rows, &reading);
    output::print(|out| {
        if args.json { output::json_line(out, &outcome) } else { table::write(out, &outcome) }
    })?;

    let done = query::conclude(&reading);
    if args.check
        && let Some(failure) = outcome.check_failure(args.tolerance)
    {
        output::tell("check failed", failure);
        return Ok(Done::WithFaults);
    }
    Ok(done)
}

fn read_ledgers(ledgers: &Ledgers, bill: &Bill) -> Result<(Ours, Reading)> {
    let mut times = Vec::new();
    for (provider, day) in bill.days.keys() {
        times.push((*provider, start_of(*day)));
    }
    for call in bill.calls.values() {
        times.push(("openrouter", call.start));
    }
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
        ours.add(&record, bill);
        ControlFlow::Continue(())
    })?;
    Ok((ours, reading))
}

impl Outcome {
    fn of(mut rows: Vec<Row>, reading: &Reading) -> Self {
        let plans = plan::suggest(&mut rows);
        let bill_usd = if rows.is_empty() {
            Some(Money::ZERO)
        } else {
            rows.iter().filter_map(|row| row.bill_usd).reduce(|sum, more| sum + more)
        };
        // If the bill has costs for some days, the days that have only usage stay out of our total.
        // Otherwise they would look as if the provider had charged nothing for them.
        let in_total: Vec<&Row> =
            rows.iter().filter(|row| row.bill_usd.is_some() || bill_usd.is_none()).collect();
        let ledger_usd = in_total.iter().filter_map(|row| row.ledger_usd).sum();
        let mut causes = BTreeMap::new();
        for row in &rows {
            add_known(causes.entry(row.cause).or_default(), row.difference_usd);
        }
        let total = &reading.summary.total;
        let has_losses =
            total.lost_records + total.damaged_lines + total.missing_files + total.unattributed > 0;
        let ledger_max_usd =
            if has_losses { None } else { in_total.iter().map(|row| row.ledger_max_usd).sum() };

        let mut notes = Vec::new();
        if bill_usd.is_none() {
            notes.push("The files have usage and no costs, so only tokens are compared.");
        }
        if in_total.len() < rows.len() {
            notes.push("Days that have usage and no costs are not in the total.");
        }
        if causes.contains_key(&Cause::Unfinished) {
            notes.push(
                "An unfinished day had not ended when the file was saved, or is only in part in it. It is not judged.",
            );
        }
        if causes.contains_key(&Cause::FreeAllowance) {
            notes.push(
                "A free allowance runs out, so no plan stands for it: our costs are what those calls would cost without it.",
            );
        }
        if has_losses {
            notes.push("The ledgers lack some records, which show here as unmetered traffic.");
        }
        Self {
            bill_usd,
            ledger_usd,
            ledger_max_usd,
            difference_usd: bill_usd.map(|bill| bill - ledger_usd),
            causes,
            rows,
            plans,
            notes: notes.into_iter().map(str::to_owned).collect(),
        }
    }

    /// Why `--check` fails, if it does.
    ///
    /// Differences in opposite directions do not cancel out. Where the bill has no cost for a row, its
    /// tokens are compared instead.
    fn check_failure(&self, tolerance: Tolerance) -> Option<String> {
        let judged: Vec<&Row> =
            self.rows.iter().filter(|row| row.cause != Cause::Unfinished).collect();
        if !self.rows.is_empty() && judged.is_empty() {
            return Some("no day had ended when the bill was saved, going by its files' times, so none was judged".to_owned());
        }

        let mut billed_dollars = Money::ZERO;
        let mut differing_dollars = Money::ZERO;
        let mut billed_tokens = 0;
        let mut differing_tokens: i64 = 0;
        for row in judged {
            if let Some(usd) = row.bill_usd {
                billed_dollars += usd;
                if row.is_unaccounted() {
                    differing_dollars += row.difference_usd.unwrap_or_default().abs();
                }
            } else {
                billed_tokens += row.bill_tokens.unwrap_or_default().total();
                if row.is_unaccounted()
                    && let Some(difference) = row.token_difference()
                {
                    differing_tokens += difference.input.abs() + difference.output.abs();
                }
            }
        }

        let (allowed_dollars, allowed_tokens) = match tolerance {
            Tolerance::Dollars(dollars) => (dollars, 0.0),
            Tolerance::Share(share) => {
                (billed_dollars.abs().times(share), billed_tokens as f64 * share)
            }
        };
        if differing_dollars > allowed_dollars {
            return Some(format!(
                "the bill and the ledgers differ by {differing_dollars}, and the tolerance is {allowed_dollars}"
            ));
        }
        if differing_tokens as f64 > allowed_tokens {
            let count = output::counted(differing_tokens.unsigned_abs(), "token");
            return Some(format!("the usage and the ledgers differ by {count}"));
        }
        None
    }
}

fn tolerance(text: &str) -> Result<Tolerance, &'static str> {
    let text = text.trim().trim_start_matches('$');
    let amount = Money::parse(text.trim_end_matches('%').trim_end(), Unit::Dollars)
        .filter(|amount| *amount >= Money::ZERO);
    let amount = amount.ok_or("expected dollars such as 0.50, or a share such as 1%")?;
    Ok(if text.ends_with('%') {
        Tolerance::Share(amount.dollars() / 100.0)
    } else {
        Tolerance::Dollars(amount)
    })
}
