use super::{MAX_BYTES, MAX_DEPTH, MAX_STRING, search};
use crate::model::Unreadable;

/// The most that is kept of one document. Real ones leave a few kilobytes.
const MAX_KEPT: usize = 16 << 20;

/// What a skim keeps of an object or array, decided by its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::wire) enum Keep {
    /// It is left empty.
    Nothing,
    /// Its scalars and its items. Members that are objects or arrays are decided by their own keys.
    Members,
    Everything,
    /// As [`Keep::Members`], but if it is an array no deeper than this, the skim
    /// [stops](Skim::take_list) where it opens, so that the caller can read its items one by one.
    /// The members of the outermost object are at depth 1.
    List(usize),
}

/// Reduces one JSON object, which may arrive in any number of pieces, to its small parts.
///
/// Long strings are cut and unwanted containers are emptied, at the speed of `memchr`. What is left
/// is a JSON object again. Only nesting is checked here.
pub(in crate::wire) struct Skim {
    keep: fn(&[u8]) -> Keep,
    kept: Vec<u8>,
    /// How many bytes of the open object have been pushed.
    seen: usize,
    depth: usize,
    /// The outermost open container that is emptied or kept whole, with the depth around it.
    decided: Option<(Keep, usize)>,
    string: Option<OpenString>,
    is_at_list: bool,
}

struct OpenString {
    /// How many more of its bytes may be kept.
    room: usize,
    /// Whether the last byte was a backslash that escapes the next.
    escaping: bool,
}

impl Skim {
    pub(in crate::wire) fn new(keep: fn(&[u8]) -> Keep) -> Self {
        Self {
            keep,
            kept: Vec::new(),
            seen: 0,
            depth: 0,
            decided: None,
            string: None,
            is_at_list: false,
        }
    }

    /// Whether an object has begun and not ended.
    #[inline]
    pub(in crate::wire) fn is_open(&self) -> bool {
        self.depth > 0
    }

    /// Makes room for a usual document, which then needs no allocation.
    pub(in crate::wire) fn with_room(mut self) -> Self {
        self.kept.reserve(8 * MAX_STRING);
        self
    }

    /// Whether the last push stopped just after the `[` of a [list](Keep::List). If so, the caller
    /// reads the items itself, and its next push must begin with the list's `]`.
    pub(in crate::wire) fn take_list(&mut self) -> bool {
        std::mem::take(&mut self.is_at_list)
    }

    /// What is left of the object that has just ended.
    pub(in crate::wire) fn kept(&self) -> &[u8] {
        &self.kept
    }

    /// Gives up on the open object.
    pub(in crate::wire) fn reset(&mut self) {
        self.kept.clear();
        self.seen = 0;
        self.depth = 0;
        self.decided = None;
        self.string = None;
    }

    /// Begins or continues an object. If it ends in `bytes`, or a list opens, returns the bytes after it.
    pub(in crate::wire) fn push<'a>(
        &mut self,
        bytes: &'a [u8],
    ) -> Result<Option<&'a [u8]>, Unreadable> {
        if !self.is_open() {
            self.reset();
            self.kept.reserve(1024);
            if bytes.first() != Some(&b'{') {
                return Err(Unreadable::Malformed);
            }
        }
        let (allowed, excess) = bytes.split_at(bytes.len().min(MAX_BYTES - self.seen));
        self.seen += allowed.len();
        match self.advance(allowed) {
            Ok(Some(left)) => {
                self.seen -= left;
                Ok(bytes.get(allowed.len() - left..))
            }
            Ok(None) if excess.is_empty() => Ok(None),
            Ok(None) => {
                self.reset();
                Err(Unreadable::TooLarge)
            }
            Err(fault) => {
                self.reset();
                Err(fault)
            }
        }
    }

    /// Returns how many bytes are left over, if the object ends or a list opens.
    fn advance(&mut self, mut rest: &[u8]) -> Result<Option<usize>, Unreadable> {
        while !rest.is_empty() {
            if self.string.is_some() {
                rest = self.continue_string(rest);
                continue;
            }
            let found = search::bracket_or_long_string(rest);
            let (passed, after) = rest.split_at(found.map_or(rest.len(), |at| at + 1));
            rest = after;
            if !self.is_emptying() {
                if self.kept.len() + passed.len() > MAX_KEPT {
                    return Err(Unreadable::TooLarge);
                }
                self.kept.extend_from_slice(passed);
            }
            match found.and(passed.last()) {
                Some(b'"') => {
                    let room = if self.is_emptying() { 0 } else { MAX_STRING };
                    self.string = Some(OpenString { room, escaping: false });
                }
                Some(&opener @ (b'{' | b'[')) => {
                    self.open(opener)?;
                    if self.is_at_list {
                        return Ok(Some(rest.len()));
                    }
                }
                Some(&closer @ (b'}' | b']')) => {
                    self.close(closer);
                    if !self.is_open() {
                        return Ok(Some(rest.len()));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Keeps as much of the open string as there is room for. Returns the bytes after its end.
    fn continue_string<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let Some(OpenString { room, escaping }) = self.string.take() else { return bytes };
        let (escaped, rest) = bytes.split_at(usize::from(escaping));
        let end = search::unescaped_quote(rest).map(|end| escaped.len() + end);

        let taken = end.unwrap_or(bytes.len()).min(room);
        self.kept.extend_from_slice(bytes.split_at(taken).0);
        let Some(end) = end else {
            self.string =
                Some(OpenString { room: room - taken, escaping: search::ends_in_escape(rest) });
            return &[];
        };
        if !self.is_emptying() {
            // A cut may fall just after a backslash, which would escape the closing quote. A `t`
            // completes that escape, and is harmless otherwise.
            self.kept.extend_from_slice(if taken == room { b"t\"" } else { b"\"" });
        }
        bytes.split_at(end + 1).1
    }

    fn open(&mut self, opener: u8) -> Result<(), Unreadable> {
        if self.depth == MAX_DEPTH {
            return Err(Unreadable::TooDeep);
        }
        if self.decided.is_none()
            && let Some(key) = self.last_key()
        {
            match (self.keep)(key) {
                Keep::Members => {}
                Keep::List(depth) => self.is_at_list = opener == b'[' && self.depth <= depth,
                keep @ (Keep::Nothing | Keep::Everything) => {
                    self.decided = Some((keep, self.depth));
                }
            }
        }
        self.depth += 1;
        Ok(())
    }

    fn close(&mut self, closer: u8) {
        self.depth = self.depth.saturating_sub(1);
        if let Some((keep, depth)) = self.decided
            && depth == self.depth
        {
            self.decided = None;
            // Of an emptied container, only the opener has been kept so far.
            if keep == Keep::Nothing {
                self.kept.push(closer);
            }
        }
    }

    fn is_emptying(&self) -> bool {
        matches!(self.decided, Some((Keep::Nothing, _)))
    }

    /// The key of the container that has just opened. An array's item has none.
    fn last_key(&self) -> Option<&[u8]> {
        let (_opener, before) = self.kept.split_last()?;
        let key = before.trim_ascii_end().strip_suffix(b":")?.trim_ascii_end();
        key.strip_suffix(b"\"")?.rsplit(|byte| *byte == b'"').next()
    }

    #[cfg(test)]
    pub(in crate::wire) fn capacity(&self) -> usize {
        self.kept.capacity()
    }
}
