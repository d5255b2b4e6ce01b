use std::{
    cell::Cell,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::Reader;
use crate::{export::Export, layer::Tree, meter::Health, plumbing::lock};

/// The application's handle on the layer. Dropping it [shuts down](Self::shutdown).
#[must_use = "dropping this stops export at once; keep it until the program ends"]
pub struct Telemetry {
    pub(super) tree: Arc<Tree>,
    /// `None` after shutdown.
    pub(super) export: Mutex<Option<Export>>,
    /// Held throughout shutdown, so that a second caller does not exit before the first has delivered.
    pub(super) turn: Mutex<()>,
    pub(super) deadline: Duration,
}

impl Telemetry {
    /// The totals and budgets.
    pub fn reader(&self) -> Reader {
        Reader(Arc::clone(&self.tree.meter))
    }

    /// What has been delivered, lost and warned of so far.
    pub fn health(&self) -> Health {
        self.tree.meter.vitals.health()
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
        thread_local!(static HAS_TURN: Cell<bool> = const { Cell::new(false) });

        // Ending a call can run a callback that shuts down too. That one then does the rest.
        let had_turn = HAS_TURN.replace(true);
        let _turn = (!had_turn).then(|| lock(&self.turn));
        if lock(&self.export).is_some() {
            self.tree.probe_global_filter();
            self.tree.end_open_spans();
            self.tree.meter.close_ledger();
        }
        let export = lock(&self.export).take();
        if let Some(export) = export {
            export.shutdown(self.deadline, &self.tree.meter.vitals);
        }
        HAS_TURN.set(had_turn);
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
