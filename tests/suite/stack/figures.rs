//! Totals in a form that the inputs, the ledger and the dashboard can all be put in.

use std::{collections::BTreeMap, iter::Sum};

use tracing_llm::Totals;

/// What a panel shows, by heading. What has no data is left out.
pub type Cells = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub calls: u64,
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub reasoning: u64,
    /// `None` if nothing is priced.
    pub microdollars: Option<u64>,
    pub duplicates: u64,
    /// Like `uncovered`, negative for a poll that completes a call.
    pub unpriced: i64,
    pub uncovered: i64,
}

impl Figures {
    /// As a row of the tables by usage id, model and service.
    pub fn row(&self) -> Cells {
        let spend = self.microdollars.map(|microdollars| microdollars as f64 / 1e6);
        let counts = [
            ("Calls", self.calls),
            ("Input", self.input),
            ("Cache read", self.cache_read),
            ("Cache write", self.cache_write),
            ("Output", self.output),
            ("Reasoning", self.reasoning),
        ];
        let counts = counts.into_iter().filter(|(_, count)| *count > 0);
        let cells = counts
            .map(|(heading, count)| (heading, count as f64))
            .chain(spend.map(|spend| ("Spend", spend)))
            .chain([("Coverage", 1.0 - self.uncovered as f64 / self.calls as f64)]);
        cells.map(|(heading, value)| (heading.to_owned(), cell(value))).collect()
    }

    /// As the panels that show one number each, by title.
    pub fn stats(&self) -> Cells {
        let titled = self.row().into_iter().map(|(heading, value)| match heading.as_str() {
            "Spend" | "Coverage" | "Calls" => (heading, value),
            kind => (format!("{kind} tokens"), value),
        });
        let more = [
            ("Unpriced calls", self.unpriced as f64),
            ("Uncovered calls", self.uncovered as f64),
            ("Duplicates suppressed", self.duplicates as f64),
        ];
        titled.chain(more.map(|(title, value)| (title.to_owned(), cell(value)))).collect()
    }
}

/// To a billionth, since Prometheus sums in floating point.
pub fn cell(value: f64) -> String {
    format!("{:.9}", value + 0.0)
}

impl From<&Totals> for Figures {
    fn from(totals: &Totals) -> Self {
        Self {
            calls: totals.calls,
            input: totals.input_tokens.unwrap_or(0),
            cache_read: totals.cache_read_tokens.unwrap_or(0),
            cache_write: totals.cache_write_tokens.unwrap_or(0),
            output: totals.output_tokens.unwrap_or(0),
            reasoning: totals.reasoning_tokens.unwrap_or(0),
            microdollars: totals.cost_usd.map(|cost| (cost.to_dollars() * 1e6).round() as u64),
            duplicates: totals.duplicates,
            unpriced: totals.unpriced.cast_signed(),
            // No call in these tests ends up as both.
            uncovered: (totals.unpriced + totals.unmeasured).cast_signed(),
        }
    }
}

impl Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), |a, b| Self {
            calls: a.calls + b.calls,
            input: a.input + b.input,
            cache_read: a.cache_read + b.cache_read,
            cache_write: a.cache_write + b.cache_write,
            output: a.output + b.output,
            reasoning: a.reasoning + b.reasoning,
            microdollars: a.microdollars.into_iter().chain(b.microdollars).reduce(|a, b| a + b),
            duplicates: a.duplicates + b.duplicates,
            unpriced: a.unpriced + b.unpriced,
            uncovered: a.uncovered + b.uncovered,
        })
    }
}
