//! What passes between a history and its index. A build without an index has these too.
#![cfg_attr(not(feature = "index"), allow(dead_code, reason = "no index reads them"))]

use std::{
    collections::{BTreeSet, HashSet},
    io::{self, ErrorKind},
};

use serde::{Deserialize, Serialize};

use super::bookmark::Bookmark;
use crate::{
    account::{Breakdown, DailySpending, Digest, Key},
    model::{Name, QuickHash},
};

/// A *row* is a digest in the index. This is its block, and its place there. It rises in the order of reading.
pub(super) type RowNumber = (u32, u8);

/// What rows are looked up by: part of the hash of an id or a response id. Unrelated rows may share
/// one, which only costs time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Locator(pub(super) u64);

pub(super) type LocatorSet = HashSet<Locator, QuickHash>;

impl Locator {
    pub(super) const BITS: u32 = 40;

    pub(super) fn of(key: Key) -> Self {
        Self(key.short() >> (u64::BITS - Self::BITS))
    }

    pub(super) fn all_of(digest: &Digest) -> impl Iterator<Item = Self> + use<> {
        digest.response().into_iter().chain([digest.id]).map(Self::of)
    }
}

/// The part of an index that is small enough to be read whenever the index has moved on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) bookmarks: Vec<Bookmark>,
    /// The calls that living processes have open. They are in no other part of the index.
    pub(super) openings: Vec<Digest>,
    pub(super) usage_ids: Vec<Name>,
    pub(super) tag_keys: BTreeSet<Name>,
    pub(super) lost_records: u64,
}

/// Rows for an index, with what they do to its totals.
pub(super) struct Addition<'a> {
    pub(super) rows: &'a [&'a Digest],
    /// Those of the rows' locators that the index has already.
    pub(super) known_locators: &'a LocatorSet,
    /// 1 to add the totals, and -1 to subtract them.
    pub(super) sign: i8,
    pub(super) spending: &'a DailySpending,
    pub(super) breakdown: &'a Breakdown,
}

/// The index could not be used.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum IndexError {
    /// It has been deleted, or its disk is full or failing.
    Unavailable,
    Damaged,
}

impl From<io::Error> for IndexError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => Self::Damaged,
            _ => Self::Unavailable,
        }
    }
}
