//! Changes to an index. Each needs the turn, and other processes see none until it is published.

use std::{fs, fs::File, ops::Range};

use super::{
    Index, STEADY_FILTER_LOCATORS, folder,
    manifest::MANIFEST,
    merge::{self, Merge, Ratio},
    segment::{Segment, SegmentWriter},
    table::{self, BlockNumber, ROWS_PER_BLOCK, Table},
};
use crate::{
    account::{Digest, Spend, Sums},
    store::{
        index_types::{Addition, Checkpoint, IndexError, Locator},
        sidecar,
    },
};

/// A generous guess at what one row takes up on the disk.
const ROW_BYTES: u64 = 256;

/// A ledger has at least this many bytes for each locator, unless its lines are unusually bare.
const LEDGER_BYTES_PER_LOCATOR: u64 = 250;

/// What the process that has the turn is writing.
const DRAFT: &str = "draft";

/// What the process that has locked `merging.lock` is writing. It needs no turn until it is done.
const MERGING: &str = "merging";
const MERGING_LOCK: &str = "merging.lock";

pub(super) struct BackgroundMerge {
    merge: Merge,
    _lock: File,
}

impl Index {
    /// Prepares for far more lines than usual, until [`Index::end_turn`].
    pub(in crate::store) fn begin_bulk_load(&mut self, ledger_bytes: u64) {
        if !self.is_loading_in_bulk {
            self.is_loading_in_bulk = true;
            let known: u64 = self.segments.iter().map(|segment| segment.info.locators).sum();
            self.replace_filter(known + ledger_bytes / LEDGER_BYTES_PER_LOCATOR);
        }
    }

    pub(in crate::store) fn end_turn(&mut self) -> Result<(), IndexError> {
        if std::mem::take(&mut self.is_loading_in_bulk) {
            self.replace_filter(STEADY_FILTER_LOCATORS);
            self.merge_now(Ratio::Thorough)?;
            self.write_manifest()?;
        }
        self.folder.end_turn();
        Ok(())
    }

    pub(in crate::store) fn has_room_for(&self, rows: usize) -> bool {
        folder::has_room_for(rows as u64 * ROW_BYTES, &self.folder.path)
    }

    /// If it fails with [`IndexError::Unavailable`], the index is as it was.
    pub(in crate::store) fn add(&mut self, addition: &Addition<'_>) -> Result<(), IndexError> {
        debug_assert!(self.folder.has_turn());
        self.folder.show_progress();
        let mut files = Vec::new();
        let mut blocks = Vec::new();
        for rows_of_file in addition.rows.chunk_by(|a, b| a.file == b.file) {
            for rows in rows_of_file.chunks(ROWS_PER_BLOCK) {
                files.push(rows[0].file);
                blocks.push(rows);
            }
        }
        let first_block = self.manifest.blocks.next_number();
        let numbers = first_block..first_block + blocks.len() as BlockNumber;
        let mut writer = SegmentWriter::create(self.folder.path.join(DRAFT), numbers.clone())?;
        write_accounts(&mut writer, addition)?;
        write_blocks(&mut writer, addition, &blocks, numbers)?;
        write_usage_ids(&mut writer, addition)?;
        let segment = writer.finish(&self.folder.path)?;

        for file in files {
            self.manifest.blocks.push(file);
        }
        self.replace_segments(self.segments.len()..self.segments.len(), segment);
        self.merge_now(Ratio::Sparing)
    }

    /// Takes out the oldest rows that came from `files`, a block or so past `limit` at most. Their
    /// totals stay, for the caller to subtract.
    pub(in crate::store) fn remove_rows(
        &mut self,
        files: &[u32],
        limit: usize,
    ) -> Result<Vec<Digest>, IndexError> {
        let mut digests = Vec::new();
        while digests.len() < limit
            && let Some(block) = self.manifest.blocks.remove_first_of(files)
        {
            digests.append(&mut self.block(block)?);
        }
        Ok(digests)
    }

