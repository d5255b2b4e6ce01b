//! What a segment holds: one sorted list, in which the first byte of a key names its table.
//!
//! | Table | The rest of the key | Value |
//! | --- | --- | --- |
//! | `Accounts` | A scope, a day | What that day's spend went up by |
//! | `Blocks` | A block's number | Its digests, compressed |
//! | `Locators` | A locator, a block that has it | The places of its digests there, a byte for each |
//! | `Shared` | The same, for a locator that several digests have | |
//! | `Times` | A block's number | The first and the last time in it |
//! | `UsageIds` | A hash of the name | The name, and what its sums went up by |
//!
//! Numbers are big-endian, so keys sort as they do.

use std::{borrow::Cow, ops::RangeInclusive};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    account::{Digest, DigestPrefix, Key, Spend, Sums},
    model::Name,
    store::index_types::{IndexError, Locator},
};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Table {
    Accounts = b'A',
    Blocks = b'B',
    Locators = b'L',
    Shared = b'S',
    Times = b'T',
    UsageIds = b'U',
}

pub(super) type BlockNumber = u32;

/// More would compress better, and make each look-up that finds something slower. A row's place
/// in its block must fit in a byte.
pub(super) const ROWS_PER_BLOCK: usize = 128;

/// A usage id's name with its sums. The group past the cap on names has none.
pub(super) type UsageIdSums = (Option<Name>, Sums);

impl Table {
    const ALL: [Self; 6] =
        [Self::Accounts, Self::Blocks, Self::Locators, Self::Shared, Self::Times, Self::UsageIds];

    pub(super) fn of(key: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|table| key.first() == Some(&(*table as u8)))
    }

    /// Bounds that every key of the table lies between.
    pub(super) fn keys(self) -> RangeInclusive<[u8; 1]> {
        [self as u8]..=[self as u8 + 1]
    }
}

pub(super) fn account_key(scope: u64, day: i32) -> [u8; 13] {
    let mut key = [Table::Accounts as u8; 13];
    key[1..9].copy_from_slice(&scope.to_be_bytes());
    // With its sign flipped, a negative number sorts first.
    key[9..].copy_from_slice(&(day ^ i32::MIN).to_be_bytes());
    key
}

/// For `Blocks` and `Times`.
pub(super) fn block_key(table: Table, block: BlockNumber) -> [u8; 5] {
    let mut key = [table as u8; 5];
    key[1..].copy_from_slice(&block.to_be_bytes());
    key
}

/// For `Locators` and `Shared`.
pub(super) fn locator_key(table: Table, locator: Locator, block: BlockNumber) -> [u8; 10] {
    let mut key = [table as u8; 10];
    key[1..6].copy_from_slice(&locator.0.to_be_bytes()[3..]);
    key[6..].copy_from_slice(&block.to_be_bytes());
    key
}

pub(super) fn usage_id_key(name: Option<&Name>) -> [u8; 9] {
    let hash = name.map_or(0, |name| Key::of_id(name).short());
    let mut key = [Table::UsageIds as u8; 9];
    key[1..].copy_from_slice(&hash.to_be_bytes());
    key
}

pub(super) fn locator_in(key: &[u8]) -> Result<Locator, IndexError> {
    let mut bytes = [0; 8];
    bytes[3..].copy_from_slice(key.get(1..6).ok_or(IndexError::Damaged)?);
    Ok(Locator(u64::from_be_bytes(bytes)))
}

