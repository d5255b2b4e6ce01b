#![doc = include_str!("../README.md")]
#![warn(unreachable_pub)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(
    not(feature = "otel"),
    allow(dead_code, reason = "only export reads some of what is kept")
)]

#[macro_use]
mod record;

#[cfg(any(feature = "bedrock", feature = "reqwest", feature = "rig", feature = "tower"))]
mod adapter;
mod attribute;
mod call;
mod content;
#[cfg_attr(not(feature = "otel"), path = "export/absent.rs")]
mod export;
mod identity;
#[cfg(feature = "import")]
pub mod import;
mod layer;
mod ledger;
mod meter;
mod price;
mod setup;
mod sync;
mod totals;
mod wire;

#[cfg(feature = "async-openai")]
pub use adapter::async_openai;
#[cfg(feature = "bedrock")]
pub use adapter::bedrock;
#[cfg(feature = "genai")]
pub use adapter::genai;
#[cfg(feature = "reqwest")]
pub use adapter::reqwest;
#[cfg(feature = "reqwest-middleware")]
pub use adapter::reqwest_middleware;
#[cfg(feature = "rig")]
pub use adapter::rig;
#[cfg(feature = "tower")]
pub use adapter::tower;
pub use call::{Call, CallBuilder, MeteredBytes, MeteredChunks, agent_span, tool_span};
pub use content::Content;
#[cfg(feature = "otel")]
pub use export::LlmSpanProcessor;
#[cfg(feature = "otlp")]
pub use export::{ExportFault, Otlp, Probe, Signal};
pub use ledger::{DamagedLine, LedgerError, Reading, Report};
pub use meter::Health;
pub use price::{Plan, Prices, PricesError, Rates};
pub use record::{
    CostSource, Detail, Details, Name, Outcome, Record, Source, State, Unreadable, Usage, Usd,
};
pub use setup::{Builder, Error, Reader, Telemetry, Watch, builder, child_env, init};
pub use totals::{Budget, BudgetStatus, Coverage, Dimension, Group, GroupKey, Summary, Totals};
pub use wire::Format;
