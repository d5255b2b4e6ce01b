//! The groups of a summary, each with a bar for its cost.

use maud::{Markup, html};
use tracing_llm::{Coverage, Dimension, Group, Name, Summary, Usd};

use super::chart;
use crate::output::{UNKNOWN, counted, printable};

const OPEN_ROWS: usize = 12;
/// Beyond this a browser labours.
const MAX_ROWS: usize = 5_000;
const COSTLIEST_ROWS: usize = 50;

/// Bars take the colours of `series`, if there are any.
pub fn render(summary: &Summary, series: &[&Name]) -> Markup {
    titled("By ", summary, series, MAX_ROWS)
}

/// The costliest values of each dimension that any call has one for.
pub fn costliest(summary: &Summary) -> Markup {
    let dimensions = summary.groups.first().into_iter().flat_map(|group| group.key.iter());
    let tables = dimensions.map(|(by, _)| {
        let mut summary = summary.regroup(&[by]);
        summary.groups.retain(|group| group.key.get(by).is_some());
        summary
    });
    html! { @for table in tables.filter(|it| !it.groups.is_empty()) { (titled("Costliest by ", &table, &[], COSTLIEST_ROWS)) } }
}

fn titled(title: &str, summary: &Summary, series: &[&Name], max_rows: usize) -> Markup {
    let groups = &summary.groups;
    let keys = groups.first().into_iter().flat_map(|group| group.key.iter());
    let keys: Vec<_> = keys.map(|(dimension, _)| printable(&dimension.heading())).collect();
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
    let (listed, unlisted) = groups.split_at(groups.len().min(max_rows));
    let (open, folded) = listed.split_at(listed.len().min(if max_rows < MAX_ROWS {
        OPEN_ROWS / 2
    } else {
        OPEN_ROWS
    }));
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
                    // The rest of the width is for the mark of an unknown.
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
