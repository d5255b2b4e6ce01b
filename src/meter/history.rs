//! The meter's side of the ledger: writing its own lines, and counting everyone else's.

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

use super::{Loss, Meter, Priced, call_back};
use crate::{
    identity::{Entry, Key},
    ledger::{self, DamagedLine, Follower, LedgerError, Line, Writer},
    model::{Name, Note, NoteKind, Source},
    plumbing::lock,
};

/// How soon a budget's callback hears of another process's spend.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How many sightings may wait for the ledger to be read.
const MAX_WAITING: usize = 16_384;

pub(crate) struct Ledger {
    pub(crate) path: PathBuf,
    outbox: Mutex<Outbox>,
    follower: Mutex<Follower>,
    /// Sightings, by id, that the unread part of the file may show to be duplicates.
    waiting: Mutex<HashMap<Name, Priced>>,
    /// Those that are waiting, and any that has been taken out and is being exported.
    unsettled: AtomicUsize,
    history_is_read: AtomicBool,
    stopped: AtomicBool,
    thread: OnceLock<Thread>,
}

/// Changes when another process writes to the ledger, and not when this one does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark(Option<u64>);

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
            outbox: Mutex::new(Outbox { writer, lost: 0, lines: Vec::new() }),
            follower: Mutex::new(Follower::new(path.clone())),
            waiting: Mutex::default(),
            unsettled: AtomicUsize::new(0),
            history_is_read: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            thread: OnceLock::new(),
            path,
        })
    }

    pub(super) fn owe_note(&self) {
        lock(&self.outbox).lost += 1;
    }

    fn wake(&self) {
        self.thread.get().map(Thread::unpark);
    }
}

impl Meter {
    pub(crate) fn ledger_mark(&self) -> Mark {
        Mark(self.ledger.as_ref().and_then(|ledger| lock(&ledger.outbox).writer.bytes_of_others()))
    }

    /// Starts the thread that reads the history and then follows the file.
    pub(crate) fn follow_ledger(self: &Arc<Self>) -> io::Result<()> {
        let Some(ledger) = &self.ledger else { return Ok(()) };
        let meter = Arc::downgrade(self);
        let is_running = |meter: &Arc<Self>| {
            meter.ledger.as_ref().is_some_and(|ledger| !ledger.stopped.load(Ordering::Relaxed))
        };
        let thread =
            thread::Builder::new().name("tracing-llm-ledger".to_owned()).spawn(move || {
                while meter.upgrade().filter(is_running).map(|meter| meter.catch_up()).is_some() {
                    thread::park_timeout(POLL_INTERVAL);
                }
            })?;
        ledger.thread.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    /// Settles what is waiting, and leaves word of any records that were lost.
    pub(crate) fn close_ledger(&self) {
        let Some(ledger) = &self.ledger else { return };
        ledger.stopped.store(true, Ordering::Relaxed);
        if ledger.unsettled.load(Ordering::Acquire) > 0 {
            self.catch_up();
        }
        self.write::<Note>(ledger, []);
    }

    /// Writes a call, and hands it back unless it has to wait for the file to be read.
    pub(super) fn write_call(&self, ledger: &Ledger, priced: Priced) -> Option<Priced> {
        let record = &priced.sighting.record;
        let may_be_unread = match record.source {
            Source::Request => false,
            Source::Fetch | Source::Replay => true,
            Source::Span | Source::Import | Source::Other => {
                !ledger.history_is_read.load(Ordering::Acquire)
            }
        };
        if !may_be_unread
            || Key::of_response(record).is_none()
            || ledger.stopped.load(Ordering::Relaxed)
        {
            self.write(ledger, priced.records());
            return Some(priced);
        }

        // Held across the write, so that the follower never meets the line before the sighting.
        let mut waiting = lock(&ledger.waiting);
        let written = self.append(ledger, priced.records());
        if waiting.len() < MAX_WAITING {
            ledger.unsettled.fetch_add(1, Ordering::Relaxed);
            waiting.insert(record.id.clone(), priced);
            drop(waiting);
            ledger.wake();
            self.report_loss(ledger, written);
            return None;
        }
        drop(waiting);
        self.report_loss(ledger, written);
        // The totals will come right, but whether this is new cannot be known in time to export it.
        self.read_now(|books| {
            for record in priced.records() {
                books.admit_own(record, Entry::of(record));
            }
        });
        self.vitals.lose(Loss::MetricExport, 1);
        priced.sighting.conclude(None);
        None
    }

    pub(super) fn write<'a, T: Serialize + 'a>(
        &self,
        ledger: &Ledger,
        items: impl IntoIterator<Item = &'a T>,
    ) {
        self.report_loss(ledger, self.append(ledger, items));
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
            ledger::encode(
                &Note::new(self.new_id(), jiff::Timestamp::now(), NoteKind::Lost, *lost),
                lines,
            );
        }
        let count = items.into_iter().map(|item| ledger::encode(item, lines)).count() as u64;
        if lines.is_empty() {
            return Ok(());
        }
        let written = writer.append(lines);
        *lost = if written.is_ok() { 0 } else { *lost + count };
        written.map_err(|error| Unwritten { count, error })
    }

