//! Takes keys, and whatever the user's hooks find, out of text.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde_json::Value;

use super::Hook;
#[cfg(feature = "otel")]
use super::keys::find_keys;

const MASK: &str = "[masked]";
const FAILED: &str = "[redaction failed]";

/// Content is only ever exported, so a build without export leaves the key patterns out. To be
/// safe, it masks the whole text.
#[cfg(not(feature = "otel"))]
fn find_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    std::iter::once(0..text.len())
}

/// The words that give messages their shape, which no hook or credential may change.
#[rustfmt::skip]
const SHAPE: &[&str] = &[
    "role", "parts", "type", "content", "id", "name", "arguments", "response",
    "system", "developer", "user", "assistant", "tool",
    "text", "reasoning", "tool_call", "tool_call_response",
];

pub(super) struct Scrubber<'a> {
    pub(super) hooks: &'a [Arc<Hook>],
    pub(super) secrets: &'a [String],
}

impl Scrubber<'_> {
    pub(super) fn text(&self, text: &str) -> String {
        let masked = self.mask(text);
        let redact = || self.hooks.iter().fold(masked, |text, hook| hook(&text));
        catch_unwind(AssertUnwindSafe(redact)).unwrap_or_else(|_| FAILED.to_owned())
    }

    /// Scrubs a JSON object or array string by string, so that an escape hides nothing and a hook
    /// cannot break the syntax. `None` for any other text.
    pub(super) fn structured(&self, text: &str) -> Option<Value> {
        if !text.trim_start().starts_with(['{', '[']) {
            return None;
        }
        let value = serde_json::from_str(text).ok()?;
        Some(self.value(value))
    }

    /// As [`text`](Self::text), for what may be part of a message's shape.
    fn word(&self, word: &str) -> String {
        if SHAPE.contains(&word) { word.to_owned() } else { self.text(word) }
    }

    fn value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.word(&text).into(),
            Value::Number(number) => {
                let digits = number.to_string();
                let scrubbed = self.text(&digits);
                if scrubbed == digits { number.into() } else { scrubbed.into() }
            }
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, item)| (self.word(&key), self.value(item))).collect()
            }
            Value::Null | Value::Bool(_) => value,
        }
    }

    fn mask(&self, text: &str) -> String {
        // All are found before any is replaced: one may lie inside another.
        let mut hidden: Vec<Range<usize>> = find_keys(text).collect();
        for secret in self.secrets {
            for (start, found) in text.match_indices(secret.as_str()) {
                hidden.push(start..start + found.len());
            }
            hidden.extend(broken_off(text, secret));
        }
        hidden.sort_unstable_by_key(|range| range.start);

        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for range in hidden {
            // A range that overlaps the last one only extends its mask.
            if let Some(between) = text.get(done..range.start) {
                masked.extend([between, MASK]);
            }
            done = done.max(range.end);
        }
        masked + text.get(done..).unwrap_or_default()
    }
}

/// The start of `secret` at the very end of `text`, as an interrupted stream leaves it.
fn broken_off(text: &str, secret: &str) -> Option<Range<usize>> {
    const MIN_LEN: usize = 8;

    let mut starts = (MIN_LEN..secret.len()).rev().filter_map(|len| secret.get(..len));
    starts.find(|start| text.ends_with(start)).map(|start| text.len() - start.len()..text.len())
}

/// The forms in which a credential from a header or a query can turn up in text.
pub(super) fn spellings(credential: &str) -> Vec<String> {
    // Anything shorter is no real secret, and would match all over ordinary text.
    const MIN_LEN: usize = 4;

    let whole = credential.trim();
    let token = whole.split_once(' ').map_or(whole, |(_scheme, token)| token.trim());
    let decoded = percent_encoding::percent_decode_str(token).decode_utf8_lossy();
    let escaped = decoded.replace('\\', r"\\").replace('"', "\\\"");
    let mut forms = vec![
        whole.to_owned(),
        token.to_owned(),
        decoded.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D"),
        decoded.into_owned(),
        escaped.replace('/', r"\/"),
        escaped,
    ];
    forms.retain(|form| form.len() >= MIN_LEN);
    forms.sort_unstable();
    forms.dedup();
    forms
}
