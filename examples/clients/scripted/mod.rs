//! A provider on a loopback port that answers from a script, and keeps its own count of what it bills.
//!
//! It speaks OpenAI Chat and Responses, Anthropic Messages, and Bedrock's Converse and InvokeModel.

#![allow(missing_docs, reason = "only the examples and the tests use it")]

mod anthropic;
#[cfg(feature = "bedrock")]
mod bedrock;
mod chat;
mod reply;
mod responses;

use std::{
    io,
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, channel::oneshot, future, stream};
use serde_json::{Value, json};
use tracing_llm::{Plan, Prices, Rates};

pub use reply::{Reply, Twist};

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    input: u64,
    output: u64,
}

/// Serves until it is dropped.
pub struct Provider {
    /// Such as `http://127.0.0.1:1234`.
    pub url: String,
    log: Arc<Mutex<Log>>,
    _stop: oneshot::Sender<()>,
}

impl Provider {
    /// The provider of the examples, which says what it is.
    pub fn for_example() -> Self {
        let provider = Self::start([Reply::new(100, 20)]);
        println!(
            "The provider at {} is scripted: each call is 100 tokens in and 20 out.\n",
            provider.url
        );
        provider
    }

    /// Gives the replies in order, and then the last one again.
    pub fn start(replies: impl Into<Vec<Reply>>) -> Self {
        let (replies, log) = (Arc::new(replies.into()), Arc::<Mutex<Log>>::default());
        let shared = Arc::clone(&log);
        let router = Router::new().fallback(async move |uri, headers, body| {
            let request = Request { uri, headers, body };
            let reply = shared.lock().unwrap().bill(&request, &replies);
            respond(&request, &reply).await
        });

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (_stop, stopped) = oneshot::channel();
        thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(async {
                axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
            });
            let _ = runtime.block_on(stopped);
        });
        Self { url, log, _stop }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().requests.clone()
    }

    /// The requests that it got, and the input and output tokens that it billed.
    pub fn count(&self) -> (u64, Option<u64>, Option<u64>) {
        let log = self.log.lock().unwrap();
        (log.requests.len() as u64, Some(log.input), Some(log.output))
    }
}

/// No catalog knows this provider. The plan also lets adapters ask its streams for usage.
pub fn prices() -> Prices {
    Prices::default().with_plan(Plan::host("127.0.0.1").rates(rates()).include_usage(true)).unwrap()
}

pub fn rates() -> Rates {
    Rates::per_million(2.0, 10.0).cache_read(0.2).cache_write(2.5)
}

impl Log {
    fn bill(&mut self, request: &Request, replies: &[Reply]) -> Reply {
        let number = self.requests.len();
        let reply = replies[number.min(replies.len() - 1)].clone();
        self.requests.push(request.clone());
        self.input += reply.input;
        self.output += reply.output;
        Reply { id: format!("{:024x}", fastrand::u64(..)), ..reply }
    }
}

async fn respond(request: &Request, reply: &Reply) -> Response {
    let asked: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let streams = asked["stream"] == true;
    let whole = |body: Value| Json(body).into_response();
    match (reply.twist, request.uri.path().rsplit('/').next().unwrap_or_default()) {
        (Twist::NoAnswer, _) => future::pending().await,
        (Twist::Refusal(status), _) => refusal(status, &reply.text),
        (Twist::Garbage, _) if streams => sse(reply, [format!("data: {}\n\n", reply.text)]),
        (Twist::Garbage, _) => {
            ([("content-type", "application/json")], reply.text.clone()).into_response()
        }
        (_, "completions") if streams => sse(reply, chat::stream(reply, &asked)),
        (_, "completions") => whole(chat::whole(reply)),
        (_, "responses") if streams => sse(reply, responses::events(reply).iter().map(named)),
        (_, "responses") => whole(responses::whole(reply)),
        (_, "messages") if streams => sse(reply, anthropic::events(reply).iter().map(named)),
        (_, "messages" | "invoke") => whole(anthropic::whole(reply)),
        (_, "embeddings") => whole(chat::embedding(reply)),
        #[cfg(feature = "bedrock")]
        (_, "converse") => whole(bedrock::converse(reply)),
        #[cfg(feature = "bedrock")]
        (_, "converse-stream") => {
            streamed(reply, bedrock::MEDIA_TYPE, bedrock::converse_frames(reply))
        }
        #[cfg(feature = "bedrock")]
        (_, "invoke-with-response-stream") => {
            streamed(reply, bedrock::MEDIA_TYPE, bedrock::invoke_frames(reply))
        }
        _ => whole(json!({"data": []})),
    }
}

fn refusal(status: u16, message: &str) -> Response {
    let headers = [("retry-after", "0"), ("x-amzn-errortype", "ThrottlingException")];
    let body =
        json!({"message": message, "error": {"message": message, "type": "rate_limit_error"}});
    (StatusCode::from_u16(status).unwrap(), headers, Json(body)).into_response()
}

fn named(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
}

fn sse(reply: &Reply, events: impl IntoIterator<Item = String>) -> Response {
    streamed(reply, "text/event-stream", events.into_iter().map(Bytes::from).collect())
}

fn streamed(reply: &Reply, media_type: &'static str, mut events: Vec<Bytes>) -> Response {
    if matches!(reply.twist, Twist::Stall | Twist::Cut) {
        events.truncate(events.len() / 2 + 1);
    }
    let twist = reply.twist;
    let end = stream::once(async move {
        match twist {
            Twist::Stall | Twist::Linger => future::pending().await,
            Twist::Cut => {
                // Lets what was written leave first.
                tokio::time::sleep(Duration::from_millis(50)).await;
                Err(io::Error::other("cut"))
            }
            _ => Ok(Bytes::new()),
        }
    });
    let body = Body::from_stream(stream::iter(events).map(Ok).chain(end));
    ([("content-type", media_type)], body).into_response()
}
