#![doc = include_str!("../README.md")]
#![warn(unreachable_pub)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(
    not(feature = "otel"),
    allow(dead_code, reason = "only export reads some of what is kept")
)]

#[macro_use]
mod record;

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
