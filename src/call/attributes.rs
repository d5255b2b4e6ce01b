//! The attributes that a call's span has and its record does not.

use crate::{
    model::{Name, Value, attribute::FINISH_REASONS},
    wire::{Format, RequestFacts, Scan},
};

type Attribute = (&'static str, Option<Value>);

pub(super) fn of_request(request: RequestFacts) -> [Attribute; 16] {
    let integer = |value: Option<i64>| value.map(Value::Integer);
    let number = |value: Option<f64>| value.map(Value::Number);
    [
        ("gen_ai.request.max_tokens", integer(request.max_tokens)),
        ("gen_ai.request.top_k", integer(request.top_k)),
        ("gen_ai.request.seed", integer(request.seed)),
        ("gen_ai.request.choice.count", integer(request.choice_count.filter(|count| *count != 1))),
        ("gen_ai.embeddings.dimension.count", integer(request.dimensions)),
        ("gen_ai.request.temperature", number(request.temperature)),
        ("gen_ai.request.top_p", number(request.top_p)),
        ("gen_ai.request.frequency_penalty", number(request.frequency_penalty)),
        ("gen_ai.request.presence_penalty", number(request.presence_penalty)),
        ("gen_ai.request.reasoning.level", request.reasoning_level.map(Value::Name)),
        ("gen_ai.request.previous_response.id", request.previous_response_id.map(Value::Name)),
        (
            "openai.request.service_tier",
            request.service_tier.filter(|tier| *tier != "auto").map(Value::Name),
        ),
        ("gen_ai.request.stream", (request.stream == Some(true)).then_some(Value::True)),
        ("gen_ai.output.type", request.output_type.map(Value::Code)),
        ("gen_ai.request.stop_sequences", names(request.stop_sequences)),
        ("gen_ai.request.encoding_formats", names(request.encoding_format.into_iter().collect())),
    ]
}

/// `format` is `None` unless the response was OpenAI's own.
pub(super) fn of_response(scan: &mut Scan, format: Option<Format>) -> [Attribute; 4] {
    let api = match format {
        Some(Format::OpenAiChat) => Some("chat_completions"),
        Some(Format::OpenAiResponses) => Some("responses"),
        _ => None,
    };
    [
        ("gen_ai.response.status", scan.status.take().map(Value::Name)),
        ("openai.response.system_fingerprint", scan.system_fingerprint.take().map(Value::Name)),
        (FINISH_REASONS, names(std::mem::take(&mut scan.finish_reasons))),
        ("openai.api.type", api.map(Value::Code)),
    ]
}

fn names(names: Vec<Name>) -> Option<Value> {
    (!names.is_empty()).then_some(Value::Names(names))
}
