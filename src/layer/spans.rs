//! What the layer needs of whatever exports spans.

use std::{sync::Arc, time::SystemTime};

use tracing::{Dispatch, span};

use crate::{model::Name, pipeline::PendingVerdict};

/// Both traits run the application's samplers and span processors.
pub(crate) trait SpanSink: Send + Sync {
    /// `None` if this span is not being turned into one for export.
    fn find(&self, id: &span::Id, dispatch: &Dispatch) -> Option<Box<dyn ExportedSpan>>;

    /// Keeps a span from leaving until it is [released](Self::release), even if a bridge that stands
    /// before our layer ends it.
    fn watch(&self, id: &span::Id, dispatch: &Dispatch);

    fn release(&self, id: &span::Id);

    /// Whether what is exported is known to pass through our span processor.
    fn is_processed(&self) -> bool;

    /// Whether the layer is also to end the spans that are no call, agent or tool, such as one that only
    /// sets a usage id.
    fn wants_scopes(&self) -> bool;
}

pub(crate) trait ExportedSpan: Send {
    /// The trace id and the span id.
    fn ids(&self) -> Option<(Name, Name)>;

    /// Whether it was sampled, and has not ended.
    fn is_recording(&self) -> bool;

    /// Ends it. It leaves once `verdict` says what it added.
    fn end(&self, is_inference: bool, verdict: Arc<PendingVerdict>, time: SystemTime);
}
