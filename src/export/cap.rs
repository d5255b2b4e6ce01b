//! Cuts a span's long values. Stores refuse a whole batch for one, and a collector then retries it.

use std::borrow::Cow;

use opentelemetry::{Array, KeyValue, Value, trace::Status};
use opentelemetry_sdk::trace::SpanData;

use super::variable;
use crate::{model::text::start_of, pipeline::Monitor, plumbing::Env};

/// Jaeger's Badger store makes each value part of a key, of at most 65,000 bytes.
const DEFAULT_MAX_BYTES: usize = 60_000;

const MARK: &str = "…[cut]";

pub(crate) fn max_value_bytes(env: Env, monitor: &Monitor) -> usize {
    let read =
        |name| variable::parsed(env, name, "a number of bytes", monitor, |text| text.parse().ok());
    read("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT")
        .or_else(|| read("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"))
        .unwrap_or(DEFAULT_MAX_BYTES)
}

/// The span then says how many of its values were cut.
pub(super) fn cap(span: &mut SpanData, limit: usize) {
    let mut cutter = Cutter { limit, cuts: 0 };
    cutter.name(&mut span.name);
    cutter.attributes(&mut span.attributes);
    for event in &mut span.events.events {
        cutter.name(&mut event.name);
        cutter.attributes(&mut event.attributes);
    }
    for link in &mut span.links.links {
        cutter.attributes(&mut link.attributes);
    }
    if let Status::Error { description } = &mut span.status {
        cutter.name(description);
    }
    if cutter.cuts > 0 {
        span.attributes.push(KeyValue::new("tracing_llm.cut_values", cutter.cuts));
    }
}

struct Cutter {
    limit: usize,
    cuts: i64,
}

impl Cutter {
    fn name(&mut self, name: &mut Cow<'static, str>) {
        if let Some(short) = self.shortened(name) {
            *name = short.into();
        }
    }

    fn attributes(&mut self, attributes: &mut [KeyValue]) {
        for KeyValue { value, .. } in attributes {
            let short = match value {
                Value::String(text) => self.shortened(text.as_str()),
                // A store may keep a list as one text.
                Value::Array(list) if text_length(list) > self.limit => {
                    self.shortened(&list.to_string())
                }
                _ => None,
            };
            if let Some(short) = short {
                *value = short.into();
            }
        }
    }

    fn shortened(&mut self, text: &str) -> Option<String> {
        if text.len() <= self.limit {
            return None;
        }
        self.cuts += 1;
        Some([start_of(text, self.limit.saturating_sub(MARK.len())), MARK].concat())
    }
}

/// The most that a list takes as text.
fn text_length(list: &Array) -> usize {
    match list {
        // Each has two quotes and a comma.
        Array::String(texts) => texts.iter().map(|text| text.as_str().len() + 3).sum(),
        list => list.to_string().len(),
    }
}
