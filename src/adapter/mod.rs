//! One public module for each client. Those that see HTTP share an [`Exchange`](exchange::Exchange):
//!
//! ```text
//! request ─ ask ─ budgets ─ client ─ body ─ call ─ usage_chunk ─ application
//! ```

#![cfg_attr(
    not(any(feature = "reqwest", feature = "rig", feature = "tower")),
    allow(dead_code, reason = "Bedrock's requests are signed, so never asked for usage")
)]

#[cfg(feature = "async-openai")]
pub mod async_openai;
#[cfg(feature = "bedrock")]
pub mod bedrock;
#[cfg(feature = "genai")]
pub mod genai;
#[cfg(feature = "reqwest")]
pub mod reqwest;
#[cfg(feature = "reqwest-middleware")]
pub mod reqwest_middleware;
#[cfg(feature = "rig")]
pub mod rig;
#[cfg(feature = "tower")]
pub mod tower;

mod ask;
#[cfg(any(feature = "bedrock", feature = "reqwest", feature = "tower"))]
mod body;
mod exchange;
mod failure;
mod refused;
mod usage_chunk;
