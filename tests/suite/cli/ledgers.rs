//! Ledgers of our own making.

use serde_json::{Value, json};

/// A measured call of 1,000 input and 100 output tokens. A `null` in `fields` takes a field away.
pub fn record(id: impl ToString, usage_id: &str, cost: f64, fields: Value) -> String {
    let mut record = json!({
        "id": id.to_string(), "time": "2026-12-01T12:00:00Z", "usage_id": usage_id,
        "provider": "openai", "response_model": "gpt-4o", "state": "measured",
        "input_tokens": 1000, "output_tokens": 100, "cost_usd": cost, "cost_source": "plan",
    });
    let members = record.as_object_mut().unwrap();
    members.extend(fields.as_object().cloned().unwrap_or_default());
    members.retain(|_, value| !value.is_null());
    format!("{{\"v\":1,{}\n", &record.to_string()[1..])
}

pub fn call(id: impl ToString, usage_id: &str, cost: f64) -> String {
    record(id, usage_id, cost, json!({}))
}

/// A measured call to `llama` at `gpu.example`, which nothing prices.
pub fn unpriced(id: impl ToString, usage_id: &str) -> String {
    let fields = json!({
        "provider": null, "server_address": "gpu.example", "response_model": "llama",
        "cost_usd": null, "cost_source": null,
    });
    record(id, usage_id, 0.0, fields)
}

/// A call that came with no usage.
pub fn unreported(id: impl ToString, usage_id: &str) -> String {
    let fields = json!({
        "state": "unreported", "input_tokens": null, "output_tokens": null,
        "cost_usd": null, "cost_source": null,
    });
    record(id, usage_id, 0.0, fields)
}

/// Calls of $1, $2, $4 and $8, so that a total says which were counted.
pub fn varied() -> String {
    let bedrock = json!({
        "time": "2026-12-02T00:00:00Z", "provider": "aws.bedrock", "response_model": "nova",
        "conversation_id": "chat-1",
    });
    [
        record("a", "agent", 1.0, json!({"time": "2026-11-30T23:59:59.999Z"})),
        record("b", "agent", 2.0, json!({"conversation_id": "chat-1"})),
        record("c", "condenser", 4.0, bedrock),
        record("d", "judge", 8.0, json!({"time": "2026-12-03T09:30:00Z"})),
    ]
    .concat()
}

/// The words of the line that starts with `first`.
#[track_caller]
pub fn row(table: &str, first: &str) -> String {
    let line = table.lines().find(|line| line.starts_with(first));
    let line = line.unwrap_or_else(|| panic!("no {first:?} in:\n{table}"));
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
