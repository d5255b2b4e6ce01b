//! Budgets that stop calls, and the reader's amounts.

mod amounts;
mod charges;
pub mod combinations;
mod file;
mod holds;
pub mod operator;
pub mod processes;
mod provider;
mod waiting;

use serde_json::json;
use tracing::{Span, info_span};
use tracing_llm::{Budget, Call, CallBuilder, Refusal, Usd};

use crate::support::responses::*;

fn dollars(dollars: f64) -> Usd {
    Usd::from_dollars(dollars).unwrap()
}

pub fn tenant(name: &str) -> Span {
    info_span!("request", tag.tenant = name)
}

/// A request to gpt-4o for at most 100 tokens. Its ceiling is a little above $0.006.
pub fn request() -> CallBuilder<'static> {
    static BODY: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        json!({"model": "gpt-4o", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}).to_string()
    });
    Call::for_request("POST", CHAT_URL).unwrap().request_body(BODY.as_bytes())
}

/// The body's bytes and 2,000 more tokens at $2.50 a million, and 100 at $10.
const CEILING: f64 = (79.0 + 2000.0) * 2.5e-6 + 100.0 * 10e-6;

/// Ends a call at $0.0035.
pub fn answer(call: Call) {
    call.body(chat("", 1000, 100).to_string().as_bytes());
}

/// Makes calls of $0.0035 until one is refused.
pub fn exhaust(request: impl Fn() -> CallBuilder<'static>) -> (usize, Refusal) {
    (0..1000)
        .find_map(|calls| Some((calls, request().admit_blocking().map(answer).err()?)))
        .unwrap()
}

pub fn five_cents() -> Budget {
    Budget::cost(Usd::from_cents(5))
}
