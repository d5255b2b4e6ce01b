//! Adds an agent's own logs to a ledger.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use clap::ValueEnum;
use tracing_llm::{
    Coverage,
    import::{Import, Imported, OwnTotal, Tool},
};

use crate::{
    Done,
    exit::BadUsage,
    filters, output,
    plans::{self, Plans},
};

const EXAMPLE: &str = "\
Example:
  tracing-llm import claude-code --ledger ledger.jsonl
  tracing-llm import codex ./codex-home --usage-id reviewer --ledger ledger.jsonl
  tracing-llm import batch results.jsonl --provider openai --ledger ledger.jsonl";

/// Add a coding agent's own logs, or a batch's saved results, to a ledger
///
/// Only usage is kept, never content. A call that the ledger has already is not added again, so an
/// import can be repeated, or interrupted and run again. The exit status is 3 if a line or a file
/// could not be read.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Whose logs they are, or `batch`
    tool: ToolName,
    /// A log, or a folder to search for logs [default: the tool's usual folder]
    #[arg(required_if_eq("tool", "batch"))]
    path: Option<PathBuf>,
    /// The ledger to add to [default: the file that TRACING_LLM_LEDGER names]
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    /// The main agent's usage id; a sub-agent gets PREFIX/KIND [default: the tool's name]
    #[arg(long, value_name = "PREFIX")]
    usage_id: Option<String>,
    /// A tag for the calls that are added. Repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = filters::tag)]
    tag: Vec<(String, String)>,
    /// For a batch: who ran it, such as openai, anthropic, gemini, vertex, bedrock, mistral or xai
    #[arg(long, value_name = "NAME", required_if_eq("tool", "batch"))]
    provider: Option<String>,
    /// For a batch: its id, where neither the results nor their path have it
    #[arg(long, value_name = "ID", requires = "provider")]
    batch: Option<String>,
    /// For a batch: the model of results that name none
    #[arg(long, value_name = "NAME", requires = "provider")]
    model: Option<String>,
    #[command(flatten)]
    plans: Plans,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ToolName {
    ClaudeCode,
    Codex,
    Openhands,
    Batch,
}

pub fn run(args: Args) -> Result<Done> {
    let Some(ledger) = args.ledger.or_else(|| plans::path_in("TRACING_LLM_LEDGER")) else {
        return Err(BadUsage("name a ledger with --ledger or TRACING_LLM_LEDGER".to_owned()).into());
    };
    let tool = match args.tool {
        ToolName::ClaudeCode => Tool::ClaudeCode,
        ToolName::Codex => Tool::Codex,
        ToolName::Openhands => Tool::OpenHands,
        ToolName::Batch => Tool::Batch,
    };
    if args.provider.is_some() && tool != Tool::Batch {
        return Err(BadUsage("--provider is only for `import batch`".to_owned()).into());
    }
    let prices = args.plans.load()?;
    let mut import = Import::new(tool).prices(prices.clone());
    if let Some(path) = args.path {
        import = import.path(path);
    }
    if let Some(prefix) = &args.usage_id {
        import = import.usage_id(prefix);
    }
    if let Some(provider) = &args.provider {
        import = import.provider(provider);
    }
    if let Some(id) = &args.batch {
        import = import.batch_id(id);
    }
    if let Some(model) = &args.model {
        import = import.model(model);
    }
    for (key, value) in &args.tag {
        import = import.tag(key, value);
    }
    let bar = output::progress("Importing", 0);
    let progress = move |read, total| {
        bar.set_length(total);
        bar.set_position(read);
    };
    let imported = import.on_progress(progress).run(ledger)?;

    // Checking the price lists takes longer than a whole import that finds nothing new. So they are
    // checked only if the import has used them.
    if imported.added + imported.updated + imported.total.unpriced > 0 {
        plans::warn_of_lists(&prices);
    }
    imported.skipped.iter().for_each(output::warn);
    let skipped = imported.unreadable_lines + imported.unreadable_files;
    let unlisted = skipped - imported.skipped.len() as u64;
    if unlisted > 0 {
        output::warn(format_args!("and {unlisted} more that could not be read"));
    }
    imported.warnings.iter().for_each(output::warn);
    output::print(|out| {
        if args.json { output::json_line(out, &imported) } else { describe(out, &imported) }
    })?;
    Ok(Done::partly_if(!imported.read_everything()))
}

fn describe(out: &mut dyn Write, imported: &Imported) -> io::Result<()> {
    let Imported { tool, calls, added, updated, total, .. } = imported;
    if imported.coverage == Coverage::NoData {
        writeln!(out, "No data: found no calls of {tool}.")?;
    }
    let mut row = |label: &str, value: String| writeln!(out, "{label:<18}{value}");
    for place in &imported.looked_in {
        row("Looked in", output::printable(&place.to_string_lossy()))?;
    }
    row("Files", imported.files.to_string())?;
    let known = calls - added - updated;
    row("Calls", format!("{calls}: {added} added, {updated} updated, {known} already known"))?;
    row("Duplicates", imported.duplicates.to_string())?;
    row("Unreadable lines", imported.unreadable_lines.to_string())?;
    row("Unreadable files", imported.unreadable_files.to_string())?;
    let unfinished = imported.unfinished_files;
    if unfinished > 0 {
        row("Unfinished files", format!("{unfinished}: the rest is left for next time"))?;
    }
    row("Cost", total.display_cost())?;
    if let Some(OwnTotal { conversations, stated_usd, counted_usd: Some(counted), .. }) =
        imported.own_total
    {
        let plural = if conversations == 1 { "" } else { "s" };
        let figures = format!("{stated_usd} for {conversations} conversation{plural}");
        row("Tool's own total", format!("{figures}, where the calls come to {counted}"))?;
    }
    row("Coverage", imported.coverage.to_string())?;

    // Duplicates have a row of their own above, and need no caveat.
    let mut without_duplicates = total.clone();
    without_duplicates.duplicates = 0;
    for caveat in without_duplicates.caveats() {
        row("", caveat)?;
    }
    Ok(())
}
