//! The price lists: what they say, and fetching newer ones.

mod show;
mod update;

use anyhow::Result;

use crate::Done;

const EXAMPLES: &str = "\
Examples:
  tracing-llm prices show claude-sonnet-4-6 --provider anthropic
  tracing-llm prices update";

/// Show a model's rates, or download newer price lists
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Show(show::Args),
    Update(update::Args),
}

pub fn run(args: Args) -> Result<Done> {
    match args.command {
        Command::Show(args) => show::run(args),
        Command::Update(args) => update::run(args),
    }
}
