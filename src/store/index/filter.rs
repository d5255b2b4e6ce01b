//! A Bloom filter over the locators of some segments. Nearly every locator that is looked up is new,
//! and the filter says so without reading the disk.

use crate::store::index_types::Locator;

/// At this load, about one new locator in 200 is taken for a known one.
const LOCATORS_PER_WORD: u64 = 4;

/// 40 MB, which serves 10 million calls. Past that, a bulk load only gets slower.
const MAX_WORDS: u64 = 5 << 20;

pub(super) struct LocatorFilter {
    /// Empty until the first insertion. All bits of a locator are in one word: one wait for memory.
    words: Vec<u64>,
    capacity: u64,
    length: u64,
}

impl LocatorFilter {
    pub(super) fn new(capacity: u64) -> Self {
        Self { words: Vec::new(), capacity, length: 0 }
    }

    pub(super) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// How many more locators it is meant for.
    pub(super) fn room(&self) -> u64 {
        self.capacity.saturating_sub(self.length)
    }

    pub(super) fn insert(&mut self, locator: Locator) {
        if self.words.is_empty() {
            let words = (self.capacity / LOCATORS_PER_WORD).clamp(1, MAX_WORDS);
            self.words = vec![0; words as usize];
        }
        let place = self.place_of(locator);
        let bits = bits_of(locator);
        if self.words[place] & bits != bits {
            self.words[place] |= bits;
            self.length += 1;
        }
    }

    pub(super) fn may_contain(&self, locator: Locator) -> bool {
        let bits = bits_of(locator);
        self.words.get(self.place_of(locator)).is_some_and(|word| word & bits == bits)
    }

    /// It rises with the locator, so a segment's sorted locators fill the words in order.
    fn place_of(&self, locator: Locator) -> usize {
        ((u128::from(locator.0) * self.words.len() as u128) >> Locator::BITS) as usize
    }
}

fn bits_of(locator: Locator) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = locator.0.wrapping_mul(GOLDEN_RATIO);
    let mut bits = 0;
    for shift in [28, 34, 40, 46, 52, 58] {
        bits |= 1 << ((mixed >> shift) % 64);
    }
    bits
}
