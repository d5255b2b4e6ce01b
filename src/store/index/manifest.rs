//! The one file of an index that is ever replaced. It names the segments that make up the index now.

use std::{
    fs::{self, File},
    io::{Read, Write},
    ops::Range,
    path::Path,
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    segment::SegmentInfo,
    table::{self, BlockNumber},
};
use crate::store::{
    file::Stamp,
    index_types::{Checkpoint, IndexError},
    sidecar,
};

pub(super) const MANIFEST: &str = "manifest";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// Rises when the index gains or loses lines. A merge leaves it as it is.
    pub(super) generation: u64,
    /// The oldest first.
    pub(super) segments: Vec<SegmentInfo>,
    pub(super) blocks: LiveBlocks,
    pub(super) checkpoint: Checkpoint,
}

/// The blocks that count, and which file of the ledger each came from. A block that was taken out stays
/// in its segment until that is merged.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct LiveBlocks {
    /// In rising order, each with the number of its file's bookmark.
    ranges: Vec<(Range<BlockNumber>, u32)>,
    next: BlockNumber,
}

/// Holds a manifest open, so that the system cannot give its identity to a later one.
pub(super) struct OpenManifest {
    _file: File,
    stamp: Stamp,
}

impl OpenManifest {
    fn new(file: File) -> Result<Self, IndexError> {
        Ok(Self { stamp: Stamp::of(&file)?, _file: file })
    }

    pub(super) fn is_latest_in(&self, folder: &Path) -> bool {
        Stamp::at(&folder.join(MANIFEST)).is_ok_and(|now| now == Some(self.stamp))
    }
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> Result<(Self, OpenManifest), IndexError> {
        let mut file = File::open(folder.join(MANIFEST))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (content, checksum) = bytes.split_last_chunk().ok_or(IndexError::Damaged)?;
        if u64::from_le_bytes(*checksum) != xxh3_64(content) {
            return Err(IndexError::Damaged);
        }
        Ok((table::decode(content)?, OpenManifest::new(file)?))
    }

    /// Nothing is synced. After a power cut the checksums fail, and the index is made anew.
    pub(super) fn write(&self, folder: &Path) -> Result<OpenManifest, IndexError> {
        let mut bytes = table::encode(self)?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        let draft = folder.join(MANIFEST).with_extension("new");
        let mut file = sidecar::create_file(&draft)?;
        file.write_all(&bytes)?;
        fs::rename(draft, folder.join(MANIFEST))?;
        OpenManifest::new(file)
    }
}

impl LiveBlocks {
    pub(super) fn next_number(&self) -> BlockNumber {
        self.next
    }

    /// Gives the next number to a block of `file`.
    pub(super) fn push(&mut self, file: u32) {
        match self.ranges.last_mut() {
            Some((blocks, its_file)) if *its_file == file && blocks.end == self.next => {
                blocks.end += 1;
            }
            _ => self.ranges.push((self.next..self.next + 1, file)),
        }
        self.next += 1;
    }

    pub(super) fn contains(&self, block: BlockNumber) -> bool {
        let place = self.ranges.partition_point(|(blocks, _)| blocks.end <= block);
        self.ranges.get(place).is_some_and(|(blocks, _)| blocks.contains(&block))
    }

    pub(super) fn count_among(&self, numbers: &Range<BlockNumber>) -> u32 {
        let mut count = 0;
        for (blocks, _) in &self.ranges {
            count += blocks.end.min(numbers.end).saturating_sub(blocks.start.max(numbers.start));
        }
        count
    }

    pub(super) fn are_all_of(&self, files: &[u32]) -> bool {
        self.ranges.iter().all(|(_, file)| files.contains(file))
    }

    /// Takes out the oldest block that came from one of `files`.
    pub(super) fn remove_first_of(&mut self, files: &[u32]) -> Option<BlockNumber> {
        let place = self.ranges.iter().position(|(_, file)| files.contains(file))?;
        let (blocks, _) = &mut self.ranges[place];
        let block = blocks.next();
        if Range::is_empty(blocks) {
            self.ranges.remove(place);
        }
        block
    }

    pub(super) fn clear(&mut self) {
        self.ranges.clear();
    }
}
