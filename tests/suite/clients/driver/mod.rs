//! Makes the same call through each client, as an application would.

mod raw;
mod typed;

use std::{any::Any, fmt, sync::LazyLock};

use anyhow::Result;
use futures::{Stream, StreamExt};
use tracing::{Instrument, info_span};

pub use raw::middleware_client;
pub use typed::{genai_target, rig_model};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Tower,
    Reqwest,
    Middleware,
    Reqwest012,
    Middleware04,
    AsyncOpenAi,
    Rig,
    Genai,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Whole,
    /// Read to its last event, in the client's default way.
    Stream,
    /// With `include_usage`, genai's `capture_usage` or rig's `finish`.
    StreamWithUsage,
    /// Dropped after its first text.
    StreamDropped,
}

pub const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Messages];

/// One way to make a call.
#[derive(Clone, Debug)]
pub struct Way {
    pub client: Client,
    pub api: Api,
    pub mode: Mode,
    /// Only rig and genai can do without.
    pub has_adapter: bool,
    pub prompt: &'static str,
    pub key: &'static str,
    /// For the clients that can send one.
    pub query: Option<(&'static str, &'static str)>,
    pub http: reqwest::Client,
    pub http_012: reqwest_012::Client,
}

pub struct Answer {
    pub text: String,
    /// A finished stream, which the application is slow to let go of.
    _stream: Box<dyn Any + Send>,
}

/// It keeps no connections, which would belong to one test's runtime.
pub fn http() -> reqwest::Client {
    static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| http_builder().build().unwrap());
    HTTP.clone()
}

pub fn http_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([])
}

pub fn http_012_builder() -> reqwest_012::ClientBuilder {
    reqwest_012::Client::builder().no_proxy().pool_max_idle_per_host(0)
}

/// Each client with each of these APIs that it speaks, in each mode.
pub fn ways(apis: &[Api], modes: &[Mode]) -> Vec<Way> {
    use Client::*;

    let mut ways = Vec::new();
    for client in [Tower, Reqwest, Middleware, Reqwest012, Middleware04, AsyncOpenAi, Rig, Genai] {
        for &api in apis.iter().filter(|api| (client, **api) != (AsyncOpenAi, Api::Messages)) {
            ways.extend(modes.iter().map(|&mode| Way::new(client, api, mode)));
        }
    }
    ways
}

impl Way {
    pub fn new(client: Client, api: Api, mode: Mode) -> Self {
        Self {
            client,
            api,
            mode,
            has_adapter: true,
            prompt: "Say hello.",
            key: "key",
            query: None,
            http: http(),
            http_012: http_012_builder().build().unwrap(),
        }
    }

    /// Calls the server at `url`, under a usage id that is this way's name.
    pub async fn ask(&self, url: &str) -> Result<Answer> {
        let call = async {
            match self.client {
                Client::AsyncOpenAi => typed::async_openai(self, url).await,
                Client::Rig => typed::rig(self, url).await,
                Client::Genai => typed::genai(self, url).await,
                _ => raw::ask(self, url).await,
            }
        };
        Box::pin(call).instrument(info_span!("way", usage_id = %self)).await
    }

    /// The text of a call that must succeed.
    pub async fn text(&self, url: &str) -> String {
        self.ask(url).await.unwrap_or_else(|error| panic!("{self}: {error:?}")).text
    }

    /// Reads a stream's text as far as the mode says.
    async fn read<S, T, E>(
        &self,
        stream: &mut S,
        text_of: impl Fn(T) -> Option<String>,
    ) -> Result<String>
    where
        S: Stream<Item = Result<T, E>> + Unpin,
        E: Into<anyhow::Error>,
    {
        let mut text = String::new();
        while let Some(item) = stream.next().await {
            text.extend(text_of(item.map_err(Into::into)?));
            if self.mode == Mode::StreamDropped && !text.is_empty() {
                break;
            }
        }
        Ok(text)
    }

    fn answer(&self, text: String, stream: impl Any + Send) -> Result<Answer> {
        let stream = (self.mode != Mode::StreamDropped).then_some(stream);
        Ok(Answer { text, _stream: Box::new(stream) })
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}/{:?}/{:?}", self.client, self.api, self.mode)
    }
}
