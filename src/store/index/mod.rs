//! A ledger up to some point, in a form that need not be read to be used. It is only a cache.
//!
//! An index is a list of *segments*, which never change, and a *manifest* that names them. Any number
//! of processes share it:
//!
//! - Reading takes no lock. A process keeps the segments of the manifest that it last read open, so it
//!   sees one state until it asks for the next.
//! - Writing takes the *turn*, a lock on a file. The writer adds segments, and then publishes them by
//!   renaming a new manifest into place. A writer that is killed leaves only files that nothing names.
//! - Nobody waits for a writer that has stopped. After ten seconds, the waiting process goes on with
//!   a copy of the index, which is made of hard links and so takes no room.

mod filter;
mod folder;
mod manifest;
mod merge;
mod pages;
mod read;
mod segment;
mod table;
mod write;

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use filter::LocatorFilter;
use folder::{Folder, Root};
use manifest::{Manifest, OpenManifest};
use segment::Segment;
pub(super) use table::StoredRow;
use write::BackgroundMerge;

use super::{
    index_types::{Checkpoint, IndexError},
    layout::ATTEMPTS,
};
use crate::account::Layout;

/// The filter's size outside a bulk load: 2 MB.
const STEADY_FILTER_LOCATORS: u64 = 1 << 20;

/// How long a process that needs the turn sleeps before it looks again.
const TURN_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Index {
    /// It comes first, so that its draft is deleted while the folder is still ours.
    background_merge: Option<BackgroundMerge>,
    ledger: PathBuf,
    /// Stands for the accounts that it keeps.
    layout_fingerprint: u64,
    folder: Folder,
    manifest: Manifest,
    open_manifest: OpenManifest,
    /// In the order of the manifest's.
    segments: Vec<Segment>,
    filter: LocatorFilter,
    is_filter_behind: bool,
    lookups: u64,
    is_loading_in_bulk: bool,
}

impl Index {
    pub(super) fn exists(ledger: &Path) -> bool {
        Root::path_for(ledger).exists()
    }

    /// The ledger's index for `layout`, or a new one.
    ///
    /// A process that starts must not count files that have been deleted. `void_gone_files` gets each
    /// candidate's checkpoint, marks the deleted files in it to be taken out, and says whether there were any.
    pub(super) fn open(
        ledger: &Path,
        layout: &Layout,
        mut void_gone_files: impl FnMut(&mut Checkpoint) -> bool,
    ) -> Result<Self, IndexError> {
        let layout_fingerprint = layout.fingerprint();
        if folder::list(ledger, Some(layout_fingerprint)).is_empty()
            && !folder::has_room_for(0, ledger)
        {
            return Err(IndexError::Unavailable);
        }
        let root = Root::enter(ledger)?;
        let mut fitting = None;
        let mut outdated = None;
        for path in folder::list(ledger, Some(layout_fingerprint)) {
            let is_in_use = folder::is_in_use(&path);
            let Ok(index) = Self::load(ledger, layout_fingerprint, Folder::open(path)?) else {
                continue;
            };
            let mut checkpoint = index.checkpoint().clone();
            if !void_gone_files(&mut checkpoint) {
                fitting = Some(index);
                break;
            }
            outdated.get_or_insert((index, checkpoint, is_in_use));
        }

        let index = match (fitting, outdated) {
            (Some(index), _) => index,
            (None, Some((mut index, mut checkpoint, is_in_use))) => {
                // Processes that are running go on counting those files, in the original.
                if is_in_use || !index.folder.try_turn()? {
                    // They may also merge a segment away before it is linked.
                    while let Err(error) = index.move_to_a_copy(&root) {
                        if index.open_manifest.is_latest_in(&index.folder.path) {
                            return Err(error);
                        }
                        index.refresh()?;
                        checkpoint = index.checkpoint().clone();
                        void_gone_files(&mut checkpoint);
                    }
                }
                index.publish(checkpoint)?;
                index.folder.end_turn();
                index
            }
            (None, None) => {
                let folder = root.create(layout_fingerprint)?;
                Manifest::default().write(&folder.path)?;
                Self::load(ledger, layout_fingerprint, folder)?
            }
        };
        root.remove_unused(layout_fingerprint);
        Ok(index)
    }

