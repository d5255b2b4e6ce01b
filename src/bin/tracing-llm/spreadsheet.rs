//! CSV in which names stay text, and what is unknown is an empty cell.

use std::io::{self, Write};

use serde_json::Value;

use crate::output::printable;

/// Picks columns out of JSON objects, so that a column means what the field of its name means.
pub struct Sheet<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    columns: Vec<String>,
    has_written_headings: bool,
}

impl<'a> Sheet<'a> {
    /// Writes nothing yet, so that a command that fails prints no headings.
    pub fn new(out: &'a mut dyn Write, columns: impl IntoIterator<Item = impl ToString>) -> Self {
        let columns = columns.into_iter().map(|column| column.to_string()).collect();
        Self { writer: csv::Writer::from_writer(out), columns, has_written_headings: false }
    }

    pub fn row<'v>(&mut self, field: impl Fn(&str) -> Option<&'v Value>) -> io::Result<()> {
        self.write_headings_once()?;
        let cells = self.columns.iter().map(|column| field(column).map(cell).unwrap_or_default());
        self.writer.write_record(cells).map_err(io_error)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write_headings_once()?;
        self.writer.flush()
    }

    fn write_headings_once(&mut self) -> io::Result<()> {
        if self.has_written_headings {
            return Ok(());
        }
        self.has_written_headings = true;
        self.writer.write_record(self.columns.iter().map(|column| text(column))).map_err(io_error)
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(name) => text(name),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        Value::Object(members) => {
            let member = |(key, value): (&String, &Value)| {
                format!("{key}={}", value.as_str().map_or_else(|| cell(value), str::to_owned))
            };
            text(&members.iter().map(member).collect::<Vec<_>>().join(" "))
        }
        // JSON writes a small cost with an exponent, as `1e-7`. Rust's own formatting never does.
        _ if value.is_f64() => value.as_f64().map(|cost| cost.to_string()).unwrap_or_default(),
        _ => value.to_string(),
    }
}

/// Puts a `'` before a name that a spreadsheet would otherwise run as a formula.
fn text(name: &str) -> String {
    let text = printable(name);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text }
}

/// Keeps the error's kind, which callers need to recognise a closed pipe. The `csv` crate's own
/// conversion loses it.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::other(error),
    }
}
