//! Writes on a span what metering found out about it.

use opentelemetry::{Array, KeyValue, Value, trace::Status};
use opentelemetry_sdk::trace::SpanData;

use super::Backend;
use crate::{
    model::{
        self, CacheMiss, Code, Count, FIELDS, Name, Outcome, Record, Sighting, TAG_PREFIX, Tags,
        Usage, attribute::*,
    },
    pipeline::{Increase, Submission, Subtotal},
};

const OWN_PREFIX: &str = "tracing_llm.";
const AGGREGATED_PREFIX: &str = "gen_ai.aggregated_usage.";
const DUPLICATE: &str = "tracing_llm.duplicate";

/// Most annotated spans have no more attributes, so room for these is made at once.
const USUAL_ATTRIBUTES: usize = 32;

pub(super) fn annotate(
    span: &mut SpanData,
    is_inference: bool,
    backend: Backend,
    verdict: &Submission,
) {
    // Only the span of a `Call` has attributes that were read from the request and the response.
    let Sighting { timing, attributes: wire_attributes, .. } = &*verdict.sighting;
    let record = &*verdict.record_for_span();
    let increase = verdict.increase_for_span();
    let increase = increase.as_deref();
    if wire_attributes.is_some() {
        // A call's fields were written for bridges that have no processor of ours.
        span.attributes.retain(|KeyValue { key, .. }| {
            !key.as_str().starts_with(OWN_PREFIX) && !key.as_str().starts_with(AGGREGATED_PREFIX)
        });
    } else {
        place_other_usage(&mut span.attributes, increase);
    }
    let mut attributes = Attributes::new(&mut span.attributes);
    match increase {
        Some(increase) => attributes.increase(increase, backend),
        None => attributes.usage(&record.usage(), |name| name.aggregated),
    }
    attributes.text(AGENT_NAME, record.agent.as_ref());
    if !is_inference && increase.is_none() {
        attributes.beneath(verdict.beneath);
        return attributes.text(CONVERSATION_ID, record.conversation_id.as_ref());
    }

    attributes.text(USAGE_ID, Some(increase.map_or(&record.usage_id, |new| &new.usage_id)));
    attributes.tags(increase.map_or(&record.tags, |new| &new.tags));
    attributes.record(record, increase.is_some());
    if increase.is_some_and(|new| new.is_new_call)
        && let Some(miss) = &record.cache_miss
    {
        attributes.cache_miss(miss);
    }
    attributes.set(FIRST_CHUNK, timing.first_chunk.map(|time| time.as_secs_f64()));
    for (key, value) in wire_attributes.iter().flatten() {
        attributes.value(key, value);
    }
    span.start_time = span.end_time.checked_sub(timing.duration).unwrap_or(span.start_time);
    if record.outcome == Outcome::Error {
        span.status = Status::error("");
    } else if wire_attributes.is_some() {
        span.status = Status::Unset;
    }
}

/// Whether this is a count or a cost that [`annotate`] writes anew, under its current name.
pub(super) fn is_rewritten(key: &str) -> bool {
    if !key.starts_with(USAGE_PREFIX) {
        return false;
    }
    Count::ALL.iter().any(|count| count.attribute().on_call == key)
        || matches!(key, COST | COST_AMOUNT | COST_CURRENCY | COST_SOURCE)
        || renamed(key).is_some()
        || DETAILS.iter().any(|(_, name)| name.on_call == key)
}

/// Usage that we do not rewrite, such as `gen_ai.usage.total_tokens`, goes where the span's counts
/// go, so that a sum over all spans has it once.
fn place_other_usage(attributes: &mut Vec<KeyValue>, increase: Option<&Increase>) {
    if let Some(increase) = increase {
        let brings_the_counts = increase.has_first_counts && increase.usage.has_tokens();
        if !increase.is_new_call && !brings_the_counts {
            attributes.retain(|attribute| !attribute.key.as_str().starts_with(USAGE_PREFIX));
        }
        return;
    }
    let is_usage = |attribute: &mut KeyValue| attribute.key.as_str().starts_with(USAGE_PREFIX);
    let repeated: Vec<_> = attributes.extract_if(.., is_usage).collect();
    for KeyValue { key, value, .. } in repeated {
        let key = key.as_str().replacen(USAGE_PREFIX, AGGREGATED_PREFIX, 1);
        if !attributes.iter().any(|attribute| attribute.key.as_str() == key) {
            attributes.push(KeyValue::new(key, value));
        }
    }
}

/// Sets each key once.
struct Attributes<'a> {
    list: &'a mut Vec<KeyValue>,
    /// How many attributes the span had already. Only those can hold a key that is being set.
    existing_count: usize,
    /// A Bloom filter of their keys: a key whose [`filter_bit`] is clear needs no search.
    existing_filter: u64,
}