/// For the tables whose keys end in a block's number.
pub(super) fn block_in(key: &[u8]) -> Result<BlockNumber, IndexError> {
    let bytes = key.last_chunk().ok_or(IndexError::Damaged)?;
    Ok(BlockNumber::from_be_bytes(*bytes))
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>, IndexError> {
    postcard::to_allocvec(value).map_err(|_| IndexError::Damaged)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, IndexError> {
    postcard::from_bytes(bytes).map_err(|_| IndexError::Damaged)
}

/// Each digest follows its length, so that one can be decoded without the others.
pub(super) fn encode_block(digests: &[&Digest]) -> Result<Vec<u8>, IndexError> {
    let mut block = Vec::with_capacity(digests.len() * size_of::<Digest>());
    let mut encoded = Vec::new();
    for digest in digests {
        encoded.clear();
        encoded = postcard::to_extend(digest, encoded).map_err(|_| IndexError::Damaged)?;
        block.extend((encoded.len() as u32).to_le_bytes());
        block.extend_from_slice(&encoded);
    }
    Ok(lz4_flex::block::compress_prepend_size(&block))
}

/// What [`encode_block`] made. Decoding it needs no index, so several threads can share that work.
pub(in crate::store) struct StoredBlock(pub(super) Vec<u8>);

/// One digest of a block, not yet decoded.
pub(in crate::store) struct StoredRow<'a>(&'a [u8]);

impl StoredBlock {
    /// Calls `visit` with each row's position in the block, and the row.
    pub(in crate::store) fn visit_rows(
        &self,
        mut visit: impl FnMut(u8, StoredRow<'_>) -> Result<(), IndexError>,
    ) -> Result<(), IndexError> {
        let block = lz4_flex::block::decompress_size_prepended(&self.0);
        let block = block.map_err(|_| IndexError::Damaged)?;
        let mut rest = block.as_slice();
        for place in 0..=u8::MAX {
            let Some((length, after)) = rest.split_first_chunk() else { break };
            let split = after.split_at_checked(u32::from_le_bytes(*length) as usize);
            let (encoded, after) = split.ok_or(IndexError::Damaged)?;
            visit(place, StoredRow(encoded))?;
            rest = after;
        }
        Ok(())
    }
}

impl StoredRow<'_> {
    pub(in crate::store) fn digest(&self) -> Result<Digest, IndexError> {
        decode(self.0)
    }

    /// With no names, owner or circumstances.
    pub(in crate::store) fn nameless_digest(&self) -> Result<Digest, IndexError> {
        decode::<DigestPrefix>(self.0).map(Digest::from)
    }
}

/// Makes one value of those that several segments have under one key.
pub(super) struct AddUp;

impl grenad::MergeFunction for AddUp {
    type Error = IndexError;

    fn merge<'a>(&self, key: &[u8], values: &[Cow<'a, [u8]>]) -> Result<Cow<'a, [u8]>, IndexError> {
        if let [only] = values {
            return Ok(only.clone());
        }
        match Table::of(key) {
            Some(Table::Accounts) => {
                let mut total = Spend::default();
                for value in values {
                    total.add(1, decode(value)?);
                }
                Ok(encode(&total)?.into())
            }
            Some(Table::UsageIds) => {
                let mut total = UsageIdSums::default();
                for value in values {
                    let (name, sums): UsageIdSums = decode(value)?;
                    total.0 = name;
                    total.1.add(1, &sums);
                }
                Ok(encode(&total)?.into())
            }
            // Every other key names a block, and each block is in one segment.
            _ => Err(IndexError::Damaged),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{account::Line, model::Record, store::index::folder::FORMAT};

    /// No outside source can give this value. It is a tripwire for changes to what an index stores.
    #[test]
    fn the_format_is_raised_when_what_is_stored_changes() {
        let line = r#"{"v":2,"id":"a","time":"2026-01-01T00:00:00Z","source":"request","usage_id":"u",
            "conversation_id":"c","tags":{"k":"v"},"provider":"p","request_model":"m","response_id":
            "0123456789abcdef0123456789","state":"measured","input_tokens":3,"cost_usd":0.5}"#;
        let record: Record = serde_json::from_str(line).unwrap();
        let digest = Digest::of(&Line::Record(record)).unwrap();
        let stored = encode(&(digest, Spend::INCOMPLETE, Sums::default())).unwrap();
        assert_eq!(
            (FORMAT, xxhash_rust::xxh3::xxh3_64(&stored)),
            ("7", 14_357_466_508_925_869_426)
        );
    }
}
