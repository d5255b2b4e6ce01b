//! Gets a process's lines into its ledger, or else makes it known that they are missing.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::{
    LedgerError, as_url,
    error::Refusal,
    history::Unwritten,
    layout,
    pipe::Pipe,
    presence::{Presence, Shortage, Writers},
    writer::Writer,
};
use crate::model::{Name, Note, Record, VERSION, WriterId};

/// How much may wait for another try: about 8,000 calls.
const MAX_QUEUED_BYTES: usize = 8 << 20;

/// So many older writes go first, so the queue shrinks even if no thread is working it off.
const RETRIES_PER_WRITE: usize = 8;

/// Room for a note of lost records.
const RESERVED_BYTES: usize = 128;

/// Whole lines, for one write.
#[derive(Clone, Default)]
pub(crate) struct Lines {
    pub(crate) bytes: Vec<u8>,
    /// How many of them are finished calls or notes.
    pub(crate) records: u64,
}

pub(crate) struct Outbox {
    writer: WriterId,
    target: Target,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    queued_records: u64,
    /// Records that are lost for good, and that no note in the ledger tells of yet.
    dropped: u64,
    /// How many such notes have been written.
    notes: u64,
    /// Records lost for good that the caller has not [been told of](Self::take_lost).
    newly_lost: u64,
}

/// Lines that wait for another try.
struct Queued {
    lines: Lines,
    /// This process's own history has been given them, by [`Outbox::unwritten`].
    is_shown: bool,
}

enum Target {
    File {
        file: Box<Writer>,
        writers: Writers,
        presence: Option<Presence>,
    },
    Pipe(Pipe),
    /// It could not be opened. Lines wait in the queue, and each retry has another go.
    Unopened {
        path: PathBuf,
        cause: LedgerError,
    },
}

impl Target {
    /// `path` is absolute.
    fn open(path: &Path, writer: WriterId) -> Result<Self, LedgerError> {
        let refusal = |error: io::Error| LedgerError::new(path, error);
        if layout::is_write_only(path) {
            return Ok(Self::Pipe(Pipe::start(path.to_owned()).map_err(refusal)?));
        }
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(refusal)?;
        }
        let is_new = !path.exists() && layout::has_no_rotated_files(path);
        let mut file = Box::new(Writer::open(path)?);
        file.announce(writer);
        let writers = Writers::of(path);
        if is_new {
            writers.start_afresh();
        }
        Ok(Self::File { file, presence: writers.join(writer).ok(), writers })
    }
}

/// A write failed.
pub(crate) struct WriteFailure {
    pub(crate) error: io::Error,
    /// The queue was full, so it will not be tried again.
    pub(crate) is_dropped: bool,
}

impl Lines {
    pub(crate) fn record(&mut self, record: &Record) {
        self.add(record);
        self.records += u64::from(!record.is_opening());
    }

    pub(crate) fn note(&mut self, note: &Note) {
        self.add(note);
        self.records += 1;
    }

    /// Says that what was opened under this id is no call of its own.
    pub(crate) fn closing(&mut self, id: &Name) {
        #[derive(Serialize)]
        struct Closing<'a> {
            v: u32,
            spend: bool,
            closes: &'a Name,
        }
        self.add(&Closing { v: VERSION, spend: false, closes: id });
    }

    fn add(&mut self, line: &impl Serialize) {
        self.bytes.reserve(1024);
        // Neither the buffer nor our types can fail.
        if serde_json::to_writer(&mut self.bytes, line).is_ok() {
            self.bytes.push(b'\n');
        }
    }

    fn of_loss(loss: &Shortage) -> Self {
        let mut lines = Self::default();
        lines.note(&loss.note());
        lines
    }
}

