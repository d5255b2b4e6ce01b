//! A provider that keeps its own books, at rates that are written here and not looked up.

use std::{
    convert::Infallible,
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite;

use crate::{
    batches, sockets,
    support::{Server, responses::sse},
};

/// In billionths of a dollar.
pub const SEARCH: u64 = 10_000_000;

#[derive(Clone)]
pub struct Charge {
    pub id: String,
    pub model: String,
    pub is_batch: bool,
    pub input: u64,
    pub output: u64,
    pub searches: u64,
}

impl Charge {
    /// For the input and for the output, in billionths of a dollar.
    pub fn amounts(&self) -> [u64; 2] {
        let [input, output] = match self.model.trim_start_matches("openai/") {
            "gpt-4o-2024-08-06" => [2500, 10_000],
            "gpt-4o-mini-2024-07-18" => [150, 600],
            "gpt-4.1-2025-04-14" => [2000, 8000],
            "gpt-realtime" => [4000, 16_000],
            "claude-haiku-4-5-20251001" => [1000, 5000],
            "claude-sonnet-4-5-20250929" => [3000, 15_000],
            other => panic!("{other} has no price"),
        };
        [input * self.input, output * self.output]
            .map(|amount| if self.is_batch { amount / 2 } else { amount })
    }

    pub fn total(&self) -> u64 {
        self.amounts().iter().sum::<u64>() + self.searches * SEARCH
    }
}

#[derive(Clone, Default)]
pub struct Books(Arc<Mutex<Vec<Charge>>>);

impl Books {
    pub fn charges(&self) -> Vec<Charge> {
        self.0.lock().unwrap().clone()
    }

    /// No two calls have the same counts, but for those of a batch.
    fn charge(&self, model: &Value, change: impl FnOnce(&mut Charge)) -> Charge {
        let mut charges = self.0.lock().unwrap();
        let (number, model) = (charges.len() as u64, model.as_str().unwrap().to_owned());
        let mut charge = Charge {
            id: format!("gen-{number:024}"),
            model,
            is_batch: false,
            input: 20_000 + 1117 * number,
            output: 300 + 7 * number,
            searches: 0,
        };
        change(&mut charge);
        charges.push(charge.clone());
        charge
    }
}

pub fn serve(books: &Books) -> Server {
    let anthropic_batch =
        json!({"id": "msgbatch_1", "type": "message_batch", "processing_status": "in_progress"});
    let create_openai = async |State(books): State<Books>| {
        (0..3).for_each(|_| {
            _ = books.charge(&json!("gpt-4o-2024-08-06"), |it| {
                (it.is_batch, it.input, it.output) = (true, 1000, 100)
            })
        });
        Json(batches::openai_batch("validating", 0))
    };
    let create_anthropic = async |State(books): State<Books>| {
        (0..2).for_each(|_| {
            _ = books.charge(&json!("claude-haiku-4-5-20251001"), |it| it.is_batch = true)
        });
        Json(anthropic_batch)
    };
    let results = async |State(books): State<Books>| {
        let line = |charge: &Charge| {
            format!(
                "{}\n",
                json!({"custom_id": "a", "result": {"type": "succeeded", "message": message(charge)}})
            )
        };
        books.charges().iter().filter(|charge| charge.is_batch).map(line).collect::<String>()
    };
    let router = Router::new()
        .route("/v1/chat/completions", post(chat))
        .route("/v1/responses", post(searched_response))
        .route("/v1/messages", post(messages))
        .route("/v1/batches", post(create_openai))
        .route("/v1/batches/batch_1", get(async || Json(batches::openai_batch("completed", 3))))
        .route("/v1/files/file-Out/content", get(async || batches::openai_lines(3)))
        .route("/v1/messages/batches", post(create_anthropic))
        .route("/v1/messages/batches/msgbatch_1/results", get(results));
    Server::start(router.with_state(books.clone()))
}

/// Answers each `response.create` on one connection. Returns its host.
pub fn serve_realtime(books: &Books) -> String {
    let (listener, books) = (TcpListener::bind("127.0.0.1:0").unwrap(), books.clone());
    let host = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut socket = tungstenite::accept(listener.accept().unwrap().0).unwrap();
        while socket.read().is_ok_and(|message| message.is_text()) {
            let Charge { input, output, .. } = books.charge(&json!("gpt-realtime"), |_| {});
            for event in
                [sockets::created(input as usize), sockets::done(input as usize, input, output)]
            {
                socket.send(event.to_string().into()).unwrap();
            }
        }
    });
    host
}

/// The stream of a request with `"user": "impatient"` stalls before its usage, and is billed all the same.
fn streamed(request: &Value, first: Value, rest: Vec<Value>) -> Response {
    let rest = if request["user"] == "impatient" {
        stream::pending().boxed()
    } else {
        stream::iter(rest).boxed()
    };
    let events = stream::iter([first]).chain(rest).map(|event| Ok::<_, Infallible>(sse(&event)));
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

fn charge_for(books: &Books, request: &Value) -> Charge {
    books.charge(&request["model"], |charge| {
        if request["user"] == "impatient" {
            (charge.input, charge.output) = (40, 25);
        }
    })
}

async fn chat(State(books): State<Books>, Json(request): Json<Value>) -> Response {
    let charge = charge_for(&books, &request);
    let mut usage = json!({"prompt_tokens": charge.input, "completion_tokens": charge.output});
    if charge.model.contains('/') {
        usage["cost"] = (charge.total() as f64 / 1e9).into();
    }
    let with = |choice: Value, usage: Value| json!({"id": charge.id, "model": charge.model, "choices": [choice], "usage": usage});
    if request["stream"] != true {
        let body =
            Json(with(json!({"message": {"content": "Hi"}, "finish_reason": "stop"}), usage));
        return ([("openai-project", "proj_a")], body).into_response();
    }
    let last = with(json!({"delta": {}, "finish_reason": "stop"}), usage);
    streamed(&request, with(json!({"delta": {"content": "Hi"}}), Value::Null), vec![last])
}

async fn searched_response(State(books): State<Books>, Json(request): Json<Value>) -> Json<Value> {
    let charge = books.charge(&request["model"], |charge| charge.searches = 1);
    let search = json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}});
    Json(json!({
        "id": charge.id, "object": "response", "status": "completed", "model": charge.model, "tools": [{"type": "web_search"}],
        "output": [search], "usage": {"input_tokens": charge.input, "output_tokens": charge.output},
    }))
}

fn message(charge: &Charge) -> Value {
    let usage = json!({"input_tokens": charge.input, "output_tokens": charge.output, "server_tool_use": {"web_search_requests": charge.searches}});
    json!({"id": charge.id, "type": "message", "model": charge.model, "stop_reason": "end_turn", "usage": usage})
}

async fn messages(State(books): State<Books>, Json(request): Json<Value>) -> Response {
    if request["stream"] != true {
        let charge = books.charge(&request["model"], |charge| {
            charge.searches = request.get("tools").map_or(0, |_| 2)
        });
        return ([("anthropic-workspace-id", "wrkspc_default")], Json(message(&charge)))
            .into_response();
    }
    let charge = charge_for(&books, &request);
    let start = json!({"id": charge.id, "model": charge.model, "usage": {"input_tokens": charge.input, "output_tokens": 1}});
    let delta = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": charge.output}});
    streamed(
        &request,
        json!({"type": "message_start", "message": start}),
        vec![delta, json!({"type": "message_stop"})],
    )
}
