//! Locks, waiting, randomness, TLS and environment variables, for the folders that have side effects.

pub(crate) mod env;
mod random;
#[cfg(feature = "_network")]
mod runtime;
mod shards;
mod sync;
#[cfg(feature = "_network")]
pub(crate) mod tls;
mod wait;

pub(crate) use env::Env;
pub(crate) use random::unique_number;
#[cfg(feature = "_network")]
pub(crate) use runtime::Runtime;
pub(crate) use shards::ShardedMap;
pub(crate) use sync::{catch_panic, lock};
pub(crate) use wait::{block_on, wait_for};
