//! Fixed-size stand-ins for ids and names, which keep an index entry small.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, Hash, Hasher},
    num::NonZeroU64,
};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

use crate::model::Record;

/// Shorter response ids, such as Ollama's `chatcmpl-123`, repeat by chance.
pub(crate) fn is_unique_response_id(id: &str) -> bool {
    id.chars().count() >= 20
}

/// A 96-bit hash of a call id or a response id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key([u32; 3]);

impl Key {
    pub(crate) fn of_id(id: &str) -> Self {
        Self::new(id, 0)
    }

    /// `None` if the record has no response id that can be trusted as an identity.
    pub(crate) fn of_response(record: &Record) -> Option<Self> {
        let id = record.response_id.as_deref().filter(|id| is_unique_response_id(id))?;
        Some(Self::new(id, record.part.unwrap_or(0).into()))
    }

    fn new(text: &str, seed: u64) -> Self {
        let hash = xxh3_128_with_seed(text.as_bytes(), seed);
        Self([hash as u32, (hash >> 32) as u32, (hash >> 64) as u32])
    }

    /// Bits that a hash map does not look at.
    pub(super) fn shard(self) -> u8 {
        self.0[2] as u8
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.0[0]) << 32 | u64::from(self.0[1]));
    }
}

/// A 64-bit hash of a name, the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Label(NonZeroU64);

impl Label {
    pub(crate) fn of(name: &str) -> Self {
        Self::new(xxh3_64(name.as_bytes()))
    }

    /// Stands for the record's provider and model together.
    pub(crate) fn of_service(record: &Record) -> Self {
        let provider = xxh3_64(record.provider.as_deref().unwrap_or_default().as_bytes());
        let model = record.model().map_or("", |model| model.as_str());
        // Of two sightings that are otherwise as good, the one that names its model is greater.
        let is_named = u64::from(!model.is_empty());
        Self::new(is_named << 63 | xxh3_64_with_seed(model.as_bytes(), provider) >> 1)
    }

    fn new(hash: u64) -> Self {
        Self(NonZeroU64::new(hash).unwrap_or(NonZeroU64::MIN))
    }
}

pub(super) type KeyMap<V> = HashMap<Key, V, BuildHasherDefault<AlreadyHashed>>;
pub(crate) type LabelMap<V> = HashMap<Label, V, BuildHasherDefault<AlreadyHashed>>;

#[derive(Default)]
pub(crate) struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64_with_seed(bytes, self.0);
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}
