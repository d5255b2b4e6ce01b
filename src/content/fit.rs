//! Cuts a value down to a size, visibly, and keeps JSON valid.

use serde_json::{Value, json};

pub(super) const CUT: &str = "…[cut]";

/// Strings this short are kept whole, since they are mostly ids, roles and types.
const SHORT: usize = 48;

pub(super) fn text(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    format!("{}{CUT}", crate::model::text::start_of(text, max.saturating_sub(CUT.len())))
}

/// Writes `value` in at most `max` bytes, by shortening its longest strings.
///
/// If it is an array that would not fit even with each string cut to an eighth of `max`, its first
/// items are dropped beforehand.
pub(super) fn json(mut value: Value, max: usize) -> String {
    let whole = value.to_string();
    if whole.len() <= max {
        return whole;
    }
    if let Value::Array(items) = &mut value {
        drop_oldest(items, max);
    }
    if let Some(json) = longest_fit(SHORT, max, |limit| shortened(&value, limit)) {
        return json;
    }
    // It has too many small values for shortening to help, so its JSON is cut like any text, and
    // written as one string.
    let as_one_string = |limit| match &value {
        Value::Array(items) => json!([note(items.last(), &text(&whole, limit))]),
        _ => text(&whole, limit).into(),
    };
    longest_fit(0, max, as_one_string).unwrap_or_else(|| json!([CUT]).to_string())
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

/// Replaces the first items, if they cannot fit, with a note of the cut. The last always stays.
fn drop_oldest(items: &mut Vec<Value>, max: usize) {
    let note = note(items.last(), CUT);
    let mut size = note.to_string().len() + "[]".len();
    let mut fitting: usize = 0;
    for item in items.iter().rev() {
        size += shortened(item, SHORT.max(max / 8)).to_string().len() + ",".len();
        if size > max {
            break;
        }
        fitting += 1;
    }
    let dropped = items.len().saturating_sub(fitting.max(1));
    if dropped > 0 {
        items.splice(..dropped, [note]);
    }
}

/// Searches for the greatest limit, from `least` up, for which `render` gives JSON of at most `max`
/// bytes. Returns that JSON.
fn longest_fit(least: usize, max: usize, render: impl Fn(usize) -> Value) -> Option<String> {
    let fitting = |limit| {
        let json = render(limit).to_string();
        (json.len() <= max).then_some(json)
    };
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
