//! How full each budget is.

mod release;
mod table;

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use clap::Subcommand;
use jiff::Timestamp;
use serde_json::{Value, json};
use tracing_llm::{AllowanceStatus, Budgets, Standing, Standings};

use crate::{Done, exit::BadUsage, output, plans::path_in, query, time};

pub const VARIABLE: &str = "TRACING_LLM_BUDGETS";

const EXAMPLE: &str = "\
Example:
  tracing-llm budgets ledger.jsonl --budgets budgets.toml --top 10";

/// Show how full each budget is, or take back presumed charges
///
/// It lists each allowance that has calls in its current period, the fullest first.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE, args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    job: Option<Job>,
    /// Ledgers, folders of them, or a store's URL [default: TRACING_LLM_LEDGER, else TRACING_LLM_STORE]
    #[arg(value_name = "LEDGER")]
    ledgers: Vec<PathBuf>,
    /// The budgets (TOML) [default: the file that TRACING_LLM_BUDGETS names]
    #[arg(long, value_name = "FILE")]
    budgets: Option<PathBuf>,
    /// Show the day, week or month that TIME is in [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    at: Option<time::Typed>,
    /// List only so many allowances of each budget
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Exit with 1 if an allowance has reached a `warn_at` or its limit
    #[arg(long)]
    check: bool,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Job {
    Release(release::Args),
}

pub fn run(args: Args) -> Result<Done> {
    if let Some(Job::Release(args)) = args.job {
        return release::run(args);
    }
    let Some(file) = args.budgets.or_else(|| path_in(VARIABLE)) else {
        return Err(BadUsage(format!("name a file with --budgets or {VARIABLE}")).into());
    };
    let budgets = Budgets::from_file(file)?;
    let zone = budgets.time_zone();
    let now = Timestamp::now();
    let at = args.at.and_then(|at| at.start(&zone, now)).unwrap_or(now);
    let by_budget = budgets.standings(&query::named_or_default(args.ledgers)?, at)?;

    let top = args.top.map_or(usize::MAX, NonZeroUsize::get);
    output::print(|out| {
        if args.json {
            output::json_line(out, &as_json(&by_budget, top, time::name_of(&zone)))
        } else {
            table::write(out, &by_budget, top, &zone)
        }
    })?;
    // Every budget was read from the same ledgers, so one reading shows their faults.
    let done = by_budget.first().map_or(Done::Fully, |first| query::conclude(&first.reading));
    let mut allowances = by_budget.iter().flat_map(|budget| &budget.allowances);
    let needs_attention = allowances.any(|allowance| allowance.status != AllowanceStatus::Ok);
    Ok(if args.check && needs_attention { Done::WithFaults } else { done })
}

/// The fullest `top` allowances of each budget.
fn listed(by_budget: &[Standings], top: usize) -> Vec<&Standing> {
    by_budget.iter().flat_map(|budget| budget.allowances.iter().take(top)).collect()
}

pub fn as_json(by_budget: &[Standings], top: usize, zone: &str) -> Value {
    let mut unplaced = Vec::new();
    let mut unknown_tags = Vec::new();
    for standings in by_budget {
        let budget = &standings.budget;
        if let Some(totals) = &standings.unplaced {
            unplaced.push(
                json!({"budget": budget, "calls": totals.calls, "cost_usd": totals.cost_usd}),
            );
        }
        for tag in &standings.unknown_tags {
            unknown_tags.push(json!({"budget": budget, "tag": tag}));
        }
    }
    json!({
        "time_zone": zone,
        "allowances": listed(by_budget, top),
        "unplaced": unplaced,
        "unknown_tags": unknown_tags,
    })
}
