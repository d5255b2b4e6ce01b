//! Locks, waiting, randomness and environment variables, for the folders that have side effects.

pub(crate) mod env;
mod random;
#[cfg(any(feature = "otlp", feature = "postgres"))]
mod runtime;
mod shards;
mod sync;
mod wait;

pub(crate) use random::unique_number;
#[cfg(any(feature = "otlp", feature = "postgres"))]
pub(crate) use runtime::Runtime;
pub(crate) use shards::ShardedMap;
pub(crate) use sync::{contained, lock};
pub(crate) use wait::wait_for;
