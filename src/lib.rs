//! A [`tracing`] layer that counts every LLM call exactly once, prices it and exports it over OTLP.
//! What is unknown never shows as zero, and measuring never breaks the call.
//!
//! ```
//! use tracing::{Instrument, info_span};
//! # async fn summarise(_: &str) -> std::io::Result<()> { Ok(()) }
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let history = "";
//!
//! let telemetry = tracing_llm::init()?;
//!
//! summarise(history).instrument(info_span!("condense", usage_id = "condenser")).await?;
//!
//! println!("{}", telemetry.reader().summary());
//! # Ok(())
//! # }
//! ```
//!
//! # How calls are seen
//!
//! - An **adapter** for your client reads usage from the response's own bytes. Each is a feature,
//!   and a module of the same name.
//! - A [`Call`] does the same for any other client: hand it a body, a stream or counts.
//! - A [`Socket`] makes a call of each response or turn on a WebSocket.
//! - **Any span** with `gen_ai.*` fields is metered, whoever made it.
//!
//! A call that is seen in several of these ways still counts once. It is totalled under its *usage
//! id*: the nearest span's `usage_id` field, else the name of the nearest [agent](agent_span), else
//! `default`. A span's field such as `tag.tenant = "acme"` tags every call beneath it.
//!
//! # Where they go
//!
//! - The [`Reader`] has the totals, and answers [`Budget`]s. An [enforced](Builder::enforce) one stops calls.
//! - A [`Run`] has the totals of one request.
//! - A [ledger](Builder::ledger) keeps them across restarts and processes, for a [`Report`].
//! - [`Report::explain`] says what would lower the bill: [cache misses](CacheMiss), and what fills the prompts.
//! - A [store](Builder::store) shares them, and budgets, between machines.
//! - Spans and metrics go to the OTLP endpoint that the environment or the [`Builder`] names.
//!
//! # For library authors
//!
//! Depend on this crate with `default-features = false`, and open a [`Call`] around each request. It
//! does nothing unless the application has added the layer.
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `catalog` (default) | List prices, from `genai-prices` and LiteLLM's table. Without it, only your own [`Plan`]s and stated costs apply |
//! | `toml` (default) | Files of plans and of budgets |
//! | `gzip` (default) | Reading a ledger's rotated `.gz` files |
//! | `time-zones` (default) | A copy of the time zones, for systems that have none |
//! | `log` (default) | For the log of [`init`]: filters on spans in `RUST_LOG` |
//! | `signal` (default) | `Telemetry::flush_on_signal`, on Unix |
//! | `otlp` (default) | Export over HTTP, with TLS |
//! | `index` (default) | An index beside a long ledger, so that its history costs neither start-up time nor memory |
//! | `grpc` | Export over gRPC |
//! | `otel` | Only export through OpenTelemetry providers of your own |
//! | `rig`, `genai`, `async-openai`, `bedrock`, `reqwest`, `reqwest-middleware`, `tower`, `tokio-tungstenite` | That client's adapter |
//! | `reqwest-012`, `reqwest-middleware-04`, `reqwest-eventsource` | The adapters for reqwest 0.12 and the crates on top of it |
//! | `postgres` | One count and one budget for many machines, in PostgreSQL |
//! | `testing` | A helper that asserts the calls and cost of a block in your own tests |
//! | `import` | Importers for the logs of Claude Code, Codex and OpenHands, and for saved batch results |
//! | `cli` | The `tracing-llm` tool |
//!
//! No feature turns on a provider of rustls, and none builds C.

#![warn(unreachable_pub)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[macro_use]
mod model;

mod account;
#[cfg(feature = "_adapter")]
mod adapter;
mod call;
mod content;
mod explain;
#[cfg(feature = "otel")]
mod export;
#[cfg(feature = "import")]
pub mod import;
mod layer;
mod pipeline;
mod plumbing;
mod price;
mod provider;
mod report;
mod setup;
mod store;
mod wire;

pub use account::{
    Balance, Budget, BudgetStatus, Coverage, Dimension, Group, GroupKey, Summary, Totals,
};
#[cfg(feature = "async-openai")]
pub use adapter::async_openai;
#[cfg(feature = "bedrock")]
pub use adapter::bedrock;
#[cfg(feature = "genai")]
pub use adapter::genai;
#[cfg(feature = "reqwest")]
pub use adapter::reqwest;
#[cfg(feature = "reqwest-012")]
pub use adapter::reqwest_012;
#[cfg(feature = "reqwest-eventsource")]
pub use adapter::reqwest_eventsource;
#[cfg(feature = "reqwest-middleware")]
pub use adapter::reqwest_middleware;
#[cfg(feature = "reqwest-middleware-04")]
pub use adapter::reqwest_middleware_04;
#[cfg(feature = "rig")]
pub use adapter::rig;
#[cfg(feature = "tokio-tungstenite")]
pub use adapter::tokio_tungstenite;
#[cfg(feature = "tower")]
pub use adapter::tower;
pub use call::{
    Call, CallBuilder, Gate, MeteredBytes, MeteredChunks, Socket, agent_span, tool_span,
};
pub use content::Content;
pub use explain::{Explanation, Finding, MissTotal, PartTotal};
#[cfg(feature = "otel")]
pub use export::{Backend, LlmSpanProcessor};
#[cfg(feature = "otlp")]
pub use export::{ExportFault, Otlp, Probe, Signal};
pub use model::{
    CacheMiss, CostGap, CostGaps, CostParts, CostSource, Detail, Details, Error, Hold, Limits,
    MissCause, Name, Outcome, Record, Refusal, Source, State, TagKey, Tags, Unreadable, Usage, Usd,
    is_refusal, text,
};
pub use pipeline::{BudgetWarning, Health};
#[cfg(feature = "catalog")]
pub use price::{ListedRate, Listing, NewPriceList, PriceList};
pub use price::{Plan, Prices, PricesError, Rates, Unit};
pub use report::{AllowanceStatus, Budgets, Reading, Released, Report, Standing, Standings};
#[cfg(feature = "testing")]
pub use setup::testing;
pub use setup::{Builder, Reader, Run, Telemetry, Watch, builder, child_env, init};
#[cfg(feature = "postgres")]
pub use store::postgres::{Pushed, Store, StoreStatus};
pub use store::{DamagedLine, LedgerError};
pub use wire::Format;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
