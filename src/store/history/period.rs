//! Totals a long ledger, or one period of it, from its index. It reads only the lines that the index lacks.
//!
//! Nearly every row of the index is a call by itself, so several threads count those with no books. The few
//! that may be of one call with another are *linked*, and go through the books with all that is related to them.

use std::{
    collections::{BTreeSet, HashSet},
    num::NonZero,
    ops::Range,
    path::Path,
    sync::Mutex,
    thread,
};

use super::{LINES_PER_READ, QUICK_BYTES, layers::has_id, overlay::Recalled};
use crate::{
    account::{Arrival, Books, Digest, Key, Line, Tally},
    model::{Name, WriterId},
    plumbing::lock,
    store::{
        bookmark::Fate,
        digests::digest_new_lines,
        follower::Follower,
        index::{Index, StoredRow},
        index_types::{IndexError, Locator, LocatorSet},
        inventory::Inventory,
        presence::Writers,
        reread::FileAlreadyRead,
    },
};

/// Looking a line up in the index takes about as long as reading this many bytes of the ledger.
const BYTES_PER_LOOKUP: u64 = 32 << 10;

/// Each line that the index lacks is looked up in it. So it must cover this many times their bytes.
const INDEXED_PER_UNREAD: u64 = 32;

/// This many look-ups take no time to speak of.
const FEW_LOOKUPS: u64 = 4096;

const MAX_THREADS: usize = 4;

/// A further thread is worth starting for so many blocks of the index.
const BLOCKS_PER_THREAD: usize = 32;

/// What a reading from the index found beside its calls.
pub(crate) struct IndexReading {
    pub(crate) alive: HashSet<WriterId>,
    /// Of the whole ledger.
    pub(crate) tag_keys: BTreeSet<Name>,
    pub(crate) files: Vec<FileAlreadyRead>,
}

/// Fills empty `books` with the calls in `times`, in microseconds, and with their duplicates. `None` if there
/// is no index that fits the files, or reading them is quicker. The books must then be thrown away.
pub(crate) fn total_period(
    ledger: &Path,
    times: Range<i64>,
    books: &mut Books,
) -> Option<IndexReading> {
    let index = Index::open_read_only(ledger)?;
    // Before any line is read: a later receipt could vouch for lines that this reading never sees.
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
        unindexed_ids: HashSet::new(),
        books,
    };
    for opening in &checkpoint.openings {
        reader.enter_unindexed(opening).ok()?;
    }
    reader.read_unindexed(&mut follower, QUICK_BYTES.max(indexed_bytes / INDEXED_PER_UNREAD))?;
    reader.read_indexed(&times, FEW_LOOKUPS.max(indexed_bytes / BYTES_PER_LOOKUP))?;
    inventory.forget_files_that_are_read(|id| reader.has_read(id)).ok()?;
    let tag_keys = reader.tag_keys;
    books.tally.missing_files = inventory.times();

    alive.extend(writers.alive());
    let extents = follower.extents();
    let shortfalls = receipts.iter().filter_map(|receipt| receipt.shortfall(&extents));
    for loss in shortfalls.chain(marks).filter(|loss| loss.applies_to(&extents)) {
        books.enter(&Line::Note(loss.note()), Arrival::Read);
    }
    let mut files = Vec::new();
    for bookmark in &follower.bookmarks {
        if let Some(head) = bookmark.head {
            files.push(FileAlreadyRead {
                number: bookmark.number,
                identity: bookmark.stamp.identity,
                head,
            });
        }
    }
    Some(IndexReading { alive, tag_keys, files })
}

/// Whether the index holds just what the files do. It cannot say which lines are damaged.
fn index_matches_files(follower: &Follower) -> bool {
    follower.damaged_lines() == 0 && follower.bookmarks.iter().all(|it| it.fate == Fate::Present)
}

struct PeriodReader<'a> {
    index: Index,
    recalled: Recalled,
    tag_keys: BTreeSet<Name>,
    /// Those of the lines that the index lacks.
    unindexed_ids: HashSet<Key>,
    books: &'a mut Books,
}

