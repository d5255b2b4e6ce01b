//! Takes back presumed charges.

use std::path::PathBuf;

use anyhow::Result;
use tracing_llm::{Released, Report};

use crate::{
    Done,
    filters::FilterArgs,
    output::{self, counted},
    query,
};

const EXAMPLE: &str = "\
Example:
  tracing-llm budgets release ledger.jsonl --tag tenant=acme --since today";

/// Take back what budgets presume of calls whose cost is not known
///
/// It adds a line for each such call, which running processes take up. Costs and coverage stay as they are.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The ledger, or the store's URL [default: TRACING_LLM_STORE, else TRACING_LLM_LEDGER]
    #[arg(value_name = "LEDGER")]
    ledger: Option<PathBuf>,
    /// Print the sums as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(args: Args) -> Result<Done> {
    let filters = args.filters.resolve()?;
    // The store comes before the ledger here: a process that has both checks its budgets in the store.
    let named = match args.ledger {
        Some(named) => Some(named),
        None => crate::store::in_variable()?,
    };
    let report = Report::new(query::named_or_default(named.into_iter().collect())?);
    let released = filters.apply(report).release()?;
    let Released { calls, usd, tokens, .. } = released;
    output::print(|out| {
        if args.json {
            output::json_line(out, &released)
        } else if calls == 0 {
            writeln!(out, "Nothing to release: no such call has a presumed charge.")
        } else {
            let tokens = counted(tokens, "token");
            let calls = counted(calls, "call");
            writeln!(out, "Released {usd} and {tokens}, presumed of {calls}.")
        }
    })?;
    Ok(Done::Fully)
}
