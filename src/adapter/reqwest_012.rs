//! Meters single requests of a reqwest 0.12 client.
//!
//! ```no_run
//! # use reqwest_012 as reqwest;
//! use tracing_llm::reqwest_012::RequestBuilderExt;
//!
//! # async fn ask(client: reqwest::Client, body: String) -> reqwest::Result<()> {
//! let response = client.post("https://api.openai.com/v1/responses").body(body).send_metered().await?;
//! # Ok(())
//! # }
//! ```

#[allow(clippy::duplicate_mod, reason = "it is compiled against another version")]
#[path = "any_reqwest.rs"]
pub(super) mod any;

pub use any::{RequestBuilderExt, ResponseExt};
use reqwest_012 as client;
