//! The pipeline's side of the ledger: writing its own lines.

use std::{
    collections::HashMap,
    io::{self, ErrorKind},
    mem,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use super::{Callbacks, Increase, Loss, Pipeline, Priced, Topic, following::Waiting};
use crate::{
    account::Layout,
    model::{Name, Record, Source, WriterId},
    plumbing::lock,
    store::{History, LedgerError, Lines, Outbox, Unwritten},
};

/// How many sightings may wait for the ledger to be read, or for their export after that. Each keeps
/// its spans open, which is several kilobytes.
const MAX_WAITING: usize = 4096;

/// Fewer wait for the next turn of the thread that reads the ledger. Waking it costs more than a call.
const WAKE_EVERY: usize = 1024;

/// Locks are taken in the order of the fields, and before that of the totals.
pub(crate) struct Ledger {
    pub(crate) path: PathBuf,
    /// `None` for a pipe, which cannot be read back, and for a file that could not be opened.
    pub(super) history: Option<Mutex<History>>,
    /// Sightings, by id, that the ledger may show to be duplicates.
    pub(super) waiting: Mutex<HashMap<Name, Waiting>>,
    pub(super) outbox: Mutex<Outbox>,
    /// Those that are waiting, and those that have been judged and not yet exported.
    pub(super) undelivered: AtomicUsize,
    /// Little of the history is unread.
    pub(super) is_quick: AtomicBool,
}

/// A value that changes when another process writes to the ledger, and not when this one does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct OthersWrites(Option<u64>);

/// What became of a call that was written.
pub(super) enum Written {
    Counted(Priced, Option<Vec<Increase>>),
    /// It waits for the ledger to be read. These are copies of its records.
    Waiting(Vec<Record>),
}

impl Ledger {
    /// Fails only for a URL. A file that cannot be opened is tried again later.
    pub(crate) fn open(
        path: &Path,
        writer: WriterId,
        layout: &Arc<Layout>,
    ) -> Result<Self, LedgerError> {
        let (outbox, path) = Outbox::open(path, writer)?;
        let mut history =
            outbox.is_file().then(|| History::new(path.clone(), writer, Arc::clone(layout)));
        Ok(Self {
            is_quick: history.as_mut().is_some_and(History::is_nearly_read).into(),
            history: history.map(Mutex::new),
            waiting: Mutex::default(),
            outbox: Mutex::new(outbox),
            undelivered: AtomicUsize::new(0),
            path,
        })
    }
}

impl Pipeline {
    /// Makes known what was found amiss when the ledger was opened.
    pub(super) fn review_opening_of(&self, ledger: &Ledger) {
        let outbox = lock(&ledger.outbox);
        let why_unopened = outbox.why_unopened();
        let is_visible = outbox.is_visible();
        drop(outbox);
        if let Some(cause) = why_unopened {
            // Whatever calls the ledger holds are missing from our totals.
            lock(&self.totals).books.tally.lose_records(1);
            self.monitor.warn_later(Topic::Ledger, "unwritten", || {
                format!(
                    "{cause}. Calls carry on, and their records wait for it. Totals and budgets \
                     lack its earlier calls"
                )
            });
        } else if !is_visible {
            self.monitor.warn_later(Topic::Ledger, "presence", || {
                format!(
                    "cannot make a folder beside the ledger {}. Other processes will take this one's \
                     calls in flight for interrupted, and may not learn of records that it loses",
                    ledger.path.display()
                )
            });
        }
    }

    pub(crate) fn others_writes(&self) -> OthersWrites {
        if self.fleet.is_some() {
            // Others may write to a store at any time, so no two values are the same.
            return OthersWrites(Some(self.ids.next().number));
        }
        OthersWrites(self.ledger.as_ref().and_then(|ledger| lock(&ledger.outbox).bytes_of_others()))
    }

    /// Says whether a history will have the lines.
    pub(super) fn write(&self, add: impl FnOnce(&mut Lines)) -> bool {
        let lines = self.queue_for_store(add);
        let Some(ledger) = &self.ledger else { return false };
        let mut outbox = lock(&ledger.outbox);
        let sent = outbox.send(lines);
        let is_in_history = is_in_history(ledger, &sent);
        self.report_failure(ledger, outbox, sent.err().map(|unwritten| unwritten.error));
        is_in_history
    }

    /// Makes the lines if anything keeps them, queues them for the store, and gives them for the ledger.
    pub(super) fn queue_for_store(&self, add: impl FnOnce(&mut Lines)) -> Lines {
        let mut lines = Lines::default();
        if self.keeps_lines() {
            add(&mut lines);
        }
        if let Some(fleet) = &self.fleet {
            fleet.send(if self.ledger.is_some() { lines.clone() } else { mem::take(&mut lines) });
        }
        lines
    }

    pub(super) fn write_call(
        &self,
        ledger: &Ledger,
        mut priced: Priced,
        lines: Lines,
        due: &mut Callbacks,
    ) -> Written {
        // A call that may cross a watched budget reads the ledger itself, so that the callback runs
        // before the application can make the next.
        let may_cross = |_: &_| {
            ledger.is_quick.load(Ordering::Acquire)
                && lock(&self.totals).may_cross(priced.records())
        };
        let mut history = ledger.history.as_ref().filter(may_cross).map(lock);

        let may_wait =
            may_be_a_duplicate(&priced.submission.sighting.record) && !self.poller.is_stopped();
        // Held across the write, so that the line is never read before the sighting is here.
        let mut waiting = may_wait.then(|| lock(&ledger.waiting));
        // Held across the counting, so that both see two sightings of a call in the same order.
        let mut outbox = lock(&ledger.outbox);
        let sent = outbox.send(lines);
        let is_in_history = is_in_history(ledger, &sent);
        let increases = self.count(&mut priced, !is_in_history, due);
        let (released, record) = (priced.released.take(), &priced.submission.sighting.record);

        let has_room = ledger.undelivered.load(Ordering::SeqCst) < MAX_WAITING;
        let written = match waiting.as_mut().filter(|_| is_in_history) {
            Some(waiting) if has_room => {
                let earlier = ledger.undelivered.fetch_add(1, Ordering::SeqCst);
                let copies = priced.records().cloned().collect();
                waiting.insert(record.id.clone(), Waiting::new(priced, increases));
                if earlier.is_multiple_of(WAKE_EVERY) && earlier > 0 {
                    self.poller.wake();
                }
                Written::Waiting(copies)
            }
            // Most fetches are of a known response, so this one is not taken for new.
            Some(_) if record.source != Source::Span => Written::Counted(priced, None),
            _ => Written::Counted(priced, Some(increases)),
        };
        let lost = outbox.take_lost();
        drop((outbox, waiting));
        if let Some(history) = &mut history {
            self.read(ledger, history, due, |_| Ok(()));
        }
        drop(history);
        self.count_lost(ledger, lost, sent.err().map(|unwritten| unwritten.error));
        self.after_release(released);
        written
    }

    /// Does our threads' work here, if sightings come faster than they judge and export them.
    pub(super) fn keep_up_with_exports(&self, due: &mut Callbacks) {
        let is_behind =
            |ledger: &&Ledger| ledger.undelivered.load(Ordering::SeqCst) >= MAX_WAITING / 4;
        if let Some(ledger) = self.ledger.as_ref().filter(is_behind) {
            self.ask(due, |_| Ok(()));
            while is_behind(&ledger) && self.run_one_errand() {}
        }
    }

    /// Tries again what could not be written. Returns the error that stopped it.
    pub(super) fn retry_writes(&self, ledger: &Ledger) -> Option<io::Error> {
        loop {
            // Calls get their turn between two writes.
            match lock(&ledger.outbox).retry() {
                Ok(true) => {}
                done => return done.err(),
            }
        }
    }

    /// Makes the last attempts at writing, and leaves word of what is lost.
    pub(super) fn close_outbox(&self, ledger: &Ledger, patience: Duration, due: &mut Callbacks) {
        let (started, mut error) = (Instant::now(), self.retry_writes(ledger));
        while error.as_ref().is_some_and(is_only_slow) && started.elapsed() < patience {
            thread::sleep(Duration::from_millis(1));
            error = self.retry_writes(ledger);
        }
        if error.is_some() && ledger.is_quick.load(Ordering::Acquire) {
            // This process's totals keep what the ledger will never have.
            self.ask(due, |_| Ok(()));
        }
        let mut outbox = lock(&ledger.outbox);
        outbox.give_up();
        self.report_failure(ledger, outbox, error);
    }

    fn report_failure(
        &self,
        ledger: &Ledger,
        mut outbox: MutexGuard<'_, Outbox>,
        error: Option<io::Error>,
    ) {
        let lost = outbox.take_lost();
        drop(outbox);
        self.count_lost(ledger, lost, error);
    }

    /// The warning runs the application's log layers, so no lock may be held.
    pub(super) fn count_lost(&self, ledger: &Ledger, lost: u64, error: Option<io::Error>) {
        if lost > 0 && ledger.history.is_none() {
            lock(&self.totals).books.tally.lose_records(lost);
        }
        self.monitor.lose(Loss::LedgerRecord, lost);
        let path = ledger.path.display();
        match error {
            Some(error) if lost > 0 || !is_only_slow(&error) => {
                self.monitor.warn(Topic::Ledger, "unwritten", || {
                    format!(
                        "cannot write to the ledger {path}: {error}. Calls carry on. Their records \
                         are tried again, and totals are `partial` while any is missing"
                    )
                });
            }
            None if lost > 0 => self.monitor.warn(Topic::Ledger, "unwritten", || {
                format!("records are missing from the ledger {path}, so its totals are `partial`")
            }),
            _ => {}
        }
    }
}

/// A request that generates is a call of its own, whatever the ledger holds.
pub(super) fn may_be_a_duplicate(record: &Record) -> bool {
    !record.is_generation() && !record.is_opening() && record.identity().is_some()
}

/// Whether the history will count these lines, from the file or from the queue.
fn is_in_history(ledger: &Ledger, sent: &Result<(), Unwritten>) -> bool {
    ledger.history.is_some() && !sent.as_ref().is_err_and(|unwritten| unwritten.is_dropped)
}

fn is_only_slow(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock
}
