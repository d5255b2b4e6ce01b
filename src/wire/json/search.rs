//! Finding the next byte that matters. Most gaps are a few bytes long and some are megabytes, so
//! each search looks nearby before it pays for a call to `memchr`.

use memchr::{memchr, memchr2, memchr3};

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// The position of the first quote that no backslash escapes. `bytes` must not begin inside an escape.
///
/// It searches for quotes alone, since text can have an escape every few bytes and stopping at each
/// is slow.
#[inline(always)]
pub(super) fn unescaped_quote(bytes: &[u8]) -> Option<usize> {
    let first = any_quote(bytes)?;
    match bytes.get(..first)? {
        [.., b'\\'] => unescaped_quote_from(bytes, first),
        _ => Some(first),
    }
}

#[inline(always)]
fn any_quote(bytes: &[u8]) -> Option<usize> {
    first_of(bytes, *b"\"", |rest| memchr(b'"', rest))
}

/// Goes on with [`unescaped_quote`] from `quote`, which has a backslash before it.
fn unescaped_quote_from(bytes: &[u8], mut quote: usize) -> Option<usize> {
    while ends_in_escape(&bytes[..quote]) {
        // Looking back two bytes is quicker, and is enough for prose and code. Eight are for JSON
        // within JSON, whose quotes have three or seven backslashes.
        let at = skip_escaped_quotes::<2>(bytes, quote + 1);
        let at = skip_escaped_quotes::<8>(bytes, at);
        quote = at + any_quote(&bytes[at..])?;
    }
    Some(quote)
}

/// Goes from `start` a block at a time, and returns where the first block begins that may have an
/// unescaped quote.
///
/// It looks at `LOOKBACK` bytes before each quote. If all are backslashes, the run may be longer.
/// `LOOKBACK` must be even, so that the skip then stops, and the caller counts the whole run.
#[inline(always)]
fn skip_escaped_quotes<const LOOKBACK: usize>(bytes: &[u8], start: usize) -> usize {
    const BLOCK: usize = 32;
    // Nothing here short-circuits, so that the compiler can vectorise the loops.
    let may_have_unescaped_quote = |window: &[u8]| {
        let mut may_have_one = false;
        for at in 0..BLOCK {
            let mut is_escaped = false;
            for byte in &window[at..at + LOOKBACK] {
                is_escaped = (*byte == b'\\') & !is_escaped;
            }
            may_have_one |= (window[at + LOOKBACK] == b'"') & !is_escaped;
        }
        may_have_one
    };

    let Some(with_lookback) = start.checked_sub(LOOKBACK) else { return start };
    let mut rest = &bytes[with_lookback..];
    while rest.get(..LOOKBACK + BLOCK).is_some_and(|window| !may_have_unescaped_quote(window)) {
        rest = &rest[BLOCK..];
    }
    bytes.len() - rest.len() + LOOKBACK
}

/// The key at the start of `inside`, the bytes after its opening quote. `None` unless it is *plain*:
/// 1 to 15 bytes, with no space, `!` or control character, and no backslash at its end. Also `None`
/// in the last 15 bytes of a text.
///
/// It goes byte by byte. Keys recur, so the processor predicts where each ends and runs on, whereas
/// it must wait for a position that is computed from eight bytes at once.
#[inline(always)]
pub(super) fn plain_key(inside: &[u8]) -> Option<&[u8]> {
    let near: &[u8; 16] = inside.first_chunk()?;
    // Line ends have lower values than the quote, so one comparison stops at either.
    let stop = near.iter().position(|byte| *byte <= b'"')?;
    let key = &near[..stop];
    (near[stop] == b'"' && *key.last()? != b'\\').then_some(key)
}