    pub(in crate::store) fn has_only_rows_of(&self, files: &[u32]) -> bool {
        self.manifest.blocks.are_all_of(files)
    }

    /// Takes out all rows and all totals.
    pub(in crate::store) fn clear(&mut self) {
        self.segments.clear();
        self.manifest.segments.clear();
        self.manifest.blocks.clear();
    }

    /// Makes the changes so far, and `checkpoint`, the next generation.
    pub(in crate::store) fn publish(&mut self, checkpoint: Checkpoint) -> Result<(), IndexError> {
        self.manifest.generation += 1;
        self.manifest.checkpoint = checkpoint;
        self.write_manifest()
    }

    /// Does a few milliseconds of merging, if any is due. Says whether to come back for more at once.
    pub(in crate::store) fn merge_a_little(&mut self) -> Result<bool, IndexError> {
        match self.continue_merge() {
            // Another process has merged the inputs away, or the disk is full. It can wait.
            Err(IndexError::Unavailable) => Ok(false),
            result => result,
        }
    }

    fn continue_merge(&mut self) -> Result<bool, IndexError> {
        let background = match self.background_merge.take() {
            Some(background) => Some(background),
            None => self.start_background_merge()?,
        };
        let Some(mut background) = background else { return Ok(false) };
        background.merge.step()?;
        let is_complete = background.merge.is_complete();
        if !is_complete || !self.folder.try_turn()? {
            self.background_merge = Some(background);
            return Ok(!is_complete);
        }
        // If another process has written a newer manifest, the merge waits for a later step. That manifest
        // cannot be loaded here, since the caller holds lines in memory that build on the one we have.
        let mut result = Ok(());
        if self.open_manifest.is_latest_in(&self.folder.path) {
            result = self.finish_merge(background.merge).and_then(|()| self.write_manifest());
        } else {
            self.background_merge = Some(background);
        }
        self.folder.end_turn();
        result.map(|()| self.background_merge.is_none())
    }

    fn start_background_merge(&self) -> Result<Option<BackgroundMerge>, IndexError> {
        if merge::due(&self.manifest, Ratio::Thorough).is_empty() {
            return Ok(None);
        }
        let lock = sidecar::open_lock(&self.folder.path.join(MERGING_LOCK))?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        let merge = self.start_merge(Ratio::Thorough, MERGING)?;
        Ok(merge.map(|merge| BackgroundMerge { merge, _lock: lock }))
    }

    /// `None` if none is due, or the disk has no room for it.
    fn start_merge(&self, ratio: Ratio, draft: &str) -> Result<Option<Merge>, IndexError> {
        let folder = &self.folder.path;
        let inputs = merge::due(&self.manifest, ratio);
        let bytes = inputs.iter().map(|input| input.bytes).sum();
        if inputs.is_empty() || !folder::has_room_for(bytes, folder) {
            return Ok(None);
        }
        Merge::start(folder, inputs, &self.manifest.blocks, folder.join(draft)).map(Some)
    }

    /// A merge that cannot be written is left for later.
    fn merge_now(&mut self, ratio: Ratio) -> Result<(), IndexError> {
        let mut run = || {
            let Some(mut merge) = self.start_merge(ratio, DRAFT)? else { return Ok(()) };
            while !merge.is_complete() {
                merge.step()?;
                self.folder.show_progress();
            }
            self.finish_merge(merge)
        };
        match run() {
            Err(IndexError::Unavailable) => Ok(()),
            result => result,
        }
    }

    /// Does nothing if another merge has taken some of the inputs in the meantime.
    fn finish_merge(&mut self, merge: Merge) -> Result<(), IndexError> {
        let mut neighbours = self.manifest.segments.windows(merge.inputs.len());
        if let Some(start) = neighbours.position(|segments| segments == merge.inputs) {
            let inputs = start..start + merge.inputs.len();
            let mut segment = merge.finish(&self.folder.path)?;
            segment.is_in_filter = self.segments[inputs.clone()].iter().all(|it| it.is_in_filter);
            self.replace_segments(inputs, segment);
        }
        Ok(())
    }

