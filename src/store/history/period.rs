//! Reads one period of a long ledger from its index, and only the lines that the index lacks.

use std::{
    collections::{BTreeSet, HashSet},
    ops::{Range, RangeInclusive},
    path::Path,
};

use super::{LINES_PER_READ, QUICK_BYTES, layers::has_id, overlay::Recalled};
use crate::{
    account::{Digest, Key, Line},
    model::{Name, WriterId},
    store::{
        bookmark::Fate,
        digests::digest_new_lines,
        follower::Follower,
        index::Index,
        index_types::{IndexError, Locator},
        inventory::Inventory,
        presence::Writers,
    },
};

/// Looking a line up in the index takes about as long as reading this many bytes of the ledger.
const BYTES_PER_LOOKUP: u64 = 32 << 10;

/// Unread lines are each looked up, so the index must have this many times as much.
const INDEXED_PER_UNREAD: u64 = 32;

/// This many look-ups take no time to speak of.
const FEW_LOOKUPS: u64 = 4096;

/// What a reading of one period found beside its lines.
pub(crate) struct Period {
    pub(crate) alive: HashSet<WriterId>,
    /// Of the whole ledger.
    pub(crate) tag_keys: BTreeSet<Name>,
    pub(crate) missing_files: Vec<RangeInclusive<i64>>,
}

/// Gives `take` all that bears on the calls of these microseconds, and perhaps more. `None` if there
/// is no index that fits the files, or reading them is quicker. What was taken is then void.
pub(crate) fn digest_period(
    ledger: &Path,
    times: Range<i64>,
    mut take: impl FnMut(&Digest),
) -> Option<Period> {
    let index = Index::borrow(ledger)?;
    // In the order in which a reading of the whole ledger asks.
    let writers = Writers::of(ledger);
    let mut alive = writers.alive();
    let marks = writers.marks();
    let receipts = writers.receipts();
    let mut inventory = Inventory::load(ledger);

    let checkpoint = index.checkpoint().clone();
    let indexed_bytes: u64 = checkpoint.bookmarks.iter().map(|file| file.place.offset).sum();
    let mut follower = Follower::new(ledger.to_owned());
    follower.resume(checkpoint.bookmarks);
    let mut reader = PeriodReader {
        index,
        recalled: Recalled::default(),
        tag_keys: checkpoint.tag_keys,
        newer_ids: HashSet::new(),
        take: &mut take,
    };
    for opening in &checkpoint.openings {
        reader.take_newer(opening).ok()?;
    }
    reader.read_newer(&mut follower, QUICK_BYTES.max(indexed_bytes / INDEXED_PER_UNREAD))?;
    reader.read_indexed(&times, FEW_LOOKUPS.max(indexed_bytes / BYTES_PER_LOOKUP))?;
    inventory.forget_files_that_are_read(|id| reader.has_read(id)).ok()?;
    let tag_keys = reader.tag_keys;

    alive.extend(writers.alive());
    let extents = follower.extents();
    let shortfalls = receipts.iter().filter_map(|receipt| receipt.shortfall(&extents));
    for loss in shortfalls.chain(marks).filter(|loss| loss.applies_to(&extents)) {
        take(&Digest::of(&Line::Note(loss.note()))?);
    }
    Some(Period { alive, tag_keys, missing_files: inventory.times() })
}

/// Whether the index holds just what the files do. It cannot say which lines are damaged.
fn fits(follower: &Follower) -> bool {
    follower.damaged_lines() == 0 && follower.bookmarks.iter().all(|it| it.fate == Fate::Present)
}

struct PeriodReader<'a> {
    index: Index,
    recalled: Recalled,
    tag_keys: BTreeSet<Name>,
    /// Those of the lines that the index lacks.
    newer_ids: HashSet<Key>,
    take: &'a mut dyn FnMut(&Digest),
}

impl PeriodReader<'_> {
    fn read_newer(&mut self, follower: &mut Follower, max_bytes: u64) -> Option<()> {
        let mut result = Ok(());
        while follower.has_more() {
            if !fits(follower) || follower.unread_bytes() > max_bytes || result.is_err() {
                return None;
            }
            follower.read_some(LINES_PER_READ, |lines, findings| {
                digest_new_lines(
                    lines,
                    findings,
                    |_| {},
                    |digest| {
                        if result.is_ok() {
                            result = self.take_newer(digest);
                        }
                    },
                );
            });
        }
        (fits(follower) && result.is_ok()).then_some(())
    }

    fn read_indexed(&mut self, times: &Range<i64>, mut lookups_left: u64) -> Option<()> {
        let shared = self.index.shared_locators().ok()?;
        for block in self.index.blocks_of(times).ok()? {
            for digest in self.index.block(block).ok()? {
                let is_in_period = digest.time().is_some_and(|time| times.contains(&time));
                if !(is_in_period || digest.is_loss()) || self.recalled.has(&digest) {
                    continue;
                }
                if Locator::all_of(&digest).any(|locator| shared.contains(&locator)) {
                    lookups_left = lookups_left.checked_sub(1)?;
                    self.take_related(&digest).ok()?;
                } else {
                    (self.take)(&digest);
                }
            }
        }
        Some(())
    }

    /// For a line that is not among the index's.
    fn take_newer(&mut self, digest: &Digest) -> Result<(), IndexError> {
        digest.list_tag_keys(&mut self.tag_keys);
        if !digest.is_opening() {
            self.newer_ids.insert(digest.id);
        }
        self.take_related(digest)?;
        (self.take)(digest);
        Ok(())
    }

    fn take_related(&mut self, digest: &Digest) -> Result<(), IndexError> {
        for related in self.recalled.related(digest, &mut self.index)? {
            (self.take)(&related);
        }
        Ok(())
    }

    fn has_read(&mut self, id: Key) -> Result<bool, IndexError> {
        Ok(self.newer_ids.contains(&id) || has_id(&mut self.index, id)?)
    }
}
