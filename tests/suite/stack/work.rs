//! The calls that agents make, and what each must add to the totals.

use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing_llm::Call;

use super::figures::Figures;
use crate::{
    batches::{gemini_response, request},
    support::responses::{CHAT_URL, anthropic_events, chat, long_id, sse},
};

const RESPONSES_URL: &str = "https://api.openai.com/v1/responses";
const MESSAGES_URL: &str = "https://api.anthropic.com/v1/messages";
const GEMINI_URL: &str = "https://generativelanguage.googleapis.com/v1beta";

/// Rates of our own, so that the expected costs do not follow the catalog.
pub const PLANS: &str = r#"
[[plan]]
provider = "openai"
input = 2
output = 8

[[plan]]
provider = "anthropic"
input = 3
cache_read = 0.3
cache_write = 4
output = 15

[[plan]]
host = "free.example.com"
free = true
"#;

/// The numbers are input tokens, so that no two calls need be alike.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Work {
    /// With 70 output tokens, 30 of them reasoning.
    Chat(u64),
    Embeddings(u64),
    Unpriced(u64),
    Free(u64),
    /// With cache reads and writes.
    Stream,
    /// The same, cut off after its first counts.
    BrokenStream,
    /// Writes a prompt that tells the time to the cache. After one at another minute, it is a miss.
    Clock {
        minute: u8,
    },
    RateLimited,
    /// With one search of Google's, which costs from nothing to $0.014.
    Grounded,
    /// Starts the one background response.
    Submit,
    /// Fetches it, complete. Only the first fetch adds its usage.
    Poll {
        is_first: bool,
    },
    /// Creates the one batch.
    CreateBatch,
    /// Fetches its two results, which take its place.
    FetchBatch,
}

