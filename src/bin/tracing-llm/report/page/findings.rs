//! What would lower the bill, and what the input was made of.

use maud::{Markup, html};
use tracing_llm::Explanation;

use crate::output::{UNKNOWN, digits, printable};

const MAX_PARTS: usize = 50;

pub fn render(Explanation { findings, parts, .. }: &Explanation) -> Markup {
    html! {
        @if !findings.is_empty() || !parts.is_empty() {
            section {
                h2 { "Spend less" }
                @if findings.is_empty() { p.none { "Nothing was found that would save much." } }
                ol.findings {
                    @for finding in findings {
                        li {
                            b { (printable(&finding.usage_id)) } ": " (printable(&finding.text))
                            p.none { (printable(&finding.remedy)) }
                        }
                    }
                }
                @if !parts.is_empty() {
                    details {
                        summary { "The input by part, approximately" }
                        table.narrow {
                            tr { th.name { "part" } th { "tokens" } th { "cost" } }
                            @for part in parts.iter().take(MAX_PARTS) {
                                tr {
                                    td.name { (printable(&part.part)) }
                                    td { (digits(part.tokens)) }
                                    td { @if let Some(usd) = part.usd { (usd) } @else { (UNKNOWN) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
