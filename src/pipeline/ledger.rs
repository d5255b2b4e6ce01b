//! The pipeline's side of the ledger: writing its own lines, and counting everyone else's.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread::{self, Thread},
    time::Duration,
};

use serde::Serialize;

use super::{Callbacks, Loss, Pipeline, Priced, health};
use crate::{
    account::{Line, is_unique_response_id},
    model::{Name, Note, Source},
    plumbing::{contained, lock},
    store::{self, DamagedLine, Follower, LedgerError, Writer},
};

/// How soon a budget's callback hears of another process's spend.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How many sightings may wait for the ledger to be read, or for their export after that.
const MAX_WAITING: usize = 16_384;

/// Locks are taken in the order of the fields, and before that of the totals.
pub(crate) struct Ledger {
    pub(crate) path: PathBuf,
    follower: Mutex<Follower>,
    /// Sightings, by id, that the unread part of the file may show to be duplicates.
    waiting: Mutex<HashMap<Name, Priced>>,
    outbox: Mutex<Outbox>,
    /// Those that are waiting, and those that have been counted and not yet exported.
    undelivered: AtomicUsize,
    history_is_read: AtomicBool,
    stopped: AtomicBool,
    thread: OnceLock<Thread>,
}

/// A value that changes when another process writes to the ledger, and not when this one does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct OthersWrites(Option<u64>);

struct Outbox {
    writer: Writer,
    /// Records lost since the last good write.
    lost: u64,
    lines: Vec<u8>,
}

struct Unwritten {
    count: u64,
    error: io::Error,
}

impl Ledger {
    pub(crate) fn open(path: &Path) -> Result<Self, LedgerError> {
        let writer = Writer::open(path)?;
        let path = writer.path().to_owned();
        Ok(Self {
            follower: Mutex::new(Follower::new(path.clone())),
            waiting: Mutex::default(),
            outbox: Mutex::new(Outbox { writer, lost: 0, lines: Vec::new() }),
            undelivered: AtomicUsize::new(0),
            history_is_read: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            thread: OnceLock::new(),
            path,
        })
    }

    pub(super) fn report_loss_with_next_write(&self) {
        lock(&self.outbox).lost += 1;
    }

    /// From now on no sighting waits for the file to be read.
    pub(super) fn stop_following(&self) {
        self.stopped.store(true, Ordering::SeqCst);
    }
}

impl Pipeline {
    pub(crate) fn others_writes(&self) -> OthersWrites {
        OthersWrites(
            self.ledger.as_ref().and_then(|ledger| lock(&ledger.outbox).writer.bytes_of_others()),
        )
    }

