//! What an index holds: the ledger up to some point, in a form that need not be read to be used.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::overlay::Overlay;
use crate::{
    account::{Account, Arrival, Digest, Line, Spend, Sums},
    model::Name,
    store::bookmark::Bookmark,
};

/// One line of a ledger.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) digest: Digest,
    /// The number of its file's bookmark.
    pub(super) file: u32,
    pub(super) arrival: Arrival,
    pub(super) by_id: u64,
}

/// What rows are looked up by. Unrelated rows may share one, which does no harm.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Locator {
    Id(u64),
    Response(u64),
}

/// All that is small enough to be read whenever the index has moved on.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) bookmarks: Vec<Bookmark>,
    /// The calls that are open. They are in no other part of the index.
    pub(super) openings: Vec<Row>,
    pub(super) usage_ids: Vec<Name>,
    pub(super) tag_keys: BTreeSet<Name>,
    pub(super) lost_records: u64,
}

/// The index could not be used.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Another process is writing to it, or its disk is full or failing.
    Unavailable,
    Damaged,
}

/// Everything happens between a `begin` and an `end` or `commit`, and sees one state.
pub(super) trait Index: Send {
    /// Returns the generation, which each commit raises.
    fn begin_reading(&self) -> Result<u64, Fault>;
    fn begin_writing(&self, patience: Duration) -> Result<u64, Fault>;
    fn commit(&self, generation: u64, checkpoint: &Checkpoint) -> Result<(), Fault>;
    /// Undoes whatever was not committed.
    fn end(&self);

    fn checkpoint(&self) -> Result<Checkpoint, Fault>;
    /// Each row with its number, which rises in the order of reading.
    fn find(&self, locator: Locator) -> Result<Vec<(i64, Row)>, Fault>;
    fn spend(&self, account: Account) -> Result<Spend, Fault>;
    fn usage_ids(&self) -> Result<Vec<(Option<Name>, Sums)>, Fault>;

    fn add_row(&self, row: &Row) -> Result<(), Fault>;
    /// Adds the overlay's totals if `sign` is 1, and takes them out if that is -1.
    fn add_totals(&self, sign: i8, overlay: &Overlay) -> Result<(), Fault>;

    /// Keeps processes that start later from using it.
    fn condemn(self: Box<Self>);
}

impl Row {
    /// `None` for a damaged line.
    pub(super) fn of(line: &Line, file: u32, arrival: Arrival) -> Option<Self> {
        let (digest, id) = (Digest::of(line)?, line.id()?.as_bytes());
        // A process numbers its calls. Keeping neighbours together spares most writes to the disk.
        let neighbourhood = xxh3_64(&id[..id.len().saturating_sub(3)]);
        let by_id = neighbourhood << 24 | digest.item.id.short() >> 40;
        Some(Self { digest, file, arrival, by_id })
    }

    pub(super) fn locators(&self) -> impl Iterator<Item = Locator> + use<> {
        let response = self.digest.item.response().map(|key| Locator::Response(key.short()));
        response.into_iter().chain([Locator::Id(self.by_id)])
    }
}
