//! Meters every LLM request of a [`reqwest_middleware`] client.
//!
//! ```
//! let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
//!     .with(tracing_llm::reqwest_middleware::MeterMiddleware::new())
//!     .build();
//! ```
//!
//! Add it after middleware that retries, so that each attempt is a call, and after middleware that
//! caches, so that an answer from the cache is none.

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next, Result};

use super::{failure, reqwest::execute};

/// Meters LLM requests, and leaves the others alone.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MeterMiddleware;

impl MeterMiddleware {
    /// The middleware.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait::async_trait]
impl Middleware for MeterMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let code = |error: &Error| match error {
            Error::Reqwest(error) => failure::code(error),
            Error::Middleware(error) => failure::code(error.as_ref()),
        };
        execute(request, |request| next.run(request, extensions), code).await
    }
}
