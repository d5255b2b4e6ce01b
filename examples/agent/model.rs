//! A client for an OpenAI-style API that wraps its calls by hand. An adapter does this for you.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures::StreamExt;
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tracing_llm::{Call, Format};

use crate::{Result, client};

pub struct Model {
    http: client::Client,
    url: String,
    key: Option<String>,
    name: String,
}

impl Model {
    pub fn new(base_url: &str, key: Option<String>, name: String) -> Result<Self> {
        let url = format!("{}/chat/completions", base_url.trim_end_matches('/'));
        Ok(Self { http: client::new()?, url, key, name })
    }

    /// The assistant's whole message.
    pub async fn reply(&self, request: Value) -> Result<Value> {
        let (call, response) = self.send(request).await?;
        let body = response.collect().await?.to_bytes();
        call.body(&body);
        Ok(serde_json::from_slice::<Value>(&body)?["choices"][0]["message"].clone())
    }

    /// The text of a stream's first events. The rest is abandoned.
    pub async fn stream(&self, mut request: Value, events: usize) -> Result<String> {
        request["stream"] = true.into();
        request["stream_options"] = json!({"include_usage": true});
        let (call, response) = self.send(request).await?;
        let mut events = call.bytes(response.into_data_stream()).eventsource().take(events);
        let mut text = String::new();
        while let Some(event) = events.next().await {
            let chunk: Value = serde_json::from_str(&event?.data).unwrap_or_default();
            text.extend(chunk["choices"][0]["delta"]["content"].as_str());
        }
        Ok(text)
    }

    /// Tries again when told to slow down. Each attempt is a call.
    async fn send(&self, mut request: Value) -> Result<(Call, Response<Incoming>)> {
        request["model"] = self.name.as_str().into();
        let body = request.to_string();
        for attempt in 1..=3 {
            let mut call = Call::builder(Format::OpenAiChat)
                .url(&self.url)
                .request_body(body.as_bytes())
                .start();
            let response = match self.http.request(self.post(body.clone())?).await {
                Ok(response) => response,
                Err(error) => {
                    call.fail(if error.is_connect() { "not_sent" } else { "connection" });
                    return Err(error.into());
                }
            };
            let status = response.status();
            call.head(status, response.headers());
            if status.is_success() {
                return Ok((call, response));
            }
            call.finish();
            if status != StatusCode::TOO_MANY_REQUESTS {
                return Err(format!("the provider answered {status}").into());
            }
            tokio::time::sleep(Duration::from_millis(100) * attempt).await;
        }
        Err("the provider kept answering 429".into())
    }

    fn post(&self, body: String) -> Result<Request<String>> {
        let mut post = Request::post(&self.url).header(header::CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            post = post.header(header::AUTHORIZATION, format!("Bearer {key}"));
        }
        Ok(post.body(body)?)
    }
}
