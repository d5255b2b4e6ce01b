//! The plain values that every other folder passes along: a call's record, its usage and its cost.

#[macro_use]
mod codes;
#[macro_use]
mod count;
pub(crate) mod attribute;
mod batch;
mod cost;
mod demand;
mod error;
mod field;
mod hasher;
mod keyed;
mod miss;
mod name;
mod note;
mod outline;
mod record;
mod refusal;
mod sighting;
mod tags;
pub mod text;
mod usage;
mod usd;
mod writer;

pub(crate) use batch::{BATCH, BatchResult, BatchSize, BatchStatus, DEFERRED, UNNAMED_RESULT};
pub(crate) use codes::Code;
pub use codes::{CostSource, Outcome, Source, State, Unreadable};
pub(crate) use cost::Cost;
pub use cost::{CostGap, CostGaps, CostParts};
pub(crate) use count::{ByCount, Count, Counts, MAX_COUNT};
pub(crate) use demand::{AlikeRequests, Demand, Headway, PieceDemand, TokenDemand};
pub use error::Error;
pub(crate) use error::Setting;
#[cfg(feature = "otel")]
pub(crate) use field::FIELDS;
pub(crate) use field::{Setter, Value, reader_of};
pub(crate) use hasher::QuickHash;
pub(crate) use keyed::Keyed;
pub use miss::{CacheMiss, MissCause};
pub use name::Name;
pub(crate) use note::{Note, NoteKind};
pub(crate) use outline::{Block, Outline, Part};
pub(crate) use record::{
    DEFAULT_USAGE_ID, NOT_SENT, OVERFLOW, REFUSED, TIMEOUT, VERSION, is_unique_response_id,
};
pub use record::{Hold, Limits, Record};
#[cfg(feature = "_adapter")]
pub(crate) use refusal::REFUSAL_MARK;
pub use refusal::{Refusal, is_refusal};
pub(crate) use sighting::{Ending, OtherModel, Sighting, Timing};
pub(crate) use tags::TAG_PREFIX;
pub use tags::{TagKey, Tags};
pub use usage::{Detail, Details, Usage};
pub use usd::Usd;
pub(crate) use writer::WriterId;