impl Work {
    pub fn model(self) -> &'static str {
        match self {
            Self::Chat(_) => "gpt-4o-2024-08-06",
            Self::RateLimited => "gpt-4o",
            Self::Embeddings(_) => "text-embedding-3-small",
            Self::Unpriced(_) => "in-house",
            Self::Free(_) => "local",
            Self::Grounded => "gemini-3-flash-preview",
            Self::Stream | Self::BrokenStream | Self::Clock { .. } => "claude-sonnet-4-5",
            Self::Submit | Self::Poll { .. } => "o3-pro",
            Self::CreateBatch | Self::FetchBatch => "gemini-2.5-flash",
        }
    }

    /// Hands the call its response. Nothing is sent.
    pub fn perform(self) {
        let model = self.model();
        let post = |url, model| Call::for_request("POST", url).unwrap().model(model).start();
        let answer = |call: Call, body: Value| call.body(body.to_string().as_bytes());
        let chat = |input| {
            let mut body = chat("", input, 70);
            body["model"] = model.into();
            body["usage"]["completion_tokens_details"] = json!({"reasoning_tokens": 30});
            body
        };
        let stream = |events| {
            let mut call = post(MESSAGES_URL, model);
            let events = anthropic_events("").into_iter().take(events);
            events.for_each(|event| call.feed(sse(&event).as_bytes()));
            call
        };
        let background = |status: &str, usage: Value| {
            json!({
                "id": long_id(1), "object": "response", "model": model,
                "status": status, "usage": usage,
            })
        };
        match self {
            Self::Chat(input) => answer(post(CHAT_URL, "gpt-4o"), chat(input)),
            Self::Unpriced(input) => {
                answer(post("https://llm.example.com/v1/chat/completions", model), chat(input));
            }
            Self::Free(input) => {
                answer(post("https://free.example.com/v1/chat/completions", model), chat(input));
            }
            Self::Embeddings(input) => answer(
                post("https://api.openai.com/v1/embeddings", model),
                json!({"model": model, "data": [], "usage": {"prompt_tokens": input}}),
            ),
            Self::Grounded => answer(
                post(
                    "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
                    model,
                ),
                json!({
                    "candidates": [{"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["tides"]}}],
                    "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100},
                }),
            ),
            Self::Stream => stream(usize::MAX).finish(),
            Self::BrokenStream => stream(3).fail("connection"),
            Self::Clock { minute } => {
                let prompt = json!({
                    "model": model, "cache_control": {"type": "ephemeral"},
                    "system": format!("It is 09:{minute}. {}", "Be brief. ".repeat(800)),
                    "messages": [{"role": "user", "content": "Hi"}],
                })
                .to_string();
                let call = Call::for_request("POST", MESSAGES_URL)
                    .unwrap()
                    .request_body(prompt.as_bytes());
                let usage = json!({
                    "input_tokens": 0, "cache_read_input_tokens": 0,
                    "cache_creation_input_tokens": 2000, "output_tokens": 10,
                });
                answer(call.start(), json!({"type": "message", "model": model, "usage": usage}));
            }
            Self::RateLimited => {
                let mut call = post(CHAT_URL, model);
                call.head(StatusCode::TOO_MANY_REQUESTS, &HeaderMap::new());
                answer(call, json!({"error": {"type": "rate_limit_error"}}));
            }
            Self::Submit => answer(post(RESPONSES_URL, model), background("queued", Value::Null)),
            Self::Poll { .. } => answer(
                Call::for_request("GET", &format!("{RESPONSES_URL}/{}", long_id(1)))
                    .unwrap()
                    .start(),
                background("completed", json!({"input_tokens": 5000, "output_tokens": 900})),
            ),
            Self::CreateBatch => request(
                "POST",
                &format!("{GEMINI_URL}/models/{model}:batchGenerateContent"),
                json!({"name": "batches/b1"}),
            ),
            Self::FetchBatch => {
                let results = [1, 2].map(|number| json!({"response": gemini_response(number)}));
                let output = json!({"inlinedResponses": {"inlinedResponses": results}});
                let metadata = json!({"state": "BATCH_STATE_SUCCEEDED", "output": output});
                request(
                    "GET",
                    &format!("{GEMINI_URL}/batches/b1"),
                    json!({"name": "batches/b1", "metadata": metadata}),
                );
            }
        }
    }

    /// Worked out from the responses above and from [`PLANS`].
    pub fn figures(self) -> Figures {
        let call = Figures { calls: 1, ..Figures::default() };
        let chat = |input| Figures { input, output: 70, reasoning: 30, ..call };
        let at_openai = |figures: Figures| Figures {
            microdollars: Some(figures.input * 2 + figures.output * 8),
            ..figures
        };
        let stream = |output| Figures {
            input: 10 + 1000 + 200,
            cache_read: 1000,
            cache_write: 200,
            output,
            microdollars: Some(10 * 3 + 1000 * 3 / 10 + 200 * 4 + output * 15),
            ..call
        };
        let poll = Figures { duplicates: 1, ..Figures::default() };
        match self {
            Self::Chat(input) => at_openai(chat(input)),
            Self::Embeddings(input) => at_openai(Figures { input, ..call }),
            Self::Unpriced(input) => Figures { unpriced: 1, uncovered: 1, ..chat(input) },
            Self::Free(input) => Figures { microdollars: Some(0), ..chat(input) },
            // At the list's $0.50 and $3.
            Self::Grounded => {
                Figures { input: 1000, output: 100, microdollars: Some(800), uncovered: 1, ..call }
            }
            Self::Stream => stream(50),
            Self::BrokenStream => Figures { uncovered: 1, ..stream(1) },
            Self::Clock { .. } => Figures {
                input: 2000,
                cache_write: 2000,
                output: 10,
                microdollars: Some(2000 * 4 + 10 * 15),
                ..call
            },
            Self::RateLimited => call,
            Self::Submit | Self::CreateBatch => Figures { unpriced: 1, uncovered: 1, ..call },
            Self::Poll { is_first: true } => {
                at_openai(Figures { input: 5000, output: 900, unpriced: -1, uncovered: -1, ..poll })
            }
            Self::Poll { is_first: false } => poll,
            Self::FetchBatch => Figures {
                input: 2000,
                output: 200,
                microdollars: Some(2 * 275),
                unpriced: -1,
                uncovered: -1,
                ..call
            },
        }
    }
}
