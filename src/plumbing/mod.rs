//! Locks and environment variables, for the folders that have side effects.

pub(crate) mod env;
mod sync;

pub(crate) use sync::{contained, lock};