impl<'a> Attributes<'a> {
    fn new(list: &'a mut Vec<KeyValue>) -> Self {
        list.reserve(USUAL_ATTRIBUTES.saturating_sub(list.len()));
        let existing_filter =
            list.iter().fold(0, |bits, attribute| bits | filter_bit(attribute.key.as_str()));
        Self { existing_count: list.len(), existing_filter, list }
    }

    fn increase(&mut self, increase: &Increase, backend: Backend) {
        self.usage(&increase.usage, |name| name.on_call);
        if let Some((cost, source)) = increase.cost {
            self.list.extend([
                KeyValue::new(COST_AMOUNT, cost.to_dollars()),
                KeyValue::new(COST_CURRENCY, "USD"),
                KeyValue::new(COST_SOURCE, source.as_str()),
            ]);
        }
        self.set(DUPLICATE, (!increase.is_new_call).then_some(true));
        backend.repeat(increase, |attribute| match self.existing(attribute.key.as_str()) {
            Some(existing) => *existing = attribute.value,
            None => self.list.push(attribute),
        });
    }

    fn usage(&mut self, usage: &Usage, spelling: fn(UsageName) -> &'static str) {
        for (count, tokens) in usage.counts().entries() {
            // The conventions leave out a part that is zero.
            if matches!(count, Count::Input | Count::Output) || tokens > Some(0) {
                self.set(spelling(count.attribute()), tokens.map(u64::cast_signed));
            }
        }
        for (detail, tokens) in usage.details.iter() {
            if let Some((_, name)) = DETAILS.iter().find(|(named, _)| *named == detail) {
                self.set(spelling(*name), Some(tokens.cast_signed()));
            }
        }
    }

    /// Under names that no back end knows, so that none adds it to the calls' own costs.
    fn beneath(&mut self, Subtotal { usd, may_be_more }: Subtotal) {
        self.set("tracing_llm.beneath.usd", usd.map(|usd| usd.to_dollars()));
        self.set("tracing_llm.beneath.partial", may_be_more.then_some(true));
    }

    fn cache_miss(&mut self, miss: &CacheMiss) {
        self.set(MISS_CAUSE, Some(miss.cause.as_str()));
        self.set("tracing_llm.cache_miss.tokens", Some(miss.tokens.cast_signed()));
        self.set("tracing_llm.cache_miss.usd", miss.usd.map(|usd| usd.to_dollars()));
        self.text("tracing_llm.cache_miss.at", miss.at.as_ref());
    }

    fn tags(&mut self, tags: &Tags) {
        for (key, value) in tags.iter() {
            let key = [TAG_PREFIX, key].concat();
            let value = Value::from(value.to_string());
            match self.existing(&key) {
                Some(existing) => *existing = value,
                None => self.list.push(KeyValue::new(key, value)),
            }
        }
    }

    fn record(&mut self, record: &Record, is_counted: bool) {
        for (key, get) in FIELDS.iter().filter_map(|field| field.attribute) {
            // Our own attributes say how a call was counted, and a wrapper was not.
            let applies = is_counted || !key.starts_with(OWN_PREFIX);
            if applies && let Some(value) = get(record) {
                self.value(key, &value);
            }
        }
    }

    fn value(&mut self, key: &'static str, value: &model::Value) {
        match value {
            model::Value::Code(code) => self.set(key, Some(*code)),
            model::Value::Name(name) => self.text(key, Some(name)),
            model::Value::Names(names) => self.texts(key, names),
            model::Value::Text(text) => self.set(key, Some(text.clone())),
            model::Value::Integer(number) => self.set(key, Some(*number)),
            model::Value::Number(number) => self.set(key, Some(*number)),
            model::Value::True => self.set(key, Some(true)),
        }
    }

    fn existing(&mut self, key: &str) -> Option<&mut Value> {
        if self.existing_filter & filter_bit(key) == 0 {
            return None;
        }
        self.list[..self.existing_count]
            .iter_mut()
            .find(|attribute| attribute.key.as_str() == key)
            .map(|attribute| &mut attribute.value)
    }

    fn set(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        let Some(value) = value.map(Into::into) else { return };
        match self.existing(key) {
            Some(existing) => *existing = value,
            None => self.list.push(KeyValue::new(key, value)),
        }
    }

    fn text(&mut self, key: &'static str, text: Option<&Name>) {
        let Some(text) = text else { return };
        match self.existing(key) {
            Some(Value::String(existing)) if existing.as_str() == text.as_str() => {}
            Some(existing) => *existing = text.as_str().to_owned().into(),
            None => self.list.push(KeyValue::new(key, text.as_str().to_owned())),
        }
    }

    fn texts(&mut self, key: &'static str, texts: &[Name]) {
        let array =
            || Array::String(texts.iter().map(|text| text.as_str().to_owned().into()).collect());
        self.set(key, (!texts.is_empty()).then(array).map(Value::Array));
    }
}

/// Keys share long prefixes, so their length and last byte tell them apart at the least cost.
fn filter_bit(key: &str) -> u64 {
    let last_byte = key.bytes().next_back().unwrap_or(0);
    1 << ((key.len() + usize::from(last_byte)) % 64)
}
