use std::{
    hash::{BuildHasher, RandomState},
    process,
    time::SystemTime,
};

/// A number that no other process or call gets. It is no secret.
pub(crate) fn unique_number() -> u64 {
    // The keys come from the system. A fork or a restored snapshot would repeat them.
    RandomState::new().hash_one((process::id(), SystemTime::now()))
}
