//! The groups of a summary, each with a bar for its cost.

use maud::{Markup, html};
use tracing_llm::{Coverage, Dimension, Group, Name, Summary, Usd};

use super::chart;
use crate::output::{UNKNOWN, counted, printable};

/// How many of a table's rows are shown.
struct RowLimits {
    /// The rows after these are folded away.
    open: usize,
    /// The rows after these are left out.
    listed: usize,
}

/// A browser gets slow with more rows than this.
const BREAKDOWN_ROWS: RowLimits = RowLimits { open: 12, listed: 5_000 };
const COSTLIEST_ROWS: RowLimits = RowLimits { open: 6, listed: 50 };

/// Bars take the colours of `series`, if there are any.
pub fn render(summary: &Summary, series: &[&Name]) -> Markup {
    titled("By ", summary, series, BREAKDOWN_ROWS)
}

/// A table of the costliest values for each dimension in which any call has a value.
pub fn costliest(summary: &Summary) -> Markup {
    let mut tables = Vec::new();
    for dimension in dimensions(summary) {
        let mut by_value = summary.regroup(&[dimension]);
        by_value.groups.retain(|group| group.key.get(dimension).is_some());
        if !by_value.groups.is_empty() {
            tables.push(titled("Costliest by ", &by_value, &[], COSTLIEST_ROWS));
        }
    }
    html! { @for table in tables { (table) } }
}

/// What the summary is grouped by.
fn dimensions(summary: &Summary) -> Vec<Dimension> {
    let Some(group) = summary.groups.first() else { return Vec::new() };
    group.key.iter().map(|(dimension, _)| dimension).collect()
}

fn titled(title: &str, summary: &Summary, series: &[&Name], limits: RowLimits) -> Markup {
    let groups = &summary.groups;
    let keys: Vec<_> = dimensions(summary).into_iter().map(|by| printable(&by.heading())).collect();
    let highest = groups.iter().filter_map(|group| group.totals.cost_usd).max().unwrap_or_default();
    let table = |groups: &[Group]| {
        html! {
            div.scroll { table {
                tr {
                    @for key in &keys { th.name { (key) } }
                    th.bar {}
                    @for (heading, _) in summary.figures(&summary.total) { th { (heading) } }
                }
                @for group in groups { (row(summary, group, highest, series)) }
            } }
        }
    };
    let (listed, unlisted) = groups.split_at(groups.len().min(limits.listed));
    let (open, folded) = listed.split_at(listed.len().min(limits.open));
    html! {
        section {
            h2 { (title) (keys.join(" and ")) }
            (table(open))
            @if !folded.is_empty() {
                details {
                    summary { (counted((groups.len() - open.len()) as u64, "more row")) }
                    (table(folded))
                    @if !unlisted.is_empty() {
                        p { "Not listed, but in the totals: " (counted(unlisted.len() as u64, "row")) ". --csv lists them all." }
                    }
                }
            }
        }
    }
}

fn row(summary: &Summary, group: &Group, highest: Usd, series: &[&Name]) -> Markup {
    let Group { key, totals, .. } = group;
    let colour = match series {
        [] => "plain".to_owned(),
        _ => format!("c{}", chart::colour(series, key.get(Dimension::UsageId))),
    };
    html! {
        tr {
            @for (_, name) in key.iter() {
                td.name.none[name.is_none()] { (printable(name.map_or(UNKNOWN, |name| name))) }
            }
            td.bar { div {
                @if let Some(cost) = totals.cost_usd.filter(|cost| *cost > Usd::ZERO) {
                    // The other 15% leaves room for the mark that says the cost may be higher.
                    @let percent = 85.0 * cost.to_dollars() / highest.to_dollars();
                    i class=(colour) style=(format!("width:{percent:.1}%")) {}
                }
                @if totals.coverage == Coverage::Partial { i.unknown {} }
            } }
            @for (heading, figure) in summary.figures(totals) {
                @match heading {
                    "coverage" => td { span.badge.(totals.coverage) { (figure) } },
                    _ => td.cost[heading == "cost"].none[figure == UNKNOWN] { (figure) },
                }
            }
        }
    }
}
