//! A part of a price list that is decoded when it is first needed. A process uses a few of the lists'
//! thousands of models, and decoding them all would be most of what this crate costs it at start-up.

use std::{ops::Range, sync::OnceLock};

/// It keeps the byte range of its part and not a slice, so that one struct can own both a list's text
/// and its parts. Every method must therefore be given the same `list`.
#[derive(Debug)]
pub(super) struct Lazy<T> {
    range: Range<usize>,
    /// `None` inside once decoding has failed, so that it is not tried again.
    decoded: OnceLock<Option<T>>,
}

impl<T> Lazy<T> {
    /// `part` must be a slice of `list`.
    pub(super) fn new(list: &str, part: &str) -> Self {
        Self { range: byte_range_in(list, part), decoded: OnceLock::new() }
    }

    /// Runs `decode` on the part's text the first time, and gives that result from then on.
    pub(super) fn get_or_decode(
        &self,
        list: &str,
        decode: impl FnOnce(&str) -> Option<T>,
    ) -> Option<&T> {
        self.decoded.get_or_init(|| decode(self.text(list))).as_ref()
    }

    pub(super) fn text<'a>(&self, list: &'a str) -> &'a str {
        &list[self.range.clone()]
    }
}

/// Where `part` lies in `list`, by their addresses. It must be a slice of `list`, and not a copy of one.
pub(super) fn byte_range_in(list: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - list.as_ptr().addr();
    let end = start + part.len();
    debug_assert!(end <= list.len(), "the part lies outside the list");
    start..end
}
