//! Keeps an answer small enough for a model's context.

use std::ops::ControlFlow;

use serde::Serialize;
use serde_json::{Value, json};
use tracing_llm::Reading;

use crate::{filters::Filters, missing};

const DEFAULT_LIMIT: usize = 50;
const MAX_ITEM_BYTES: usize = 32 << 10;
const MAX_DAMAGED_LINES: usize = 5;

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

    /// Takes the items in order, and breaks when it is full.
    pub fn offer(&mut self, item: &impl Serialize) -> ControlFlow<()> {
        if self.skipped < self.offset {
            self.skipped += 1;
            return ControlFlow::Continue(());
        }
        let item = json!(item);
        self.bytes += item.to_string().len() + 1;
        // Names are capped, so one item always fits.
        if self.items.len() == self.limit || self.bytes > MAX_ITEM_BYTES {
            return ControlFlow::Break(());
        }
        self.items.push(item);
        ControlFlow::Continue(())
    }

    /// For a list that has no pages: as many of its first items as fit.
    pub fn first_of<T: Serialize>(mut self, items: &[T]) -> Vec<Value> {
        let _ = items.iter().try_for_each(|item| self.offer(item));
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
