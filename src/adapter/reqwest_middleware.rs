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

#[path = "any_middleware.rs"]
mod any;

pub use any::MeterMiddleware;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next, Result};

use super::reqwest::any::execute;
