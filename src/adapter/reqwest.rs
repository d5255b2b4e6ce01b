//! Meters single requests of a plain [`reqwest::Client`].
//!
//! ```no_run
//! use tracing_llm::reqwest::RequestBuilderExt;
//!
//! # async fn ask(client: reqwest::Client, body: String) -> reqwest::Result<()> {
//! let response = client.post("https://api.openai.com/v1/responses").body(body).send_metered().await?;
//! # Ok(())
//! # }
//! ```

#[path = "any_reqwest.rs"]
pub(super) mod any;

pub use any::{RequestBuilderExt, ResponseExt};
use reqwest as client;
