//! A `tracing` layer that counts every LLM call exactly once, prices it and exports it over OTLP.

#[macro_use]
mod record;

mod content;
mod price;
mod wire;

pub use content::Content;
pub use price::{Plan, Prices, PricesError, Rates};
pub use record::{
    CostSource, Detail, Details, Name, Outcome, Record, Source, State, Unreadable, Usage, Usd,
};