    fn replace_segments(&mut self, places: Range<usize>, segment: Segment) {
        self.manifest.segments.splice(places.clone(), [segment.info.clone()]);
        self.segments.splice(places, [segment]);
        self.is_filter_behind = true;
    }

    /// Also deletes the files that the index no longer needs.
    pub(super) fn write_manifest(&mut self) -> Result<(), IndexError> {
        debug_assert!(self.folder.has_turn());
        self.open_manifest = self.manifest.write(&self.folder.path)?;
        let segments: Vec<_> = self.manifest.segments.iter().map(|it| it.file_name()).collect();
        let others =
            [MANIFEST, MERGING, MERGING_LOCK, folder::TURN, folder::USERS, folder::DAMAGED];
        for entry in fs::read_dir(&self.folder.path)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !segments.contains(&name) && !others.contains(&name.as_str()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

fn write_accounts(writer: &mut SegmentWriter, addition: &Addition<'_>) -> Result<(), IndexError> {
    for (&(scope, day), &spend) in addition.spending.by_scope_and_day() {
        let mut change = Spend::default();
        change.add(addition.sign, spend);
        if change != Spend::default() {
            writer.insert(&table::account_key(scope, day), &table::encode(&change)?)?;
        }
    }
    Ok(())
}

/// Writes the four tables that are about blocks.
fn write_blocks(
    writer: &mut SegmentWriter,
    addition: &Addition<'_>,
    blocks: &[&[&Digest]],
    numbers: Range<BlockNumber>,
) -> Result<(), IndexError> {
    let mut locators = Vec::new();
    for (digests, block) in blocks.iter().zip(numbers.clone()) {
        writer.insert(&table::block_key(Table::Blocks, block), &table::encode_block(digests)?)?;
        for (digest, place) in digests.iter().zip(0..=u8::MAX) {
            locators.extend(Locator::all_of(digest).map(|locator| (locator, block, place)));
        }
    }
    locators.sort_unstable();
    locators.dedup();

    let mut shared = Vec::new();
    let mut places = Vec::new();
    for occurrences in locators.chunk_by(|a, b| a.0 == b.0) {
        let is_shared =
            occurrences.len() > 1 || addition.known_locators.contains(&occurrences[0].0);
        for in_block in occurrences.chunk_by(|a, b| a.1 == b.1) {
            let (locator, block, _) = in_block[0];
            places.clear();
            places.extend(in_block.iter().map(|(_, _, place)| place));
            writer.insert(&table::locator_key(Table::Locators, locator, block), &places)?;
            if is_shared {
                shared.push(table::locator_key(Table::Shared, locator, block));
            }
        }
    }
    for key in shared {
        writer.insert(&key, &[])?;
    }

    for (digests, block) in blocks.iter().zip(numbers) {
        writer
            .insert(&table::block_key(Table::Times, block), &table::encode(&times_of(digests))?)?;
    }
    Ok(())
}

/// The first and the last. A loss belongs to every time.
fn times_of(digests: &[&Digest]) -> (i64, i64) {
    let mut first = i64::MAX;
    let mut last = i64::MIN;
    for digest in digests {
        if digest.is_loss() {
            return (i64::MIN, i64::MAX);
        }
        if let Some(time) = digest.time() {
            first = first.min(time);
            last = last.max(time);
        }
    }
    (first, last)
}

fn write_usage_ids(writer: &mut SegmentWriter, addition: &Addition<'_>) -> Result<(), IndexError> {
    let mut usage_ids = Vec::from_iter(addition.breakdown.usage_ids());
    usage_ids.sort_by_cached_key(|(name, _)| table::usage_id_key(*name));
    for (name, sums) in usage_ids {
        let mut change = Sums::default();
        change.add(addition.sign, sums);
        writer.insert(&table::usage_id_key(name), &table::encode(&(name, change))?)?;
    }
    Ok(())
}
