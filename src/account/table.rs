//! A summary as people read it.

use std::fmt::{self, Write as _};

use super::{Coverage, Summary, Totals};
use crate::model::{
    CostGap, Usd,
    text::{Table, UNKNOWN, counted, digits, range},
};

const HEADINGS: [&str; 9] = [
    "calls",
    "cost",
    "input",
    "cache read",
    "cache write",
    "output",
    "reasoning",
    "cache hit",
    "coverage",
];

impl Totals {
    /// The cost for people: `$1.20`, `$1.20–1.35` for a range, `≥ $1.20` for a lower bound, or `--`.
    pub fn display_cost(&self) -> String {
        range(self.cost_usd, self.cost_max_usd)
    }

    /// What the cost was for and what caching saved, in a sentence each, as far as that is known.
    pub fn cost_breakdown(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let (Some(parts), Some(total)) = (self.cost_parts, self.cost_usd) else { return sentences };
        let not_itemised = total.saturating_sub(parts.total());
        let mut paid = Vec::new();
        for (name, cost) in parts.iter().chain([("not itemised", not_itemised)]) {
            if cost > Usd::ZERO {
                paid.push(format!("{} {cost}", name.replace('_', " ")));
            }
        }
        if !paid.is_empty() {
            sentences.push(format!("Cost by part: {}.", paid.join(", ")));
        }

        let cached = parts.cache_read + parts.cache_write;
        match self.uncached_usd {
            Some(uncached) if uncached > cached => {
                sentences.push(format!("Caching saved {}.", uncached.saturating_sub(cached)));
            }
            Some(uncached) if uncached < cached => {
                let loss = cached.saturating_sub(uncached);
                sentences.push(format!("Caching cost {loss} more than it saved."));
            }
            _ => {}
        }
        sentences
    }

    /// One sentence for each thing that these totals leave out, with the reason.
    pub fn caveats(&self) -> Vec<String> {
        let so_far = self.in_flight_usd.map(|cost| format!(", with {cost} so far"));
        let in_flight = format!("in flight and not counted yet{}", so_far.unwrap_or_default());
        let gaps = self.cost_gaps.iter().filter_map(|(gap, calls)| match gap {
            CostGap::Usage => None,
            CostGap::Model => Some((*calls, "call", "not priced: no list has the host or model")),
            _ => Some((*calls, "call", gap.explanation())),
        });
        let others = [
            (
                self.unattributed,
                "span",
                "claimed more usage than the calls beneath; it is not added",
            ),
            (self.lost_records, "record", "lost before reaching the ledger"),
            (self.damaged_lines, "ledger line", "damaged and skipped"),
            (self.missing_files, "ledger file", "deleted or cut, with the calls in it"),
            (self.duplicates, "duplicate sighting", "not counted again"),
            (self.in_flight, "call", in_flight.as_str()),
        ];
        let present = gaps.chain(others).filter(|(count, ..)| *count > 0);
        let sentences =
            present.map(|(count, noun, what)| format!("{} {what}.", counted(count, noun)));
        self.caveat_on_usage().into_iter().chain(sentences).collect()
    }

    /// Such as "4 calls were cancelled before their usage arrived. They cost up to $2.00 more."
    fn caveat_on_usage(&self) -> Option<String> {
        let calls = self.unmeasured.max(self.cost_gaps.get(&CostGap::Usage).copied().unwrap_or(0));
        let mut left = calls;
        let mut reasons = Vec::new();
        for (with_reason, for_one, for_several) in [
            (
                self.cancelled,
                "was cancelled before its usage arrived",
                "were cancelled before their usage arrived",
            ),
            (
                self.interrupted,
                "was cut off by the end of a process",
                "were cut off by the end of a process",
            ),
            (self.unreadable, "could not be read", "could not be read"),
            (calls, "ended without final usage", "ended without final usage"),
        ] {
            let count = with_reason.min(left);
            left -= count;
            if count > 0 {
                reasons.push(format!(
                    "{} {}",
                    counted(count, "call"),
                    if count == 1 { for_one } else { for_several }
                ));
            }
        }
        let they = if calls == 1 { "It" } else { "They" };
        let least = self.cost_usd.unwrap_or_default();
        let bound = match self.cost_max_usd.map(|most| most.saturating_sub(least)) {
            Some(Usd::ZERO) => String::new(),
            Some(margin) => format!(" {they} cost up to {margin} more."),
            None => format!(" {they} may have cost more."),
        };
        (calls > 0).then(|| format!("{}.{bound}", reasons.join(", and ")))
    }

    fn cells(&self, has_losses: bool) -> [String; 9] {
        let bound =
            if has_losses || self.unmeasured > 0 || self.unattributed > 0 { "≥ " } else { "" };
        let tokens = |count: Option<u64>| {
            count.map_or_else(|| UNKNOWN.to_owned(), |count| format!("{bound}{}", digits(count)))
        };
        [
            digits(self.calls),
            self.display_cost(),
            tokens(self.input_tokens),
            tokens(self.cache_read_tokens),
            tokens(self.cache_write_tokens),
            tokens(self.output_tokens),
            tokens(self.reasoning_tokens),
            self.cache_hit_rate().map_or_else(|| UNKNOWN.to_owned(), percent),
            self.coverage.to_string(),
        ]
    }
}

impl Summary {
    /// The headings and the figures of one row of the table, for those who lay out their own.
    /// `totals` is this summary's total, or one of its groups'.
    pub fn figures(&self, totals: &Totals) -> impl Iterator<Item = (&'static str, String)> + use<> {
        HEADINGS.into_iter().zip(totals.cells(self.has_losses(totals)))
    }

    /// Whether calls of which nothing is known may belong to `totals`.
    fn has_losses(&self, totals: &Totals) -> bool {
        let may_lack_a_file = self.total.missing_files > 0 && totals.coverage == Coverage::Partial;
        self.total.lost_records > 0 || self.total.damaged_lines > 0 || may_lack_a_file
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.coverage == Coverage::NoData && self.total.in_flight == 0 {
            return f.write_str("No data: no calls are recorded.");
        }
        let dimensions = self.groups.first().into_iter().flat_map(|group| group.key.iter());
        let heading: Vec<_> = dimensions.map(|(name, _)| name.heading()).collect();
        let key_columns = heading.len().max(1);
        let row = |mut cells: Vec<String>, figures: [String; 9]| {
            cells.resize(key_columns, String::new());
            cells.into_iter().chain(figures)
        };
        // The last column is a word.
        let mut table = Table::with_figures(key_columns..key_columns + HEADINGS.len() - 1);
        table.row(row(heading, HEADINGS.map(str::to_owned)));
        table.rule();
        for group in &self.groups {
            let key =
                group.key.iter().map(|(_, name)| name.map_or(UNKNOWN, |name| name).to_owned());
            table.row(row(key.collect(), group.totals.cells(self.has_losses(&group.totals))));
        }
        table.rule();
        table.row(row(vec!["total".to_owned()], self.total.cells(self.has_losses(&self.total))));
        let mut text = table.take();
        for caveat in self.caveats() {
            write!(text, "\n{caveat}")?;
        }
        f.write_str(text.trim_end())
    }
}

/// Only none reads `0%`, and only all `100%`.
fn percent(rate: f64) -> String {
    match rate {
        _ if rate > 0.0 && rate < 0.01 => "<1%".to_owned(),
        _ if rate > 0.99 && rate < 1.0 => ">99%".to_owned(),
        _ => format!("{:.0}%", rate * 100.0),
    }
}
