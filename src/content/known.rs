//! The credentials of recent requests, for masking content that other crates' spans hold.

use std::{collections::VecDeque, sync::Mutex};

use crate::plumbing::lock;

const MAX_SPELLINGS: usize = 256;

/// The most recently used come last.
#[derive(Default)]
pub(super) struct KnownSecrets(Mutex<VecDeque<String>>);

impl KnownSecrets {
    pub(super) fn add(&self, spellings: &[String]) {
        let mut known = lock(&self.0);
        known.retain(|secret| !spellings.contains(secret));
        known.extend(spellings.iter().cloned());
        let excess = known.len().saturating_sub(MAX_SPELLINGS);
        known.drain(..excess);
    }

    #[cfg(any(test, feature = "otel"))]
    pub(super) fn all(&self) -> Vec<String> {
        lock(&self.0).iter().cloned().collect()
    }
}
