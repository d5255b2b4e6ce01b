//! Bytes in, a [`Scan`] out. Nothing here does I/O or knows of `tracing` or OpenTelemetry.
//!
//! [`route`] picks a [`Format`] from a request's path. A [`Scanner`] then takes the response:
//!
//! ```text
//! bytes ─ framing ─ events ─ json ─ formats ─ draft ─ Scan
//! ```
//!
//! `framing` finds each event in the body. `events` has `json` index it, and hands it to the rules
//! of its format. Those write what it says into a `draft`, which becomes the scan when the body ends.

mod batch;
mod billing;
mod blocks;
mod draft;
pub(crate) mod error;
mod events;
mod fees;
mod form;
mod format;
mod formats;
mod framing;
mod headers;
#[cfg(feature = "_adapter")]
mod include_usage;
mod json;
mod order;
mod payloads;
mod request;
mod route;
mod scan;
mod scanner;
#[cfg(feature = "import")]
mod skeleton;
mod socket;
#[cfg(test)]
mod tests;

pub(crate) use batch::BatchReader;
pub use format::Format;
#[cfg(feature = "import")]
pub(crate) use formats::read_anthropic_usage;
pub(crate) use headers::project_in;
#[cfg(feature = "_adapter")]
pub(crate) use include_usage::with_include_usage;
#[cfg(feature = "genai")]
pub(crate) use order::Prompt;
pub(crate) use order::{BYTES_PER_AUDIO_SECOND, BYTES_PER_TOKEN, Context, Order, RequestLines};
pub(crate) use payloads::{Payload, Payloads};
pub(crate) use request::{RequestFacts, read_request};
#[cfg(feature = "_adapter")]
pub(crate) use route::is_upload;
pub(crate) use route::{BatchContent, BatchRoute, OTHER_OPERATION, Route, is_look_alike, route};
pub(crate) use scan::{End, Scan};
pub(crate) use scanner::Scanner;
#[cfg(feature = "import")]
pub(crate) use skeleton::SkeletonMaker;
pub(crate) use socket::{Message, Messages, Response};
