use std::fmt;

use serde::{Deserialize, Serialize};

/// One run of one process. It is random, and every id that the process makes begins with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct WriterId(pub(crate) u64);

impl WriterId {
    /// `None` for an id that no live process made.
    pub(crate) fn of(id: &str) -> Option<Self> {
        u64::from_str_radix(id.get(..16)?, 16).ok().map(Self)
    }
}

impl fmt::Display for WriterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
