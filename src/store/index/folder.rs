//! Where a ledger's indexes lie, and the locks by which processes share them.
//!
//! ```text
//! .ledger.jsonl.index/
//!     turn                          held while a process chooses an index or makes one
//!     <format>-<layout>-<random>/   one index
//!         users                     locked, shared, by every process that has it open
//!         turn                      held by the one that writes to it
//!         manifest, *.segment
//! ```
//!
//! There is usually one index. Processes whose budgets need other accounts, as in another time zone,
//! have their own. So do processes that still count a file that was deleted while they ran.

use std::{
    cmp::Reverse,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::manifest::MANIFEST;
use crate::{
    plumbing::unique_number,
    store::{
        index_types::IndexError,
        sidecar::{self, Audience},
        system,
    },
};

/// Starts an index's name. Raise it when anything that is stored changes its shape or its meaning.
pub(super) const FORMAT: &str = "7";

pub(super) const TURN: &str = "turn";
pub(super) const USERS: &str = "users";
pub(super) const DAMAGED: &str = "damaged";

/// Choosing can mean reading a rotated file through, to see whether it is the one that was indexed.
const CHOOSING_TIMEOUT: Duration = Duration::from_secs(30);

/// An index with other accounts is left this long, in case its processes start again.
const UNUSED_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// A process that has the turn and shows no progress for this long is taken to be stopped.
const STALL: Duration = Duration::from_secs(10);

/// The folder of all indexes of a ledger, while this process has its turn.
pub(super) struct Root {
    path: PathBuf,
    _turn: File,
}

impl Root {
    pub(super) fn path_for(ledger: &Path) -> PathBuf {
        sidecar::hidden_folder(ledger, "index")
    }

    pub(super) fn enter(ledger: &Path) -> Result<Self, IndexError> {
        let path = Self::path_for(ledger);
        sidecar::make_folder(&path, ledger, Audience::AsTheLedger)?;
        let turn = sidecar::open_lock(&path.join(TURN))?;
        let started = Instant::now();
        while let Err(refusal) = turn.try_lock() {
            if !matches!(refusal, TryLockError::WouldBlock) || started.elapsed() > CHOOSING_TIMEOUT
            {
                return Err(IndexError::Unavailable);
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(Self { path, _turn: turn })
    }

    pub(super) fn create(&self, layout_fingerprint: u64) -> Result<Folder, IndexError> {
        let path =
            self.path.join(format!("{}{:016x}", prefix(layout_fingerprint), unique_number()));
        sidecar::make_folder(&path, &self.path, Audience::AsTheLedger)?;
        Folder::open(path)
    }

    /// Removes all that no process uses or will want, whoever put it there. If the folder is a link, it
    /// may lead to other people's files, and only indexes are removed.
    pub(super) fn remove_unused(&self, layout_fingerprint: u64) {
        let is_linked = self.path.is_symlink();
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let path = entry.path();
            if is_linked && !is_an_index(&path) {
                continue;
            }
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if entry.file_name() != TURN {
                    let _ = fs::remove_file(path);
                }
                continue;
            }
            let is_recent = written_at(&path)
                .is_some_and(|time| time.elapsed().unwrap_or_default() < UNUSED_LIFETIME);
            let is_for_others =
                is_usable(&path, None) && !is_usable(&path, Some(layout_fingerprint));
            let is_kept = is_for_others && is_recent;
            if !is_kept && !is_in_use(&path) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}

/// The ledger's indexes with this layout of accounts, or with any. The one that was written last comes first.
pub(super) fn list(ledger: &Path, layout_fingerprint: Option<u64>) -> Vec<PathBuf> {
    let entries = fs::read_dir(Root::path_for(ledger)).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| is_usable(path, layout_fingerprint));
    paths.sort_by_cached_key(|path| Reverse(written_at(path)));
    paths
}

pub(super) fn is_in_use(path: &Path) -> bool {
    File::open(path.join(USERS)).is_ok_and(|users| users.try_lock().is_err())
}

fn prefix(layout_fingerprint: u64) -> String {
    format!("{FORMAT}-{layout_fingerprint:016x}-")
}

/// Whether it is named as [`Root::create`] names one.
fn is_an_index(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_hash = |part: &str| part.len() == 16 && u64::from_str_radix(part, 16).is_ok();
    matches!(name.split('-').collect::<Vec<_>>()[..], [FORMAT, a, b] if is_hash(a) && is_hash(b))
}

fn is_usable(path: &Path, layout_fingerprint: Option<u64>) -> bool {
    let prefix = layout_fingerprint.map(prefix).unwrap_or_default();
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with(&prefix) && is_an_index(path) && !path.join(DAMAGED).exists()
}

fn written_at(path: &Path) -> Option<SystemTime> {
    fs::metadata(path.join(MANIFEST)).and_then(|manifest| manifest.modified()).ok()
}

/// One index's folder, which this process uses.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    _users: File,
    /// Present while this process has the turn.
    turn: Option<File>,
    /// The last sign of progress from whoever else has the turn, and when we first saw it.
    last_progress: Option<(Option<SystemTime>, Instant)>,
}

impl Folder {
    /// Deletes this index and those beside it. They are not looked up by the ledger's path, which
    /// may be a link that leads elsewhere by now.
    pub(super) fn delete_all(self) {
        let Some(Ok(entries)) = self.path.parent().map(fs::read_dir) else { return };
        for path in entries.flatten().map(|entry| entry.path()).filter(|path| is_an_index(path)) {
            let _ = fs::remove_dir_all(path);
        }
    }

    pub(super) fn open(path: PathBuf) -> Result<Self, IndexError> {
        let users = sidecar::open_lock(&path.join(USERS))?;
        // Only a process that asks whether it is in use can be in the way, and only for an instant.
        users.lock_shared()?;
        Ok(Self { path, _users: users, turn: None, last_progress: None })
    }

    pub(super) fn has_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Says whether this process has the turn now.
    pub(super) fn try_turn(&mut self) -> Result<bool, IndexError> {
        if self.turn.is_none() {
            let turn = sidecar::open_lock(&self.path.join(TURN))?;
            match turn.try_lock() {
                Ok(()) => self.turn = Some(turn),
                Err(TryLockError::WouldBlock) => return Ok(false),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
            self.last_progress = None;
        }
        Ok(true)
    }

    pub(super) fn end_turn(&mut self) {
        self.turn = None;
    }

    /// Tells those who wait for the turn that we are still at work.
    pub(super) fn show_progress(&self) {
        let _ = fs::write(self.path.join(TURN), "");
    }

    /// For a process that keeps failing to get the turn.
    pub(super) fn is_stalled(&mut self) -> bool {
        let progress = fs::metadata(self.path.join(TURN)).and_then(|turn| turn.modified()).ok();
        match self.last_progress {
            Some((seen, since)) if seen == progress => since.elapsed() > STALL,
            _ => {
                self.last_progress = Some((progress, Instant::now()));
                false
            }
        }
    }

    /// Keeps processes that start later from using it.
    pub(super) fn mark_as_damaged(&self) -> io::Result<()> {
        sidecar::create_file(&self.path.join(DAMAGED)).map(drop)
    }
}

/// The index never grows into the last 64 MB of its disk. They are for the ledger.
const RESERVED_BYTES: u64 = 64 << 20;

/// With less than this left, the index gives its room back.
const SHORT_BYTES: u64 = RESERVED_BYTES / 4;

pub(super) fn has_room_for(bytes: u64, beside: &Path) -> bool {
    system::free_bytes(beside).is_none_or(|free| free >= RESERVED_BYTES + bytes)
}

pub(super) fn is_short_of_room(beside: &Path) -> bool {
    system::free_bytes(beside).is_some_and(|free| free < SHORT_BYTES)
}
