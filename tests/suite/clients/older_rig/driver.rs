//! Asks a question through each version of rig, in each of the ways that it offers.

use axum::{Json, Router, http::Uri, response::IntoResponse};
use futures::StreamExt;
use reqwest_middleware::ClientBuilder;
use scripted::{Provider, Reply};
use serde_json::json;
use tracing_llm::reqwest_middleware::MeterMiddleware;

use crate::support::Server;

const MODEL: &str = "scripted";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V033,
    V036,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Messages,
    Chat,
    Responses,
    Gemini,
}

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub version: Version,
    pub api: Api,
    pub is_agent: bool,
    pub is_stream: bool,
    pub has_middleware: bool,
}

pub fn ways(apis: &[Api], has_middleware: bool) -> Vec<Way> {
    let mut ways = Vec::new();
    for version in [Version::V033, Version::V036] {
        for &api in apis {
            for is_agent in [false, true] {
                for is_stream in [false, true] {
                    ways.push(Way { version, api, is_agent, is_stream, has_middleware });
                }
            }
        }
    }
    ways
}

impl Way {
    /// Starts a provider that gives these replies, and asks it one question. An agent has a tool
    /// `clock`, and takes a further turn for each reply that calls it.
    pub async fn ask(self, replies: &[Reply]) {
        if self.api == Api::Gemini {
            let server = gemini(&replies[0]);
            return self.ask_at(&server.url).await;
        }
        let provider = Provider::start(replies);
        self.ask_at(&provider.url).await;
        assert_eq!(provider.requests().len(), replies.len(), "{self:?}");
    }

    async fn ask_at(self, url: &str) {
        let mut http = ClientBuilder::new(reqwest::Client::builder().no_proxy().build().unwrap());
        if self.has_middleware {
            http = http.with(MeterMiddleware::new());
        }
        match self.version {
            Version::V033 => v033::ask(self, url, http.build()).await,
            Version::V036 => v036::ask(self, url, http.build()).await,
        }
    }
}

/// The scripted provider does not speak Gemini's API. Half of this one's output is thoughts.
fn gemini(reply: &Reply) -> Server {
    let thoughts = reply.output / 2;
    let body = json!({
        "responseId": "Zx3FaJ2kLoWm1MkP9tq0wQc", "modelVersion": MODEL,
        "candidates": [{"content": {"role": "model", "parts": [{"text": reply.text}]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": reply.input, "cachedContentTokenCount": reply.cache_read,
            "candidatesTokenCount": reply.output - thoughts, "thoughtsTokenCount": thoughts,
            "totalTokenCount": reply.input + reply.output,
        },
    });
    Server::start(Router::new().fallback(async move |uri: Uri| {
        if uri.path().ends_with(":streamGenerateContent") {
            ([("content-type", "text/event-stream")], format!("data: {body}\n\n")).into_response()
        } else {
            Json(body).into_response()
        }
    }))
}

/// The two versions have the same API, in types of their own.
macro_rules! driver {
    ($module:ident, $rig:ident) => {
        mod $module {
            use $rig::{
                agent::AgentBuilder,
                client::CompletionClient,
                completion::{CompletionModel, Prompt, ToolDefinition},
                providers::{anthropic, gemini, openai},
                streaming::StreamingPrompt,
                tool::Tool,
            };

            use super::*;

            pub async fn ask(way: Way, url: &str, http: reqwest_middleware::ClientWithMiddleware) {
                macro_rules! client {
                    ($client:ty, $url:expr) => {{
                        let builder = <$client>::builder().api_key("key").base_url($url);
                        builder.http_client(http).build().unwrap()
                    }};
                }
                let v1 = format!("{url}/v1");
                match way.api {
                    Api::Messages => {
                        let client = client!(anthropic::Client, url);
                        ask_model(way, client.completion_model(MODEL)).await;
                    }
                    Api::Chat => {
                        let client = client!(openai::CompletionsClient, &v1);
                        ask_model(way, client.completion_model(MODEL)).await;
                    }
                    Api::Responses => {
                        let client = client!(openai::Client, &v1);
                        ask_model(way, client.completion_model(MODEL)).await;
                    }
                    Api::Gemini => {
                        // In 0.33 this client has `completion_model` only with reqwest's own client.
                        let client = client!(gemini::Client, url);
                        ask_model(way, gemini::CompletionModel::new(client, MODEL)).await;
                    }
                }
            }

            async fn ask_model(way: Way, model: impl CompletionModel + 'static) {
                if way.is_agent {
                    let agent = AgentBuilder::new(model).max_tokens(16).tool(Clock).build();
                    if way.is_stream {
                        read_to_end(agent.stream_prompt("Hi").multi_turn(3).await).await;
                    } else {
                        agent.prompt("Hi").max_turns(3).await.unwrap();
                    }
                } else {
                    let request = model.completion_request("Hi").max_tokens(16);
                    if way.is_stream {
                        read_to_end(request.stream().await.unwrap()).await;
                    } else {
                        request.send().await.unwrap();
                    }
                }
            }

            struct Clock;

            impl Tool for Clock {
                const NAME: &'static str = "clock";
                type Error = std::io::Error;
                type Args = serde_json::Value;
                type Output = String;

                async fn definition(&self, _prompt: String) -> ToolDefinition {
                    ToolDefinition {
                        name: Self::NAME.to_owned(),
                        description: "The time".to_owned(),
                        parameters: json!({"type": "object", "properties": {}}),
                    }
                }

                async fn call(&self, _arguments: Self::Args) -> std::io::Result<String> {
                    Ok("noon".to_owned())
                }
            }
        }
    };
}

driver!(v033, rig_033);
driver!(v036, rig_036);

async fn read_to_end<T, E: std::fmt::Debug>(
    mut stream: impl futures::Stream<Item = Result<T, E>> + Unpin,
) {
    while let Some(item) = stream.next().await {
        item.unwrap();
    }
}
