//! A client for an OpenAI-style API that wraps its calls by hand. An adapter does this for you.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::{Response, StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tracing_llm::{Call, Format};

use crate::Result;

pub struct Model {
    http: reqwest::Client,
    url: String,
    key: Option<String>,
    name: String,
}

impl Model {
    pub fn new(base_url: &str, key: Option<String>, name: String) -> Self {
        let url = format!("{}/chat/completions", base_url.trim_end_matches('/'));
        Self { http: reqwest::Client::new(), url, key, name }
    }

    /// The assistant's whole message.
    pub async fn reply(&self, request: Value) -> Result<Value> {
        let (call, response) = self.send(request).await?;
        let body = response.bytes().await?;
        call.body(&body);
        Ok(serde_json::from_slice::<Value>(&body)?["choices"][0]["message"].clone())
    }

    /// The text of a stream's first events. The rest is abandoned.
    pub async fn stream(&self, messages: &[Value], events: usize) -> Result<String> {
        let request = json!({"messages": messages, "stream": true, "stream_options": {"include_usage": true}});
        let (call, response) = self.send(request).await?;
        let mut events = call.bytes(response.bytes_stream()).eventsource().take(events);
        let mut text = String::new();
        while let Some(event) = events.next().await {
            let chunk: Value = serde_json::from_str(&event?.data).unwrap_or_default();
            text.extend(chunk["choices"][0]["delta"]["content"].as_str());
        }
        Ok(text)
    }

    /// Tries again when told to slow down. Each attempt is a call.
    async fn send(&self, mut request: Value) -> Result<(Call, Response)> {
        request["model"] = self.name.as_str().into();
        let body = request.to_string();
        for attempt in 1..=3 {
            let mut call = Call::builder(Format::OpenAiChat)
                .url(&self.url)
                .request_body(body.as_bytes())
                .start();
            let post = self
                .http
                .post(&self.url)
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone());
            let response =
                match self.key.iter().fold(post, |post, key| post.bearer_auth(key)).send().await {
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
}
