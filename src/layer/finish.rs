//! Finishes a node's span: the fields of a call's own, and the span that is exported for any.

use std::{sync::Arc, time::SystemTime};

use tracing::{Span, dispatcher};

use super::{
    ExportedSpan,
    call_span::{Share, describe},
};
use crate::{
    model::Record,
    pipeline::{PendingVerdict, Submission},
    plumbing::catch_panic,
};

pub(super) struct Finish {
    /// Disabled unless it is a call's own.
    pub(super) span: Span,
    /// Whether any layer could read the result in that span's fields.
    pub(super) writes_fields: bool,
    pub(super) exported: Option<Box<dyn ExportedSpan>>,
    pub(super) is_inference: bool,
    pub(super) time: SystemTime,
    /// Whether its counts are left to the span around it.
    pub(super) leaves_counts: bool,
}

impl Finish {
    /// `attempt` is the call's record, if it has a wrapper.
    pub(super) fn run(self, pending: &Arc<PendingVerdict>, attempt: Option<Record>) {
        if self.span.is_disabled() || !self.writes_fields {
            return self.export(pending);
        }
        // The wrapper cannot close, and so give the verdict, while this span is kept open.
        if let Some(record) = attempt
            && !pending.is_due()
        {
            let share = if self.leaves_counts { Share::Repeated } else { Share::Seen };
            catch_panic(|| describe(&self.span, &record, share));
            return self.export(pending);
        }
        // A later verdict may come on another thread, where the registry would close the span's parent
        // in that thread's subscriber. So the span's own subscriber goes along.
        let dispatch = if pending.is_given() {
            None
        } else {
            self.span.with_subscriber(|(_, dispatch)| dispatch.clone())
        };
        // The verdict keeps this closure, so a strong reference would be a cycle.
        let weak_pending = Arc::downgrade(pending);
        pending.then(move |verdict| {
            let _default = dispatch.as_ref().map(dispatcher::set_default);
            self.describe(verdict);
            if let Some(pending) = weak_pending.upgrade() {
                self.export(&pending);
            }
            // This closes the span, which must happen while its subscriber is the default.
            drop(self);
        });
    }

    fn describe(&self, verdict: &Submission) {
        let increase = verdict.increase_for_span();
        let share = match increase.as_deref() {
            Some(increase) if self.leaves_counts => Share::CostOnly(increase),
            Some(increase) => Share::Added(increase),
            None => Share::Repeated,
        };
        catch_panic(|| describe(&self.span, &verdict.record_for_span(), share));
    }

    fn export(&self, pending: &Arc<PendingVerdict>) {
        if let Some(span) = &self.exported {
            span.end(self.is_inference, Arc::clone(pending), self.time);
        }
    }
}