impl PeriodReader<'_> {
    fn read_unindexed(&mut self, follower: &mut Follower, max_bytes: u64) -> Option<()> {
        let mut result = Ok(());
        while follower.has_more() {
            if !index_matches_files(follower)
                || follower.unread_bytes() > max_bytes
                || result.is_err()
            {
                return None;
            }
            follower.read_some(LINES_PER_READ, |lines, findings| {
                digest_new_lines(
                    lines,
                    findings,
                    |_| {},
                    |digest| {
                        if result.is_ok() {
                            result = self.enter_unindexed(digest);
                        }
                    },
                );
            });
        }
        (index_matches_files(follower) && result.is_ok()).then_some(())
    }

    fn read_indexed(&mut self, times: &Range<i64>, max_lookups: u64) -> Option<()> {
        let blocks = self.index.blocks_of(times).ok()?;
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = cores.min(MAX_THREADS).min(blocks.len() / BLOCKS_PER_THREAD);
        let scan = BlockScan {
            shared: self.index.shared_locators().ok()?,
            recalled: &self.recalled,
            times,
            max_linked: max_lookups.try_into().ok()?,
            unread: Mutex::new((&mut self.index, blocks.into_iter())),
            linked: Mutex::default(),
        };
        let tally = &self.books.tally;
        let tallies = thread::scope(|scope| {
            let mut helpers = Vec::new();
            for _ in 1..threads {
                let thread = thread::Builder::new().name("tracing-llm-parse".to_owned());
                helpers.extend(thread.spawn_scoped(scope, || scan.count(tally.emptied())));
            }
            let mut tallies = vec![scan.count(tally.emptied())];
            tallies.extend(helpers.into_iter().map(|helper| helper.join().ok().flatten()));
            tallies
        });

        let mut linked = scan.linked.into_inner().ok()?;
        for tally in tallies {
            self.books.tally.absorb(tally?);
        }
        linked.sort_by_key(|(block, _)| *block);
        for (_, digest) in linked {
            if self.recalled.has(&digest) {
                continue;
            }
            self.enter_related(&digest).ok()?;
        }
        Some(())
    }

    /// For a line that is not among the index's.
    fn enter_unindexed(&mut self, digest: &Digest) -> Result<(), IndexError> {
        digest.list_tag_keys(&mut self.tag_keys);
        if !digest.is_opening() {
            self.unindexed_ids.insert(digest.id);
        }
        self.enter_related(digest)?;
        self.books.enter_digest(digest, Arrival::Read);
        Ok(())
    }

    fn enter_related(&mut self, digest: &Digest) -> Result<(), IndexError> {
        for related in self.recalled.related(digest, &mut self.index)? {
            self.books.enter_digest(&related, Arrival::Read);
        }
        Ok(())
    }

    fn has_read(&mut self, id: Key) -> Result<bool, IndexError> {
        Ok(self.unindexed_ids.contains(&id) || has_id(&mut self.index, id)?)
    }
}

/// What the threads share that go through the index's blocks.
struct BlockScan<'a, B> {
    times: &'a Range<i64>,
    /// The locators that several rows have.
    shared: LocatorSet,
    /// The rows that are in the books already.
    recalled: &'a Recalled,
    /// The index, and the numbers of the blocks that no thread has taken yet.
    unread: Mutex<(&'a mut Index, B)>,
    /// The rows that must go through the books, each with its block's number.
    linked: Mutex<Vec<(u32, Digest)>>,
    max_linked: usize,
}

impl<B: Iterator<Item = u32>> BlockScan<'_, B> {
    /// Takes blocks until none is left. `None` if the index fails, or has too many linked rows.
    fn count(&self, mut tally: Tally) -> Option<Tally> {
        loop {
            let mut unread = lock(&self.unread);
            let (index, blocks) = &mut *unread;
            let Some(block) = blocks.next() else { return Some(tally) };
            let stored = index.stored_block(block).ok()?;
            drop(unread);

            stored.visit_rows(|_, row| self.count_row(block, &row, &mut tally)).ok()?;
            if lock(&self.linked).len() > self.max_linked {
                return None;
            }
        }
    }

    fn count_row(
        &self,
        block: u32,
        row: &StoredRow<'_>,
        tally: &mut Tally,
    ) -> Result<(), IndexError> {
        // Names take long to decode, and a tally that has seen one before can mostly do with its hash.
        let needs_names = tally.breakdown.needs_whole_digests();
        let digest = &if needs_names { row.digest()? } else { row.nameless_digest()? };
        let is_in_period = digest.time().is_some_and(|time| self.times.contains(&time));
        if !(is_in_period || digest.is_loss()) || self.recalled.has(digest) {
            return Ok(());
        }
        let is_linked = Locator::all_of(digest).any(|locator| self.shared.contains(&locator));
        match digest.entry() {
            Some(call) if !is_linked => {
                if !needs_names && !tally.breakdown.has_names_of(call) {
                    tally.breakdown.learn_names(&row.digest()?);
                }
                tally.count(1, digest);
            }
            _ => lock(&self.linked).push((block, row.digest()?)),
        }
        Ok(())
    }
}
