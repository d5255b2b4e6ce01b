//! Calls as people read them, written a batch at a time so that any number fits in memory.

use std::io::{self, Write};

use tracing_llm::{Name, Outcome, Record, State};
use unicode_width::UnicodeWidthStr;

use crate::output::{UNKNOWN, digits, inert};

const BATCH: usize = 1000;
const HEADINGS: [&str; 10] = [
    "time (UTC)",
    "usage id",
    "provider",
    "model",
    "cost",
    "input",
    "cache read",
    "cache write",
    "output",
    "state",
];
const FIGURES: std::ops::Range<usize> = 4..9;

type Row = [String; HEADINGS.len()];

pub struct Table<'a> {
    out: &'a mut dyn Write,
    rows: Vec<Row>,
    /// All zero until the headings are written. They only grow.
    widths: [usize; HEADINGS.len()],
}

impl<'a> Table<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, rows: Vec::new(), widths: Default::default() }
    }

    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        if self.rows.is_empty() && self.widths[0] == 0 {
            self.rows.push(HEADINGS.map(str::to_owned));
        }
        self.rows.push(row(record));
        if self.rows.len() < BATCH { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        for (column, cell) in self.rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(cell.width());
        }
        for [cells @ .., last] in self.rows.drain(..) {
            for (column, cell) in cells.iter().enumerate() {
                let padding = self.widths[column] - cell.width();
                let (left, right) =
                    if FIGURES.contains(&column) { (padding, 0) } else { (0, padding) };
                write!(self.out, "{:left$}{cell}{:right$}  ", "", "")?;
            }
            writeln!(self.out, "{last}")?;
        }
        Ok(())
    }
}

fn row(record: &Record) -> Row {
    let name = |name: Option<&Name>| inert(name.map_or(UNKNOWN, |name| name));
    let bound = if record.state == State::Measured { "" } else { "≥ " };
    let figure = |known: Option<String>| known.map_or(UNKNOWN.into(), |it| format!("{bound}{it}"));
    let tokens = |count: Option<u64>| figure(count.map(digits));
    [
        record.time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
        inert(&record.usage_id),
        // An unknown provider's host is what a plan needs.
        name(record.provider.as_ref().or(record.server_address.as_ref())),
        name(record.model()),
        figure(record.cost_usd.map(|cost| cost.to_string())),
        tokens(record.input_tokens),
        tokens(record.cache_read_tokens),
        tokens(record.cache_write_tokens),
        tokens(record.output_tokens),
        match (record.outcome, &record.error_type) {
            (Outcome::Ok, _) => record.state.to_string(),
            (Outcome::Error, Some(code)) => format!("{}, error {}", record.state, inert(code)),
            (outcome, _) => format!("{}, {outcome}", record.state),
        },
    ]
}
