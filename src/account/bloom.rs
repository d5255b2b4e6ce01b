//! Remembers that a hash has been seen, in four bytes for each and 64 MB at most.

/// With this many hashes, a layer takes one new hash in five million for a known one.
const HASHES_PER_LAYER: usize = 1 << 20;
const BITS_PER_LAYER: u64 = 1 << 25;
const BITS_PER_HASH: u64 = 22;

/// The last layer takes all further hashes, and is then wrong more and more often.
const MAX_LAYERS: usize = 16;

/// A Bloom filter that grows by layers. It takes no memory until the first insertion.
#[derive(Default)]
pub(super) struct Bloom {
    layers: Vec<Vec<u64>>,
    hashes: usize,
}

impl Bloom {
    pub(super) fn insert(&mut self, hash: u64) {
        if self.hashes >= self.layers.len() * HASHES_PER_LAYER && self.layers.len() < MAX_LAYERS {
            self.layers.push(vec![0; BITS_PER_LAYER as usize / 64]);
        }
        self.hashes += 1;
        if let Some(layer) = self.layers.last_mut() {
            for (word, bit) in bits_of(hash) {
                layer[word] |= bit;
            }
        }
    }

    pub(super) fn may_contain(&self, hash: u64) -> bool {
        self.layers.iter().any(|layer| bits_of(hash).all(|(word, bit)| layer[word] & bit != 0))
    }
}

fn bits_of(hash: u64) -> impl Iterator<Item = (usize, u64)> {
    let step = hash >> 32 | 1;
    (0..BITS_PER_HASH).map(move |number| {
        let bit = hash.wrapping_add(number * step) % BITS_PER_LAYER;
        (bit as usize / 64, 1 << (bit % 64))
    })
}
