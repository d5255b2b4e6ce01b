//! What a request asks of its provider, and how far its response got. A budget goes by these for as
//! long as it has no usage to go by.

use std::{sync::Arc, time::Duration};

use super::{Detail, Limits, Name, Usage};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Demand {
    Tokens(TokenDemand),
    /// Pictures, characters or seconds.
    Pieces(Box<PieceDemand>),
    /// `None` if its requests were not seen.
    Batch(Option<Arc<[AlikeRequests]>>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TokenDemand {
    /// The most that it can use. With hosted tools, this is only an allowance.
    pub(crate) limits: Limits,
    /// Whether nothing can take the call past those limits.
    pub(crate) is_bounded: bool,
    pub(crate) presumed_input: u64,
    /// The provider goes on with it whatever becomes of the caller.
    pub(crate) is_for_background: bool,
    /// The kind of output that it asks for, if that is dearer than text.
    pub(crate) output_kind: Option<Detail>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PieceDemand {
    /// The order in every unit that it could be billed by. A model has rates for only some.
    pub(crate) usage: Usage,
    /// OpenAI's model for such work. Its price stands in if the request was not seen to name one.
    pub(crate) usual_model: Option<&'static str>,
}

/// Requests of a batch that have the same rates.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AlikeRequests {
    pub(crate) count: u64,
    /// `None` where the batch as a whole names it.
    pub(crate) model: Option<Name>,
    pub(crate) is_embedding: bool,
    /// Their mean, rounded up.
    pub(crate) limits: Limits,
}

/// How far a response had got when its call ended.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Headway {
    /// Since the request was sent.
    pub(crate) ran: Duration,
    pub(crate) is_stream: bool,
    /// The tokens that the bytes which came are sure to be worth.
    pub(crate) output_seen: u64,
    /// The provider has said that it goes on with the work by itself.
    pub(crate) is_in_background: bool,
}
