//! Fixed-size stand-ins for ids and names, which keep an index entry small.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, Hasher},
    num::{NonZeroU32, NonZeroU64},
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

use crate::model::{QuickHash, Record};

/// A 96-bit hash of a call id or a response id. It is never zero, so an `Option` takes no more room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key([u32; 2], NonZeroU32);

impl Key {
    pub(crate) fn of_id(id: &str) -> Self {
        Self::new(id.as_bytes(), 0)
    }

    /// `None` if the record has no response id that can be trusted as an identity.
    pub(crate) fn of_response(record: &Record) -> Option<Self> {
        Some(Self::new(record.identity()?.as_bytes(), record.part.unwrap_or(0).into()))
    }

    /// A key of its own for each `detail`.
    pub(super) fn with(self, detail: impl Hash) -> Self {
        Self::new(
            [self.0[0], self.0[1], self.1.get()].map(u32::to_le_bytes).as_flattened(),
            QuickHash::default().hash_one(detail),
        )
    }

    fn new(bytes: &[u8], seed: u64) -> Self {
        let hash = xxh3_128_with_seed(bytes, seed);
        let rest = NonZeroU32::new((hash >> 64) as u32).unwrap_or(NonZeroU32::MIN);
        Self([hash as u32, (hash >> 32) as u32], rest)
    }

    /// Two thirds of it, which is enough to find it by.
    pub(crate) fn short(self) -> u64 {
        u64::from(self.0[0]) << 32 | u64::from(self.0[1])
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.short());
    }
}

/// A 64-bit hash of a name, the same in every process. It is stored as its bytes, since a number of variable
/// length would be both longer and slower to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "[u8; 8]", into = "[u8; 8]")]
#[repr(Rust, packed)]
pub(crate) struct Label(NonZeroU64);

impl Label {
    pub(crate) fn of(name: &str) -> Self {
        Self::new(xxh3_64(name.as_bytes()))
    }

    /// Stands for the record's provider and model together.
    pub(crate) fn of_provider_and_model(record: &Record) -> Self {
        let provider = xxh3_64(record.provider.as_deref().unwrap_or_default().as_bytes());
        let model = record.model().map_or("", |model| model.as_str());
        // Of two sightings that are otherwise as good, the one that names its model is greater.
        let is_named = u64::from(!model.is_empty());
        Self::new(is_named << 63 | xxh3_64_with_seed(model.as_bytes(), provider) >> 1)
    }

    pub(crate) fn number(self) -> u64 {
        self.0.get()
    }

    pub(super) fn new(hash: u64) -> Self {
        Self(NonZeroU64::new(hash).unwrap_or(NonZeroU64::MIN))
    }
}

impl From<[u8; 8]> for Label {
    fn from(bytes: [u8; 8]) -> Self {
        Self::new(u64::from_le_bytes(bytes))
    }
}

impl From<Label> for [u8; 8] {
    fn from(label: Label) -> Self {
        label.number().to_le_bytes()
    }
}

pub(crate) type KeyMap<V> = HashMap<Key, V, QuickHash>;
pub(crate) type LabelMap<V> = HashMap<Label, V, QuickHash>;
