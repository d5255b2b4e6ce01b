//! Calls as people read them, written a batch at a time so that any number fits in memory.

use std::io::{self, Write};

use jiff::tz::TimeZone;
use tracing_llm::{Name, Outcome, Record, State, text::Table};

use crate::{
    output::{UNKNOWN, digits},
    time,
};

const BATCH: usize = 1000;
const HEADINGS: [&str; 10] = [
    "time",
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

pub struct CallTable<'a> {
    out: &'a mut dyn Write,
    table: Table,
    calls: usize,
    zone: TimeZone,
}

impl<'a> CallTable<'a> {
    pub fn new(out: &'a mut dyn Write, zone: TimeZone) -> Self {
        Self { out, table: Table::with_figures(FIGURES), calls: 0, zone }
    }

    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        if self.calls == 0 {
            let time = format!("{} ({})", HEADINGS[0], time::name_of(&self.zone));
            self.table.row([time.as_str()].into_iter().chain(HEADINGS.into_iter().skip(1)));
        }
        self.table.row(row(record, &self.zone));
        self.calls += 1;
        if self.calls.is_multiple_of(BATCH) { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.table.take().as_bytes())?;
        self.out.flush()
    }
}

fn row(record: &Record, zone: &TimeZone) -> [String; HEADINGS.len()] {
    let name = |name: Option<&Name>| name.map_or(UNKNOWN, |name| name).to_owned();
    let bound = if record.state == State::Measured { "" } else { "≥ " };
    let figure = |known: Option<String>| known.map_or(UNKNOWN.into(), |it| format!("{bound}{it}"));
    let tokens = |count: Option<u64>| figure(count.map(digits));
    [
        zone.to_datetime(record.time).strftime("%Y-%m-%d %H:%M:%S").to_string(),
        record.usage_id.to_string(),
        // An unknown provider's host is what a plan needs.
        name(record.provider.as_ref().or(record.server_address.as_ref())),
        name(record.model()),
        record.display_cost(),
        tokens(record.input_tokens),
        tokens(record.cache_read_tokens),
        tokens(record.cache_write_tokens),
        tokens(record.output_tokens),
        match (record.outcome, &record.error_type) {
            _ if record.state == State::Open => "in flight".to_owned(),
            (Outcome::Ok, _) => record.state.to_string(),
            (Outcome::Error, Some(code)) => format!("{}, error {code}", record.state),
            (outcome, _) => format!("{}, {outcome}", record.state),
        },
    ]
}