impl Outbox {
    /// The path in a form that holds in any directory. Fails for a URL.
    pub(crate) fn checked_path(path: &Path) -> Result<PathBuf, LedgerError> {
        if as_url(path).is_some() {
            return Err(LedgerError::new(path, Refusal::Url));
        }
        Ok(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    /// `path` has been [checked](Self::checked_path).
    pub(crate) fn open(path: &Path, writer: WriterId) -> Self {
        let target = Target::open(path, writer)
            .unwrap_or_else(|cause| Target::Unopened { path: path.to_owned(), cause });
        Self {
            writer,
            target,
            queue: VecDeque::new(),
            queued_bytes: 0,
            queued_records: 0,
            dropped: 0,
            notes: 0,
            newly_lost: 0,
        }
    }

    pub(crate) fn is_pipe(&self) -> bool {
        matches!(self.target, Target::Pipe(_))
    }

    pub(crate) fn is_unopened(&self) -> bool {
        matches!(self.target, Target::Unopened { .. })
    }

    pub(crate) fn why_unopened(&self) -> Option<String> {
        match &self.target {
            Target::Unopened { cause, .. } => Some(cause.to_string()),
            _ => None,
        }
    }

    /// Whether lines wait because the file will not take them. A pipe that is only slow does not count.
    pub(crate) fn is_stuck(&self) -> bool {
        !self.is_pipe() && !self.queue.is_empty()
    }

    /// Whether other processes can tell that this one lives, and see its losses.
    pub(crate) fn is_visible(&self) -> bool {
        !matches!(self.target, Target::File { presence: None, .. })
    }

    /// A value that changes when another process writes to the ledger, and not when this one does.
    pub(crate) fn bytes_of_others(&self) -> Option<u64> {
        if let Target::File { file, .. } = &self.target { file.bytes_of_others() } else { None }
    }

    /// The same as of our last write. `None` if lines are missing, so that nothing can be concluded.
    pub(crate) fn others_at_last_write(&self) -> Option<u64> {
        let Target::File { file, .. } = &self.target else { return None };
        self.loss().is_none().then(|| file.others_at_last_write())
    }

    /// Lines that fail are tried again, if there is room for them in the queue.
    pub(crate) fn send(&mut self, lines: Lines) -> Result<(), WriteFailure> {
        let sent = match self.write_after_older_lines(&lines.bytes) {
            Ok(()) => Ok(()),
            Err(error) => Err(WriteFailure { error, is_dropped: !self.enqueue(lines) }),
        };
        self.update_mark();
        sent
    }

    fn write_after_older_lines(&mut self, bytes: &[u8]) -> io::Result<()> {
        for _ in 0..RETRIES_PER_WRITE {
            self.send_oldest()?;
        }
        self.write(bytes)
    }

    /// Says whether there was room. If not, the lines are lost.
    fn enqueue(&mut self, mut lines: Lines) -> bool {
        if self.queued_bytes + lines.bytes.len() > MAX_QUEUED_BYTES {
            self.lose(lines.records);
            return false;
        }
        self.queued_bytes += lines.bytes.len();
        self.queued_records += lines.records;
        lines.bytes.shrink_to_fit();
        self.queue.push_back(Queued { lines, is_shown: false });
        true
    }

    /// Tries one write that has failed, or that a rotation has undone. Says whether more are waiting.
    pub(crate) fn retry(&mut self) -> io::Result<bool> {
        if let Target::Unopened { path, .. } = &self.target
            && let Ok(opened) = Target::open(path, self.writer)
        {
            self.target = opened;
        }
        if let Target::File { writers, presence, .. } = &mut self.target
            && presence.as_ref().is_none_or(Presence::is_missing)
        {
            // The old lock must go first, or joining could wait for it for ever.
            *presence = None;
            *presence = writers.join(self.writer).ok();
        }
        let has_more = self.write(&[]).and_then(|()| self.send_oldest());
        self.update_mark();
        has_more
    }

    /// The ledger, if it has been written to since the last call.
    pub(crate) fn take_unsynced_file(&mut self) -> Option<Arc<File>> {
        match &mut self.target {
            Target::File { file, .. } => file.take_unsynced_file(),
            _ => None,
        }
    }

    /// Writes a dead writer's note. If that fails, its mark still stands.
    pub(crate) fn pass_on(&mut self, note: &Note) {
        let mut lines = Lines::default();
        lines.note(note);
        let _ = self.write(&lines.bytes);
    }

    /// Has the ledger say that so many records are missing.
    pub(crate) fn note_missing(&mut self, records: u64) {
        self.dropped += records;
        self.update_mark();
    }

    fn lose(&mut self, records: u64) {
        self.newly_lost += records;
        self.note_missing(records);
    }

    /// Gives up on the queue, and leaves word of the loss in the ledger itself, so that copies have it.
    pub(crate) fn give_up(&mut self) {
        let has_write_in_pipe = matches!(&self.target, Target::Pipe(pipe) if pipe.is_busy());
        let records = std::mem::take(&mut self.queued_records) + u64::from(has_write_in_pipe);
        self.queue.clear();
        self.queued_bytes = 0;
        self.lose(records);
        if let Some(loss) = self.loss()
            && let Target::File { file, .. } = &mut self.target
        {
            file.use_reserve(&Lines::of_loss(&loss).bytes);
        }
    }

    /// How many more records are lost for good.
    pub(crate) fn take_lost(&mut self) -> u64 {
        std::mem::take(&mut self.newly_lost)
    }

    pub(crate) fn queued_records(&self) -> u64 {
        self.queued_records
    }

    /// The lines that have joined the queue since the last call, and a note of all that is unwritten.
    pub(crate) fn unwritten(&mut self) -> Unwritten {
        let mut bytes = Vec::new();
        let unshown = self.queue.iter().rev().take_while(|queued| !queued.is_shown).count();
        for queued in self.queue.range_mut(self.queue.len() - unshown..) {
            bytes.extend(&queued.lines.bytes);
            queued.is_shown = true;
        }
        Unwritten { new_lines: bytes, note: self.loss().map(|loss| loss.note()) }
    }

    /// Writes the oldest lines of the queue, or once that is empty, the note of those that were dropped.
    /// Says whether more is waiting.
    fn send_oldest(&mut self) -> io::Result<bool> {
        if let Some(oldest) = self.queue.pop_front() {
            if let Err(error) = self.write(&oldest.lines.bytes) {
                self.queue.push_front(oldest);
                return Err(error);
            }
            self.queued_bytes -= oldest.lines.bytes.len();
            self.queued_records -= oldest.lines.records;
        } else if let Some(loss) = self.loss() {
            self.write(&Lines::of_loss(&loss).bytes)?;
            self.dropped -= loss.count;
            self.notes += 1;
        }
        Ok(self.loss().is_some())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (written, has_lost_lines) = match &mut self.target {
            Target::Unopened { .. } => return Err(io::Error::other("it could not be opened")),
            Target::Pipe(pipe) => (pipe.append(bytes), &mut pipe.has_lost_lines),
            Target::File { file, presence, .. } => {
                let before = file.last_write();
                let written = file.append(bytes);
                if written.is_ok() {
                    file.reserve(|| reserved_line(self.writer));
                }
                // The receipt comes last, so that its time is not before the ledger's.
                if let Some(presence) = presence
                    && file.last_write() != before
                    && let Some((head, end)) = file.last_write()
                {
                    presence.give_receipt(head, end);
                }
                (written, &mut file.has_lost_lines)
            }
        };
        if std::mem::take(has_lost_lines) {
            self.lose(1);
        }
        written
    }

    /// What the ledger lacks of ours. A line that only opens a call is no record, but makes the count at least 1:
    /// should the process die, nothing else tells of that call.
    fn loss(&self) -> Option<Shortage> {
        let count = (self.dropped + self.queued_records).max((!self.queue.is_empty()).into());
        let head = if let Target::File { file, .. } = &self.target { file.head() } else { None };
        (count > 0).then_some(Shortage { writer: self.writer, number: self.notes + 1, count, head })
    }

    fn update_mark(&mut self) {
        let loss = self.loss();
        if let Target::File { presence: Some(presence), .. } = &mut self.target {
            presence.mark(loss);
        }
    }
}

fn reserved_line(writer: WriterId) -> Vec<u8> {
    format!(
        "{{\"v\":{VERSION},\"spend\":false,\"reserved\":\"{:RESERVED_BYTES$}\"}}\n",
        writer.to_string()
    )
    .into()
}
