//! Stands in for the index in a build without one. It can never be opened.

use std::{ops::Range, path::Path};

use super::index_types::{Addition, Checkpoint, IndexError, Locator, LocatorSet, RowNumber};
use crate::{
    account::{Account, Digest, Layout, Spend, Sums},
    model::Name,
};

pub(super) enum Index {}

pub(super) enum StoredBlock {}

pub(super) type StoredRow<'a> = NoRow;

pub(super) enum NoRow {}

/// Declares methods that no value exists to call.
macro_rules! unreachable_methods {
    ($(fn $name:ident($receiver:ty $(, $parameter:ty)*) $(-> $result:ty)?;)*) => {
        $(pub(super) fn $name(self: $receiver $(, _: $parameter)*) $(-> $result)? {
            match *self {}
        })*
    };
}

impl Index {
    pub(super) fn exists(_: &Path) -> bool {
        false
    }

    pub(super) fn open(
        _: &Path,
        _: &Layout,
        _: impl FnMut(&mut Checkpoint) -> bool,
    ) -> Result<Self, IndexError> {
        Err(IndexError::Unavailable)
    }

    pub(super) fn open_read_only(_: &Path) -> Option<Self> {
        None
    }

    pub(super) fn delete_all(self) {}

    pub(super) fn mark_as_damaged(self) {}

    unreachable_methods! {
        fn add(&mut Self, &Addition<'_>) -> Result<(), IndexError>;
        fn begin_bulk_load(&mut Self, u64);
        fn blocks_of(&mut Self, &Range<i64>) -> Result<Vec<u32>, IndexError>;
        fn checkpoint(&Self) -> &Checkpoint;
        fn clear(&mut Self);
        fn end_turn(&mut Self) -> Result<(), IndexError>;
        fn find(&mut Self, Locator) -> Result<Vec<(RowNumber, Digest)>, IndexError>;
        fn generation(&Self) -> u64;
        fn has_only_rows_of(&Self, &[u32]) -> bool;
        fn has_room_for(&Self, usize) -> bool;
        fn is_short_of_room(&Self) -> bool;
        fn merge_a_little(&mut Self) -> Result<bool, IndexError>;
        fn publish(&mut Self, Checkpoint) -> Result<(), IndexError>;
        fn refresh(&mut Self) -> Result<(), IndexError>;
        fn remove_rows(&mut Self, &[u32], usize) -> Result<Vec<Digest>, IndexError>;
        fn shared_locators(&mut Self) -> Result<LocatorSet, IndexError>;
        fn spend(&mut Self, Account) -> Result<Spend, IndexError>;
        fn stored_block(&mut Self, u32) -> Result<StoredBlock, IndexError>;
        fn try_turn(&mut Self) -> Result<bool, IndexError>;
        fn usage_ids(&mut Self) -> Result<Vec<(Option<Name>, Sums)>, IndexError>;
        fn wait_for_turn(&mut Self) -> Result<bool, IndexError>;
    }
}

impl StoredBlock {
    unreachable_methods! {
        fn visit_rows(
            &Self,
            impl FnMut(u8, StoredRow<'_>) -> Result<(), IndexError>
        ) -> Result<(), IndexError>;
    }
}

impl NoRow {
    unreachable_methods! {
        fn digest(&Self) -> Result<Digest, IndexError>;
        fn nameless_digest(&Self) -> Result<Digest, IndexError>;
    }
}
