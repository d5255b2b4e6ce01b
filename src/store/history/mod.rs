//! A live process's view of all that its ledger holds.
//!
//! ```text
//! rotated files, ledger:  ────────── in the index ──────────┤── overlay ──┤── unread
//! ```
//!
//! Any process may move the overlay's lines into the index. The others then drop their overlays, and
//! read on from there. With no index, the overlay holds everything, and the answers are the same.

mod answers;
mod fold;
mod index;
mod overlay;
#[cfg(feature = "index")]
mod period;
#[cfg(feature = "index")]
mod shelf;
#[cfg(feature = "index")]
mod sqlite;

#[cfg(not(feature = "index"))]
mod shelf {
    use std::path::Path;

    use super::{
        Layout,
        index::{Fault, Index},
    };

    pub(super) fn open(_: &Path, _: &Layout, _: bool) -> Result<Option<Box<dyn Index>>, Fault> {
        Ok(None)
    }
}

use std::{
    collections::{BTreeSet, HashSet},
    ops::ControlFlow,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use answers::Answers;
use fold::Fold;
pub(crate) use index::Fault;
use index::Row;
#[cfg(feature = "index")]
pub(crate) use period::digest_period;

use super::{
    DamagedLine, LedgerError,
    follower::Follower,
    layout::ATTEMPTS,
    parse,
    presence::{Loss, Writers},
};
use crate::{
    account::{Arrival, Books, Layout, Line, Missing},
    model::{Name, Note, WriterId},
};

/// With fewer rows than this, a ledger needs no index, and an index needs no update.
const MIN_ROWS: usize = 4096;

/// A long history goes into the index in batches, which bounds the memory.
const BATCH_ROWS: usize = 32_768;

/// How long to wait, in the middle of a long history, for another process's batch.
const BATCH_PATIENCE: Duration = Duration::from_secs(10);

/// Once the ledger has been left alone for this long, the index gets its last lines. The next
/// process to start can then tell whether it has been edited.
const IDLE: Duration = Duration::from_secs(2);

/// About what can be read in a few dozen milliseconds.
const QUICK_BYTES: u64 = 4 << 20;

pub(crate) struct History {
    own: WriterId,
    follower: Follower,
    fold: Fold,
    writers: Writers,
    /// Those with an open call that they will never end.
    dead: HashSet<WriterId>,
    /// What other writers' marks say, and what their receipts did at the last survey.
    marks: Vec<Loss>,
    shortfalls: Vec<Loss>,
    /// A file that had been deleted was in an index that has been given up.
    has_forgotten: bool,
    /// The follower's count of moves when it was last saved, and its latest count with the time.
    saved_moves: u64,
    last_move: (u64, Instant),
    swept_at_survey: u64,
}

/// What a reading of one period found beside its lines.
pub(crate) struct Period {
    pub(crate) alive: HashSet<WriterId>,
    /// Of the whole ledger.
    pub(crate) tag_keys: BTreeSet<Name>,
}

#[cfg(not(feature = "index"))]
pub(crate) fn digest_period(
    _: &std::path::Path,
    _: std::ops::Range<i64>,
    _: impl FnMut(&crate::account::Digest, Arrival),
) -> Option<Period> {
    None
}

/// What happens while a history is read.
pub(crate) enum Event<'a> {
    /// The books' last change is this line's.
    Line(&'a Line, &'a Books),
    /// Lines went into the index without being shown.
    Skipped,
    /// There is much to read.
    Slow,
    Damaged(DamagedLine),
    Unreadable(&'a LedgerError),
}

impl History {
    pub(crate) fn new(ledger: PathBuf, own: WriterId, layout: Arc<Layout>) -> Self {
        Self {
            own,
            writers: Writers::of(&ledger),
            follower: Follower::new(ledger.clone()),
            fold: Fold::new(ledger, layout),
            dead: HashSet::new(),
            marks: Vec::new(),
            shortfalls: Vec::new(),
            has_forgotten: false,
            saved_moves: 0,
            last_move: (0, Instant::now()),
            swept_at_survey: 0,
        }
    }

    pub(crate) fn has_index(&self) -> bool {
        self.fold.index.is_some()
    }

    /// Whether reading the rest takes no time to speak of. It does not look in the index.
    pub(crate) fn is_nearly_read(&mut self) -> bool {
        self.follower.survey();
        self.follower.unread_bytes() < QUICK_BYTES
    }

    /// Reads to the end, and answers a question. `unwritten` are our own lines that are in no file
    /// yet, and `own_loss` tells of all such.
    ///
    /// If the index fails, it is given up and the question is asked again.
    pub(crate) fn ask<T>(
        &mut self,
        (unwritten, own_loss): (Vec<u8>, Option<Note>),
        mut listen: impl FnMut(Event<'_>),
        mut question: impl FnMut(&Answers<'_>) -> Result<T, Fault>,
    ) -> T {
        loop {
            let read = self.catch_up(&unwritten, &mut listen);
            let answer = read.and_then(|()| question(&self.answers(own_loss.as_ref())));
            self.fold.end();
            match answer {
                Ok(answer) => return answer,
                Err(fault) => self.recover(&fault),
            }
        }
    }

    /// Gives the index the last few lines, if the ledger is idle or this is the `last_chance`.
    pub(crate) fn tidy(&mut self, last_chance: bool) {
        let moves = self.follower.moves;
        if moves != self.last_move.0 {
            self.last_move = (moves, Instant::now());
        }
        let is_due = last_chance || self.last_move.1.elapsed() > IDLE;
        if is_due && moves != self.saved_moves && self.has_index() {
            self.saved_moves = moves;
            if let Err(fault) = self.fold.save(&self.follower, Duration::ZERO) {
                self.recover(&fault);
            }
        }
    }

    /// Clears away what dead writers left. `write` is to put a note of their losses in the ledger.
    pub(crate) fn sweep(&mut self, mut write: impl FnMut(&Note)) {
        if std::mem::replace(&mut self.swept_at_survey, self.follower.surveys)
            == self.follower.surveys
        {
            return;
        }
        let mut present = self.follower.extents();
        present.retain(|file| !file.is_gone);
        let losses = self.marks.iter().chain(&self.shortfalls).filter(|it| it.applies_to(&present));
        let (noted, unnoted): (Vec<_>, Vec<_>) =
            losses.cloned().partition(|it| self.is_noted(&it.note()));
        for loss in unnoted.iter().filter(|loss| !self.writers.is_alive(loss.writer)) {
            // It may have made good its loss just before it ended.
            let shortfalls =
                self.writers.receipts().into_iter().filter_map(|it| it.shortfall(&present));
            if self.writers.marks().into_iter().chain(shortfalls).any(|now| now == *loss) {
                write(&loss.note());
            }
        }
        let is_settled = |writer| {
            let is_its = |loss: &Loss| loss.writer == writer;
            noted.iter().any(is_its) && !unnoted.iter().any(is_its)
        };
        self.writers.sweep(is_settled, &unnoted);
    }

    fn catch_up(
        &mut self,
        unwritten: &[u8],
        listen: &mut impl FnMut(Event<'_>),
    ) -> Result<(), Fault> {
        // Before the lines are read, as a writer clears its mark after it has written them.
        self.marks = self.writers.marks();
        self.marks.retain(|mark| mark.writer != self.own);
        let surveys = self.follower.surveys;
        self.begin(listen)?;
        self.enter_unwritten(unwritten, listen)?;
        for _ in 0..ATTEMPTS {
            self.read_files(listen)?;
            // A writer may have ended its call, and exited, since the files were read.
            if !self.find_dead_writers() {
                break;
            }
        }
        self.follower.failures.iter().for_each(|error| listen(Event::Unreadable(error)));

        if surveys != self.follower.surveys || !self.shortfalls.is_empty() {
            let (extents, receipts) = (self.follower.extents(), self.writers.receipts());
            self.shortfalls = receipts.iter().filter_map(|it| it.shortfall(&extents)).collect();
        }
        Ok(())
    }

    /// Says whether another process has moved the index on.
    fn begin(&mut self, listen: &mut impl FnMut(Event<'_>)) -> Result<bool, Fault> {
        let has_moved = self.fold.begin(&mut self.follower)?;
        if has_moved {
            self.saved_moves = self.follower.moves;
            listen(Event::Skipped);
        }
        Ok(has_moved)
    }

    fn enter_unwritten(
        &mut self,
        bytes: &[u8],
        listen: &mut impl FnMut(Event<'_>),
    ) -> Result<(), Fault> {
        let mut lines = Vec::new();
        for bytes in bytes.split_inclusive(|byte| *byte == b'\n') {
            let _ = parse::parse(bytes, |line, _| lines.push(line));
        }
        for line in &lines {
            if let Some(row) = Row::of(line, 0, Arrival::Read) {
                self.fold.enter_extra(row)?;
                listen(Event::Line(line, &self.fold.overlay.books));
            }
        }
        Ok(())
    }

    fn read_files(&mut self, listen: &mut impl FnMut(Event<'_>)) -> Result<(), Fault> {
        loop {
            let Self { follower, fold, dead, .. } = self;
            let mut entered = Ok(());
            let flow = follower.read_new(|line, at| {
                let Some(row) = Row::of(&line, at.file, at.arrival) else {
                    if let Line::Damaged(cause) = line {
                        listen(Event::Damaged(at.origin.damaged(cause)));
                    }
                    return ControlFlow::Continue(());
                };
                // It cannot be told apart from a dead one while its folder is missing.
                if row.digest.item.is_opening()
                    && let Some(writer) = line.id().and_then(|id| WriterId::of(id))
                {
                    dead.remove(&writer);
                }
                match fold.enter(row) {
                    Ok(()) => listen(Event::Line(&line, &fold.overlay.books)),
                    Err(fault) => entered = Err(fault),
                }
                match entered.is_err() || fold.unsaved() >= BATCH_ROWS {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            });
            entered?;
            if flow.is_break() {
                listen(Event::Slow);
            } else if self.fold.unsaved() < MIN_ROWS {
                return Ok(());
            }
            let patience = if flow.is_break() { BATCH_PATIENCE } else { Duration::ZERO };
            self.saved_moves = self.follower.moves;
            self.fold.save(&self.follower, patience)?;
            if !self.begin(listen)? && flow.is_continue() {
                return Ok(());
            }
        }
    }

    /// Says whether any has died since the last look.
    fn find_dead_writers(&mut self) -> bool {
        let open = self.fold.overlay.books.writers();
        self.dead.retain(|writer| open.contains(writer));
        let before = self.dead.len();
        for writer in open {
            if writer != self.own && !self.dead.contains(&writer) && !self.writers.is_alive(writer)
            {
                self.dead.insert(writer);
            }
        }
        self.dead.len() > before
    }

    fn answers(&self, own_loss: Option<&Note>) -> Answers<'_> {
        let Fold { overlay, index, lost_records, .. } = &self.fold;
        let mut losses = self.marks.iter().chain(&self.shortfalls).peekable();
        let extents = if losses.peek().is_some() { self.follower.extents() } else { Vec::new() };
        let notes = losses
            .filter(|loss| loss.applies_to(&extents))
            .map(Loss::note)
            .chain(own_loss.cloned());
        let unnoted = notes.filter(|note| !self.is_noted(note)).map(|note| note.count);
        let noted =
            [*lost_records, overlay.books.tally.missing.lost_records, self.has_forgotten.into()];
        let missing = Missing {
            lost_records: unnoted.chain(noted).fold(0, u64::saturating_add),
            damaged_lines: self.follower.damaged_lines(),
        };
        Answers { overlay, index: index.as_deref(), own: self.own, dead: &self.dead, missing }
    }

    /// Whether the ledger has this note.
    fn is_noted(&self, note: &Note) -> bool {
        let row = Row::of(&Line::Note(note.clone()), 0, Arrival::Read);
        let in_index = self.fold.index.as_ref().zip(row).is_some_and(|(index, row)| {
            let found = index.find(index::Locator::Id(row.by_id)).unwrap_or_default();
            found.iter().any(|(_, found)| found.digest.item.id == row.digest.item.id)
        });
        in_index || self.fold.overlay.books.has_note(&note.id)
    }

    fn recover(&mut self, fault: &Fault) {
        self.has_forgotten |= self.follower.bookmarks.iter().any(|file| file.is_gone);
        self.fold.recover(fault);
    }
}
