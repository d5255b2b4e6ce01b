//! The command-line tool. `docs/cli.md` is its manual.

mod exit;
mod extract;
mod import;
mod output;
mod plans;
mod time;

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
#[command(name = "tracing-llm", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Extract(extract::Args),
    Import(import::Args),
}

fn main() -> ExitCode {
    exit::code(match Cli::parse().command {
        Command::Extract(args) => extract::run(args),
        Command::Import(args) => import::run(args),
    })
}
