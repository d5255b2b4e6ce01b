use std::sync::atomic::{AtomicU64, Ordering};

use crate::model::Name;

/// Makes the ids of this process's lines.
pub(crate) struct Ids {
    /// Random, so that ids made by different processes never meet.
    instance: u64,
    prefix: Name,
    made: AtomicU64,
}

/// The id that a span gets when it opens, which its record will have if it turns out to be a call.
#[derive(Clone, Copy)]
pub(crate) struct CallId {
    instance: u64,
    pub(crate) number: u64,
}

impl Ids {
    pub(crate) fn new(instance: u64) -> Self {
        Self { instance, prefix: Name::hex(&instance.to_be_bytes()), made: AtomicU64::new(1) }
    }

    pub(crate) fn next(&self) -> CallId {
        CallId { instance: self.instance, number: self.made.fetch_add(1, Ordering::Relaxed) }
    }

    pub(super) fn is_own(&self, id: &str) -> bool {
        id.starts_with(self.prefix.as_str())
    }
}

impl CallId {
    pub(crate) fn name(self) -> Name {
        // Without its leading zeros, an id is short enough to need no allocation.
        let zeros = self.number.leading_zeros() / 8;
        let id = u128::from(self.instance) << 64 | u128::from(self.number) << (zeros * 8);
        Name::hex(&id.to_be_bytes()[..16 - zeros as usize])
    }
}
