//! Tests through the public API, in one binary. They need every feature.
//!
//! Those that need recorded responses or a server program are ignored here, and run by `.ci/run`.

mod backends;
mod batches;
mod bills;
mod bridges;
mod budgets;
mod call;
mod callbacks;
mod cli;
mod clients;
mod context;
mod explain;
mod export;
#[cfg(unix)]
mod fleet;
mod guest;
mod identity;
mod import;
mod in_flight;
mod ledger;
#[cfg(unix)]
mod manual;
mod nesting;
mod privacy;
mod reconcile;
mod reentry;
mod runs;
mod shutdown;
mod sockets;
mod spans;
mod stack;
mod subscribers;
mod support;
mod tags;
mod telemetry_page;
mod testing;
