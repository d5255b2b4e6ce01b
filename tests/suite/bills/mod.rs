//! What calls cost, from their bytes to their totals. Each figure is worked out from list prices.

mod ceilings;
mod corpus;
mod counts;
mod endpoints;
mod fees;
mod real_requests;
mod variants;

use std::{fmt, sync::LazyLock};

use http::{HeaderMap, HeaderName, StatusCode};
use serde_json::{Value, json};
use tracing_llm::{Call, CostGap, Coverage, Prices, Totals, Usd};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::{metered::SECOND_SUBSCRIBER, responses::sse};

const CHAT: &str = "https://api.openai.com/v1/chat/completions";
const RESPONSES: &str = "https://api.openai.com/v1/responses";
const MESSAGES: &str = "https://api.anthropic.com/v1/messages";
const GEMINI: &str = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent";
const NOVA: &str =
    "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.amazon.nova-pro-v1:0/converse";

/// One request and its response. Nothing is sent.
#[derive(Clone)]
struct Exchange {
    url: String,
    request: Option<Vec<u8>>,
    headers: HeaderMap,
    response: Vec<u8>,
    prices: Prices,
}

fn exchange(url: &str, response: Value) -> Exchange {
    // Its clones share the rates that have been looked up.
    static LISTS: LazyLock<Prices> = LazyLock::new(Prices::default);
    let (url, response) = (url.to_owned(), response.to_string().into_bytes());
    Exchange { url, request: None, headers: HeaderMap::new(), response, prices: LISTS.clone() }
}

fn streamed(url: &str, events: &[Value]) -> Exchange {
    exchange(url, Value::Null).answered(events.iter().map(sse).collect::<String>())
}

impl Exchange {
    fn asking(self, request: Value) -> Self {
        Self { request: Some(request.to_string().into_bytes()), ..self }
    }

    fn answered(self, response: impl Into<Vec<u8>>) -> Self {
        Self { response: response.into(), ..self }
    }

    fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    fn plans(self, toml: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("[[plan]]\n{toml}")).unwrap();
        Self { prices: Prices::from_file(&file).unwrap(), ..self }
    }

    /// The response must give the same whole as it does in small pieces, which are skimmed.
    fn total(&self) -> Totals {
        let whole = self.total_in_pieces(usize::MAX);
        assert_eq!(self.total_in_pieces(61), whole);
        whole
    }

    fn total_in_pieces(&self, length: usize) -> Totals {
        LazyLock::force(&SECOND_SUBSCRIBER);
        let (layer, telemetry) =
            tracing_llm::builder().ignore_env().prices(self.prices.clone()).build().unwrap();
        let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
        let builder = Call::for_request("POST", &self.url)
            .unwrap()
            .at("2026-12-01T00:00:00Z".parse().unwrap());
        let mut call = match &self.request {
            Some(request) => builder.request_body(request).start(),
            None => builder.start(),
        };
        call.head(StatusCode::OK, &self.headers);
        self.response.chunks(length).for_each(|piece| call.feed(piece));
        call.finish();
        telemetry.reader().summary().total
    }

    #[track_caller]
    fn costs(&self, dollars: f64) {
        self.has_cost(Some(dollars), Some(dollars), &[]);
    }

    #[track_caller]
    fn costs_between(&self, least: f64, most: f64, gap: CostGap) {
        self.has_cost(Some(least), Some(most), &[gap]);
    }

    #[track_caller]
    fn costs_at_least(&self, least: f64, gap: CostGap) {
        self.has_cost(Some(least), None, &[gap]);
    }

    /// The cost is unknown, which is not a cost of zero, and has no upper bound.
    #[track_caller]
    fn is_unpriced(&self, gaps: &[CostGap]) {
        self.has_cost(None, None, gaps);
    }

    #[track_caller]
    fn is_unpriced_up_to(&self, most: f64, gap: CostGap) {
        self.has_cost(None, Some(most), &[gap]);
    }

    #[track_caller]
    fn has_cost(&self, least: Option<f64>, most: Option<f64>, gaps: &[CostGap]) {
        let total = self.total();
        let figure = |dollars: f64| format!("{dollars:.9}");
        let found = (
            total.cost_usd.map(Usd::to_dollars).map(figure),
            total.cost_max_usd.map(Usd::to_dollars).map(figure),
            total.cost_gaps.keys().copied().collect::<Vec<_>>(),
        );
        assert_eq!(found, (least.map(figure), most.map(figure), gaps.to_vec()), "{self}");
        assert_eq!(total.coverage == Coverage::Complete, gaps.is_empty(), "{self}");
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.url, String::from_utf8_lossy(&self.response))
    }
}

/// Adds members to an object, at any depth.
fn with(mut object: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        let is_nested = object[key].is_object() && value.is_object();
        object[key] =
            if is_nested { with(object[key].take(), value.clone()) } else { value.clone() };
    }
    object
}

// Each of these has 100,000 tokens of input and 10,000 of output.

fn chat(model: &str, more: Value) -> Value {
    let choices = json!([{"message": {"content": "Hi"}, "finish_reason": "stop"}]);
    with(
        json!({"model": model, "choices": choices, "usage": {"prompt_tokens": 100_000, "completion_tokens": 10_000}}),
        more,
    )
}

/// $0.225 on `gpt-5`, at $1.25 and $10 a million.
fn response(more: Value) -> Value {
    let usage = json!({"input_tokens": 100_000, "output_tokens": 10_000});
    with(
        json!({"object": "response", "status": "completed", "model": "gpt-5", "usage": usage}),
        more,
    )
}

/// $0.45, at $3 and $15.
fn message(more: Value) -> Value {
    let usage = json!({"input_tokens": 100_000, "output_tokens": 10_000});
    with(
        json!({"type": "message", "model": "claude-sonnet-4-6", "stop_reason": "end_turn", "usage": usage}),
        more,
    )
}

/// $0.08 on `gemini-3-flash-preview`, at $0.50 and $3.
fn gemini(candidate: Value, more: Value) -> Value {
    let candidate =
        with(json!({"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}), candidate);
    let usage = json!({"promptTokenCount": 100_000, "candidatesTokenCount": 10_000});
    with(
        json!({"modelVersion": "gemini-3-flash-preview", "candidates": [candidate], "usageMetadata": usage}),
        more,
    )
}

/// $0.112 on Nova Pro, at $0.80 and $3.20.
fn converse(more: Value) -> Value {
    with(
        json!({"stopReason": "end_turn", "usage": {"inputTokens": 100_000, "outputTokens": 10_000}}),
        more,
    )
}
