//! Finding the next byte that matters. Most gaps are a few bytes long and some are megabytes, so
//! each search looks nearby before it pays for a call to `memchr`.

use memchr::{memchr2, memchr3};

/// The position of the first `"` or `\`.
#[inline]
pub(super) fn quote_or_escape(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest set bit is in the first byte of `word` that equals `byte`.
    let matches = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };

    let mut rest = bytes;
    for _ in 0..3 {
        let Some((word, after)) = rest.split_first_chunk() else {
            let found = rest.iter().position(|byte| matches!(byte, b'"' | b'\\'));
            return found.map(|at| bytes.len() - rest.len() + at);
        };
        let word = u64::from_le_bytes(*word);
        let found = matches(word, b'"') | matches(word, b'\\');
        if found != 0 {
            return Some(bytes.len() - rest.len() + found.trailing_zeros() as usize / 8);
        }
        rest = after;
    }
    memchr2(b'"', b'\\', rest).map(|at| bytes.len() - rest.len() + at)
}

/// The position of the quote that closes a string, in the bytes after the one that opens it.
#[inline]
pub(super) fn closing_quote(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += quote_or_escape(bytes.get(at..)?)?;
        if bytes.get(at) == Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The position of the first quote, bracket or brace.
#[inline]
pub(super) fn structure(bytes: &[u8]) -> Option<usize> {
    const NEAR: usize = 16;
    // Bounds how far the first search can run past what the second then finds.
    const WINDOW: usize = 1024;

    let (near, far) = bytes.split_at(bytes.len().min(NEAR));
    let found = near.iter().position(|byte| matches!(byte, b'"' | b'[' | b']' | b'{' | b'}'));
    found.or_else(|| {
        far.chunks(WINDOW).enumerate().find_map(|(index, window)| {
            let first = memchr3(b'"', b'[', b']', window);
            let before = first.and_then(|at| window.get(..at)).unwrap_or(window);
            Some(NEAR + index * WINDOW + memchr2(b'{', b'}', before).or(first)?)
        })
    })
}
