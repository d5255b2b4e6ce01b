//! A segment is one file of an index. It is written once, in the order of its keys, and never changed.

use std::{
    fs::{self, File},
    num::NonZero,
    ops::{Range, RangeInclusive},
    path::{Path, PathBuf},
};

use grenad::{Reader, ReaderCursor, WriterBuilder};
use serde::{Deserialize, Serialize};

use super::{
    pages::{PageReader, PageWriter},
    table::{BlockNumber, Table},
};
use crate::{
    plumbing::unique_number,
    store::{index_types::IndexError, sidecar},
};

/// A look-up reads about this much.
const TABLE_BLOCK_BYTES: usize = 4096;

/// Within that, it searches by halves down to this many keys.
const KEYS_PER_STEP: NonZero<usize> = NonZero::new(32).unwrap();

/// Below the root. With these, opening a table reads a few blocks however large it is.
const TREE_LEVELS: u8 = 2;

/// What the manifest says of a segment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SegmentInfo {
    pub(super) id: u64,
    pub(super) bytes: u64,
    pub(super) locators: u64,
    /// No other segment has a block with one of these numbers.
    pub(super) block_numbers: Range<BlockNumber>,
    /// How many of those it has, the ones that have since been taken out included.
    pub(super) blocks: u32,
}

impl SegmentInfo {
    pub(super) fn file_name(&self) -> String {
        format!("{:016x}.segment", self.id)
    }

    pub(super) fn cursor(&self, folder: &Path) -> Result<ReaderCursor<PageReader>, IndexError> {
        let file = File::open(folder.join(self.file_name()))?;
        Ok(Reader::new(PageReader::new(file, self.id, self.bytes))?.into_cursor()?)
    }
}

/// It holds its file open, so it can be read after another process has merged it away.
pub(super) struct Segment {
    pub(super) info: SegmentInfo,
    cursor: ReaderCursor<PageReader>,
    /// The cursor has stepped from one block to the next. After that, grenad 0.5 may take a block of its
    /// tree for another, unless the cursor is reset.
    has_stepped_on: bool,
    /// Whether this process's filter has all its locators.
    pub(super) is_in_filter: bool,
}

impl Segment {
    pub(super) fn open(folder: &Path, info: SegmentInfo) -> Result<Self, IndexError> {
        Ok(Self { cursor: info.cursor(folder)?, info, has_stepped_on: false, is_in_filter: false })
    }

    /// Gives `visit` each key in the range, with its value.
    pub(super) fn scan<const LENGTH: usize>(
        &mut self,
        keys: &RangeInclusive<[u8; LENGTH]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), IndexError>,
    ) -> Result<(), IndexError> {
        if std::mem::take(&mut self.has_stepped_on) {
            self.cursor.reset();
        }
        let mut entry = self.cursor.move_on_key_greater_than_or_equal_to(keys.start())?;
        while let Some((key, value)) = entry
            && key <= keys.end().as_slice()
        {
            visit(key, value)?;
            if key == keys.end() {
                break;
            }
            let position = self.cursor.get_ref().position();
            let has_more = self.cursor.move_on_next()?.is_some();
            self.has_stepped_on |= !has_more || self.cursor.get_ref().position() != position;
            entry = if has_more { self.cursor.current() } else { None };
        }
        Ok(())
    }
}

pub(super) struct SegmentWriter {
    table: grenad::Writer<PageWriter>,
    draft: Draft,
    info: SegmentInfo,
}

/// The path of an unfinished file. The file goes when this is dropped, so a failure keeps no room.
struct Draft(PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl SegmentWriter {
    /// Nobody else may be writing to `draft`, which is in the index's folder.
    pub(super) fn create(
        draft: PathBuf,
        block_numbers: Range<BlockNumber>,
    ) -> Result<Self, IndexError> {
        let id = unique_number();
        let pages = PageWriter::new(sidecar::create_file(&draft)?, id);
        let mut builder = WriterBuilder::new();
        builder
            .block_size(TABLE_BLOCK_BYTES)
            .index_key_interval(KEYS_PER_STEP)
            .index_levels(TREE_LEVELS);
        Ok(Self {
            table: builder.build(pages),
            draft: Draft(draft),
            info: SegmentInfo { id, bytes: 0, locators: 0, block_numbers, blocks: 0 },
        })
    }

    /// Keys must come in rising order.
    pub(super) fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<(), IndexError> {
        match Table::of(key) {
            Some(Table::Locators) => self.info.locators += 1,
            Some(Table::Blocks) => self.info.blocks += 1,
            _ => {}
        }
        Ok(self.table.insert(key, value)?)
    }

    /// Gives the file its own name. Only the process that has the turn may do that, because
    /// publishing deletes every segment that the manifest does not name.
    pub(super) fn finish(mut self, folder: &Path) -> Result<Segment, IndexError> {
        self.info.bytes = self.table.into_inner()?.finish()?;
        fs::rename(&self.draft.0, folder.join(self.info.file_name()))?;
        Segment::open(folder, self.info)
    }
}

impl From<grenad::Error> for IndexError {
    fn from(error: grenad::Error) -> Self {
        match error {
            grenad::Error::Io(error) => error.into(),
            _ => Self::Damaged,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scans_find_their_keys_wherever_the_last_one_ended() {
        let folder = tempfile::tempdir().unwrap();
        for keys in [0, 1, 300_000_u32] {
            let mut writer = SegmentWriter::create(folder.path().join("draft"), 0..0).unwrap();
            for key in (0..keys).map(|number| 2 * number) {
                writer.insert(&key.to_be_bytes(), &[0; 40]).unwrap();
            }
            let mut segment = writer.finish(folder.path()).unwrap();
            let mut random = fastrand::Rng::with_seed(0);
            for _ in 0..30 {
                let first = random.u32(..2 * keys + 10);
                // The long scan leaves the part of the tree in which the short one begins again.
                for last in [first + 40_000, first + 3] {
                    let mut found = Vec::new();
                    let take = |key: &[u8], _: &[u8]| {
                        found.push(u32::from_be_bytes(key.try_into().unwrap()));
                        Ok(())
                    };
                    segment.scan(&(first.to_be_bytes()..=last.to_be_bytes()), take).unwrap();
                    let expected = (first..=last).filter(|key| key % 2 == 0 && *key < 2 * keys);
                    assert!(found.into_iter().eq(expected), "{first} to {last} of {keys}");
                }
            }
        }
    }
}
