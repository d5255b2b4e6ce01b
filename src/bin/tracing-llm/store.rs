//! Adding ledgers to a store, and its upkeep.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use tracing_llm::Store;

use crate::{
    Done,
    exit::BadUsage,
    output::{self, counted, digits},
    plans::path_in,
    time,
};

pub const VARIABLE: &str = "TRACING_LLM_STORE";

const PUSH_EXAMPLE: &str = "\
Example:
  tracing-llm push ledger.jsonl --store postgres://app@localhost/llm";

const EXAMPLE: &str = "\
Example:
  tracing-llm store drop --before 400d";

#[derive(clap::Args)]
pub struct StoreUrl {
    /// The store, as postgres://USER:PASSWORD@HOST/DATABASE [default: the one that TRACING_LLM_STORE names]
    #[arg(long, value_name = "URL", global = true)]
    store: Option<String>,
}

/// Add ledgers to a store
///
/// What it has already is passed over, so a push can be repeated. The exit status is 3 if a line was damaged.
#[derive(clap::Args)]
#[command(after_help = PUSH_EXAMPLE)]
pub struct PushArgs {
    /// Ledgers, gzipped or not, or folders of them
    #[arg(value_name = "LEDGER", required = true)]
    ledgers: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreUrl,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

/// Drop a store's old calls, accept its losses, or work out its totals anew
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    job: Job,
    #[command(flatten)]
    store: StoreUrl,
}

#[derive(Subcommand)]
enum Job {
    /// Delete the calls that were last seen before a time, for good
    Drop {
        /// A date in UTC, a time, or a span back from now such as 400d
        #[arg(long, value_name = "TIME", value_parser = time::start)]
        before: jiff::Timestamp,
    },
    /// Vouch that earlier losses and missing replicas hid no spend, so that they lower coverage no more
    Accept {
        /// A date in UTC, a time, or a span back from now such as 1h
        #[arg(long, value_name = "TIME", value_parser = time::start)]
        before: jiff::Timestamp,
    },
    /// Make the calls and the totals anew from the sightings
    Rebuild,
}

impl StoreUrl {
    /// `None` if no store is named.
    pub fn text(self) -> Option<String> {
        self.store.or_else(|| Some(path_in(VARIABLE)?.to_string_lossy().into()))
    }

    fn open(self) -> Result<Store> {
        let Some(url) = self.text() else {
            return Err(BadUsage(format!("name a store with --store or {VARIABLE}")).into());
        };
        Ok(Store::new(&url)?)
    }
}

/// The URL in [`VARIABLE`], as a path, since reports take a store's URL in the place of a ledger's path.
pub fn in_variable() -> Result<Option<PathBuf>, BadUsage> {
    match path_in(VARIABLE) {
        // A report would take this value for a file's name, and quote it in an error, password and all.
        Some(value) if Store::url_in(&value).is_none() => Err(BadUsage(format!(
            "{VARIABLE} must start with postgres://, or have the form `host=… dbname=…`"
        ))),
        value => Ok(value),
    }
}

pub fn push(args: PushArgs) -> Result<Done> {
    let store = args.store.open()?;
    let pushed = store.push(args.ledgers)?;
    output::print(|out| {
        if args.json {
            return output::json_line(out, &pushed);
        }
        writeln!(
            out,
            "Read {}, of which {} new to {store}.",
            counted(pushed.lines, "line"),
            digits(pushed.new_lines)
        )
    })?;
    if pushed.damaged_lines > 0 {
        let damaged = counted(pushed.damaged_lines, "damaged line");
        output::warn(format_args!(
            "{damaged}, so the store's totals are `partial`; `tracing-llm report` lists them"
        ));
    }
    Ok(Done::partly_if(pushed.damaged_lines > 0))
}

pub fn run(args: Args) -> Result<Done> {
    let store = args.store.open()?;
    let done = match args.job {
        Job::Drop { before } => {
            format!("Dropped {} from", counted(store.drop_before(before)?, "call"))
        }
        Job::Accept { before } => {
            format!("Accepted {} in", counted(store.accept_before(before)?, "missing record"))
        }
        Job::Rebuild => format!("Counted {} anew in", counted(store.rebuild()?, "sighting")),
    };
    output::print(|out| writeln!(out, "{done} {store}."))?;
    Ok(Done::Fully)
}
