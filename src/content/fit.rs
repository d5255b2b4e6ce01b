//! Cuts a value down to a size, visibly, and keeps JSON valid.

use serde_json::{Value, json};

pub(super) const CUT: &str = "…[cut]";

/// Strings this short are kept whole: they are ids and the words of a message's shape.
const SHORT: usize = 48;

pub(super) fn text(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    format!("{}{CUT}", crate::model::text::start_of(text, max.saturating_sub(CUT.len())))
}

/// Shortens the longest strings. Where that would leave each less than an eighth of the room, the
/// first items of an array go instead.
pub(super) fn json(mut value: Value, max: usize) -> String {
    let whole = value.to_string();
    if whole.len() <= max {
        return whole;
    }
    if let Value::Array(items) = &mut value {
        drop_oldest(items, max);
    }
    longest_fit(SHORT, max, |limit| shortened(&value, limit)).unwrap_or_else(|| {
        // Too many small things to shorten: their JSON is quoted and cut like any text.
        let in_place = |limit| match &value {
            Value::Array(items) => json!([note(items.last(), &text(&whole, limit))]),
            _ => text(&whole, limit).into(),
        };
        longest_fit(0, max, in_place).unwrap_or_else(|| json!([CUT]).to_string())
    })
}

/// An item that holds `text`, shaped like its neighbour: a message, a part or anything else.
pub(super) fn note(neighbour: Option<&Value>, text: &str) -> Value {
    let part = json!({"type": "text", "content": text});
    match neighbour {
        Some(message) if message.get("parts").is_some() => {
            json!({"role": "system", "parts": [part]})
        }
        Some(other) if other.get("type").is_some() => part,
        _ => text.into(),
    }
}

fn drop_oldest(items: &mut Vec<Value>, max: usize) {
    let note = note(items.last(), CUT);
    let mut size = note.to_string().len() + "[]".len();
    let fitting = items.iter().rev().take_while(|item| {
        size += shortened(item, SHORT.max(max / 8)).to_string().len() + ",".len();
        size <= max
    });
    let dropped = items.len().saturating_sub(fitting.count().max(1));
    if dropped > 0 {
        items.splice(..dropped, [note]);
    }
}

/// The JSON for the greatest limit, from `least` up, at which it is within `max` bytes.
fn longest_fit(least: usize, max: usize, render: impl Fn(usize) -> Value) -> Option<String> {
    let fitting = |limit| Some(render(limit).to_string()).filter(|json| json.len() <= max);
    let mut best = fitting(least)?;
    let mut low = least;
    let mut high = max;
    while low + 1 < high {
        let middle = low.midpoint(high);
        match fitting(middle) {
            Some(json) => {
                low = middle;
                best = json;
            }
            None => high = middle,
        }
    }
    Some(best)
}

fn shortened(value: &Value, limit: usize) -> Value {
    match value {
        Value::String(string) => text(string, limit).into(),
        Value::Array(items) => items.iter().map(|item| shortened(item, limit)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, item)| (key.clone(), shortened(item, limit))).collect()
        }
        other => other.clone(),
    }
}
