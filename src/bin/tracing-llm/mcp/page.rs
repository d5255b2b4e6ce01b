//! Keeps an answer small enough for a model's context.

use std::ops::ControlFlow;

use serde::Serialize;
use serde_json::{Value, json};
use tracing_llm::Reading;

use crate::{filters::Filters, missing};

const DEFAULT_LIMIT: usize = 50;
/// The most that a page's items may come to together, as JSON.
const MAX_PAGE_BYTES: usize = 32 << 10;
const MAX_DAMAGED_LINES: usize = 5;

/// The items of one answer: those from `offset` on, up to `limit` of them or [`MAX_PAGE_BYTES`].
pub struct Page {
    offset: u64,
    limit: usize,
    skipped: u64,
    bytes: usize,
    items: Vec<Value>,
}

impl Page {
    pub fn new(offset: u64, limit: Option<usize>) -> Self {
        let limit = limit.unwrap_or(DEFAULT_LIMIT);
        Self { offset, limit, skipped: 0, bytes: 0, items: Vec::new() }
    }

    /// Takes the next item of the list. Breaks if the page has no room for it.
    pub fn offer(&mut self, item: &impl Serialize) -> ControlFlow<()> {
        if self.skipped < self.offset {
            self.skipped += 1;
            return ControlFlow::Continue(());
        }
        let item = json!(item);
        self.bytes += item.to_string().len() + 1;
        // The names in a record have a maximum length, so the first item always fits.
        if self.items.len() == self.limit || self.bytes > MAX_PAGE_BYTES {
            return ControlFlow::Break(());
        }
        self.items.push(item);
        ControlFlow::Continue(())
    }

    /// Takes `items` in order, until the page is full.
    pub fn fill_from<T: Serialize>(&mut self, items: &[T]) {
        for item in items {
            if self.offer(item).is_break() {
                break;
            }
        }
    }

    /// As many of `items` as fit, for an answer that gives no `next_offset`.
    pub fn first_of<T: Serialize>(mut self, items: &[T]) -> Vec<Value> {
        self.fill_from(items);
        self.items
    }

    /// Puts the items under `name`. The total and the coverage are of all `matching` items.
    pub fn answer(self, name: &str, matching: u64, reading: &Reading, filters: &Filters) -> Value {
        let mut caveats = missing::sentences(&reading.summary);
        caveats
            .extend(reading.damaged_lines.iter().take(MAX_DAMAGED_LINES).map(ToString::to_string));
        let end = self.offset.saturating_add(self.items.len() as u64);
        json!({
            "coverage": reading.summary.coverage,
            "total": reading.summary.total,
            "caveats": caveats,
            "time_zone": filters.zone_name(),
            "tag_keys": reading.tag_keys,
            name: self.items,
            "matching": matching,
            "truncated": end < matching,
            "next_offset": (end < matching).then_some(end),
        })
    }
}
