//! A live process's view of all that its ledger holds. One thread owns it.
//!
//! ```text
//! rotated files, ledger:  ────────── in the index ──────────┤── overlay ──┤── unread
//! ```
//!
//! Any process may move the overlay's lines into the index. The others then drop their overlays, and
//! read on from there. With no index, the overlay holds everything, and the answers are the same.

mod answers;
mod layers;
mod losses;
mod overlay;
mod period;
mod transfer;

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use answers::Answers;
use layers::{Layers, Uptake};
use losses::Losses;
pub(crate) use period::{IndexReading, total_period};
use transfer::BATCH_ROWS;

use super::{
    DamagedLine, LedgerError, digests::digest_new_lines, file::Head, follower::Follower,
    index_types::IndexError, inventory::Inventory, layout::ATTEMPTS, parse, presence::Writers,
};
use crate::{
    account::{Books, Digest, Layout, Missing},
    model::{Note, WriterId},
};

/// With fewer rows than this, a ledger needs no index, and an index needs no update.
const MIN_ROWS: usize = 4096;

/// Enough to keep the parsing threads busy, and few enough to keep a batch near its size.
const LINES_PER_READ: usize = 16_384;

/// About what can be read in a few dozen milliseconds.
const QUICK_BYTES: u64 = 4 << 20;

/// With more than this to read, one process loads the index in bulk, and the others wait for it.
const BULK_BYTES: u64 = 32 << 20;

/// Once the ledger has been left alone for this long, the index gets its last lines. The next
/// process to start can then tell whether it has been edited.
const IDLE: Duration = Duration::from_secs(2);

/// The inventory is brought up to date this often.
const INVENTORY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct History {
    ledger: PathBuf,
    own: WriterId,
    writers: Writers,
    follower: Follower,
    layers: Layers,
    losses: Losses,
    /// The follower's count of changes when the index last had them all.
    saved_changes: u64,
    /// The same for the inventory, with the time.
    inventoried: Option<(u64, Instant)>,
    inventoried_heads: HashSet<Head>,
    /// The latest count of changes, and when it was first seen.
    last_change: (u64, Instant),
}

/// This process's lines that could not be written.
#[derive(Default)]
pub(crate) struct Unwritten {
    /// Those that the history has not been shown yet.
    pub(crate) new_lines: Vec<u8>,
    /// Tells of all of them.
    pub(crate) note: Option<Note>,
}

/// What happens while a history is read.
pub(crate) enum Event<'a> {
    /// The books' last change is this line's.
    Line(&'a Digest, &'a Books),
    /// Totals have changed without each line being shown.
    Skipped,
    /// There is much to read.
    Slow,
    Damaged(DamagedLine),
    Unreadable(&'a LedgerError),
}

/// What [`History::maintain`] is to allow for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Routine,
    /// The ledger itself cannot grow.
    DiskFull,
    /// The process is about to end.
    Shutdown,
}

impl History {
    pub(crate) fn new(ledger: PathBuf, own: WriterId, layout: Arc<Layout>) -> Self {
        Self {
            own,
            writers: Writers::of(&ledger),
            follower: Follower::new(ledger.clone()),
            layers: Layers::new(ledger.clone(), layout),
            losses: Losses::new(ledger.clone(), own),
            ledger,
            saved_changes: 0,
            inventoried: None,
            inventoried_heads: HashSet::new(),
            last_change: (0, Instant::now()),
        }
    }

