//! Makes one segment of several, so that a look-up has few to ask, and drops what was taken out.

use std::path::{Path, PathBuf};

use grenad::{Merger, MergerIter};

use super::{
    manifest::{LiveBlocks, Manifest},
    pages::PageReader,
    segment::{Segment, SegmentInfo, SegmentWriter},
    table::{self, AddUp, Table},
};
use crate::{account::Spend, store::index_types::IndexError};

/// Smaller segments count as this large, so that they are merged at once.
const SMALL_BYTES: u64 = 256 << 10;

/// A step takes a few milliseconds.
const STEP_BYTES: usize = 512 << 10;

/// A segment is merged with all later ones once they are this many times as large as it is.
#[derive(Clone, Copy)]
pub(super) enum Ratio {
    /// Leaves the fewest segments: about the logarithm of the index's size.
    Thorough = 1,
    /// Copies each line far less often, for an index that grows fast.
    Sparing = 15,
}

/// The segments that are due to be merged. They are always the newest.
pub(super) fn due(manifest: &Manifest, ratio: Ratio) -> &[SegmentInfo] {
    let mut start = manifest.segments.len();
    let mut later_bytes = 0;
    for (place, segment) in manifest.segments.iter().enumerate().rev() {
        let bytes = segment.bytes.max(SMALL_BYTES);
        let live_blocks = manifest.blocks.count_among(&segment.block_numbers);
        let wastes_room = segment.blocks.saturating_sub(live_blocks) > segment.blocks / 8;
        if later_bytes >= bytes * ratio as u64 || (wastes_room && matches!(ratio, Ratio::Thorough))
        {
            start = place;
        }
        later_bytes += bytes;
    }
    &manifest.segments[start..]
}

/// A merge goes in steps, so that its thread can do other work in between.
pub(super) struct Merge {
    pub(super) inputs: Vec<SegmentInfo>,
    entries: MergerIter<PageReader, AddUp>,
    live_blocks: LiveBlocks,
    output: SegmentWriter,
    is_complete: bool,
}

impl Merge {
    /// `inputs` are neighbours in the manifest.
    pub(super) fn start(
        folder: &Path,
        inputs: &[SegmentInfo],
        live_blocks: &LiveBlocks,
        draft: PathBuf,
    ) -> Result<Self, IndexError> {
        let mut merger = Merger::builder(AddUp);
        for input in inputs {
            merger.push(input.cursor(folder)?);
        }
        let first_block = inputs.first().map_or(0, |first| first.block_numbers.start);
        let end = inputs.last().map_or(0, |last| last.block_numbers.end);
        Ok(Self {
            inputs: inputs.to_vec(),
            entries: merger.build().into_stream_merger_iter()?,
            live_blocks: live_blocks.clone(),
            output: SegmentWriter::create(draft, first_block..end)?,
            is_complete: false,
        })
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(super) fn step(&mut self) -> Result<(), IndexError> {
        let mut bytes = 0;
        while bytes < STEP_BYTES && !self.is_complete {
            match self.entries.next() {
                Ok(Some((key, value))) => {
                    bytes += key.len() + value.len();
                    if is_needed(key, value, &self.live_blocks)? {
                        self.output.insert(key, value)?;
                    }
                }
                Ok(None) => self.is_complete = true,
                Err(grenad::Error::Io(error)) => return Err(error.into()),
                Err(_) => return Err(IndexError::Damaged),
            }
        }
        Ok(())
    }

    pub(super) fn finish(self, folder: &Path) -> Result<Segment, IndexError> {
        debug_assert!(self.is_complete);
        self.output.finish(folder)
    }
}

fn is_needed(key: &[u8], value: &[u8], live_blocks: &LiveBlocks) -> Result<bool, IndexError> {
    Ok(match Table::of(key).ok_or(IndexError::Damaged)? {
        Table::Accounts => table::decode::<Spend>(value)? != Spend::default(),
        Table::UsageIds => true,
        Table::Blocks | Table::Locators | Table::Shared | Table::Times => {
            live_blocks.contains(table::block_in(key)?)
        }
    })
}
