use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::Reader;
use crate::{call::Calls, pipeline::Health};

/// The application's handle on the layer. Dropping it [shuts down](Self::shutdown).
#[must_use = "dropping this stops export at once; keep it until the program ends"]
pub struct Telemetry {
    pub(super) calls: Arc<Calls>,
    #[cfg(feature = "otel")]
    pub(super) export: crate::export::Shutdown,
    pub(super) deadline: Duration,
    pub(super) has_shut_down: AtomicBool,
}

impl Telemetry {
    /// The totals and budgets.
    pub fn reader(&self) -> Reader {
        Reader(Arc::clone(&self.calls.tree.pipeline))
    }

    /// What has been delivered, lost and warned of so far.
    pub fn health(&self) -> Health {
        self.calls.tree.pipeline.monitor.health()
    }

    /// Records the calls that are still open as cancelled, and delivers what has not been exported.
    ///
    /// It waits for delivery for at most [one deadline](super::Builder::shutdown_deadline), and warns
    /// of what was lost. Before that it reads the rest of the ledger, if that may show a call to be a
    /// duplicate.
    ///
    /// Call it where destructors will not run, as before [`std::process::exit`], on Ctrl-C or in a
    /// [budget's callback](Reader::on_exceeded). Later calls still reach the reader and the ledger.
    /// Calling it again does nothing.
    pub fn shutdown(&self) -> Health {
        // Each step can be run by several callers at once, and by a callback that one sets off. So
        // none of them returns, and perhaps exits, before all is delivered.
        if !self.has_shut_down.load(Ordering::SeqCst) {
            let tree = &self.calls.tree;
            tree.probe_global_filter();
            self.calls.cancel_all();
            tree.cancel_open_spans();
            #[cfg_attr(not(feature = "otel"), expect(unused_variables))]
            let waited = tree.pipeline.flush(self.deadline / 2);
            #[cfg(feature = "otel")]
            self.export.run(self.deadline.saturating_sub(waited), &tree.pipeline.monitor);
            self.has_shut_down.store(true, Ordering::SeqCst);
        }
        self.health()
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("health", &self.health()).finish_non_exhaustive()
    }
}
