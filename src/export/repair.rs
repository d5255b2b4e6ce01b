//! Gives the attributes that other code wrote their current names and types, each key once.

use opentelemetry::{Array, KeyValue, StringValue, Value};

use crate::model::attribute::*;

/// Whether this is one of the attributes that nearly every call has. They hold no content and need no repair.
pub(super) fn is_plain(KeyValue { key, value, .. }: &KeyValue) -> bool {
    match key.as_str() {
        OPERATION | PROVIDER | REQUEST_MODEL | RESPONSE_MODEL | RESPONSE_ID | SERVER_ADDRESS => {
            true
        }
        USAGE_ID | AGENT_NAME | CONVERSATION_ID | STATE | OUTCOME | "target" => true,
        SERVER_PORT | HTTP_STATUS => matches!(value, Value::I64(_)),
        _ => false,
    }
}

pub(super) fn repair(attributes: &mut Vec<KeyValue>) {
    if !attributes.iter().any(|attribute| attribute.key.as_str().starts_with("gen_ai.")) {
        return;
    }
    for KeyValue { key, value, .. } in attributes.iter_mut() {
        if let Some(name) = renamed(key.as_str()) {
            *key = name.into();
        }
        if let Some(typed) = retyped(key.as_str(), value) {
            *value = typed;
        }
    }
    keep_last_of_each_key(attributes);
}

/// The bridge appends each write to a field.
pub(super) fn keep_last_of_each_key(attributes: &mut Vec<KeyValue>) {
    let mut index = 0;
    while let Some((first, later)) = attributes[index..].split_first() {
        let key = first.key.as_str();
        if later.iter().any(|attribute| attribute.key.as_str() == key) {
            attributes.remove(index);
        } else {
            index += 1;
        }
    }
}

/// The bridge writes unsigned numbers and lists as text.
fn retyped(key: &str, value: &Value) -> Option<Value> {
    let Value::String(text) = value else { return None };
    if key == FINISH_REASONS {
        // A text that is no JSON list is a single reason.
        let reasons: Vec<String> =
            serde_json::from_str(text.as_str()).unwrap_or_else(|_| vec![text.to_string()]);
        return Some(Value::Array(Array::String(
            reasons.into_iter().map(StringValue::from).collect(),
        )));
    }
    let is_integer = key.starts_with(USAGE_PREFIX)
        || matches!(key, SERVER_PORT | HTTP_STATUS | "gen_ai.embeddings.dimension.count")
        || matches!(
            key.strip_prefix("gen_ai.request."),
            Some("max_tokens" | "seed" | "top_k" | "choice.count")
        );
    if !is_integer {
        return None;
    }
    text.as_str().parse().ok().map(Value::I64)
}
