//! Meters every LLM request of a reqwest-middleware 0.4 client, which wraps reqwest 0.12.
//!
//! ```
//! # use {reqwest_012 as reqwest, reqwest_middleware_04 as reqwest_middleware};
//! let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
//!     .with(tracing_llm::reqwest_middleware_04::MeterMiddleware::new())
//!     .build();
//! ```
//!
//! Add it after middleware that retries or caches, so that it sees each request that really leaves.

#[allow(clippy::duplicate_mod, reason = "it is compiled against another version")]
#[path = "any_middleware.rs"]
mod any;

pub use any::MeterMiddleware;
use reqwest_012::{Request, Response};
use reqwest_middleware_04::{Error, Middleware, Next, Result};

use super::reqwest_012::any::execute;
