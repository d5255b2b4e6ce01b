//! The records behind a number.

mod follow;
mod table;

use std::{
    cmp::Reverse,
    io::{self, IsTerminal, Write},
    num::NonZeroUsize,
    ops::ControlFlow,
};

use anyhow::Result;
use tracing_llm::{Coverage, Reading, Record, Usd};

use crate::{
    Done,
    filters::{FilterArgs, Filters},
    missing, output,
    query::{self, LedgerArgs},
    spreadsheet::Sheet,
};
use table::CallTable;

const EXAMPLES: &str = "\
Examples:
  tracing-llm calls ledger.jsonl --usage-id condenser --since 24h
  tracing-llm calls ledger.jsonl --json | jq 'select(.cost_usd == null)'";

/// List the calls behind a report's numbers
///
/// Each call is listed once, as its best sighting, in the order of the ledgers. One in flight has the
/// state `open`. The exit status is 3 if a line was damaged.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    ledgers: LedgerArgs,
    /// List only the N costliest calls, the costliest first. The total is still of all
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Keep running, and list calls as they begin and end
    #[arg(long, short, conflicts_with_all = ["top", "csv"])]
    follow: bool,
    /// Print the whole records, as JSON Lines
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(args: Args) -> Result<Done> {
    let filters = args.filters.resolve()?;
    let ledgers = args.ledgers.load()?;
    if args.follow {
        return follow::run(&ledgers, filters, args.json);
    }
    let bar = ledgers.progress(2);
    let report = ledgers.report(&filters).by(missing::SERVICE).with_calls_in_flight();
    let report = report.on_progress(|bytes| bar.inc(bytes));

    let mut out = output::buffered_stdout();
    let mut written = Ok(());
    let mut list = match (args.json, args.csv) {
        (true, _) => List::Json(&mut out),
        (_, true) => List::Csv(Box::new(Sheet::new(&mut out, Record::field_names()))),
        _ => List::Table(CallTable::new(&mut out, filters.zone.clone())),
    };
    // On a terminal, the progress bar would be drawn over the calls.
    let mut must_hide_bar = io::stdout().is_terminal();
    let mut costliest = args.top.map(|top| Costliest::new(top.get()));
    let reading = report.read_calls(|record| {
        if let Some(costliest) = &mut costliest {
            costliest.offer(record);
            return ControlFlow::Continue(());
        }
        if must_hide_bar {
            must_hide_bar = false;
            bar.finish_and_clear();
            bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        }
        written = list.add(&record);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    bar.finish_and_clear();
    if let Some(mut costliest) = costliest {
        costliest.trim();
        written = costliest.calls.iter().try_for_each(|record| list.add(record));
    }
    let written = written.and(list.finish()).and_then(|()| out.flush());
    drop(out);
    output::print(|out| {
        written?;
        if args.json || args.csv { Ok(()) } else { write_total(out, &reading, &filters) }
    })?;
    Ok(query::conclude(&reading))
}

fn write_total(out: &mut dyn Write, reading: &Reading, filters: &Filters) -> io::Result<()> {
    let total = &reading.summary.total;
    if total.coverage == Coverage::NoData && total.in_flight == 0 {
        return writeln!(out, "{}", filters.no_data());
    }
    writeln!(out, "\n{}: {}", output::counted(total.calls, "call"), total.display_cost())?;
    missing::sentences(&reading.summary).iter().try_for_each(|line| writeln!(out, "{line}"))
}

struct Costliest {
    top: usize,
    calls: Vec<Record>,
    /// There are `top` calls already that cost this much or more.
    threshold: Option<Usd>,
}

impl Costliest {
    fn new(top: usize) -> Self {
        Self { top, calls: Vec::new(), threshold: None }
    }

    fn offer(&mut self, call: Record) {
        if call.cost_usd < self.threshold {
            return;
        }
        self.calls.push(call);
        if self.calls.len() > self.top.saturating_mul(2).max(1000) {
            self.trim();
        }
    }

    /// Among equal costs the earlier call comes first, whatever order they were read in.
    fn trim(&mut self) {
        self.calls.sort_by_cached_key(|call| (Reverse(call.cost_usd), call.time, call.id.clone()));
        self.calls.truncate(self.top);
        self.threshold = self.calls.get(self.top - 1).and_then(|last| last.cost_usd);
    }
}

enum List<'a> {
    Json(&'a mut dyn Write),
    Csv(Box<Sheet<'a>>),
    Table(CallTable<'a>),
}

impl List<'_> {
    fn add(&mut self, record: &Record) -> io::Result<()> {
        match self {
            Self::Json(out) => output::json_line(out, record),
            Self::Csv(sheet) => {
                let record = serde_json::to_value(record)?;
                sheet.row(|column| record.get(column))
            }
            Self::Table(table) => table.add(record),
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Json(_) => Ok(()),
            Self::Csv(sheet) => sheet.finish(),
            Self::Table(mut table) => table.flush(),
        }
    }
}
