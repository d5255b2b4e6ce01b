//! A range beside the one before it.

use maud::{Markup, html};

use crate::{
    output::printable,
    report::compare::{Comparison, HEADINGS},
};

pub fn render(comparison: &Comparison) -> Markup {
    html! {
        section {
            h2 { "What changed" }
            @for sentence in comparison.sentences() { p.range { (sentence) } }
            @if !comparison.rows.is_empty() {
                div.scroll { table {
                    tr { @for (column, heading) in HEADINGS.iter().enumerate() { th.name[column == 0] { (heading) } } }
                    @for row in &comparison.rows {
                        tr {
                            @for (heading, cell) in HEADINGS.into_iter().zip(row.cells()) {
                                td.name[heading == "group"].cost[heading == "change"].none[cell == "0"] { (printable(&cell)) }
                            }
                        }
                    }
                } }
            }
        }
    }
}