    /// Starts the thread that reads the history and then follows the file.
    pub(super) fn start_following(self: &Arc<Self>, ledger: &Ledger) -> io::Result<()> {
        let pipeline = Arc::downgrade(self);
        let is_following = |pipeline: &Arc<Self>| {
            pipeline.ledger.as_ref().is_some_and(|ledger| !ledger.stopped.load(Ordering::SeqCst))
        };
        let thread =
            thread::Builder::new().name("tracing-llm-ledger".to_owned()).spawn(move || {
                while let Some(pipeline) = pipeline.upgrade().filter(is_following) {
                    contained(|| pipeline.catch_up());
                    drop(pipeline);
                    thread::park_timeout(POLL_INTERVAL);
                }
            })?;
        ledger.thread.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    /// Counts what is waiting, and leaves word of any records that were lost.
    pub(super) fn close_ledger(&self, ledger: &Ledger, due: &mut Callbacks) {
        if ledger.undelivered.load(Ordering::SeqCst) > 0 {
            self.read_new_lines(ledger, due);
        }
        self.write::<Note>(ledger, []);
    }

    /// Writes a call, and hands it back unless it has to wait for the file to be read.
    pub(super) fn write_call(&self, ledger: &Ledger, priced: Priced) -> Option<Priced> {
        let record = &priced.submission.sighting.record;
        let may_be_in_unread_lines = match record.source {
            Source::Request => false,
            Source::Fetch | Source::Replay => true,
            _ => !ledger.history_is_read.load(Ordering::Acquire),
        };
        if !may_be_in_unread_lines
            || !record.response_id.as_deref().is_some_and(is_unique_response_id)
            || ledger.stopped.load(Ordering::SeqCst)
        {
            self.write(ledger, priced.records());
            return Some(priced);
        }

        // Held across the write, so that the follower never meets the line before the sighting.
        let mut waiting = lock(&ledger.waiting);
        let written = self.append(ledger, priced.records());
        let turned_away = if ledger.undelivered.load(Ordering::SeqCst) < MAX_WAITING {
            ledger.undelivered.fetch_add(1, Ordering::SeqCst);
            waiting.insert(record.id.clone(), priced)
        } else {
            Some(priced)
        };
        drop(waiting);
        self.count_unwritten(ledger, written);
        ledger.thread.get().map(Thread::unpark);
        if let Some(priced) = turned_away {
            // The totals will come right, but whether this is new cannot be known in time to export it.
            let mut due = Callbacks::default();
            self.count(&priced, &mut due);
            self.monitor.lose(Loss::MetricExport, 1);
            self.conclude(priced.submission, None);
            due.run_elsewhere();
        }
        None
    }

    pub(super) fn write<'a, T: Serialize + 'a>(
        &self,
        ledger: &Ledger,
        items: impl IntoIterator<Item = &'a T>,
    ) {
        self.count_unwritten(ledger, self.append(ledger, items));
    }

    fn append<'a, T: Serialize + 'a>(
        &self,
        ledger: &Ledger,
        items: impl IntoIterator<Item = &'a T>,
    ) -> Result<(), Unwritten> {
        let mut outbox = lock(&ledger.outbox);
        let Outbox { writer, lost, lines } = &mut *outbox;
        lines.clear();
        if *lost > 0 {
            store::encode(&self.lost_note(*lost), lines);
        }
        let count = items.into_iter().map(|item| store::encode(item, lines)).count() as u64;
        if lines.is_empty() {
            return Ok(());
        }
        let written = writer.append(lines);
        *lost = if written.is_ok() { 0 } else { *lost + count };
        written.map_err(|error| Unwritten { count, error })
    }

    /// The warning runs the application's log layers, so no lock may be held.
    fn count_unwritten(&self, ledger: &Ledger, written: Result<(), Unwritten>) {
        let Err(Unwritten { count, error }) = written else { return };
        lock(&self.totals).books.lose_records(count);
        self.monitor.lose(Loss::LedgerRecord, count);
        self.monitor.warn_once(Loss::LedgerRecord, || {
            format!(
                "cannot write to the ledger {}: {error}. Calls carry on, but their records are lost \
                 until it can be written again",
                ledger.path.display()
            )
        });
    }

    /// Brings the totals up to the end of the ledger. All that comes of it runs on other threads.
    pub(super) fn catch_up(&self) {
        let mut due = Callbacks::default();
        self.ledger.iter().for_each(|ledger| self.read_new_lines(ledger, &mut due));
        due.run_elsewhere();
    }

    /// Counts the lines that others have added, and our own that were waiting for their turn.
    ///
    /// Taking them in the order of the file means that, of several processes that fetch one
    /// response, exactly one exports it.
    fn read_new_lines(&self, ledger: &Ledger, due: &mut Callbacks) {
        let mut follower = lock(&ledger.follower);
        let written: Vec<_> = lock(&ledger.waiting).keys().cloned().collect();
        let read = follower.read_new(|number, line, arrival| match line {
            Line::Record(record) if self.ids.is_own(&record.id) => {
                if record.source != Source::Request {
                    self.count_waiting(ledger, &record.id, due);
                }
            }
            Line::Note(note) if self.ids.is_own(&note.id) => {}
            Line::Damaged(cause) => {
                let damage = DamagedLine { path: ledger.path.clone(), line: number, cause };
                self.warn_of_lower_bound("damaged", &damage);
            }
            line => lock(&self.totals).enter(&line, arrival, due),
        });
        // Those still waiting never reached the file.
        written.iter().for_each(|id| self.count_waiting(ledger, id, due));
        ledger.history_is_read.store(true, Ordering::Release);
        lock(&self.totals).books.set_damaged_lines(follower.damaged_lines());
        if let Err(error) = read {
            self.warn_of_lower_bound("unreadable", &error);
        }
    }

    fn count_waiting(&self, ledger: &Ledger, id: &Name, due: &mut Callbacks) {
        let Some(priced) = lock(&ledger.waiting).remove(id) else { return };
        let increases = self.count(&priced, due);
        self.errands.add(move |pipeline| {
            pipeline.deliver(priced, increases);
            pipeline
                .ledger
                .iter()
                .for_each(|ledger| _ = ledger.undelivered.fetch_sub(1, Ordering::SeqCst));
        });
    }

    fn warn_of_lower_bound(&self, topic: &str, cause: &dyn std::fmt::Display) {
        if let Some(warning) =
            self.monitor.note_once(topic, || format!("{cause}. Totals are a lower bound"))
        {
            self.errands.add(move |_| health::log(&warning));
        }
    }
}
