//! A reconciliation as people read it.

use std::io::{self, Write};

use tracing_llm::text::{Table, range};

use super::{
    Outcome,
    money::Money,
    plan::Suggestion,
    row::{Cause, Row},
};
use crate::output::{UNKNOWN, counted, digits, printable};

/// The table lists no more than this many single calls.
const MAX_CALLS: usize = 50;

pub fn write(out: &mut dyn Write, outcome: &Outcome) -> io::Result<()> {
    if outcome.rows.is_empty() {
        return writeln!(
            out,
            "No data: neither the bill nor the ledgers have anything on the bill's days."
        );
    }
    let mut table = Table::with_figures(4..9);
    table.row([
        "day (UTC)",
        "provider",
        "project",
        "for",
        "bill tokens",
        "our tokens",
        "bill",
        "ours",
        "difference",
        "cause",
    ]);
    table.rule();
    let mut calls = 0;
    let mut details = Vec::new();
    for row in &outcome.rows {
        calls += usize::from(row.response_id.is_some());
        if row.response_id.is_none() || calls <= MAX_CALLS {
            table.row(cells(row));
            if let Some(detail) = &row.detail {
                details.push(format!("{} {}: {detail}.", row.day, subject(row)));
            }
        }
    }
    table.rule();
    let ours = range(Some(outcome.ledger_usd), outcome.ledger_max_usd);
    table.row([
        "total",
        "",
        "",
        "",
        "",
        "",
        &amount(outcome.bill_usd),
        &ours,
        &difference(outcome.difference_usd),
    ]);
    writeln!(out, "{}", table.take())?;

    let unlisted = calls.saturating_sub(MAX_CALLS);
    if unlisted > 0 {
        writeln!(
            out,
            "{} that differ are in the total, and listed only by --json.",
            counted(unlisted as u64, "more call")
        )?;
    }
    for (cause, sum) in &outcome.causes {
        let Some(sum) = *sum else { continue };
        if *cause != Cause::Match {
            writeln!(out, "{}: {}", sum.signed(), cause.label())?;
        } else if sum != Money::ZERO {
            writeln!(out, "{}: the provider's rounding", sum.signed())?;
        }
    }
    for line in details.iter().chain(&outcome.notes) {
        writeln!(out, "{}", printable(line))?;
    }
    for suggestion in &outcome.plans {
        write_plan(out, suggestion)?;
    }
    Ok(())
}

fn cells(row: &Row) -> [String; 10] {
    let count = |tokens: i64| digits(tokens.unsigned_abs());
    let has_tokens = row.line.is_none();
    [
        row.day.to_string(),
        row.provider.to_owned(),
        row.project.clone().unwrap_or_else(|| UNKNOWN.to_owned()),
        subject(row),
        match row.bill_tokens {
            Some(tokens) if has_tokens => count(tokens.total()),
            _ => UNKNOWN.to_owned(),
        },
        if has_tokens { count(row.ledger_tokens.total()) } else { UNKNOWN.to_owned() },
        amount(row.bill_usd),
        range(row.ledger_usd, row.ledger_max_usd),
        difference(row.difference_usd),
        row.cause.label().to_owned(),
    ]
}

fn subject(row: &Row) -> String {
    let item = row.model.as_deref().or(row.line.as_deref()).unwrap_or("all");
    row.response_id.as_ref().map_or_else(|| item.to_owned(), |id| format!("{item} {id}"))
}

fn amount(amount: Option<Money>) -> String {
    amount.map_or(UNKNOWN.to_owned(), |amount| amount.to_string())
}

fn difference(amount: Option<Money>) -> String {
    amount.map_or(UNKNOWN.to_owned(), Money::signed)
}

fn write_plan(
    out: &mut dyn Write,
    Suggestion { provider, model, factor, plan }: &Suggestion,
) -> io::Result<()> {
    let subject = match model {
        Some(model) => printable(&format!("{model} at {provider}")),
        None => printable(provider),
    };
    write!(out, "\nFor {subject}, the bill is steadily {factor} times our cost. ")?;
    match plan {
        Some(plan) => {
            writeln!(out, "This plan prices new calls as the bill does:\n")?;
            plan.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))
        }
        None => writeln!(out, "If a plan of yours prices these calls, multiply its rates by that."),
    }
}