/// Whether the last byte is a backslash that escapes the next.
pub(super) fn ends_in_escape(bytes: &[u8]) -> bool {
    bytes.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// The position of the first `"`, `\` or line end.
#[inline(always)]
fn string_stop(bytes: &[u8]) -> Option<usize> {
    first_of(bytes, *b"\"\\\n\r", |rest| {
        let found = memchr3(b'"', b'\\', b'\n', rest)?;
        memchr(b'\r', rest.get(..found)?).or(Some(found))
    })
}

/// The position of the first byte that is one of `wanted`.
///
/// The first 32 bytes are compared eight at a time, as one `u64`. `far` searches the rest.
#[inline(always)]
fn first_of<const N: usize>(
    bytes: &[u8],
    wanted: [u8; N],
    far: impl Fn(&[u8]) -> Option<usize>,
) -> Option<usize> {
    // The lowest set bit is in the first byte of `word` that equals `byte`.
    let matches = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };

    let mut at = 0;
    while at < 32
        && let Some(word) = bytes.get(at..)?.first_chunk()
    {
        let word = u64::from_le_bytes(*word);
        let found = wanted.iter().fold(0, |found, byte| found | matches(word, *byte));
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    let rest = bytes.get(at..)?;
    let found = match rest.len() {
        ..8 => rest.iter().position(|byte| wanted.contains(byte)),
        _ => far(rest),
    };
    Some(at + found?)
}

/// The position of the quote that closes a string, in the bytes after the one that opens it.
/// No string runs past the end of a line.
#[inline(always)]
pub(super) fn closing_quote(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += string_stop(bytes.get(at..)?)?;
        match bytes.get(at..)? {
            [b'"', ..] => return Some(at),
            [b'\\', escaped, ..] if !matches!(escaped, b'\n' | b'\r') => at += 2,
            _ => return None,
        }
    }
}

/// As `strip_prefix`, but without its call to `memcmp` for a prefix of one byte or none.
#[inline(always)]
pub(super) fn after<'a>(bytes: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    match prefix {
        [] => Some(bytes),
        [only] => match bytes {
            [first, rest @ ..] if first == only => Some(rest),
            _ => None,
        },
        _ => bytes.strip_prefix(prefix),
    }
}

/// The bytes after any spaces.
#[inline]
pub(super) fn skip_spaces(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix(b"    ") {
        bytes = rest;
    }
    while let Some(rest) = bytes.strip_prefix(b" ") {
        bytes = rest;
    }
    bytes
}

/// The position of the first bracket or brace outside a string, or of a quote that opens a long or
/// unfinished string.
#[inline]
pub(super) fn bracket_or_long_string(bytes: &[u8]) -> Option<usize> {
    const SHORT: usize = 64;

    let mut at = 0;
    loop {
        at += quote_or_bracket(&bytes[at..])?;
        let [b'"', inside @ ..] = &bytes[at..] else { return Some(at) };
        let Some(length) = closing_quote(&inside[..inside.len().min(SHORT)]) else {
            return Some(at);
        };
        at += length + 2;
    }
}

/// The position of the first quote, bracket or brace.
#[inline(always)]
fn quote_or_bracket(bytes: &[u8]) -> Option<usize> {
    const NEAR: usize = 16;
    // `memchr` looks for three bytes at most, so five take two searches. The window keeps the
    // first from running far past a brace that the second then finds.
    const WINDOW: usize = 1024;

    let (near, far) = bytes.split_at(bytes.len().min(NEAR));
    let found = near.iter().position(|byte| matches!(byte, b'"' | b'[' | b']' | b'{' | b'}'));
    if found.is_some() {
        return found;
    }
    for (index, window) in far.chunks(WINDOW).enumerate() {
        let first = memchr3(b'"', b'[', b']', window);
        let before = first.and_then(|at| window.get(..at)).unwrap_or(window);
        if let Some(at) = memchr2(b'{', b'}', before).or(first) {
            return Some(NEAR + index * WINDOW + at);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_string_ends_at_its_first_unescaped_quote() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let pieces = [r#"\""#, r"\\", r"\n", "text", "a", r#"\\\""#, r"\\\\\\"];
            let inside: String =
                (0..random.usize(..60)).map(|_| random.choice(pieces).unwrap()).collect();
            assert_eq!(super::unescaped_quote(inside.as_bytes()), None);
            let closed = format!(r#"{inside}", "{inside}""#);
            assert_eq!(super::unescaped_quote(closed.as_bytes()), Some(inside.len()), "{closed}");
        }
    }
}
