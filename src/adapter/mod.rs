//! One public module for each client. Those that see HTTP share the private modules, in this order:
//!
//! 1. `exchange` opens a call for the request, and waits for its budgets.
//! 2. `ask` adds `stream_options.include_usage` to a request for a stream, where that is safe.
//! 3. `refused` makes the response to a request that a budget refuses. Any other is sent.
//! 4. `body` shows the response's bytes to the call, and `failure` names an error that ends it.
//! 5. `usage_chunk` hides the chunk that `ask` asked for, which the application does not expect.

#![allow(dead_code, reason = "each adapter uses only a part of what they share")]

#[cfg(feature = "async-openai")]
pub mod async_openai;
#[cfg(feature = "bedrock")]
pub mod bedrock;
#[cfg(feature = "genai")]
pub mod genai;
#[cfg(feature = "reqwest")]
pub mod reqwest;
#[cfg(feature = "reqwest-012")]
pub mod reqwest_012;
#[cfg(feature = "reqwest-eventsource")]
pub mod reqwest_eventsource;
#[cfg(feature = "reqwest-middleware")]
pub mod reqwest_middleware;
#[cfg(feature = "reqwest-middleware-04")]
pub mod reqwest_middleware_04;
#[cfg(feature = "rig")]
pub mod rig;
#[cfg(feature = "tokio-tungstenite")]
pub mod tokio_tungstenite;
#[cfg(feature = "tower")]
pub mod tower;

mod ask;
mod body;
mod exchange;
mod failure;
mod refused;
mod usage_chunk;
