//! A model's rates at each seller, with their sources.

use std::io::{self, Write};

use anyhow::{Result, bail};
use jiff::Timestamp;
use tracing_llm::{ListedRate, Listing, text::Table};

use crate::{
    Done,
    output::{self, UNKNOWN, digits},
    plans::{Plans, warn_of_lists},
    time,
};

/// Print a model's standard rates, their sources, and where the lists disagree
///
/// Rates are in dollars for a million tokens, or for one piece if their names begin with `per_`.
#[derive(clap::Args)]
pub struct Args {
    /// The model, as its provider names it
    model: String,
    /// Who sells it [default: each provider that has it]
    #[arg(long)]
    provider: Option<String>,
    /// The time whose prices are wanted [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::start)]
    at: Option<Timestamp>,
    /// Print JSON Lines, one for each provider
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    plans: Plans,
}

pub fn run(args: Args) -> Result<Done> {
    let time = args.at.unwrap_or_else(Timestamp::now);
    let prices = args.plans.load()?;
    warn_of_lists(&prices);
    let listings = prices.listings(&args.model, args.provider.as_deref(), time);
    if listings.is_empty() {
        let seller = args.provider.map(|provider| format!(" at {provider:?}")).unwrap_or_default();
        bail!(
            "no plan or price list has {:?}{seller}. `tracing-llm prices update` fetches newer lists",
            args.model
        );
    }
    output::print(|out| {
        listings.iter().try_for_each(|listing| {
            if args.json { output::json_line(out, listing) } else { write_table(out, listing) }
        })
    })?;
    Ok(Done::Fully)
}

fn write_table(out: &mut dyn Write, listing: &Listing) -> io::Result<()> {
    let mut table = Table::with_figures(1..2);
    table.row(
        [listing.provider.as_str(), "dollars", "source", "date", "disagreeing"].map(str::to_owned),
    );
    table.rule();
    for rate in &listing.rates {
        table.row(row(rate));
    }
    out.write_all(table.take().as_bytes())?;
    for gap in listing.gaps.iter() {
        writeln!(out, "Not exact: a call {}.", gap.explanation())?;
    }
    writeln!(out)
}

fn row(rate: &ListedRate) -> [String; 5] {
    let others: Vec<_> =
        rate.disagreeing.iter().map(|(list, usd)| format!("{list} says {usd}")).collect();
    [
        match rate.above_input_tokens {
            0 => rate.unit.to_string(),
            above => format!("{} above {} input", rate.unit, digits(above)),
        },
        rate.max_usd.map_or_else(|| rate.usd.to_string(), |most| format!("{}–{most}", rate.usd)),
        rate.source.clone(),
        rate.date.map_or_else(|| UNKNOWN.to_owned(), |date| date.to_string()),
        others.join(", "),
    ]
}
