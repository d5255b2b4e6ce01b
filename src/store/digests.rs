//! Reads ledgers for their totals. Other threads parse the lines, a batch at a time.

use std::{
    collections::{HashSet, VecDeque},
    mem,
    num::NonZero,
    ops::Range,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, Scope},
};

use super::{
    DamagedLine, LedgerError,
    error::Refusal,
    lines::RawLine,
    parse::read_usual,
    reader::Origin,
    union::{Visitor, read_line_of, read_union},
};
use crate::{
    account::{Arrival, Digest, Key, Line},
    model::{QuickHash, Record, WriterId},
};

/// With its digests, a batch stays in a core's own cache.
const BATCH_BYTES: usize = 256 << 10;

/// More could not be kept busy by the one thread that reads and totals.
const MAX_THREADS: usize = 4;

const BATCHES_PER_THREAD: usize = 8;

/// Some lines, in their order.
type Digested<'a> = Result<&'a [(Digest, Arrival)], DamagedLine>;

/// May change a record before it is digested, and says how it then counts.
type Prepare<'a> = &'a (dyn Fn(&mut Record) -> Arrival + Sync);

/// As [`read_ledgers`](super::read_ledgers), less some openings of calls that have ended.
pub(crate) fn digest_ledgers(
    paths: &[PathBuf],
    progress: impl FnMut(u64),
    prepare: Prepare<'_>,
    take: impl FnMut(Digested<'_>),
) -> Result<HashSet<WriterId>, LedgerError> {
    thread::scope(|scope| {
        let (batch, workers, busy) = Default::default();
        read_union(paths, progress, Dispatcher { scope, prepare, take, batch, workers, busy })
    })
}

/// Some lines of one file, and then what they say.
#[derive(Default)]
struct Batch {
    path: PathBuf,
    is_named: bool,
    bytes: Vec<u8>,
    /// Each with its number, and whether it is overlong.
    lines: Vec<(Range<usize>, u64, bool)>,
    /// The calls that end in the lines that have been digested.
    ended: HashSet<Key, QuickHash>,
    digests: Vec<(Digest, Arrival)>,
    damaged: Vec<DamagedLine>,
    refusal: Option<Refusal>,
}

impl Batch {
    /// Going backwards shows which openings need no digest, and that is nearly all of them.
    fn digest(&mut self, prepare: Prepare<'_>) {
        let (mut usual, mut lines, bytes) =
            (Record::default(), mem::take(&mut self.lines), mem::take(&mut self.bytes));
        self.digests.clear();
        self.ended.clear();
        for (place, number, is_overlong) in lines.drain(..).rev() {
            let raw = RawLine { number, offset: 0, bytes: &bytes[place], is_overlong };
            if !is_overlong && read_usual(raw.bytes, &mut usual) {
                self.add_record(&mut usual, prepare);
                continue;
            }
            let read = read_line_of(&raw, self.is_named, |line, _| match line {
                Line::Record(mut record) => self.add_record(&mut record, prepare),
                Line::Damaged(cause) => {
                    self.damaged.push(DamagedLine { path: self.path.clone(), line: number, cause })
                }
                other => self.digests.extend(Digest::of(&other).map(|it| (it, Arrival::Read))),
            });
            self.refusal = read.err().or(self.refusal.take());
        }
        self.digests.reverse();
        (self.lines, self.bytes) = (lines, bytes);
        self.bytes.clear();
    }

    fn add_record(&mut self, record: &mut Record, prepare: Prepare<'_>) {
        let id = Key::of_id(&record.id);
        if !record.is_opening() {
            self.ended.insert(id);
        } else if self.ended.contains(&id) {
            return;
        }
        let arrival = prepare(record);
        self.digests.push((Digest::of_record(record), arrival));
    }

    fn hand_over(&mut self, take: &mut impl FnMut(Digested<'_>)) -> Result<(), Refusal> {
        take(Ok(&self.digests));
        self.damaged.drain(..).rev().for_each(|line| take(Err(line)));
        self.refusal.take().map_or(Ok(()), Err)
    }
}

struct Dispatcher<'scope, 'env, T> {
    scope: &'scope Scope<'scope, 'env>,
    prepare: Prepare<'env>,
    take: T,
    /// The one that is being filled.
    batch: Batch,
    /// `None` until a batch is full, so that a short ledger needs no thread.
    workers: Option<Vec<(Sender<Batch>, Receiver<Batch>)>>,
    /// The worker of each batch that is under way, the oldest first.
    busy: VecDeque<usize>,
}

impl<T: FnMut(Digested<'_>)> Dispatcher<'_, '_, T> {
    fn dispatch(&mut self) -> Result<(), Refusal> {
        let (scope, prepare) = (self.scope, self.prepare);
        let workers = self.workers.get_or_insert_with(|| start_workers(scope, prepare)).len();
        if workers == 0 {
            return self.end_of_file();
        }
        let next = self.busy.back().map_or(0, |last| (last + 1) % workers);
        let is_ahead = self.busy.len() >= workers * BATCHES_PER_THREAD;
        let spare = if is_ahead { self.collect_oldest()? } else { None };
        let full = mem::replace(&mut self.batch, spare.unwrap_or_default());
        if let Some(workers) = &self.workers {
            // It fails only if the worker has panicked, and the scope passes that on.
            let _ = workers[next].0.send(full);
        }
        self.busy.push_back(next);
        Ok(())
    }

    /// Gives the batch back for its buffers.
    fn collect_oldest(&mut self) -> Result<Option<Batch>, Refusal> {
        let worker = self.busy.pop_front().zip(self.workers.as_ref());
        let mut batch = worker.and_then(|(oldest, workers)| workers[oldest].1.recv().ok());
        batch.iter_mut().try_for_each(|batch| batch.hand_over(&mut self.take))?;
        Ok(batch)
    }
}

impl<T: FnMut(Digested<'_>)> Visitor for Dispatcher<'_, '_, T> {
    fn raw(&mut self, raw: &RawLine<'_>, path: &Path, is_named: bool) -> Result<(), Refusal> {
        let batch = &mut self.batch;
        if batch.lines.is_empty() {
            (batch.path, batch.is_named) = (path.to_owned(), is_named);
        }
        let start = batch.bytes.len();
        batch.bytes.extend_from_slice(raw.bytes);
        batch.lines.push((start..batch.bytes.len(), raw.number, raw.is_overlong));
        if batch.bytes.len() >= BATCH_BYTES { self.dispatch() } else { Ok(()) }
    }

    fn end_of_file(&mut self) -> Result<(), Refusal> {
        self.batch.digest(self.prepare);
        while !self.busy.is_empty() {
            self.collect_oldest()?;
        }
        self.batch.hand_over(&mut self.take)
    }

    fn line(&mut self, line: Line, origin: Origin<'_>) {
        match (Digest::of(&line), line) {
            (Some(digest), _) => (self.take)(Ok(&[(digest, Arrival::Read)])),
            (None, Line::Damaged(cause)) => (self.take)(Err(origin.damaged(cause))),
            (None, _) => {}
        }
    }

    fn has_stopped(&self) -> bool {
        false
    }
}

/// As many as can be started. With one core there are none.
fn start_workers<'scope, 'env>(
    scope: &'scope Scope<'scope, 'env>,
    prepare: Prepare<'env>,
) -> Vec<(Sender<Batch>, Receiver<Batch>)> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let start = |_| {
        let ((to_worker, full), (from_worker, digested)) =
            (mpsc::channel::<Batch>(), mpsc::channel());
        let work = move || {
            for mut batch in full {
                batch.digest(prepare);
                let _ = from_worker.send(batch);
            }
        };
        let thread = thread::Builder::new().name("tracing-llm-parse".to_owned());
        thread.spawn_scoped(scope, work).ok().map(|_| (to_worker, digested))
    };
    (0..cores.min(MAX_THREADS)).filter(|_| cores > 1).filter_map(start).collect()
}
