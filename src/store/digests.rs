//! Reads ledgers for their totals. Other threads parse the lines, a batch at a time.

use std::{
    collections::{HashSet, VecDeque},
    mem,
    num::NonZero,
    ops::Range,
    path::PathBuf,
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, Scope},
};

use super::{
    DamagedLine, LedgerError,
    bookmark::Excerpt,
    error::Refusal,
    follower::{Findings, NewLines},
    lines::RawLine,
    parse::read_our_own,
    reader::Origin,
    union::{FileInHand, Surroundings, Visitor, read_line_of, read_union},
};
use crate::{
    account::{Arrival, Digest, Key, Line},
    model::{QuickHash, Record},
};

/// With its digests, a batch stays in a core's own cache.
const BATCH_BYTES: usize = 256 << 10;

/// More could not be kept busy by the one thread that reads and totals.
const MAX_WORKERS: usize = 4;

/// With so many batches ahead of it, a worker gets no further one: the reading thread digests that.
const BATCHES_PER_WORKER: usize = 6;

/// So many batches may wait to be handed over.
const MAX_PENDING: usize = 32;

/// The digests of some lines in their order, or one line that is damaged.
type Digested<'a, Damage> = Result<&'a [(Digest, Arrival)], Damage>;

type ExcerptedDamage = (DamagedLine, Excerpt);

/// May change a record before it is digested, and says how it then counts.
type Prepare<'a> = &'a (dyn Fn(&mut Record) -> Arrival + Sync);

/// Gives `take` every line of the ledgers, less some openings of calls that have ended.
pub(crate) fn digest_ledgers(
    paths: &[PathBuf],
    progress: impl FnMut(u64),
    prepare: Prepare<'_>,
    mut take: impl FnMut(Digested<'_, DamagedLine>),
) -> Result<Surroundings, LedgerError> {
    let take = |digested: Digested<'_, ExcerptedDamage>| take(digested.map_err(|(line, _)| line));
    thread::scope(|scope| read_union(paths, progress, Dispatcher::new(scope, prepare, take)))
}

/// The same for a follower's lines.
pub(super) fn digest_new_lines(
    lines: &mut NewLines<'_>,
    findings: &mut Findings,
    mut take_damage: impl FnMut(DamagedLine),
    mut take_digest: impl FnMut(&Digest),
) {
    let file = FileInHand { path: lines.path, number: findings.file, is_named: false };
    let take = |digested: Digested<'_, ExcerptedDamage>| match digested {
        Ok(digests) => {
            for (digest, _) in digests {
                findings.add(digest);
                take_digest(digest);
            }
        }
        Err((line, excerpt)) => {
            findings.add_damage(excerpt);
            take_damage(line);
        }
    };
    thread::scope(|scope| {
        let mut dispatcher = Dispatcher::new(scope, &|_| Arrival::Read, take);
        // Only the lines of a file that was named can have it refused.
        while let Some(raw) = lines.next() {
            let _ = dispatcher.raw(&raw, file);
        }
        let _ = dispatcher.end_of_file();
    });
}

/// Where a line stands in its batch, and stood in its file.
struct BatchLine {
    place: Range<usize>,
    number: u64,
    offset: u64,
    is_overlong: bool,
}

/// Some lines of one file, and then what they say.
#[derive(Default)]
struct Batch {
    path: PathBuf,
    file_number: u32,
    is_named: bool,
    bytes: Vec<u8>,
    lines: Vec<BatchLine>,
    /// The calls that end in the lines that have been digested.
    ended: HashSet<Key, QuickHash>,
    digests: Vec<(Digest, Arrival)>,
    damaged: Vec<ExcerptedDamage>,
    refusal: Option<Refusal>,
}

impl Batch {
    /// It goes backwards, so that a call's end comes before its opening. That opening then needs no digest.
    fn digest(&mut self, prepare: Prepare<'_>) {
        let mut usual = Record::default();
        let mut lines = mem::take(&mut self.lines);
        let bytes = mem::take(&mut self.bytes);
        self.digests.clear();
        self.ended.clear();
        for BatchLine { place, number, offset, is_overlong } in lines.drain(..).rev() {
            let raw = RawLine { number, offset, bytes: &bytes[place], is_overlong };
            let earlier_digests = self.digests.len();
            if !is_overlong && read_our_own(raw.bytes, &mut usual) {
                self.add_record(&mut usual, prepare);
            } else {
                self.add_unusual_line(&raw, prepare);
            }
            for (digest, _) in &mut self.digests[earlier_digests..] {
                digest.file = self.file_number;
                digest.offset = offset;
            }
        }
        self.digests.reverse();
        self.lines = lines;
        self.bytes = bytes;
        self.bytes.clear();
    }