    /// Reads to the end, and answers a question. If the index fails, it is given up and the question
    /// is asked again.
    pub(crate) fn ask<T>(
        &mut self,
        unwritten: &Unwritten,
        mut listen: impl FnMut(Event<'_>),
        mut question: impl FnMut(&mut Answers<'_>) -> Result<T, IndexError>,
    ) -> T {
        loop {
            let read = self.catch_up(&unwritten.new_lines, &mut listen);
            match read.and_then(|()| question(&mut self.answers(unwritten.note.as_ref())?)) {
                Ok(answer) => return answer,
                Err(error) => self.recover(&error),
            }
        }
    }

    /// Does the work that no question waits for. Says whether to come back for more at once.
    /// `write_note` is to put a dead writer's loss in the ledger.
    pub(crate) fn maintain(&mut self, occasion: Occasion, write_note: impl FnMut(&Note)) -> bool {
        if !self.layers.is_current() {
            return false;
        }
        self.try_maintain(occasion, write_note).unwrap_or_else(|error| {
            self.recover(&error);
            true
        })
    }

    fn try_maintain(
        &mut self,
        occasion: Occasion,
        write_note: impl FnMut(&Note),
    ) -> Result<bool, IndexError> {
        self.losses.sweep(&self.follower, &mut self.layers)?.iter().for_each(write_note);
        self.update_inventory(occasion);

        let changes = self.follower.changes;
        if changes != self.last_change.0 {
            self.last_change = (changes, Instant::now());
        }
        let is_idle = occasion == Occasion::Shutdown || self.last_change.1.elapsed() > IDLE;
        let is_behind = changes != self.saved_changes && self.layers.has_index();
        if is_idle && is_behind && !self.layers.is_paused() {
            self.save_unless_busy()?;
        }
        let has_more = self.layers.maintain(occasion == Occasion::DiskFull)?;
        if self.layers.generation().is_none() {
            self.losses.recheck_inventory();
        }
        Ok(has_more)
    }

    fn update_inventory(&mut self, occasion: Occasion) {
        let is_due = self.inventoried.is_none_or(|(changes, time)| {
            changes != self.follower.changes
                && (occasion == Occasion::Shutdown || time.elapsed() > INVENTORY_INTERVAL)
        });
        if is_due {
            let has_read = |id| self.layers.has_read(id).unwrap_or(false);
            let files = &self.follower.bookmarks;
            if Inventory::update(&self.ledger, files, &mut self.inventoried_heads, has_read).is_ok()
            {
                self.inventoried = Some((self.follower.changes, Instant::now()));
            }
        }
    }

    fn catch_up(
        &mut self,
        unwritten: &[u8],
        listen: &mut impl FnMut(Event<'_>),
    ) -> Result<(), IndexError> {
        if !self.layers.is_current() {
            self.take_up_index(listen)?;
            listen(Event::Skipped);
        }
        self.enter_unwritten(unwritten, listen)?;
        for _ in 0..ATTEMPTS {
            self.losses.before_reading(&self.follower);
            self.read_files(listen)?;
            // A writer that is dead now may have ended its call, and exited, since the files were read.
            let mut has_found_dead = self.interrupt_calls_of_the_dead();
            if self.layers.unsaved_rows() >= MIN_ROWS {
                self.save_unless_busy()?;
            }
            // Trying to save can show that another process has put these lines in the index already.
            if !self.layers.is_current() {
                self.take_up_index(listen)?;
                self.read_to_end(listen)?;
                has_found_dead |= self.interrupt_calls_of_the_dead();
            }
            self.layers.end_turn()?;
            if !has_found_dead && self.losses.has_fresh_inventory(&self.follower) {
                break;
            }
        }
        for error in &self.follower.failures {
            listen(Event::Unreadable(error));
        }
        self.losses.after_reading(&self.follower, &mut self.layers)
    }

    fn interrupt_calls_of_the_dead(&mut self) -> bool {
        self.layers.overlay.interrupt(|writer| writer == self.own || self.writers.is_alive(writer))
    }

    fn enter_unwritten(
        &mut self,
        bytes: &[u8],
        listen: &mut impl FnMut(Event<'_>),
    ) -> Result<(), IndexError> {
        let mut digests = Vec::new();
        for bytes in bytes.split_inclusive(|byte| *byte == b'\n') {
            let _ = parse::parse(bytes, |line, _| digests.extend(Digest::of(&line)));
        }
        for digest in digests {
            self.layers.enter_extra(digest.clone())?;
            listen(Event::Line(&digest, &self.layers.overlay.books));
        }
        Ok(())
    }

    fn read_files(&mut self, listen: &mut impl FnMut(Event<'_>)) -> Result<(), IndexError> {
        self.follower.begin_round();
        self.read_to_end(listen)?;
        // Our own reading goes first. A file that has just been moved away is known only to us.
        if self.take_up_index(listen)? {
            self.read_to_end(listen)?;
        }
        Ok(())
    }

    fn read_to_end(&mut self, listen: &mut impl FnMut(Event<'_>)) -> Result<(), IndexError> {
        while self.follower.has_more() {
            let unread_bytes = self.follower.unread_bytes();
            let has_void_files = !self.follower.void_files().is_empty();
            let is_bulk = unread_bytes > BULK_BYTES && !self.layers.is_paused();
            let is_full = self.layers.unsaved_rows() >= BATCH_ROWS;
            let must_write = has_void_files || is_bulk || is_full;
            if unread_bytes > QUICK_BYTES {
                listen(Event::Slow);
            }
            // Another process may have done the work already.
            if (must_write || unread_bytes > QUICK_BYTES) && self.take_up_index(listen)? {
                continue;
            }
            if is_bulk || is_full {
                self.layers.ensure_index();
            }
            if must_write && !self.layers.take_turn(true)? {
                continue;
            }

            if has_void_files {
                self.layers.take_out_void_files(&mut self.follower)?;
                self.losses.recheck_inventory();
                listen(Event::Skipped);
                continue;
            }
            if is_bulk {
                self.layers.begin_bulk_load(unread_bytes);
            }
            if is_full {
                self.save()?;
            }
            self.read_some(listen)?;
        }
        Ok(())
    }

    fn read_some(&mut self, listen: &mut impl FnMut(Event<'_>)) -> Result<(), IndexError> {
        let mut result = Ok(());
        let mut damaged = Vec::new();
        self.follower.read_some(LINES_PER_READ, |lines, findings| {
            digest_new_lines(
                lines,
                findings,
                |line| damaged.push(line),
                |digest| {
                    if result.is_ok() {
                        result = self.layers.enter(digest);
                    }
                    if result.is_ok() {
                        listen(Event::Line(digest, &self.layers.overlay.books));
                    }
                },
            );
        });
        for line in damaged.into_iter().chain(self.follower.take_cuts()) {
            listen(Event::Damaged(line));
        }
        result
    }

    /// Says whether another process had moved the index on.
    fn take_up_index(&mut self, listen: &mut impl FnMut(Event<'_>)) -> Result<bool, IndexError> {
        let unindexed = self.follower.unindexed.len();
        let Uptake::Advanced { has_skipped } = self.layers.take_up_index(&mut self.follower)?
        else {
            return Ok(false);
        };
        self.saved_changes = self.follower.changes;
        if has_skipped {
            listen(Event::Skipped);
        }
        if self.follower.unindexed.len() > unindexed {
            self.losses.recheck_inventory();
        }
        Ok(true)
    }

    fn save_unless_busy(&mut self) -> Result<(), IndexError> {
        self.layers.ensure_index();
        if self.layers.take_turn(false)? {
            self.save()?;
        }
        self.layers.end_turn()
    }

    fn save(&mut self) -> Result<(), IndexError> {
        self.saved_changes = self.follower.changes;
        let is_alive = |writer| writer == self.own || self.writers.is_alive(writer);
        self.layers.save(&self.follower, is_alive)
    }

    fn answers(&mut self, own_loss: Option<&Note>) -> Result<Answers<'_>, IndexError> {
        debug_assert!(self.layers.is_current(), "the overlay repeats lines of the index");
        let unnoted = self.losses.unnoted_records(own_loss, &self.follower, &mut self.layers)?;
        let missing = Missing {
            lost_records: self.layers.lost_records().saturating_add(unnoted),
            damaged_lines: self.follower.damaged_lines(),
            accepted_losses: 0,
        };
        let (overlay, index) = self.layers.overlay_and_index();
        let missing_files = &self.losses.missing_files;
        let (own, writers) = (self.own, &self.writers);
        let own_unwritten = own_loss.map_or(0, |note| note.count);
        Ok(Answers { overlay, index, own, writers, own_unwritten, missing, missing_files })
    }

    fn recover(&mut self, error: &IndexError) {
        self.layers.recover(error);
        self.losses.recheck_inventory();
    }
}
