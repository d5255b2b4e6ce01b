//! What a bill and a ledger have in common: the items that are charged for, and counts of tokens.

use std::{fmt, ops::AddAssign};

use serde::Serialize;

/// What something was charged for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// The bill does not say.
    All,
    /// A model, by the name that [`family`] gives it.
    Model(String),
    /// Searches, containers and other hosted tools.
    Fees,
    /// A line of the bill with a name that we do not know.
    Unreadable(String),
}

impl Item {
    pub fn model(name: &str) -> Self {
        Self::Model(family(name))
    }
}

/// One name for all the ways in which bills and responses spell a model: `Claude Haiku 3.5`,
/// `claude-3-5-haiku-20241022` and `anthropic/claude-3.5-haiku` are all `claude-haiku-3-5`.
fn family(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).trim().to_lowercase();
    let mut words: Vec<_> = name.split([' ', '-', '@']).filter(|word| !word.is_empty()).collect();
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_dated =
        |word: &str, length| word.len() == length && word.starts_with("20") && is_number(word);
    let words_before_version = match words[..] {
        [.., date] if is_dated(date, 8) || date == "latest" => words.len() - 1,
        [.., year, _, day] if is_dated(year, 4) && is_number(day) => words.len() - 3,
        ["text", "embedding", .., "v2"] => words.len() - 1,
        _ => words.len(),
    };
    words.truncate(words_before_version);
    if words.first() != Some(&"claude") {
        return words.join("-");
    }
    // Claude's names have the numbers before or after the size. The sort is stable, and moves them last.
    words.sort_by_key(|word| is_number(word));
    words.join("-").replace('.', "-")
}

/// As in a ledger, the input includes both cache counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tokens {
    pub input: i64,
    /// `None` if the bill does not list them apart.
    pub cache_read: Option<i64>,
    pub cache_write: Option<i64>,
    pub output: i64,
}

impl Tokens {
    pub fn total(self) -> i64 {
        self.input + self.output
    }

    /// How many more this has than `other`, of the kinds that both list.
    pub fn beyond(self, other: Self) -> Self {
        let less = |own: Option<i64>, other: Option<i64>| Some(own? - other?);
        Self {
            input: self.input - other.input,
            cache_read: less(self.cache_read, other.cache_read),
            cache_write: less(self.cache_write, other.cache_write),
            output: self.output - other.output,
        }
    }

    pub fn is_zero(self) -> bool {
        self.kinds().next().is_none()
    }

    /// The name and the count of each kind whose count is known and not zero.
    pub fn kinds(self) -> impl Iterator<Item = (&'static str, i64)> {
        let Self { input, cache_read, cache_write, output } = self;
        let all = [
            ("input", Some(input)),
            ("cache read", cache_read),
            ("cache write", cache_write),
            ("output", Some(output)),
        ];
        all.into_iter().filter_map(|(kind, count)| Some((kind, count.filter(|count| *count != 0)?)))
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        add_known(&mut self.cache_read, other.cache_read);
        add_known(&mut self.cache_write, other.cache_write);
    }
}

/// As a difference: `+1,200 input, +80 output`.
impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for (kind, count) in self.kinds() {
            let sign = if count < 0 { '-' } else { '+' };
            parts.push(format!("{sign}{} {kind}", crate::output::digits(count.unsigned_abs())));
        }
        f.write_str(&parts.join(", "))
    }
}

/// Adds `term` if it is known. So a sum stays unknown only if all its terms are.
pub fn add_known<T: AddAssign + Default>(sum: &mut Option<T>, term: Option<T>) {
    if let Some(term) = term {
        *sum.get_or_insert_default() += term;
    }
}