    /// The index that was written last, whatever its accounts, for a reader that changes nothing.
    pub(super) fn open_read_only(ledger: &Path) -> Option<Self> {
        let path = folder::list(ledger, None).into_iter().next()?;
        Self::load(ledger, 0, Folder::open(path).ok()?).ok()
    }

    fn load(ledger: &Path, layout_fingerprint: u64, folder: Folder) -> Result<Self, IndexError> {
        let (manifest, open_manifest) = Manifest::read(&folder.path)?;
        let mut index = Self {
            background_merge: None,
            ledger: ledger.to_owned(),
            layout_fingerprint,
            folder,
            manifest,
            open_manifest,
            segments: Vec::new(),
            filter: LocatorFilter::new(STEADY_FILTER_LOCATORS),
            is_filter_behind: true,
            lookups: 0,
            is_loading_in_bulk: false,
        };
        index.open_segments()?;
        Ok(index)
    }

    /// Moves on to whatever has been published since.
    pub(super) fn refresh(&mut self) -> Result<(), IndexError> {
        if !self.open_manifest.is_latest_in(&self.folder.path) {
            (self.manifest, self.open_manifest) = Manifest::read(&self.folder.path)?;
            self.open_segments()?;
        }
        Ok(())
    }

    fn open_segments(&mut self) -> Result<(), IndexError> {
        for _ in 0..ATTEMPTS {
            let result = self.try_open_segments();
            if result.is_ok() || self.open_manifest.is_latest_in(&self.folder.path) {
                return result;
            }
            // A merge has deleted a segment since we read the manifest.
            (self.manifest, self.open_manifest) = Manifest::read(&self.folder.path)?;
        }
        Err(IndexError::Unavailable)
    }

    fn try_open_segments(&mut self) -> Result<(), IndexError> {
        let mut earlier = std::mem::take(&mut self.segments);
        for info in &self.manifest.segments {
            self.segments.push(match earlier.iter().position(|open| open.info == *info) {
                Some(place) => earlier.swap_remove(place),
                None => Segment::open(&self.folder.path, info.clone())?,
            });
        }
        self.is_filter_behind = true;
        Ok(())
    }

    pub(super) fn generation(&self) -> u64 {
        self.manifest.generation
    }

    pub(super) fn checkpoint(&self) -> &Checkpoint {
        &self.manifest.checkpoint
    }

    /// Says whether this process has the turn now. If so, it has the latest generation too.
    pub(super) fn try_turn(&mut self) -> Result<bool, IndexError> {
        let has_turn = self.folder.try_turn()?;
        if has_turn {
            self.refresh()?;
        }
        Ok(has_turn)
    }

    /// As [`Index::try_turn`], for a process that cannot go on without. It sleeps a little if it fails.
    pub(super) fn wait_for_turn(&mut self) -> Result<bool, IndexError> {
        if self.try_turn()? {
            return Ok(true);
        }
        if self.folder.is_stalled() {
            self.refresh()?;
            self.move_to_a_copy(&Root::enter(&self.ledger)?)?;
            return Ok(true);
        }
        thread::sleep(TURN_INTERVAL);
        Ok(false)
    }

    /// This process then has the copy's turn.
    fn move_to_a_copy(&mut self, root: &Root) -> Result<(), IndexError> {
        let mut copy = root.create(self.layout_fingerprint)?;
        for segment in &self.manifest.segments {
            let original = self.folder.path.join(segment.file_name());
            let link = copy.path.join(segment.file_name());
            if fs::hard_link(&original, &link).is_err() {
                // Some file systems have no links, and some users may not make them.
                if !folder::has_room_for(segment.bytes, &copy.path) {
                    return Err(IndexError::Unavailable);
                }
                fs::copy(original, link)?;
            }
        }
        copy.try_turn()?;
        self.background_merge = None;
        self.folder = copy;
        self.write_manifest()
    }

    pub(super) fn is_short_of_room(&self) -> bool {
        folder::is_short_of_room(&self.folder.path)
    }

    /// Deletes every index of the ledger. The room is free once each process has noticed.
    pub(super) fn delete_all(self) {
        self.folder.delete_all();
    }

    /// Keeps processes that start later from using it.
    pub(super) fn mark_as_damaged(self) {
        let _ = self.folder.mark_as_damaged();
    }
}
