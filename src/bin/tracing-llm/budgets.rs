//! How full each enforced budget is.

use std::{io::Write, num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tracing_llm::{Budgets, Standing, text::Table};

use crate::{
    Done,
    exit::BadUsage,
    output::{self, UNKNOWN, counted, digits},
    plans::path_in,
    query, time,
};

pub const VARIABLE: &str = "TRACING_LLM_BUDGETS";

const EXAMPLE: &str = "\
Example:
  tracing-llm budgets ledger.jsonl --budgets budgets.toml --top 10";

/// Show how full each enforced budget is
///
/// It lists each allowance that has calls in its current period, the fullest first.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Ledgers, folders of them, or a store's URL [default: TRACING_LLM_LEDGER, else TRACING_LLM_STORE]
    #[arg(value_name = "LEDGER")]
    ledgers: Vec<PathBuf>,
    /// The budgets (TOML) [default: the file that TRACING_LLM_BUDGETS names]
    #[arg(long, value_name = "FILE")]
    budgets: Option<PathBuf>,
    /// Show the day or month that TIME is in [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    at: Option<time::Typed>,
    /// List only so many allowances of each budget
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Done> {
    let unnamed = || BadUsage(format!("name a file with --budgets or {VARIABLE}"));
    let budgets =
        Budgets::from_file(args.budgets.or_else(|| path_in(VARIABLE)).ok_or_else(unnamed)?)?;
    let (zone, now) = (budgets.time_zone(), Timestamp::now());
    let at = args.at.and_then(|at| at.start(&zone, now)).unwrap_or(now);
    let found = budgets.standings(&query::named_or_default(args.ledgers)?, at)?;

    let top = args.top.map_or(usize::MAX, NonZeroUsize::get);
    let listed: Vec<_> =
        found.iter().flat_map(|(standings, _)| standings.iter().take(top)).collect();
    let unlisted = found.iter().map(|(standings, _)| standings.len()).sum::<usize>() - listed.len();
    output::print(|out| match args.json {
        true => output::json_line(
            out,
            &json!({"time_zone": time::name_of(&zone), "allowances": listed}),
        ),
        false => write_table(out, &listed, unlisted, time::name_of(&zone)),
    })?;
    Ok(found.first().map_or(Done::Fully, |(_, reading)| query::conclude(reading)))
}

fn write_table(
    out: &mut dyn Write,
    listed: &[&Standing],
    unlisted: usize,
    zone: &str,
) -> std::io::Result<()> {
    if listed.is_empty() {
        return writeln!(out, "No data: no call of this period is under a budget.");
    }
    let mut table = Table::with_figures(1..6);
    table.row(["budget", "used", "cost", "tokens", "calls", "in flight", "coverage"]);
    table.rule();
    for Standing { budget, used, totals, .. } in listed {
        let bound = if totals.coverage == tracing_llm::Coverage::Partial { "≥ " } else { "" };
        let tokens =
            totals.input_tokens.into_iter().chain(totals.output_tokens).reduce(u64::saturating_add);
        table.row([
            budget.clone(),
            // Rounded down, so that only a budget that is spent reads 100%.
            format!("{bound}{:.0}%", (used * 100.0 + 1e-9).floor()),
            totals.display_cost(),
            tokens.map_or_else(|| UNKNOWN.to_owned(), digits),
            digits(totals.calls),
            digits(totals.in_flight),
            totals.coverage.to_string(),
        ]);
    }
    writeln!(out, "{}\nDays and months are in {zone}.", table.take())?;
    match unlisted {
        0 => Ok(()),
        _ => writeln!(out, "Not listed: {}.", counted(unlisted as u64, "more allowance")),
    }
}
