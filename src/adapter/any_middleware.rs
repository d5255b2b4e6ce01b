//! The adapter for reqwest-middleware. It is compiled once for each version, whose names its parent
//! imports.

use http::Extensions;

use super::{Error, Middleware, Next, Request, Response, Result, execute};
use crate::adapter::failure;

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
        let error_code = |error: &Error| match error {
            Error::Reqwest(error) => failure::code(error),
            Error::Middleware(error) => failure::code(error.as_ref()),
        };
        execute(request, |request| next.run(request, extensions), error_code).await
    }
}
