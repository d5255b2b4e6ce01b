//! Bytes in, reading out. Nothing here does I/O or knows of `tracing` or OpenTelemetry.
//!
//! [`route`] picks a [`Format`] from a request's path. A [`Scanner`] then takes the response:
//!
//! ```text
//! bytes ─ framing ─ events ─ json ─ formats ─ tally ─ Reading
//! ```

pub(crate) mod error;
mod events;
mod format;
mod formats;
mod framing;
mod headers;
mod json;
mod reading;
mod request;
mod route;
mod scanner;
mod tally;
#[cfg(test)]
mod tests;

pub use format::Format;
#[cfg(feature = "import")]
pub(crate) use formats::read_anthropic_usage;
pub(crate) use reading::{End, Reading};
pub(crate) use request::{RequestFacts, read_request};
pub(crate) use route::{Route, is_look_alike, route};
pub(crate) use scanner::Scanner;
