//! A provider that generates at a stated rate, fails as it is told to, and keeps its own books.

use std::{
    convert::Infallible,
    future::pending,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tracing_llm::{Builder, Plan, Prices, reqwest::RequestBuilderExt};

use crate::support::{Server, responses::*};

pub const TOKENS_PER_SECOND: f64 = 150.0;

/// How long it works on a request whose answer never arrives.
const UNANSWERED_SECONDS: f64 = 15.0;

#[derive(Clone, Copy, Default)]
pub struct Books {
    pub requests: usize,
    pub billed_usd: f64,
    pub most_at_once: usize,
    at_once: usize,
}

type SharedBooks = Arc<Mutex<Books>>;

pub struct Provider {
    server: Server,
    name: &'static str,
    books: SharedBooks,
    http: reqwest::Client,
}

impl Provider {
    /// It has the prices of the provider with this name.
    pub fn start(name: &'static str) -> Self {
        let books = SharedBooks::default();
        let server = Server::start(Router::new().fallback(serve).with_state(Arc::clone(&books)));
        Self { server, name, books, http: reqwest::Client::new() }
    }

    pub fn priced(&self, builder: Builder) -> Builder {
        let plan = Plan::host(self.server.host()).served_by(self.name);
        builder.prices(Prices::default().with_plan(plan).unwrap())
    }

    pub fn books(&self) -> Books {
        *self.books.lock().unwrap()
    }

    /// `script` says how it is to be answered. See [`serve`].
    pub fn post(&self, path: &str, script: &str) -> reqwest::RequestBuilder {
        self.http.post(format!("{}{path}", self.server.url)).header("x-script", script)
    }

    /// The status and the body of the answer.
    pub async fn ask(&self, path: &str, script: &str, body: &Value) -> (u16, String) {
        let response = self.post(path, script).json(body).send_metered().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }
}

/// For a million tokens of input and of output.
fn rates(model: &str) -> (f64, f64) {
    match model {
        "claude-sonnet-4-6" => (3.0, 15.0),
        "gpt-5" => (1.25, 10.0),
        _ => (2.5, 10.0),
    }
}

/// Bills its request when it is dropped.
struct Work {
    books: SharedBooks,
    model: String,
    input_tokens: f64,
    /// If there are none, it is billed for the time that it has run.
    output_tokens: Option<f64>,
    began: Instant,
}

impl Drop for Work {
    fn drop(&mut self) {
        let by_time = self.began.elapsed().as_secs_f64() * TOKENS_PER_SECOND;
        let (input, output) = rates(&self.model);
        let mut books = self.books.lock().unwrap();
        books.billed_usd +=
            (self.input_tokens * input + self.output_tokens.unwrap_or(by_time) * output) / 1e6;
        books.at_once -= 1;
    }
}

async fn serve(
    State(books): State<SharedBooks>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let script = headers["x-script"].to_str().unwrap();
    let number = {
        let mut books = books.lock().unwrap();
        books.requests += 1;
        books.requests
    };
    if let Some((status, message)) = script.split_once(' ') {
        let status = StatusCode::from_bytes(status.as_bytes()).unwrap();
        return (status, Json(json!({"error": {"message": message}}))).into_response();
    }
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let bill = |usd: f64| books.lock().unwrap().billed_usd += usd;
    match uri.path() {
        "/v1/files" => {
            Json(json!({"id": format!("file-{number}"), "object": "file"})).into_response()
        }
        "/v1/batches" | "/v1/messages/batches" => {
            let id = format!("batch_{number:024}");
            Json(json!({"id": id, "object": "batch", "status": "validating"})).into_response()
        }
        "/v1/audio/speech" => {
            // A minute of speech has about 900 characters, and costs a cent and a half.
            bill(request["input"].as_str().unwrap().len() as f64 / 900.0 * 0.015);
            wait_if_slow(script).await;
            ([("content-type", "audio/mpeg")], "ID3").into_response()
        }
        "/v1/audio/transcriptions" => {
            // The recordings have 16,000 bytes a second, and a minute costs 0.6 cents.
            bill(body.len() as f64 / 16_000.0 / 60.0 * 0.006);
            "Hello".into_response()
        }
        "/v1/images/generations" => {
            // 4,160 tokens at $40 a million.
            bill(0.1664);
            pending().await
        }
        path => generate(Arc::clone(&books), number, path, script, &request, body.len()).await,
    }
}

async fn wait_if_slow(script: &str) {
    if script == "slow" {
        tokio::time::sleep(Duration::from_millis(1500)).await;
    }
}

async fn generate(
    books: SharedBooks,
    number: usize,
    path: &str,
    script: &str,
    request: &Value,
    bytes: usize,
) -> Response {
    {
        let mut books = books.lock().unwrap();
        books.at_once += 1;
        books.most_at_once = books.most_at_once.max(books.at_once);
    }
    let model = request["model"].as_str().unwrap().to_owned();
    let has_picture = request.to_string().contains("base64");
    let input = if has_picture { 1600 } else { bytes as u64 / 4 };
    let mut work = Work {
        books,
        model: model.clone(),
        input_tokens: input as f64,
        output_tokens: Some(100.0),
        began: Instant::now(),
    };
    match script {
        "unanswered" => {
            work.output_tokens = Some(UNANSWERED_SECONDS * TOKENS_PER_SECOND);
            drop(work);
            return pending().await;
        }
        // Its stream stays silent while it reasons.
        "reasoning" => {
            work.output_tokens = None;
            let first = stream::iter([Ok::<_, Infallible>(": thinking\n\n")]);
            let silence = stream::pending().inspect(move |_| _ = &work);
            let body = Body::from_stream(first.chain(silence));
            return ([("content-type", "text/event-stream")], body).into_response();
        }
        _ => wait_if_slow(script).await,
    }
    let (id, model) = (long_id(number), if script == "alias" { "house-blend" } else { &model });
    let usage = json!({"input_tokens": input, "output_tokens": 100});
    Json(match path {
        "/v1/messages" => json!({"id": id, "type": "message", "model": model, "content": [], "stop_reason": "end_turn", "usage": usage}),
        "/v1/responses" => json!({"id": id, "object": "response", "model": model, "status": "completed", "output": [], "usage": usage}),
        _ => {
            let mut chat = chat(&id, input, 100);
            chat["model"] = model.into();
            chat
        }
    })
    .into_response()
}
