//! The report as one HTML page, which needs no script and no network.

mod chart;
mod comparison;
mod findings;
mod parts;
mod periods;
mod table;

use std::path::PathBuf;

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use tracing_llm::{Coverage, Dimension, Explanation, Reading, Summary};

pub use periods::wants_hours;

use crate::{
    filters::Filters,
    missing,
    output::{UNKNOWN, counted, printable},
    query::Ledgers,
    report::compare::Comparison,
};

const MAX_LISTED: usize = 5;

pub struct Contents<'a> {
    /// Grouped by at least `by`, usage id, model, provider and day.
    pub reading: &'a Reading,
    pub by: &'a [Dimension],
    /// The same calls by tags and conversation.
    pub owners: Option<&'a Summary>,
    pub comparison: Option<&'a Comparison>,
    pub explanation: Option<&'a Explanation>,
}

pub fn render(contents: &Contents<'_>, ledgers: &Ledgers, filters: &Filters) -> String {
    let Contents { reading, by, owners, comparison, explanation } = *contents;
    let summary = &reading.summary;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content=(concat!("tracing-llm ", env!("CARGO_PKG_VERSION")));
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "LLM spend" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { "LLM spend" }
                    p { (scope(summary, &ledgers.paths, filters).join(" · ")) }
                }
                @if summary.coverage == Coverage::NoData {
                    section { p { (filters.no_data()) } }
                    @if let Some(comparison) = comparison { (comparison::render(comparison)) }
                } @else {
                    (tiles(summary))
                    (caveats(reading))
                    @if let Some(comparison) = comparison { (comparison::render(comparison)) }
                    @if let Some(explanation) = explanation { (findings::render(explanation)) }
                    (parts::render(&summary.total))
                    (breakdowns(summary, by))
                    @if let Some(owners) = owners { (table::costliest(owners)) }
                }
                footer {
                    "Two figures are a range, ≥ is a lower bound and " (UNKNOWN) " is unknown. Input includes the cache counts, "
                    "and output includes reasoning. "
                    @if let Some(note) = ledgers.note_on_lists(reading) { (note) " " }
                    "Made by tracing-llm on "
                    (Timestamp::now().strftime("%Y-%m-%d at %H:%M UTC")) "."
                }
            }
        }
    };
    page.into_string()
}

/// What the page covers: its days, ledgers and filters. A page gets passed around, so it names files
/// without their folders.
fn scope(summary: &Summary, ledgers: &[PathBuf], filters: &Filters) -> Vec<String> {
    let zone = filters.zone_name();
    let days = periods::extent(summary).map(|(first, last)| {
        if first == last {
            format!("{first} ({zone})")
        } else {
            format!("{first} to {last} ({zone})")
        }
    });
    let files = match ledgers.len() {
        ..=MAX_LISTED => ledgers.iter().map(|path| file_name(path)).collect::<Vec<_>>().join(", "),
        count => counted(count as u64, "ledger"),
    };
    days.into_iter().chain([files]).chain(filters.describe()).collect()
}

fn file_name(path: &std::path::Path) -> String {
    if tracing_llm::Store::url_in(path).is_some() {
        return "the store".to_owned();
    }
    printable(&path.file_name().unwrap_or_default().to_string_lossy())
}

fn tiles(summary: &Summary) -> Markup {
    let total = &summary.total;
    let figure = |heading| {
        let found = summary.figures(total).find(|(name, _)| *name == heading);
        found.map(|(_, figure)| figure).unwrap_or_default()
    };
    let tile = |title: &str, heading, beneath: Markup| {
        html! { div { dt { (title) } dd.figure { (figure(heading)) } dd { (beneath) } } }
    };
    let part = |heading| html! { (heading) " " (figure(heading)) };
    html! {
        dl.tiles {
            (tile("Spend", "cost", html! { span.badge.(total.coverage) { (total.coverage) " coverage" } }))
            (tile("Calls", "calls", html! { (counted(total.unpriced, "unpriced call")) }))
            (tile("Input tokens", "input", part("cache hit")))
            (tile("Output tokens", "output", part("reasoning")))
        }
    }
}

fn caveats(reading: &Reading) -> Markup {
    let sentences = missing::sentences(&reading.summary);
    let is_partial = reading.summary.coverage == Coverage::Partial;
    html! {
        @if !sentences.is_empty() {
            section.caveats.partial[is_partial] {
                h2 { @if is_partial { "What is missing" } @else { "Notes" } }
                ul {
                    @for sentence in sentences { li { (sentence) } }
                    @for damaged in reading.damaged_lines.iter().take(MAX_LISTED) {
                        li { "Line " (damaged.line) " of " (file_name(&damaged.path)) " is damaged." }
                    }
                }
            }
        }
    }
}

fn breakdowns(summary: &Summary, by: &[Dimension]) -> Markup {
    if summary.groups.is_empty() {
        return html! {};
    }
    let by_usage_id = summary.regroup(&[Dimension::UsageId]);
    let series = chart::series(&by_usage_id);
    let repeats_a_standard_table = matches!(
        by,
        [Dimension::UsageId | Dimension::Model] | [Dimension::Model, Dimension::Provider]
    );
    html! {
        (chart::render(summary, &series))
        (table::render(&by_usage_id, &series))
        (table::render(&summary.regroup(&missing::SERVICE), &[]))
        @if !repeats_a_standard_table { (table::render(&summary.regroup(by), &[])) }
    }
}
