//! JSON at three speeds, none of which builds a tree.
//!
//! A [`Shape`] recognises an event that differs from an earlier one only in its text. A [`Tape`]
//! indexes a small document in place. A [`Skim`] makes a small document of a large or divided one.
//!
//! The tape alone is little quicker than `serde`. But the other two are built on it, and a member of an
//! odd type costs only that member, where it would fail a struct.

mod search;
mod shape;
mod skim;
mod tape;
mod value;

pub(super) use shape::Shape;
pub(super) use skim::{Keep, Skim};
pub(super) use tape::Tape;
pub(super) use value::{Json, to_count};

/// The largest body or event that is read.
pub(super) const MAX_BYTES: usize = 256 << 20;

/// The deepest nesting that is read.
const MAX_DEPTH: usize = 128;

/// The largest document that is held or indexed as it is. A larger one is skimmed.
pub(super) const MAX_SMALL_BYTES: usize = 32 << 10;

/// How much of a string is read: enough for a whole name, even one written with escapes.
const MAX_STRING: usize = 8 * crate::model::Name::MAX_LEN;
