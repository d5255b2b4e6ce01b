//! Budgets as a table for people, with notes on what it does not show.

use std::io::{self, Write};

use jiff::tz::TimeZone;
use tracing_llm::{Coverage, Standing, Standings, Usd, text::Table};

use crate::{
    output::{UNKNOWN, counted, digits, printable},
    time,
};

const HEADINGS: [&str; 10] = [
    "budget",
    "status",
    "used",
    "spent",
    "presumed",
    "held",
    "calls",
    "in flight",
    "full by",
    "coverage",
];

pub(super) fn write(
    out: &mut dyn Write,
    by_budget: &[Standings],
    top: usize,
    zone: &TimeZone,
) -> io::Result<()> {
    let listed = super::listed(by_budget, top);
    if listed.is_empty() {
        writeln!(out, "No data: no call of this period is under a budget.")?;
    } else {
        let mut table = Table::with_figures(2..8);
        table.row(HEADINGS);
        table.rule();
        for standing in &listed {
            table.row(row(standing, zone));
        }
        writeln!(out, "{}\nDays, weeks and months are in {}.", table.take(), time::name_of(zone))?;
    }

    let unlisted =
        by_budget.iter().map(|budget| budget.allowances.len()).sum::<usize>() - listed.len();
    if unlisted > 0 {
        writeln!(out, "Not listed: {}.", counted(unlisted as u64, "more allowance"))?;
    }
    if listed
        .iter()
        .any(|standing| standing.presumed_usd > Usd::ZERO || standing.presumed_tokens > 0)
    {
        writeln!(
            out,
            "What is presumed is charged for calls whose cost is not known. `tracing-llm budgets release` takes it back."
        )?;
    }
    by_budget.iter().try_for_each(|budget| write_notes(out, budget))
}

fn row(standing: &Standing, zone: &TimeZone) -> [String; HEADINGS.len()] {
    let totals = &standing.totals;
    let [spent, presumed, held] = if standing.is_in_tokens {
        let known = totals.input_tokens.into_iter().chain(totals.output_tokens);
        let spent = known.reduce(u64::saturating_add).map_or_else(|| UNKNOWN.to_owned(), digits);
        [spent, digits(standing.presumed_tokens), digits(standing.held_tokens)]
    } else {
        let spent = totals.cost_usd.map_or_else(|| UNKNOWN.to_owned(), |usd| usd.to_string());
        [spent, standing.presumed_usd.to_string(), standing.held_usd.to_string()]
    };
    let is_lower_bound = totals.coverage == Coverage::Partial && spent != UNKNOWN;
    let full_at = standing.full_at.map(|time| zone.to_datetime(time).strftime("%Y-%m-%d %H:%M"));
    [
        standing.budget.clone(),
        standing.status.to_string(),
        // Rounded down, so that only a budget that is spent reads 100%. The 1e-9 keeps the error of
        // floating point from turning 29% into 28%.
        format!("{:.0}%", (standing.used * 100.0 + 1e-9).floor()),
        if is_lower_bound { format!("≥ {spent}") } else { spent },
        presumed,
        held,
        digits(totals.calls),
        digits(totals.in_flight),
        full_at.map(|time| time.to_string()).unwrap_or_default(),
        totals.coverage.to_string(),
    ]
}

fn write_notes(out: &mut dyn Write, standings: &Standings) -> io::Result<()> {
    let budget = printable(&standings.budget);
    if let Some(totals) = &standings.unplaced {
        let calls = counted(totals.calls, "call");
        let cost = totals.display_cost();
        writeln!(
            out,
            "Under no allowance of {budget}, for lack of such a value: {calls}, at {cost}."
        )?;
    }
    for tag in &standings.unknown_tags {
        let tag = printable(&tag.to_string());
        writeln!(out, "No call has `{tag}`, so {budget} caps nothing. Check the spelling.")?;
    }
    Ok(())
}
