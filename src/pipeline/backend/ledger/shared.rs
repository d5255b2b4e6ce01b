//! What the application's threads and the ledger's worker both use.

use std::{
    io::{self, ErrorKind},
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicUsize},
    },
};

use crate::{
    pipeline::{Loss, Submission, Topic, backend::contract::Context, meter::Seq},
    plumbing::lock,
    store::Outbox,
};

pub(super) struct Shared {
    pub(super) path: PathBuf,
    pub(super) context: Context,
    /// False for a pipe, which cannot be read back.
    pub(super) has_history: bool,
    /// It has all processes' calls. Beneath a store it has only this machine's.
    pub(super) has_all_processes: bool,
    /// It is locked before the meter, never after.
    pub(super) writing: Mutex<Writing>,
    /// The calls that wait to be judged, and those that have been and are not yet delivered.
    pub(super) undelivered: Arc<AtomicUsize>,
    /// Set before a line is written whose call may arrive, and cleared as the arrivals are taken.
    pub(super) may_have_arrivals: AtomicBool,
    /// The worker has not found much of the history unread.
    pub(super) is_quick: AtomicBool,
}

pub(super) struct Writing {
    pub(super) outbox: Outbox,
    /// Calls to be judged. The worker takes them all at once: busy callers hardly ever let go of this lock, so
    /// a worker that took it for each line would fall behind.
    pub(super) arrivals: Vec<(Seq, Submission)>,
    pub(super) is_judging: bool,
}

impl Shared {
    pub(super) fn writing(&self) -> MutexGuard<'_, Writing> {
        lock(&self.writing)
    }

    /// Whether every attempt to open the ledger has failed so far.
    pub(super) fn is_unopened(&self) -> bool {
        self.writing().outbox.is_unopened()
    }

    /// Tries again what could not be written. Returns the error that stopped it.
    pub(super) fn retry_writes(&self) -> Option<io::Error> {
        loop {
            // Calls get their turn between two writes.
            let has_more = self.writing().outbox.retry();
            match has_more {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(error),
            }
        }
    }

    /// Counts records that are lost for good, and notes a warning for the caller to log.
    pub(super) fn note_failure(&self, lost: u64, error: Option<&io::Error>) {
        let Context { meter, monitor, .. } = &self.context;
        let path = self.path.display();
        if lost > 0 {
            if !self.has_history {
                meter.lock().lose_records(lost);
            }
            monitor.lose(Loss::LedgerRecord, lost);
        }
        match error {
            Some(error) if lost > 0 || !is_only_slow(error) => {
                monitor.warn_later(Topic::Ledger, "unwritten", || {
                    format!(
                        "cannot write to the ledger {path}: {error}. Calls carry on. Their records \
                         are tried again, and totals are `partial` while any is missing"
                    )
                });
            }
            None if lost > 0 => {
                monitor.warn_later(Topic::Ledger, "unwritten", || {
                    format!(
                        "records are missing from the ledger {path}, so its totals are `partial`"
                    )
                });
            }
            _ => {}
        }
    }
}

/// A pipe is full.
pub(super) fn is_only_slow(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock
}
