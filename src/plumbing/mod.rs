//! Locks, randomness and environment variables, for the folders that have side effects.

pub(crate) mod env;
mod random;
mod shards;
mod sync;

pub(crate) use random::unique_number;
pub(crate) use shards::ShardedMap;
pub(crate) use sync::{contained, lock};
