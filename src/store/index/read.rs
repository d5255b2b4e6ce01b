//! The questions that an index answers.

use std::ops::{Range, RangeInclusive};

use super::{
    Index,
    filter::LocatorFilter,
    table::{self, BlockNumber, StoredBlock, Table, UsageIdSums},
};
use crate::{
    account::{Account, Digest, Spend},
    store::index_types::{IndexError, Locator, LocatorSet, RowNumber},
};

/// Filling the filter is worth its time only in a process that looks up more than a few lines.
const LOOKUPS_BEFORE_FILTER: u64 = 256;

impl Index {
    /// The digests that have this locator.
    pub(in crate::store) fn find(
        &mut self,
        locator: Locator,
    ) -> Result<Vec<(RowNumber, Digest)>, IndexError> {
        self.lookups += 1;
        if self.is_filter_behind && self.lookups > LOOKUPS_BEFORE_FILTER {
            self.fill_filter()?;
        }
        let is_in_filter = self.filter.may_contain(locator);
        let key = |block| table::locator_key(Table::Locators, locator, block);
        let mut blocks = Vec::new();
        for segment in &mut self.segments {
            if segment.info.locators > 0 && (is_in_filter || !segment.is_in_filter) {
                segment.scan(&(key(0)..=key(BlockNumber::MAX)), |key, places| {
                    blocks.push((table::block_in(key)?, places.to_vec()));
                    Ok(())
                })?;
            }
        }
        blocks.retain(|(block, _)| self.manifest.blocks.contains(*block));

        let mut found = Vec::new();
        for (block, places) in blocks {
            self.stored_block(block)?.visit_rows(|place, row| {
                if places.contains(&place) {
                    found.push(((block, place), row.digest()?));
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    pub(super) fn block(&mut self, block: BlockNumber) -> Result<Vec<Digest>, IndexError> {
        let mut digests = Vec::with_capacity(table::ROWS_PER_BLOCK);
        self.stored_block(block)?.visit_rows(|_, row| {
            digests.push(row.digest()?);
            Ok(())
        })?;
        Ok(digests)
    }

    pub(in crate::store) fn stored_block(
        &mut self,
        block: BlockNumber,
    ) -> Result<StoredBlock, IndexError> {
        let mut segments = self.segments.iter_mut();
        let segment = segments.find(|segment| segment.info.block_numbers.contains(&block));
        let key = table::block_key(Table::Blocks, block);
        let mut stored = None;
        segment.ok_or(IndexError::Damaged)?.scan(&(key..=key), |_, value| {
            stored = Some(StoredBlock(value.to_vec()));
            Ok(())
        })?;
        stored.ok_or(IndexError::Damaged)
    }

    /// The blocks that may have a digest of these microseconds, or one that belongs to no time.
    pub(in crate::store) fn blocks_of(
        &mut self,
        times: &Range<i64>,
    ) -> Result<Vec<BlockNumber>, IndexError> {
        let mut blocks = Vec::new();
        self.scan(&Table::Times.keys(), |key, value| {
            let (first, last): (i64, i64) = table::decode(value)?;
            if first < times.end && last >= times.start {
                blocks.push(table::block_in(key)?);
            }
            Ok(())
        })?;
        blocks.retain(|block| self.manifest.blocks.contains(*block));
        Ok(blocks)
    }

    /// A digest that has none of these has no bearing on any other in the index.
    pub(in crate::store) fn shared_locators(&mut self) -> Result<LocatorSet, IndexError> {
        let mut shared = LocatorSet::default();
        self.scan(&Table::Shared.keys(), |key, _| {
            shared.insert(table::locator_in(key)?);
            Ok(())
        })?;
        Ok(shared)
    }

    pub(in crate::store) fn spend(&mut self, account: Account) -> Result<Spend, IndexError> {
        let key = |day: &i32| table::account_key(account.scope.hash, *day);
        let days = account.days();
        let mut spend = Spend::default();
        self.scan(&(key(days.start())..=key(days.end())), |_, value| {
            spend.add(1, table::decode(value)?);
            Ok(())
        })?;
        Ok(spend)
    }

    /// A usage id comes once for each segment that has it.
    pub(in crate::store) fn usage_ids(&mut self) -> Result<Vec<UsageIdSums>, IndexError> {
        let mut usage_ids = Vec::new();
        self.scan(&Table::UsageIds.keys(), |_, value| {
            usage_ids.push(table::decode(value)?);
            Ok(())
        })?;
        Ok(usage_ids)
    }

    fn scan<const LENGTH: usize>(
        &mut self,
        keys: &RangeInclusive<[u8; LENGTH]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), IndexError>,
    ) -> Result<(), IndexError> {
        self.segments.iter_mut().try_for_each(|segment| segment.scan(keys, &mut visit))
    }

    pub(super) fn replace_filter(&mut self, capacity: u64) {
        self.filter = LocatorFilter::new(capacity);
        self.is_filter_behind = true;
        for segment in &mut self.segments {
            segment.is_in_filter = false;
        }
    }

    /// Adds the small segments to the filter, or all in a bulk load. The few large ones are asked directly.
    fn fill_filter(&mut self) -> Result<(), IndexError> {
        let small = self.filter.capacity() / 4;
        if self.filter.room() < small && !self.is_loading_in_bulk {
            // Most of what it holds has since been merged into large segments.
            self.replace_filter(self.filter.capacity());
        }
        for segment in &mut self.segments {
            if !segment.is_in_filter && (segment.info.locators <= small || self.is_loading_in_bulk)
            {
                segment.scan(&Table::Locators.keys(), |key, _| {
                    self.filter.insert(table::locator_in(key)?);
                    Ok(())
                })?;
                segment.is_in_filter = true;
            }
        }
        self.is_filter_behind = false;
        Ok(())
    }
}