    fn add_unusual_line(&mut self, raw: &RawLine<'_>, prepare: Prepare<'_>) {
        let read = read_line_of(raw, self.is_named, |line, _| match line {
            Line::Record(mut record) => self.add_record(&mut record, prepare),
            Line::Damaged(cause) => {
                let line = DamagedLine { path: self.path.clone(), line: raw.number, cause };
                self.damaged.push((line, Excerpt::of(raw)));
            }
            other => self.digests.extend(Digest::of(&other).map(|it| (it, Arrival::Read))),
        });
        if let Err(refusal) = read {
            self.refusal = Some(refusal);
        }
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

    fn hand_over(
        &mut self,
        take: &mut impl FnMut(Digested<'_, ExcerptedDamage>),
    ) -> Result<(), Refusal> {
        take(Ok(&self.digests));
        // They were found from the last line to the first.
        for line in self.damaged.drain(..).rev() {
            take(Err(line));
        }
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
    workers: Option<Vec<Worker>>,
    /// The batches that are not yet handed over, the oldest first.
    pending: VecDeque<Pending>,
    /// Batches that have been handed over, kept so that their buffers are used again.
    spare: Vec<Batch>,
}

struct Worker {
    to: Sender<Batch>,
    from: Receiver<Batch>,
    batches: usize,
}

enum Pending {
    /// With the worker in this place.
    Away(usize),
    Digested(Box<Batch>),
}

impl<'scope, 'env, T: FnMut(Digested<'_, ExcerptedDamage>)> Dispatcher<'scope, 'env, T> {
    fn new(scope: &'scope Scope<'scope, 'env>, prepare: Prepare<'env>, take: T) -> Self {
        Self {
            scope,
            prepare,
            take,
            batch: Batch::default(),
            workers: None,
            pending: VecDeque::new(),
            spare: Vec::new(),
        }
    }

    fn dispatch(&mut self) -> Result<(), Refusal> {
        self.hand_over(MAX_PENDING)?;
        let scope = self.scope;
        let prepare = self.prepare;
        let mut full = mem::replace(&mut self.batch, self.spare.pop().unwrap_or_default());
        let workers = self.workers.get_or_insert_with(|| start_workers(scope, prepare));
        let least_busy = workers.iter_mut().enumerate().min_by_key(|(_, worker)| worker.batches);
        self.pending.push_back(
            match least_busy.filter(|(_, it)| it.batches < BATCHES_PER_WORKER) {
                Some((place, worker)) => {
                    // It fails only if the worker has panicked, and the scope passes that on.
                    let _ = worker.to.send(full);
                    worker.batches += 1;
                    Pending::Away(place)
                }
                None => {
                    full.digest(prepare);
                    Pending::Digested(Box::new(full))
                }
            },
        );
        Ok(())
    }

    /// Hands over the batches that are ready, in order, and waits while more than `most` are left.
    fn hand_over(&mut self, most: usize) -> Result<(), Refusal> {
        while let Some(oldest) = self.pending.pop_front() {
            let mut batch = match oldest {
                Pending::Digested(batch) => *batch,
                Pending::Away(place) => {
                    let worker = &mut self.workers.get_or_insert_default()[place];
                    let must_wait = self.pending.len() >= most;
                    let back = if must_wait {
                        worker.from.recv().ok()
                    } else {
                        worker.from.try_recv().ok()
                    };
                    let Some(batch) = back else {
                        self.pending.push_front(oldest);
                        break;
                    };
                    worker.batches -= 1;
                    batch
                }
            };
            batch.hand_over(&mut self.take)?;
            self.spare.push(batch);
        }
        Ok(())
    }
}

impl<T: FnMut(Digested<'_, ExcerptedDamage>)> Visitor for Dispatcher<'_, '_, T> {
    fn raw(&mut self, raw: &RawLine<'_>, file: FileInHand<'_>) -> Result<(), Refusal> {
        let batch = &mut self.batch;
        if batch.lines.is_empty() {
            batch.path = file.path.to_owned();
            batch.file_number = file.number;
            batch.is_named = file.is_named;
        }
        let start = batch.bytes.len();
        batch.bytes.extend_from_slice(raw.bytes);
        let RawLine { number, offset, is_overlong, .. } = *raw;
        batch.lines.push(BatchLine {
            place: start..batch.bytes.len(),
            number,
            offset,
            is_overlong,
        });
        if batch.bytes.len() >= BATCH_BYTES { self.dispatch() } else { Ok(()) }
    }

    fn end_of_file(&mut self) -> Result<(), Refusal> {
        self.batch.digest(self.prepare);
        self.hand_over(0)?;
        self.batch.hand_over(&mut self.take)
    }

    fn line(&mut self, line: Line, origin: Origin<'_>) {
        match (Digest::of(&line), line) {
            (Some(digest), _) => (self.take)(Ok(&[(digest, Arrival::Read)])),
            (None, Line::Damaged(cause)) => {
                (self.take)(Err((origin.damaged(cause), Excerpt::default())))
            }
            (None, _) => {}
        }
    }

    fn has_stopped(&self) -> bool {
        false
    }
}

/// One for each further core, as far as they can be started.
fn start_workers<'scope, 'env>(
    scope: &'scope Scope<'scope, 'env>,
    prepare: Prepare<'env>,
) -> Vec<Worker> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let start = |_| {
        let (to_worker, full) = mpsc::channel::<Batch>();
        let (from_worker, digested) = mpsc::channel();
        let work = move || {
            for mut batch in full {
                batch.digest(prepare);
                let _ = from_worker.send(batch);
            }
        };
        let thread = thread::Builder::new().name("tracing-llm-parse".to_owned());
        thread.spawn_scoped(scope, work).ok().map(|_| Worker {
            to: to_worker,
            from: digested,
            batches: 0,
        })
    };
    (1..cores).take(MAX_WORKERS).filter_map(start).collect()
}
