use std::{array, collections::BTreeMap, sync::Mutex};

use super::lock;

const SHARDS: usize = 64;

/// A map that many threads use at once, and that seldom makes one wait for another.
pub(crate) struct ShardedMap<V>(Box<[Shard<V>; SHARDS]>);

/// Each on a cache line of its own.
#[repr(align(128))]
struct Shard<V>(Mutex<BTreeMap<u64, V>>);

impl<V> Default for ShardedMap<V> {
    fn default() -> Self {
        Self(Box::new(array::from_fn(|_| Shard(Mutex::default()))))
    }
}

impl<V: Clone> ShardedMap<V> {
    pub(crate) fn insert(&self, key: u64, value: V) {
        lock(self.shard(key)).insert(key, value);
    }

    pub(crate) fn get(&self, key: u64) -> Option<V> {
        lock(self.shard(key)).get(&key).cloned()
    }

    pub(crate) fn remove(&self, key: u64) -> Option<V> {
        lock(self.shard(key)).remove(&key)
    }

    /// A copy, so that no lock is held while it is gone through.
    pub(crate) fn values(&self) -> Vec<V> {
        self.0
            .iter()
            .flat_map(|Shard(shard)| lock(shard).values().cloned().collect::<Vec<_>>())
            .collect()
    }

    fn shard(&self, key: u64) -> &Mutex<BTreeMap<u64, V>> {
        // Fibonacci hashing: the top bits of the product spread keys that are close together.
        let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let Shard(shard) = &self.0[(mixed >> (u64::BITS - SHARDS.ilog2())) as usize];
        shard
    }
}
