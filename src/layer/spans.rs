//! What the layer needs of whatever exports spans.

use std::{sync::Arc, time::SystemTime};

use tracing::{Dispatch, span};

use crate::{model::Name, pipeline::PendingVerdict};

/// Both traits run the application's samplers and span processors.
pub(crate) trait SpanSink: Send + Sync {
    /// `None` if this span is not being turned into one for export.
    fn find(&self, id: &span::Id, dispatch: &Dispatch) -> Option<Box<dyn ExportedSpan + '_>>;

    /// Whether a span that only names things is to be ended here too.
    fn wants_scopes(&self) -> bool;
}

pub(crate) trait ExportedSpan {
    /// The trace id and the span id.
    fn ids(&self) -> Option<(Name, Name)>;

    /// Whether it was sampled, and has not ended.
    fn is_recording(&self) -> bool;

    /// Ends it. It leaves once `verdict` says what it added.
    fn end(&self, is_inference: bool, verdict: Arc<PendingVerdict>, time: SystemTime);
}
