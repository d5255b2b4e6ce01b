use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use super::Reader;
use crate::{call::Calls, pipeline::Health};

/// The application's handle on the layer. Dropping it [shuts down](Self::shutdown).
#[must_use = "dropping this stops export at once; keep it until the program ends"]
pub struct Telemetry(pub(super) Arc<Running>);

pub(super) struct Running {
    pub(super) calls: Arc<Calls>,
    #[cfg(feature = "otel")]
    pub(super) export: crate::export::Shutdown,
    pub(super) deadline: Duration,
    pub(super) has_shut_down: AtomicBool,
}

impl Telemetry {
    /// The totals and budgets.
    pub fn reader(&self) -> Reader {
        Reader(Arc::clone(&self.0.calls.tree.pipeline))
    }

    /// What has been delivered, lost and warned of so far.
    pub fn health(&self) -> Health {
        self.0.calls.tree.pipeline.health()
    }

    /// Records the calls that are still open as cancelled, and delivers what has not been exported.
    ///
    /// It waits for calls that other threads are ending, and for delivery, for at most
    /// [one deadline](super::Builder::shutdown_deadline), and counts what it misses. Before that it
    /// reads the rest of the ledger, if that may show a call to be a duplicate.
    ///
    /// Call it where destructors will not run, as before [`std::process::exit`], in a signal handler
    /// of your own or in a [budget's callback](Reader::on_exceeded). Later calls still reach the reader
    /// and the ledger. Calling it again does nothing.
    pub fn shutdown(&self) -> Health {
        self.0.shut_down();
        self.health()
    }
}

impl Running {
    /// Several threads may be in here at once, and so may a callback that one of the steps sets off. Each
    /// runs every step, and `has_shut_down` is set only at the end. Otherwise a second caller could
    /// return, and exit the process, while the first is still delivering.
    pub(super) fn shut_down(&self) {
        if self.has_shut_down.load(Ordering::SeqCst) {
            return;
        }
        let tree = &self.calls.tree;
        tree.probe_global_filter();
        self.calls.cancel_all();
        tree.cancel_open_spans();
        // A slow ledger or store must not use up the time that export needs.
        #[cfg(feature = "otel")]
        let kept_for_export =
            if self.export.has_work() { self.deadline / 2 } else { Duration::ZERO };
        #[cfg(not(feature = "otel"))]
        let kept_for_export = Duration::ZERO;
        let waited = tree.pipeline.flush(self.deadline - kept_for_export);
        let left = self.deadline.saturating_sub(waited);
        let export_started = Instant::now();
        #[cfg(feature = "otel")]
        self.export.run(left, &tree.pipeline.monitor);
        tree.pipeline.count_stragglers(left.saturating_sub(export_started.elapsed()));
        tree.pipeline.monitor.log_warnings();
        self.has_shut_down.store(true, Ordering::SeqCst);
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.shut_down();
        self.0.calls.tree.pipeline.monitor.is_closed.store(true, Ordering::SeqCst);
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("health", &self.health()).finish_non_exhaustive()
    }
}
