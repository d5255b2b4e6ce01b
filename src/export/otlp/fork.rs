//! Notices that export is being used in a forked child.
//!
//! The SDK's threads stay with the parent. In the child nothing would empty their queues, and a
//! flush would wait for ever. So the child counts what it cannot send, and never calls on them.
//!
//! The pipeline also notices a fork, but only when it next needs its own threads or files. A child
//! can end a span, or drop a provider, before that. So export compares process ids for itself.

use std::{
    process,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use crate::pipeline::{Loss, Monitor, Sink, Submission, Topic};

/// The process in which export was started.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pid: u32,
}

impl Origin {
    pub(super) fn here() -> Self {
        Self { pid: process::id() }
    }

    /// True in a child of that process, and never in the process itself.
    pub(super) fn has_forked(self) -> bool {
        process::id() != self.pid
    }
}

/// Counts one thing that a forked child cannot export. It logs, so no lock may be held.
pub(super) fn count_loss(monitor: &Monitor, loss: Loss) {
    monitor.lose(loss, 1);
    monitor.warn(Topic::Export, "fork", || {
        "this process was forked after export had started, so its spans and metrics are lost. The \
         reader and the ledger are unaffected. Fork before you start tracing-llm"
            .to_owned()
    });
}

/// Counts a child's metrics as one failed export, at its first call.
pub(super) struct LostMetrics {
    origin: Origin,
    monitor: Arc<Monitor>,
    is_counted: AtomicBool,
}

impl LostMetrics {
    pub(super) fn boxed(origin: Origin, monitor: Arc<Monitor>) -> Box<dyn Sink> {
        Box::new(Self { origin, monitor, is_counted: AtomicBool::new(false) })
    }
}

impl Sink for LostMetrics {
    fn counted(&self, _: &Submission) {
        if self.origin.has_forked() && !self.is_counted.swap(true, Ordering::Relaxed) {
            count_loss(&self.monitor, Loss::MetricExport);
        }
    }
}
