//! What would lower the bill.

use anyhow::Result;
use serde::Serialize;
use tracing_llm::{Coverage, Explanation, Reading, Totals};

use crate::{
    Done,
    filters::FilterArgs,
    missing, output,
    query::{self, LedgerArgs},
};

const EXAMPLES: &str = "\
Examples:
  tracing-llm explain ledger.jsonl --since 7d
  tracing-llm explain ledger.jsonl --usage-id coder --json";

/// Say what would lower the bill, the largest saving first
///
/// It names the causes of cache misses and what fills the prompts, each with its cost and a remedy.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    ledgers: LedgerArgs,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

#[derive(Serialize)]
pub struct Json<'a> {
    coverage: Coverage,
    total: &'a Totals,
    caveats: Vec<String>,
    #[serde(flatten)]
    explanation: &'a Explanation,
}

impl<'a> Json<'a> {
    pub fn new(explanation: &'a Explanation, Reading { summary, .. }: &'a Reading) -> Self {
        Self {
            coverage: summary.coverage,
            total: &summary.total,
            caveats: missing::sentences(summary),
            explanation,
        }
    }
}

pub fn run(args: Args) -> Result<Done> {
    let filters = args.filters.resolve()?;
    let ledgers = args.ledgers.load()?;
    let (explanation, reading) = ledgers.explain(&filters)?;
    let total = &reading.summary.total;
    output::print(|out| {
        if args.json {
            return output::json_line(out, &Json::new(&explanation, &reading));
        }
        if total.coverage == Coverage::NoData {
            return writeln!(out, "{}", filters.no_data());
        }
        writeln!(
            out,
            "{} cost {}.\n\n{explanation}",
            output::counted(total.calls, "call"),
            total.display_cost()
        )?;
        missing::sentences(&reading.summary).iter().try_for_each(|line| writeln!(out, "{line}"))
    })?;
    Ok(query::conclude(&reading))
}