    /// The warning runs the application's log layers, so no lock may be held.
    fn report_loss(&self, ledger: &Ledger, written: Result<(), Unwritten>) {
        let Err(Unwritten { count, error }) = written else { return };
        lock(&self.books).gaps.lost_records += count;
        self.vitals.lose(Loss::LedgerRecord, count);
        self.vitals.warn_once(Loss::LedgerRecord, || {
            format!(
                "cannot write to the ledger {}: {error}. Calls carry on, but their records are lost \
                 until it can be written again",
                ledger.path.display()
            )
        });
    }

    /// Counts the lines that others have added, and our own that were waiting for their turn.
    ///
    /// Taking them in the order of the file means that, of several processes that fetch one
    /// response, exactly one exports it.
    pub(super) fn catch_up(&self) {
        let Some(ledger) = &self.ledger else { return };
        let mut follower = lock(&ledger.follower);
        let mut crossed = Vec::new();
        let written: Vec<_> = lock(&ledger.waiting).keys().cloned().collect();
        let mut count_waiting = |id: &Name| {
            let Some(priced) = lock(&ledger.waiting).remove(id) else { return };
            crossed.extend(self.count(priced));
            ledger.unsettled.fetch_sub(1, Ordering::Release);
        };
        let is_ours = |id: &Name| id.starts_with(self.id_prefix.as_str());
        let mut first_damage = None;
        let read = follower.read_new(|number, line, is_reread| match line {
            Line::Record(record) if is_ours(&record.id) => {
                if record.source != Source::Request {
                    count_waiting(&record.id);
                }
            }
            Line::Record(record) => {
                let (entry, mut books) = (Entry::of(&record), lock(&self.books));
                if !(is_reread && books.knows(&record.id)) {
                    books.admit_read(&record, entry);
                }
            }
            Line::Note(note) if is_ours(&note.id) => {}
            Line::Note(note) => lock(&self.books).take_note(&note),
            Line::NoSpend => {}
            Line::Damaged(cause) => {
                lock(&self.books).gaps.damaged_lines += 1;
                first_damage.get_or_insert((number, cause));
            }
        });
        // Those still waiting were never written.
        written.iter().for_each(count_waiting);
        ledger.history_is_read.store(true, Ordering::Release);
        let mut books = lock(&self.books);
        if read.is_err() {
            books.gaps.damaged_lines = books.gaps.damaged_lines.max(1);
        }
        crossed.append(&mut books.take_crossed());
        drop((books, follower));

        if let Some((line, cause)) = first_damage {
            let damage = DamagedLine { path: ledger.path.clone(), line, cause };
            self.vitals.warn_once("damaged", || format!("{damage}. Totals are a lower bound"));
        }
        if let Err(error) = read {
            self.vitals.warn_once("unreadable", || format!("{error}. Totals are a lower bound"));
        }
        call_back(crossed);
    }
}
