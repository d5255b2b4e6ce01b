//! Decides when two sightings are one call, and which of them to believe.
//!
//! This covers the same `id` and the same response id. Nesting is resolved earlier, in the layer,
//! because it needs the span tree.

mod entry;
mod index;
mod key;

pub(crate) use entry::{Entry, Origin};
#[cfg(feature = "import")]
pub(crate) use index::Position;
pub(crate) use index::{Change, Index};
pub(crate) use key::{Key, Label, LabelMap, is_unique_response_id};
