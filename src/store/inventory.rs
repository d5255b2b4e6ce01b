//! The files that a ledger has had, so that one which is gone or cut cannot go unnoticed.
//!
//! A file is remembered by the ids of its first and last call. It is *missing* for a reader that has
//! not read both, wherever they stand now. So a file may be renamed, packed, joined to another or
//! repaired, and only losing its calls shows.

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{self, Write},
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    bookmark::{Bookmark, Fate},
    file::{FileIdentity, Head},
    sidecar,
};
use crate::account::Key;

/// Calls may be added to a file for this long before a process notes them here.
const LAG: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inventory {
    files: Vec<KnownFile>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct KnownFile {
    head: Head,
    ids: [Key; 2],
    /// When its calls began, in microseconds.
    times: RangeInclusive<i64>,
    /// Present while it is the ledger itself, and not yet rotated.
    current_as: Option<FileIdentity>,
}

impl KnownFile {
    /// `None` if the file has no finished call.
    fn of(bookmark: &Bookmark) -> Option<Self> {
        let mut times = bookmark.contents.times.clone()?;
        let mut current_as = None;
        if bookmark.is_current && bookmark.fate == Fate::Present {
            let soon = (Timestamp::now() + LAG).as_microsecond();
            times = *times.start()..=soon.max(*times.end());
            current_as = Some(bookmark.stamp.identity);
        }
        Some(Self { head: bookmark.head?, ids: bookmark.contents.ids?, times, current_as })
    }
}

impl Inventory {
    /// It must be loaded before the files are read, or it may name calls that were added since.
    pub(super) fn load(ledger: &Path) -> Self {
        let bytes = fs::read(path_for(ledger)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.files.append(&mut other.files);
    }

    /// Adds files that only this process may know of.
    pub(super) fn include<'a>(&mut self, bookmarks: impl IntoIterator<Item = &'a Bookmark>) {
        self.files.extend(bookmarks.into_iter().filter_map(KnownFile::of));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(super) fn has(&self, head: Head) -> bool {
        self.files.iter().any(|file| file.head == head)
    }

    /// Whether this was the ledger itself, and so has been emptied if it is empty now.
    pub(super) fn had_as_current(&self, identity: FileIdentity) -> bool {
        self.files.iter().any(|file| file.current_as == Some(identity))
    }

    /// Keeps only the files whose first or last call was not read. `has_read` says whether the call with an id has been read.
    pub(crate) fn forget_files_that_are_read<E>(
        &mut self,
        mut has_read: impl FnMut(Key) -> Result<bool, E>,
    ) -> Result<(), E> {
        for file in std::mem::take(&mut self.files) {
            if !(has_read(file.ids[0])? && has_read(file.ids[1])?) {
                self.files.push(file);
            }
        }
        Ok(())
    }

    /// The times of each file. Several versions of one count once.
    pub(crate) fn times(&self) -> Vec<RangeInclusive<i64>> {
        let mut by_file = HashMap::new();
        for file in &self.files {
            let times = by_file.entry(file.head).or_insert_with(|| file.times.clone());
            *times = *file.times.start().min(times.start())..=*file.times.end().max(times.end());
        }
        by_file.into_values().collect()
    }

    /// Notes the files as they have been read. Fails if another process is doing the same.
    /// `noted_before` is the caller's memory of the files that it has noted.
    pub(super) fn update(
        ledger: &Path,
        bookmarks: &[Bookmark],
        noted_before: &mut HashSet<Head>,
        mut has_read: impl FnMut(Key) -> bool,
    ) -> io::Result<()> {
        let path = path_for(ledger);
        let lock = sidecar::open_lock(&path.with_extension("lock"))?;
        lock.try_lock()?;
        let mut inventory = Self::load(ledger);
        let mut has_changed = false;
        for bookmark in bookmarks {
            let Some(file) = KnownFile::of(bookmark) else { continue };
            // Its owner has deleted the inventory, to accept the loss of this file.
            let is_accepted = bookmark.fate == Fate::Gone && !inventory.has(file.head);
            if !noted_before.insert(file.head) && is_accepted {
                continue;
            }
            let is_the_same = |known: &KnownFile| {
                (known.head, known.ids, known.current_as) == (file.head, file.ids, file.current_as)
            };
            if !inventory.files.iter().any(is_the_same) {
                // An earlier version stays if it had calls that this one lacks.
                inventory.files.retain(|known| {
                    known.head != file.head || !known.ids.into_iter().all(&mut has_read)
                });
                inventory.files.push(file);
                has_changed = true;
            }
        }
        if has_changed {
            let draft = path.with_extension("new");
            sidecar::create_file(&draft)?.write_all(&serde_json::to_vec(&inventory)?)?;
            fs::rename(draft, path)?;
        }
        Ok(())
    }

    /// For a ledger that is started afresh.
    pub(super) fn delete(ledger: &Path) {
        let _ = fs::remove_file(path_for(ledger));
    }
}

fn path_for(ledger: &Path) -> PathBuf {
    sidecar::hidden_folder(ledger, "writers").join("inventory.json")
}
