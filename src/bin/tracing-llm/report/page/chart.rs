//! Spend over time, as columns stacked by usage id, and the cache hit rate beneath it.

use maud::{Markup, html};
use tracing_llm::{Coverage, Dimension, Name, Summary, Totals, Usd};

use super::periods::Periods;
use crate::output::{UNKNOWN, counted, digits, printable};

/// How many usage ids get a colour of their own in the style sheet. All the others share one more.
const MAX_SERIES: usize = 5;
const MAX_LABELS: usize = 6;

#[derive(Default)]
struct Column {
    label: String,
    by_series: [Usd; MAX_SERIES + 1],
    totals: Totals,
}

/// The usage ids that get a colour of their own.
pub fn series(by_usage_id: &Summary) -> Vec<&Name> {
    let paid = by_usage_id.groups.iter().filter(|group| group.totals.cost_usd > Some(Usd::ZERO));
    paid.filter_map(|group| group.key.get(Dimension::UsageId)).take(MAX_SERIES).collect()
}

/// The number of a usage id's colour.
pub fn colour(series: &[&Name], usage_id: Option<&Name>) -> usize {
    series.iter().position(|name| Some(*name) == usage_id).unwrap_or(MAX_SERIES)
}

pub fn render(summary: &Summary, series: &[&Name]) -> Markup {
    let Some(periods) = Periods::of(summary) else { return html! {} };
    let columns = columns(summary, &periods, series);
    let highest = columns.iter().filter_map(|column| column.totals.cost_usd).max();
    let ticks = ticks(highest.unwrap_or_default());
    let top = ticks.last().copied().unwrap_or_default();
    let percent = |cost: Usd| 100.0 * cost.to_dollars() / top.to_dollars();
    let label_every = columns.len().div_ceil(MAX_LABELS);
    let has_others = columns.iter().any(|column| column.by_series[MAX_SERIES] > Usd::ZERO);
    html! {
        section {
            div.heading {
                h2 { "Spend by " (periods.unit) }
                ul.legend {
                    @for (number, name) in series.iter().enumerate() {
                        li { i class={ "c" (number) } {} span { (printable(name)) } }
                    }
                    @if has_others { li { i class={ "c" (MAX_SERIES) } {} span { "others" } } }
                    @if summary.coverage == Coverage::Partial {
                        li { i.unknown {} span { "perhaps more" } }
                    }
                }
            }
            div.chart role="img" aria-label="A chart of the figures that follow" {
                @for tick in ticks {
                    div.tick style={ "bottom:" (format!("{:.2}%", percent(tick))) } { span { (tick) } }
                }
                @for (position, column) in columns.iter().enumerate() {
                    div.column title=(column.describe()) {
                        @for (number, cost) in column.by_series.into_iter().enumerate() {
                            @if cost > Usd::ZERO {
                                i class={ "c" (number) } style=(format!("height:{:.2}%", percent(cost))) {}
                            }
                        }
                        @if column.totals.coverage == Coverage::Partial { i.unknown {} }
                        @if position % label_every == 0 { span { (column.label) } }
                    }
                }
            }
            (figures(&columns, periods.unit))
        }
        (hit_rates(&columns, periods.unit))
    }
}

/// The chart of cache hit rates. It is left out if no call says how much of its input was cached.
fn hit_rates(columns: &[Column], unit: &str) -> Markup {
    let label_every = columns.len().div_ceil(MAX_LABELS);
    html! {
        @if columns.iter().any(|column| column.totals.cache_hit_rate().is_some()) {
            section {
                h2 { "Cache hit rate by " (unit) }
                div.chart.low role="img" aria-label="A chart of the hit rates in the figures above" {
                    @for percent in [50, 100] { div.tick style={ "bottom:" (percent) "%" } { span { (percent) "%" } } }
                    @for (position, column) in columns.iter().enumerate() {
                        div.column title={ (column.label) ": " (column.hit_rate()) } {
                            @if let Some(rate) = column.totals.cache_hit_rate() {
                                i.plain style=(format!("height:{:.1}%", 100.0 * rate.min(1.0))) {}
                            }
                            @if position % label_every == 0 { span { (column.label) } }
                        }
                    }
                }
            }
        }
    }
}

fn figures(columns: &[Column], unit: &str) -> Markup {
    html! {
        details {
            summary { "Figures" }
            table.narrow {
                tr { th.name { (unit) } th { "calls" } th { "cost" } th { "cache hit" } }
                @for column in columns {
                    @let Column { label, totals, .. } = column;
                    @if totals.coverage != Coverage::NoData {
                        tr { td.name { (label) } td { (digits(totals.calls)) } td { (totals.display_cost()) } td { (column.hit_rate()) } }
                    }
                }
            }
        }
    }
}

fn columns(summary: &Summary, periods: &Periods, series: &[&Name]) -> Vec<Column> {
    let mut columns: Vec<_> =
        periods.labels().map(|label| Column { label, ..Column::default() }).collect();
    for group in &summary.groups {
        let Some(position) = periods.position(group) else { continue };
        let Column { by_series, totals, .. } = &mut columns[position];
        *totals += &group.totals;
        if let Some(cost) = group.totals.cost_usd {
            let part = &mut by_series[colour(series, group.key.get(Dimension::UsageId))];
            *part = *part + cost;
        }
    }
    columns
}

/// The amounts on the axis: round steps, of which the last is at or above `highest`. There are none if
/// nothing is known to have been spent.
fn ticks(highest: Usd) -> Vec<Usd> {
    let highest = highest.to_dollars();
    if highest == 0.0 {
        return Vec::new();
    }
    // The step is 1, 2, 5 or 10 times a power of ten: the smallest that needs no more than five ticks.
    let power = 10_f64.powf((highest / 5.0).log10().floor()).max(1e-12);
    let steps = [power, 2.0 * power, 5.0 * power];
    let step = steps.into_iter().find(|step| highest <= step * 5.0).unwrap_or(10.0 * power);
    (1..=(highest / step).ceil() as u32)
        .filter_map(|n| Usd::from_dollars(f64::from(n) * step))
        .collect()
}

impl Column {
    fn hit_rate(&self) -> String {
        self.totals
            .cache_hit_rate()
            .map_or_else(|| UNKNOWN.to_owned(), |rate| format!("{:.1}%", 100.0 * rate))
    }

    fn describe(&self) -> String {
        let Self { label, totals, .. } = self;
        match totals.coverage {
            Coverage::NoData => format!("{label}: no calls are recorded"),
            _ => {
                format!("{label}: {} for {}", totals.display_cost(), counted(totals.calls, "call"))
            }
        }
    }
}
