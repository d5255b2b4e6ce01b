//! Meters an [`async_openai`] client, and keeps its retries.
//!
//! ```
//! let client = async_openai::Client::new()
//!     .with_http_service(tracing_llm::async_openai::service(reqwest::Client::new()));
//! ```

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use async_openai::{
    error::OpenAIError,
    middleware::{
        HttpRequestFactory,
        retry::{OpenAIRetry, OpenAIRetryLayer},
    },
};
use tower_layer::Layer;
use tower_service::Service;

use super::{failure, reqwest::any::execute};

/// What async-openai does by default, metered: it sends through `http`, and retries three times.
/// Each attempt is a call.
pub fn service(http: reqwest::Client) -> OpenAIRetry<MeteredService> {
    OpenAIRetryLayer::default().layer(MeteredService::new(http))
}

/// Takes the place of async-openai's `ReqwestService` at the bottom of a stack of your own.
#[derive(Clone, Debug)]
pub struct MeteredService(reqwest::Client);

impl MeteredService {
    /// Sends through `http`, and does not retry.
    pub fn new(http: reqwest::Client) -> Self {
        Self(http)
    }
}

impl Service<HttpRequestFactory> for MeteredService {
    type Response = reqwest::Response;
    type Error = OpenAIError;
    type Future = Pin<Box<dyn Future<Output = Result<reqwest::Response, OpenAIError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), OpenAIError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, factory: HttpRequestFactory) -> Self::Future {
        let http = self.0.clone();
        Box::pin(async move {
            let send = |request| http.execute(request);
            let result = execute(factory.build().await?, send, |error| failure::code(error)).await;
            result.map_err(OpenAIError::Reqwest)
        })
    }
}
