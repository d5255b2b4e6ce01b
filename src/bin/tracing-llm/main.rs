//! The command-line tool. `docs/reference/cli.md` is its manual.

mod budgets;
mod calls;
mod doctor;
mod exit;
mod explain;
mod extract;
mod filters;
mod import;
mod mcp;
mod missing;
mod output;
mod plans;
mod prices;
mod query;
mod reconcile;
mod report;
mod spreadsheet;
mod store;
mod time;
mod tls;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use exit::Done;

const AFTER_HELP: &str = "\
Example:
  tracing-llm report ledger.jsonl --by model --since 7d

Exit status:
  0  Done
  1  Failed
  2  Bad usage
  3  Done, but some input could not be read";

/// Counts every LLM call exactly once, and says what it cost
#[derive(Parser)]
#[command(name = "tracing-llm", bin_name = "tracing-llm", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Report(report::Args),
    Explain(explain::Args),
    Calls(calls::Args),
    Budgets(budgets::Args),
    Extract(extract::Args),
    Import(import::Args),
    Reconcile(reconcile::Args),
    Push(store::PushArgs),
    Store(store::Args),
    Prices(prices::Args),
    Doctor(doctor::Args),
    Mcp(mcp::Args),
}

fn main() -> ExitCode {
    tls::install_provider();
    exit::code(match Cli::parse().command {
        Command::Report(args) => report::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Calls(args) => calls::run(args),
        Command::Budgets(args) => budgets::run(args),
        Command::Extract(args) => extract::run(args),
        Command::Import(args) => import::run(args),
        Command::Reconcile(args) => reconcile::run(args),
        Command::Push(args) => store::push(args),
        Command::Store(args) => store::run(args),
        Command::Prices(args) => prices::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Mcp(args) => mcp::run(args),
    })
}
