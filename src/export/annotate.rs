//! Writes on a span what metering found out about it.

use opentelemetry::{Array, KeyValue, Value, trace::Status};
use opentelemetry_sdk::trace::SpanData;

use crate::{
    attribute::*,
    meter::{Annotation, Description, Increase, Sighting, Verdict},
    record::{Name, Outcome, Record, Usage},
    wire::Format,
};

pub(super) fn annotate(span: &mut SpanData, annotation: &Annotation, verdict: &Verdict) {
    let (Sighting { record, timing, .. }, increase) = (&*verdict.sighting, &verdict.increase);
    let mut attributes = Attributes::new(&mut span.attributes);
    match increase {
        Some(increase) => attributes.increase(increase),
        None => attributes.usage(&record.usage(), Spelling::Aggregated),
    }
    if !annotation.is_call && increase.is_none() {
        return;
    }

    attributes
        .text(USAGE_ID, Some(increase.as_ref().map_or(&record.usage_id, |new| &new.usage_id)));
    attributes.record(record, increase.is_some());
    attributes.set(FIRST_CHUNK, timing.first_chunk.map(|time| time.as_secs_f64()));
    if let Some(description) = &annotation.description {
        attributes.description(description, record);
    }
    span.start_time = span.end_time.checked_sub(timing.duration).unwrap_or(span.start_time);
    if record.outcome == Outcome::Error {
        span.status = Status::error("");
    } else if annotation.description.is_some() {
        span.status = Status::Unset;
    }
}

/// Indexes the pairs of names in [`COUNTS`] and [`DETAILS`].
#[derive(Clone, Copy)]
enum Spelling {
    OnCall,
    Aggregated,
}

/// Sets each key once.
struct Attributes<'a> {
    list: &'a mut Vec<KeyValue>,
    /// How many were there before, and may hold a key that is being set.
    earlier: usize,
}

impl<'a> Attributes<'a> {
    fn new(list: &'a mut Vec<KeyValue>) -> Self {
        Self { earlier: list.len(), list }
    }

    fn increase(&mut self, increase: &Increase) {
        self.usage(&increase.usage, Spelling::OnCall);
        if let Some((cost, source)) = increase.cost {
            self.list.extend([
                KeyValue::new(COST_AMOUNT, cost.to_dollars()),
                KeyValue::new(COST_CURRENCY, "USD"),
                KeyValue::new(COST_SOURCE, source.as_str()),
            ]);
        }
        self.set(DUPLICATE, (!increase.is_new_call).then_some(true));
    }

    fn usage(&mut self, usage: &Usage, spelling: Spelling) {
        let mut count = |names: [&'static str; 2], count: Option<u64>| {
            self.set(names[spelling as usize], count.map(u64::cast_signed));
        };
        // The conventions leave out a part that is zero.
        let [input, cache_read, cache_write, output, reasoning] = usage.counts();
        let part = |count: Option<u64>| count.filter(|count| *count > 0);
        let counts = [input, part(cache_read), part(cache_write), output, part(reasoning)];
        COUNTS.into_iter().zip(counts).for_each(|(names, value)| count(names, value));
        if !usage.details.is_empty() {
            DETAILS.into_iter().for_each(|(detail, names)| count(names, usage.details.get(detail)));
        }
    }

    fn record(&mut self, record: &Record, is_counted: bool) {
        for (key, value) in [
            (CONVERSATION_ID, &record.conversation_id),
            (OPERATION, &record.operation),
            (PROVIDER, &record.provider),
            (SERVER_ADDRESS, &record.server_address),
            (REQUEST_MODEL, &record.request_model),
            (RESPONSE_MODEL, &record.response_model),
            (RESPONSE_ID, &record.response_id),
            (SERVICE_TIER, &record.service_tier),
            (ERROR_TYPE, &record.error_type),
        ] {
            self.text(key, value.as_ref());
        }
        self.set(SERVER_PORT, record.server_port.map(i64::from));
        self.set(HTTP_STATUS, record.http_status.map(i64::from));
        if is_counted {
            self.set(STATE, Some(record.state.as_str()));
            self.set(OUTCOME, Some(record.outcome.as_str()));
            self.set("tracing_llm.unreadable", record.unreadable.map(|reason| reason.as_str()));
            self.set("tracing_llm.inconsistent", record.inconsistent.then_some(true));
        }
    }

    fn description(&mut self, description: &Description, record: &Record) {
        let request = &description.request;
        for (key, value) in [
            ("gen_ai.request.max_tokens", request.max_tokens),
            ("gen_ai.request.top_k", request.top_k),
            ("gen_ai.request.seed", request.seed),
            ("gen_ai.request.choice.count", request.choice_count.filter(|count| *count != 1)),
            ("gen_ai.embeddings.dimension.count", request.dimensions),
        ] {
            self.set(key, value);
        }
        for (key, value) in [
            ("gen_ai.request.temperature", request.temperature),
            ("gen_ai.request.top_p", request.top_p),
            ("gen_ai.request.frequency_penalty", request.frequency_penalty),
            ("gen_ai.request.presence_penalty", request.presence_penalty),
        ] {
            self.set(key, value);
        }
        for (key, value) in [
            ("gen_ai.request.reasoning.level", request.reasoning_level.as_ref()),
            ("gen_ai.request.previous_response.id", request.previous_response_id.as_ref()),
            ("gen_ai.response.status", description.status.as_ref()),
            (
                "openai.request.service_tier",
                request.service_tier.as_ref().filter(|tier| **tier != "auto"),
            ),
            ("openai.response.system_fingerprint", description.system_fingerprint.as_ref()),
        ] {
            self.text(key, value);
        }
        self.set("gen_ai.request.stream", request.stream.filter(|stream| *stream));
        self.set("gen_ai.output.type", request.output_type);
        self.texts("gen_ai.request.stop_sequences", &request.stop_sequences);
        self.texts("gen_ai.request.encoding_formats", request.encoding_format.as_slice());
        self.texts(FINISH_REASONS, &description.finish_reasons);
        let api = match description.format {
            Some(Format::OpenAiChat) => Some("chat_completions"),
            Some(Format::OpenAiResponses) => Some("responses"),
            _ => None,
        };
        self.set("openai.api.type", api.filter(|_| record.provider.as_deref() == Some("openai")));
        for (key, json) in &description.content {
            self.set(key, Some(json.clone()));
        }
    }

    fn earlier(&mut self, key: &str) -> Option<&mut Value> {
        let mut earlier = self.list[..self.earlier].iter_mut();
        earlier
            .find(|attribute| attribute.key.as_str() == key)
            .map(|attribute| &mut attribute.value)
    }

    fn set(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        let Some(value) = value.map(Into::into) else { return };
        match self.earlier(key) {
            Some(earlier) => *earlier = value,
            None => self.list.push(KeyValue::new(key, value)),
        }
    }

    fn text(&mut self, key: &'static str, text: Option<&Name>) {
        let Some(text) = text else { return };
        match self.earlier(key) {
            Some(Value::String(earlier)) if earlier.as_str() == text.as_str() => {}
            Some(earlier) => *earlier = text.as_str().to_owned().into(),
            None => self.list.push(KeyValue::new(key, text.as_str().to_owned())),
        }
    }

    fn texts(&mut self, key: &'static str, texts: &[Name]) {
        let array =
            || Array::String(texts.iter().map(|text| text.as_str().to_owned().into()).collect());
        self.set(key, (!texts.is_empty()).then(array).map(Value::Array));
    }
}
