//! Meters a [`genai::Client`].
//!
//! ```
//! let client = tracing_llm::genai::meter(genai::Client::new()?);
//! # Ok::<(), genai::Error>(())
//! ```
//!
//! genai has no hook for its HTTP requests, so [`MeteredClient`] wraps its methods. They take
//! and return genai's own types.

mod config;
mod outcome;
mod request;
mod sink;

use std::sync::Arc;

use genai::{
    Client, ModelSpec, Result, ServiceTarget,
    chat::{ChatOptions, ChatRequest, ChatResponse, ChatStreamResponse},
    embed::{EmbedOptions, EmbedRequest, EmbedResponse},
};

use config::Config;
use sink::FrameSink;

const SINK_WARNING: &str = "a genai client has a frame sink in its default options, which ours \
    would displace, so its streams are `unreported` unless genai's own spans have their usage. \
    Give the sink in each call's options instead";

/// Wraps a client.
pub fn meter(client: Client) -> MeteredClient {
    MeteredClient { config: Config::of(&client), client }
}

/// A [`Client`] whose calls are metered.
///
/// It has to learn where each call goes. So if the client has a service target resolver, its resolvers
/// run twice for each call.
#[derive(Clone, Debug)]
pub struct MeteredClient {
    client: Client,
    config: Config,
}

impl MeteredClient {
    /// The client itself, for its other methods. Calls made on it bypass the adapter.
    pub fn unmetered(&self) -> &Client {
        &self.client
    }

    /// As [`Client::exec_chat`].
    pub async fn exec_chat(
        &self,
        model: impl Into<ModelSpec>,
        request: ChatRequest,
        options: Option<&ChatOptions>,
    ) -> Result<ChatResponse> {
        let (target, model) = self.resolve(model.into()).await?;
        let call = request::chat(&target, &request, options, false).await?;
        if !call.is_open() {
            return self.client.exec_chat(model, request, options).await;
        }
        let wants_body = options.and_then(|options| options.capture_raw_body);
        let options = options.cloned().unwrap_or_default().with_capture_raw_body(true);
        let mut result = call.run(self.client.exec_chat(model, request, Some(&options))).await;
        let keeps_body = wants_body.unwrap_or(self.config.keeps_chat_body);
        let response = result.as_mut().map(|reply| (&mut reply.captured_raw_body, &reply.usage));
        outcome::finish(call, response, keeps_body);
        result
    }

    /// As [`Client::exec_chat_stream`].
    pub async fn exec_chat_stream(
        &self,
        model: impl Into<ModelSpec>,
        request: ChatRequest,
        options: Option<&ChatOptions>,
    ) -> Result<ChatStreamResponse> {
        let (target, model) = self.resolve(model.into()).await?;
        let mut call = request::chat(&target, &request, options, true).await?;
        if !call.is_open() {
            return self.client.exec_chat_stream(model, request, options).await;
        }
        let mut options = options.cloned().unwrap_or_default();
        if call.may_ask_for_usage() && !self.config.decides_usage {
            options.capture_usage.get_or_insert(true);
        }
        // genai takes one frame sink. Ours can forward to a sink in the call's options, but cannot reach
        // one in the client's defaults.
        let would_displace_a_sink = self.config.has_sink && options.raw_frame_sink.is_none();
        let mut sink = None;
        if !would_displace_a_sink {
            let ours = Arc::new(FrameSink::new(options.raw_frame_sink.take()));
            options.raw_frame_sink = Some(ours.clone());
            sink = Some(ours);
        }

        // Nothing is sent until the stream is polled.
        let result = call.run(self.client.exec_chat_stream(model, request, Some(&options))).await;
        match (&result, sink) {
            (Err(error), _) => outcome::fail(&mut call, error),
            (Ok(_), Some(sink)) => sink.hold(call),
            (Ok(_), None) => {
                call.warn(crate::call::Topic::Calls, SINK_WARNING);
                call.finish();
            }
        }
        result
    }

    /// As [`Client::exec_embed`].
    pub async fn exec_embed(
        &self,
        model: impl Into<ModelSpec>,
        request: EmbedRequest,
        options: Option<&EmbedOptions>,
    ) -> Result<EmbedResponse> {
        let (target, model) = self.resolve(model.into()).await?;
        let call = request::embed(&target, &request, options).await?;
        if !call.is_open() {
            return self.client.exec_embed(model, request, options).await;
        }
        let keeps_body =
            options.map_or(self.config.keeps_embed_body, EmbedOptions::capture_raw_body);
        let options = options.cloned().unwrap_or_default().with_capture_raw_body(true);
        let mut result = call.run(self.client.exec_embed(model, request, Some(&options))).await;
        let response = result.as_mut().map(|reply| (&mut reply.captured_raw_body, &reply.usage));
        outcome::finish(call, response, keeps_body);
        result
    }

    /// As [`Client::embed`].
    pub async fn embed(
        &self,
        model: impl Into<ModelSpec>,
        input: impl Into<String>,
        options: Option<&EmbedOptions>,
    ) -> Result<EmbedResponse> {
        self.exec_embed(model, EmbedRequest::new(input), options).await
    }

    /// As [`Client::embed_batch`].
    pub async fn embed_batch(
        &self,
        model: impl Into<ModelSpec>,
        inputs: Vec<String>,
        options: Option<&EmbedOptions>,
    ) -> Result<EmbedResponse> {
        self.exec_embed(model, EmbedRequest::new_batch(inputs), options).await
    }

    /// Where a call goes, and what to give genai so that it goes there.
    async fn resolve(&self, model: ModelSpec) -> Result<(ServiceTarget, ModelSpec)> {
        let target = self.client.resolve_service_target(model.clone()).await?;
        // Given the target, genai would apply the client's target resolver to it a second time.
        let model = if self.config.has_target_resolver { model } else { target.clone().into() };
        Ok((target, model))
    }
}
