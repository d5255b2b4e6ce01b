//! What the cost was for, as one bar.

use maud::{Markup, html};
use tracing_llm::{Totals, Usd};

pub fn render(total: &Totals) -> Markup {
    let Some(parts) = total.cost_parts else { return html! {} };
    let cost = total.cost_usd.unwrap_or_default();
    if cost == Usd::ZERO {
        return html! {};
    }
    let rest = cost.saturating_sub(parts.iter().map(|(_, part)| part).sum());
    // A part's number picks its colour, so the parts are numbered before the empty ones are left out.
    let numbered = parts.iter().chain([("not itemised", rest)]).enumerate();
    let paid: Vec<_> = numbered.filter(|(_, (_, part))| *part > Usd::ZERO).collect();
    html! {
        section {
            div.heading {
                h2 { "Cost by part" }
                ul.legend {
                    @for (number, (name, part)) in &paid {
                        li { i class={ "p" (number) } {} span { (name.replace('_', " ")) " " (part) } }
                    }
                }
            }
            div.parts role="img" aria-label="The parts in the legend, to scale" {
                @for (number, (_, part)) in &paid {
                    i class={ "p" (number) } style=(format!("width:{:.2}%", 100.0 * part.to_dollars() / cost.to_dollars())) {}
                }
            }
            // The first sentence is what the bar shows.
            @for sentence in total.cost_breakdown().iter().skip(1) { p.none { (sentence) } }
        }
    }
}
