//! Three ways to read JSON, none of which builds a tree.
//!
//! - A [`Tape`] indexes a small document in place, and a [`Json`] looks values up in that index.
//! - A [`Skim`] reduces a document that is large, or arrives in pieces, to one that is small.
//! - A [`Shape`] recognises an event that differs from an earlier one only in its text, so that it
//!   need not be parsed at all.
//!
//! The tape alone is little quicker than `serde`. It is used because the other two build on it, and
//! because a member of an unexpected type loses only that member, where `serde` would reject the
//! whole struct.

mod search;
mod shape;
mod skim;
mod tape;
mod value;

pub(super) use shape::Shape;
pub(super) use skim::{Keep, Skim};
pub(super) use tape::{Document, Tape};
pub(super) use value::{Json, to_count};

/// The largest body or event that is read.
pub(super) const MAX_BYTES: usize = 256 << 20;

/// The deepest nesting that is read.
const MAX_DEPTH: usize = 128;

/// The largest document that is held or indexed as it is. A larger one is skimmed.
pub(super) const MAX_SMALL_BYTES: usize = 32 << 10;

/// How much of a string is read: enough for a whole name, even one written with escapes.
const MAX_STRING: usize = 8 * crate::model::Name::MAX_LEN;
