//! A part of a price list that is decoded when it is first needed. A process uses a few of the lists'
//! thousands of models, and decoding them all would take longer than all else that it does here.

use std::{ops::Range, sync::OnceLock};

#[derive(Debug)]
pub(super) struct Lazy<T> {
    place: Range<usize>,
    decoded: OnceLock<Option<T>>,
}

impl<T> Lazy<T> {
    /// `part` is a slice of `list`.
    pub(super) fn new(list: &str, part: &str) -> Self {
        Self { place: place_in(list, part), decoded: OnceLock::new() }
    }

    /// `list` is the text that it was made of. `None` if `decode` gave that.
    pub(super) fn get(&self, list: &str, decode: impl FnOnce(&str) -> Option<T>) -> Option<&T> {
        self.decoded.get_or_init(|| decode(self.text(list))).as_ref()
    }

    pub(super) fn text<'a>(&self, list: &'a str) -> &'a str {
        &list[self.place.clone()]
    }
}

/// `part` is a slice of `list`.
pub(super) fn place_in(list: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - list.as_ptr().addr();
    start..start + part.len()
}
