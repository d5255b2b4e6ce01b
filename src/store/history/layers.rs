//! Keeps the index and the overlay equal, together, to everything that has been read.
//!
//! The overlay is the sum of two lists of rows. The *journal* has those that the index is to get next.
//! The *extras* are those that only this process counts: its own lines that could not be written, and
//! those of a file that went before it was indexed.

use std::{
    mem,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{overlay::Overlay, transfer};
use crate::{
    account::{Arrival, Digest, Key, KeyMap, Layout},
    model::{Name, WriterId},
    store::{
        bookmark::Fate,
        follower::Follower,
        index::Index,
        index_types::{Checkpoint, IndexError, Locator},
    },
};

/// After this many indexes have failed, the ledger is held in memory.
const MAX_FAILURES: u8 = 3;

/// How long nothing is saved, after the disk had no room for it.
const PAUSE: Duration = Duration::from_secs(30);

/// How often a ledger that is held in memory tries for an index again.
const RETRY_INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct Layers {
    ledger: PathBuf,
    layout: Arc<Layout>,
    storage: Storage,
    /// The generation of the index that the overlay lies on. `None` if the overlay is not to be used.
    generation: Option<u64>,
    pub(super) overlay: Overlay,
    /// It begins with the checkpoint's openings.
    journal: Vec<Digest>,
    extras: KeyMap<Vec<Digest>>,
    /// How many indexes have failed in short succession, and when the last did.
    failures: u8,
    failed_at: Option<Instant>,
    paused_at: Option<Instant>,
}

enum Storage {
    /// There may be an index, and we have yet to look.
    Unknown,
    /// The ledger is too short to have needed an index. All its rows are in the journal.
    Journal,
    Index(Box<Index>),
    /// No index is to be had. The overlay holds everything, and no journal is kept.
    Memory {
        since: Instant,
    },
}

#[must_use]
pub(super) enum Uptake {
    /// The overlay lies on the latest generation already.
    Unchanged,
    /// `has_skipped` says whether the totals have changed by lines that this process has not read.
    Advanced { has_skipped: bool },
}

impl Storage {
    fn index(&mut self) -> Option<&mut Index> {
        match self {
            Self::Index(index) => Some(index),
            _ => None,
        }
    }
}

impl Layers {
    pub(super) fn new(ledger: PathBuf, layout: Arc<Layout>) -> Self {
        Self {
            ledger,
            storage: Storage::Unknown,
            generation: None,
            overlay: Overlay::new(&layout, &[]),
            layout,
            journal: Vec::new(),
            extras: KeyMap::default(),
            failures: 0,
            failed_at: None,
            paused_at: None,
        }
    }

    pub(super) fn generation(&self) -> Option<u64> {
        self.generation
    }

    pub(super) fn has_index(&self) -> bool {
        matches!(self.storage, Storage::Index(_))
    }

    pub(super) fn overlay_and_index(&mut self) -> (&Overlay, Option<&mut Index>) {
        (&self.overlay, self.storage.index())
    }

    pub(super) fn lost_records(&self) -> u64 {
        let in_index = self.checkpoint().map_or(0, |checkpoint| checkpoint.lost_records);
        in_index.saturating_add(self.overlay.books.tally.missing.lost_records)
    }

    fn checkpoint(&self) -> Option<&Checkpoint> {
        match &self.storage {
            Storage::Index(index) => Some(index.checkpoint()),
            _ => None,
        }
    }

    /// Whether a line with this id has been read, other than one that opens a call.
    pub(super) fn has_read(&mut self, id: Key) -> Result<bool, IndexError> {
        if self.overlay.books.has_id(id) {
            return Ok(true);
        }
        self.storage.index().map_or(Ok(false), |index| has_id(index, id))
    }

    /// Whether the overlay lies on the index as this process has it open. If not, their sum is wrong, and
    /// [`Layers::take_up_index`] must come before any line is entered or question is answered.
    pub(super) fn is_current(&self) -> bool {
        match &self.storage {
            Storage::Index(index) => self.generation == Some(index.generation()),
            _ => self.generation.is_some(),
        }
    }

    /// Moves on to the latest generation of the index, and the follower with it.
    pub(super) fn take_up_index(&mut self, follower: &mut Follower) -> Result<Uptake, IndexError> {
        if matches!(self.storage, Storage::Unknown) {
            self.storage = Storage::Journal;
            if Index::exists(&self.ledger) {
                self.open_index();
            }
        }
        let mut generation = 0;
        if let Some(index) = self.storage.index() {
            index.refresh()?;
            generation = index.generation();
        }
        if self.generation == Some(generation) {
            return Ok(Uptake::Unchanged);
        }

        // The journal's other rows are in the new generation, or will be read again.
        let gone = follower.files_that_are(Fate::Gone);
        for row in mem::take(&mut self.journal) {
            if gone.contains(&row.file) {
                self.extras.entry(row.id).or_default().push(row);
            }
        }
        let checkpoint = self.checkpoint().cloned().unwrap_or_default();
        let has_skipped = follower.resume(checkpoint.bookmarks);
        if self.generation.is_none() {
            follower.has_listed = false;
        }
        self.journal = checkpoint.openings;
        self.rebuild_overlay()?;
        self.generation = Some(generation);
        Ok(Uptake::Advanced { has_skipped })
    }

    fn open_index(&mut self) {
        let void_gone_files =
            |checkpoint: &mut Checkpoint| mark_gone_files_void(&self.ledger, checkpoint);
        self.storage = match Index::open(&self.ledger, &self.layout, void_gone_files) {
            Ok(index) => Storage::Index(Box::new(index)),
            Err(_) => Storage::Memory { since: Instant::now() },
        };
        if !self.has_index() {
            self.journal = Vec::new();
        }
    }

    fn rebuild_overlay(&mut self) -> Result<(), IndexError> {
        let usage_ids = self.checkpoint().map(|it| it.usage_ids.clone()).unwrap_or_default();
        self.enter_journal(&usage_ids)?;
        let mut result = Ok(());
        self.extras.retain(|_, digests| {
            // One that adds nothing has reached the index by now.
            digests.retain(|digest| {
                match self.overlay.enter(digest, Arrival::Reread, self.storage.index()) {
                    Ok(is_news) => is_news,
                    Err(error) => {
                        result = Err(error);
                        true
                    }
                }
            });
            !digests.is_empty()
        });
        result
    }

    /// Makes the overlay that of the journal alone.
    fn enter_journal(&mut self, usage_ids: &[Name]) -> Result<(), IndexError> {
        self.overlay = Overlay::new(&self.layout, usage_ids);
        for row in &self.journal {
            self.overlay.enter(row, Arrival::Read, self.storage.index())?;
        }
        Ok(())
    }

    /// Takes a line of a file.
    pub(super) fn enter(&mut self, digest: &Digest) -> Result<(), IndexError> {
        let arrival = if self.take_extra(digest) { Arrival::Reread } else { Arrival::Read };
        if !matches!(self.storage, Storage::Memory { .. }) {
            self.journal.push(digest.clone());
        }
        self.overlay.enter(digest, arrival, self.storage.index()).map(drop)
    }

    /// Takes a line that is in no file, or not yet.
    pub(super) fn enter_extra(&mut self, digest: Digest) -> Result<(), IndexError> {
        let is_news = self.overlay.enter(&digest, Arrival::Reread, self.storage.index());
        if is_news != Ok(false) {
            self.extras.entry(digest.id).or_default().push(digest);
        }
        is_news.map(drop)
    }

    /// Says whether the digest was among the extras. It is in a file now.
    fn take_extra(&mut self, digest: &Digest) -> bool {
        if self.extras.is_empty() {
            return false;
        }
        let Some(extras) = self.extras.get_mut(&digest.id) else { return false };
        let Some(place) = extras.iter().position(|extra| extra.is_copy_of(digest)) else {
            return false;
        };
        extras.swap_remove(place);
        if extras.is_empty() {
            self.extras.remove(&digest.id);
        }
        true
    }

    /// How many rows could go into the index now.
    pub(super) fn unsaved_rows(&self) -> usize {
        if self.is_paused() {
            return 0;
        }
        let openings = self.checkpoint().map_or(0, |checkpoint| checkpoint.openings.len());
        self.journal.len().saturating_sub(openings)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_at.is_some_and(|time| time.elapsed() < PAUSE)
    }

    /// Makes an index if there is none and one can be had.
    pub(super) fn ensure_index(&mut self) {
        if matches!(self.storage, Storage::Journal) {
            self.open_index();
        }
    }

    /// Says whether the index may be written to now, or there is none. It may find that another process
    /// has moved the index on, and leave the overlay [behind](Self::is_current). With `wait`, it may take a moment to say no.
    pub(super) fn take_turn(&mut self, wait: bool) -> Result<bool, IndexError> {
        let Some(index) = self.storage.index() else { return Ok(true) };
        let has_turn = if wait { index.wait_for_turn()? } else { index.try_turn()? };
        Ok(has_turn && self.generation == Some(index.generation()))
    }

    pub(super) fn end_turn(&mut self) -> Result<(), IndexError> {
        self.storage.index().map_or(Ok(()), Index::end_turn)
    }

    pub(super) fn begin_bulk_load(&mut self, ledger_bytes: u64) {
        if let Some(index) = self.storage.index() {
            index.begin_bulk_load(ledger_bytes);
        }
    }

    /// Moves the journal into the index. It needs the turn.
    pub(super) fn save(
        &mut self,
        follower: &Follower,
        is_alive: impl FnMut(WriterId) -> bool,
    ) -> Result<(), IndexError> {
        let Some(index) = self.storage.index() else { return Ok(()) };
        if !index.has_room_for(self.journal.len()) {
            self.paused_at = Some(Instant::now());
            return Ok(());
        }
        if !self.extras.is_empty() {
            self.enter_journal(&self.overlay.usage_ids())?;
        }
        self.overlay.interrupt(is_alive);
        let Some(index) = self.storage.index() else { return Ok(()) };
        match transfer::add(index, &self.journal, &self.overlay, &follower.bookmarks) {
            Ok(checkpoint) => {
                self.journal.clone_from(&checkpoint.openings);
                index.publish(checkpoint)?;
                self.generation = Some(index.generation());
            }
            Err(IndexError::Unavailable) => self.paused_at = Some(Instant::now()),
            Err(IndexError::Damaged) => return Err(IndexError::Damaged),
        }
        if self.journal.capacity() > 2 * self.journal.len() && follower.unread_bytes() == 0 {
            self.journal.shrink_to_fit();
        }
        self.rebuild_overlay()
    }

    /// Takes the lines of the follower's void files out of the totals. It needs the turn.
    pub(super) fn take_out_void_files(
        &mut self,
        follower: &mut Follower,
    ) -> Result<(), IndexError> {
        let files = follower.void_files();
        follower.forget_void_files();
        if matches!(self.storage, Storage::Memory { .. }) {
            // Nothing says which file a call came from, so all are read again.
            self.generation = None;
            return self.take_up_index(follower).map(drop);
        }
        self.journal.retain(|row| !files.contains(&row.file));
        if let Some(index) = self.storage.index()
            && index.checkpoint().bookmarks.iter().any(|file| files.contains(&file.number))
        {
            let checkpoint = transfer::remove(index, &self.layout, &files)?;
            index.publish(checkpoint)?;
            self.generation = Some(index.generation());
        }
        self.rebuild_overlay()
    }

    /// Merges a little, gives the index's room back or tries for an index again, whichever is due. Says
    /// whether to come back for more at once.
    pub(super) fn maintain(&mut self, is_disk_full: bool) -> Result<bool, IndexError> {
        match &mut self.storage {
            Storage::Index(index) if is_disk_full || index.is_short_of_room() => {
                let memory = Storage::Memory { since: Instant::now() };
                if let Storage::Index(index) = mem::replace(&mut self.storage, memory) {
                    index.delete_all();
                }
                self.generation = None;
                Ok(true)
            }
            Storage::Index(index) => index.merge_a_little(),
            Storage::Memory { since } if since.elapsed() > RETRY_INTERVAL && !is_disk_full => {
                self.failures = 0;
                self.open_index();
                if self.has_index() {
                    self.generation = None;
                }
                Ok(self.has_index())
            }
            _ => Ok(false),
        }
    }

    /// Gives the index up. The next reading starts from another, or from the ledger's first line.
    pub(super) fn recover(&mut self, error: &IndexError) {
        if self.failed_at.is_some_and(|time| time.elapsed() > RETRY_INTERVAL) {
            self.failures = 0;
        }
        self.failed_at = Some(Instant::now());
        self.failures += 1;
        let next = match self.failures {
            ..MAX_FAILURES => Storage::Unknown,
            _ => Storage::Memory { since: Instant::now() },
        };
        if let Storage::Index(index) = mem::replace(&mut self.storage, next)
            && *error == IndexError::Damaged
        {
            index.mark_as_damaged();
        }
        self.generation = None;
    }
}

/// Whether the index has a line with this id, other than one that opens a call.
pub(super) fn has_id(index: &mut Index, id: Key) -> Result<bool, IndexError> {
    let found = index.find(Locator::of(id))?;
    Ok(found.iter().any(|(_, digest)| digest.id == id && !digest.is_opening()))
}

/// Makes void those of the checkpoint's files that are gone. Says whether there were any.
fn mark_gone_files_void(ledger: &Path, checkpoint: &mut Checkpoint) -> bool {
    let mut follower = Follower::new(ledger.to_owned());
    follower.resume(checkpoint.bookmarks.clone());
    follower.survey();
    let gone = follower.files_that_are(Fate::Gone);
    for bookmark in &mut checkpoint.bookmarks {
        if gone.contains(&bookmark.number) {
            bookmark.fate = Fate::Void;
        }
    }
    !gone.is_empty()
}
