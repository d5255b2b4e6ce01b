//! Prints names and figures as a [`Summary`](crate::Summary) does, for tools that lay out their own.

use std::{
    fmt::{Display, Write as _},
    ops::Range,
};

use unicode_width::UnicodeWidthStr;

/// The whole characters in the first so many bytes.
pub(crate) fn start_of(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// Stands for what is not known, which is never shown as 0.
pub const UNKNOWN: &str = "--";

/// Whether a terminal would obey this character instead of showing it.
pub fn is_control(character: char) -> bool {
    let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || reorders
}

/// Spells out the [control characters](is_control) in a name, which may come from a response.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if is_control(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Such as `1,234,567`.
pub fn digits(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", digits(count / 1000), count % 1000),
    }
}

/// Such as `1 call` or `1,200 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", digits(count), if count == 1 { "" } else { "s" })
}

/// Amounts of dollars, as `$1.20`, `$1.20–1.35`, `≥ $1.20` or `--`.
pub fn range<T: Default + Display + PartialEq>(least: Option<T>, most: Option<T>) -> String {
    match (least, most) {
        (None, None) => UNKNOWN.to_owned(),
        (Some(least), None) => format!("≥ {least}"),
        (Some(least), Some(most)) if least == most => least.to_string(),
        (least, Some(most)) => {
            format!("{}–{}", least.unwrap_or_default(), most.to_string().trim_start_matches('$'))
        }
    }
}

/// Rows of [`printable`] text in aligned columns.
///
/// ```
/// let mut table = tracing_llm::text::Table::with_figures(1..2);
/// table.row(["model", "calls"]);
/// table.row(["gpt-4o", "7"]);
/// assert_eq!(table.take(), "model   calls\ngpt-4o      7\n");
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    figures: Range<usize>,
    /// `None` is a rule.
    rows: Vec<Option<Vec<String>>>,
    widths: Vec<usize>,
}

impl Table {
    /// An empty table in which these columns, counted from 0, are aligned to the right.
    pub fn with_figures(figures: Range<usize>) -> Self {
        Self { figures, rows: Vec::new(), widths: Vec::new() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let cells: Vec<_> = cells.into_iter().map(|cell| printable(cell.as_ref())).collect();
        self.widths.resize(self.widths.len().max(cells.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = cell.width().max(*width);
        }
        self.rows.push(Some(cells));
    }

    /// Adds a line across each column.
    pub fn rule(&mut self) {
        self.rows.push(None);
    }

    /// Takes out the rows so far, as lines. Columns never narrow, so a long table can be printed a
    /// part at a time.
    pub fn take(&mut self) -> String {
        let rule = || self.widths.iter().map(|width| "─".repeat(*width)).collect();
        let mut text = String::new();
        for cells in self.rows.drain(..).map(|row| row.unwrap_or_else(rule)) {
            for (column, (cell, width)) in cells.iter().zip(&self.widths).enumerate() {
                let padding = width - cell.width();
                let left = if self.figures.contains(&column) { padding } else { 0 };
                let right = padding - left + 2;
                let _ = write!(text, "{:left$}{cell}{:right$}", "", "");
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text
    }
}
