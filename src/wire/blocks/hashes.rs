//! The hashes of an outline.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use super::{MARKER_KEYS, text_of};
use crate::{model::QuickHash, wire::json::Json};

/// These hashes are never stored, so they can use a quicker function than the XXH3 of those that are.
#[inline]
pub(super) fn of_bytes(bytes: &[u8], seed: u64) -> u64 {
    let mut hasher = FixedState::with_seed(seed).build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

/// A text has the same hash in a block as alone. Clients put it in a block in order to mark it.
#[inline]
pub(super) fn of_block(block: Json<'_>, seed: u64) -> u64 {
    let text = text_of(block);
    if text.exists() { of_bytes(text.raw(), seed) } else { of_members(block, seed) }
}

/// Hashes a block that is not only text. Markers are left out: they move from turn to turn, and are
/// no part of what is cached.
fn of_members(block: Json<'_>, seed: u64) -> u64 {
    let mut sum = seed;
    for (key, value) in block.members() {
        if value.first().exists() && key == b"content" {
            sum = value.items().fold(sum, |sum, inner| of_block(inner, sum));
        } else if value.exists() && !MARKER_KEYS.iter().any(|marker| key == marker.as_bytes()) {
            sum = of_bytes(value.raw(), sum);
        }
    }
    sum
}

/// The two hashes of a block of the system prompt.
pub(super) struct SystemHashes {
    pub(super) whole: u64,
    /// This leaves out each word that has a digit, such as a time, a count or an id.
    pub(super) without_values: u64,
}

impl SystemHashes {
    pub(super) fn of(block: Json<'_>, seed: u64) -> Self {
        let text = text_of(block);
        if text.exists() {
            Self::of_text(text.raw(), seed)
        } else {
            Self { whole: of_members(block, seed), ..Self::of_text(block.raw(), seed) }
        }
    }

    /// A system prompt is long, so each byte is hashed once: as part of a value, or of the rest.
    fn of_text(text: &[u8], seed: u64) -> Self {
        let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        let mut values = seed;
        let mut without_values = seed;
        let mut rest = text;
        while let Some(digit) = first_digit(rest) {
            let (before, from_digit) = rest.split_at(digit);
            let word_start = digit - before.iter().rev().take_while(is_in_word).count();
            let word_end = digit + from_digit.iter().take_while(is_in_word).count();
            without_values = of_bytes(&rest[..word_start], without_values);
            values = of_bytes(&rest[word_start..word_end], values);
            rest = &rest[word_end..];
        }
        without_values = of_bytes(rest, without_values);
        Self { whole: QuickHash::default().hash_one((without_values, values)), without_values }
    }
}

fn first_digit(text: &[u8]) -> Option<usize> {
    const STRIDE: usize = 32;
    // This does not short-circuit, so that the compiler can vectorise it.
    let has_digit =
        |stride: &[u8]| stride.iter().fold(false, |found, byte| found | byte.is_ascii_digit());
    let strides_without = text.chunks_exact(STRIDE).take_while(|stride| !has_digit(stride)).count();
    let skipped = strides_without * STRIDE;
    Some(skipped + text[skipped..].iter().position(u8::is_ascii_digit)?)
}
