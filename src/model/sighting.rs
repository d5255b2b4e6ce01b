use std::{sync::Arc, time::Duration};

use super::{Demand, Headway, Name, Outline, Record, Usage, Value};

/// One look at one call, before it is priced. A call can have several: its response on the wire, a
/// client's span, a later fetch.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) record: Record,
    /// Work that the response bills to further models.
    pub(crate) other_models: Vec<OtherModel>,
    pub(crate) timing: Timing,
    /// Present if a tap saw a request that may be billed.
    pub(crate) demand: Option<Demand>,
    pub(crate) headway: Headway,
    /// Present if a tap saw a request that is a conversation.
    pub(crate) outline: Option<Arc<Outline>>,
    /// What a tap adds to its span beyond the record. `None` if no tap made the sighting.
    #[cfg_attr(not(feature = "otel"), expect(dead_code, reason = "only export reads it"))]
    pub(crate) attributes: Option<Vec<(&'static str, Value)>>,
}

/// An advisor's work, an attempt that was handed on, or a hosted tool's own model.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OtherModel {
    pub(crate) model: Name,
    pub(crate) usage: Usage,
    /// As [`Record::refusal`].
    pub(crate) refusal: Option<Name>,
}

impl OtherModel {
    pub(crate) const UNNAMED: Name = Name::from_static("unknown");
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    pub(crate) duration: Duration,
    pub(crate) first_chunk: Option<Duration>,
}

impl Sighting {
    pub(crate) fn new(mut record: Record, timing: Timing) -> Self {
        record.duration_ms = timing.duration.as_millis().try_into().ok();
        Self { timing, ..Self::untimed(record) }
    }

    /// Of a call that we did not see run.
    pub(crate) fn untimed(record: Record) -> Self {
        Self {
            record,
            other_models: Vec::new(),
            timing: Timing::default(),
            demand: None,
            headway: Headway::default(),
            outline: None,
            attributes: None,
        }
    }
}

/// Why a span's own part is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Complete,
    /// Dropped, or still open at shutdown.
    Cancelled,
    /// With the error type.
    Failed(&'static str),
}
