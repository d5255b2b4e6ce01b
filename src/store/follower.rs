//! Reads a ledger's history, and then whatever is added to it, through edits and rotations.
//!
//! A file is known by its content, so one that is renamed, copied or gzipped is not read again.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind},
    ops::ControlFlow,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    LedgerError,
    bookmark::Bookmark,
    error::Refusal,
    file::{LedgerFile, Source},
    layout::{self, ATTEMPTS},
    presence::Extent,
    reader::{LedgerReader, Origin, read_line},
};
use crate::account::{Arrival, Line};

/// While the ledger only grows, its folder is listed this often.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    path: PathBuf,
    /// In the order in which their files were first read.
    pub(super) bookmarks: Vec<Bookmark>,
    /// The ledger itself, held open so that its last lines can be read wherever it is moved.
    current: Option<LedgerFile>,
    unread: VecDeque<Unread>,
    /// When a survey last found every file where it had been.
    calm_since: Option<Instant>,
    /// A rotation got in the way of this round of reading.
    was_disturbed: bool,
    /// The files that could not be read in this round.
    pub(super) failures: Vec<LedgerError>,
    /// Goes up whenever a bookmark moves.
    pub(super) moves: u64,
    pub(super) surveys: u64,
}

struct Unread {
    file: LedgerFile,
    bookmark: usize,
    reader: Option<LedgerReader<Source>>,
}

/// Where a line stands.
pub(super) struct Position<'a> {
    pub(super) origin: Origin<'a>,
    pub(super) file: u32,
    pub(super) arrival: Arrival,
}

impl Follower {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            bookmarks: Vec::new(),
            current: None,
            unread: VecDeque::new(),
            calm_since: None,
            was_disturbed: false,
            failures: Vec::new(),
            moves: 0,
            surveys: 0,
        }
    }

    /// Carries on from where another reader got to.
    pub(super) fn resume(&mut self, bookmarks: Vec<Bookmark>) {
        // Damage in a file that has gone can only be known to those who saw it.
        for mut old in std::mem::replace(&mut self.bookmarks, bookmarks) {
            let is_known = self.bookmarks.iter().any(|new| new.head == old.head);
            if old.is_gone && old.damaged_lines() > 0 && !is_known {
                old.number = self.next_number();
                self.bookmarks.push(old);
            }
        }
        self.unread.clear();
        self.calm_since = None;
    }

    /// Visits the lines that were added since the last call. If `visit` breaks, the next call goes
    /// on from the following line.
    pub(super) fn read_new(
        &mut self,
        mut visit: impl FnMut(Line, Position<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        // What was left unread may have been measured long ago.
        let mut is_out_of_date = !self.unread.is_empty();
        for _ in 0..ATTEMPTS {
            if self.unread.is_empty() {
                self.survey();
            }
            while let Some(mut unread) = self.unread.pop_front() {
                match self.read(&mut unread, &mut visit) {
                    Ok(ControlFlow::Continue(())) => {}
                    Ok(ControlFlow::Break(())) => {
                        self.unread.push_front(unread);
                        return ControlFlow::Break(());
                    }
                    Err(Refusal::Io(error)) if error.kind() == ErrorKind::NotFound => {
                        self.was_disturbed = true;
                    }
                    Err(cause) => self.failures.push(LedgerError::new(&unread.file.path, cause)),
                }
            }
            if !(self.was_disturbed || std::mem::take(&mut is_out_of_date)) {
                break;
            }
        }
        ControlFlow::Continue(())
    }

    /// How many lines cannot be read, as things stand. A file that cannot be read counts as one.
    pub(super) fn damaged_lines(&self) -> u64 {
        let unreadable = self.failures.len() as u64 + u64::from(self.was_disturbed);
        self.bookmarks.iter().map(Bookmark::damaged_lines).sum::<u64>() + unreadable
    }

    /// How far each file has been read.
    pub(super) fn extents(&self) -> Vec<Extent> {
        let extents = self.bookmarks.iter().filter_map(|file| {
            let (is_current, is_gone) = (file.is_current, file.is_gone);
            Some(Extent { head: file.head?, length: file.place.offset, is_current, is_gone })
        });
        extents.collect()
    }

    /// How much the last survey found that is still to be read.
    pub(super) fn unread_bytes(&self) -> u64 {
        let rest = |unread: &Unread| {
            let read = self.bookmarks[unread.bookmark].place.offset;
            unread.file.unpacked_length().saturating_sub(read)
        };
        self.unread.iter().map(rest).sum()
    }

    /// Finds out where each file is now, and which have lines to read.
    pub(super) fn survey(&mut self) {
        if std::mem::take(&mut self.was_disturbed) || !self.failures.is_empty() {
            self.calm_since = None;
        }
        self.failures.clear();
        self.unread.clear();
        if let Err(error) = self.try_survey() {
            self.failures.push(LedgerError::new(&self.path, error));
        }
    }

    fn try_survey(&mut self) -> io::Result<()> {
        let current = LedgerFile::held(&self.path, self.current.as_ref())?;
        let identity = current.as_ref().map(|file| file.stamp.identity);
        if let Some(old) = self.current.take_if(|old| Some(old.stamp.identity) != identity) {
            self.finish(old.refreshed()?);
            return Ok(());
        }
        if self.calm_since.is_some_and(|time| time.elapsed() < SURVEY_INTERVAL)
            && let Some(file) = &current
            && let Some(bookmark) =
                self.bookmarks.iter().position(|it| it.is_current && !it.is_gone)
            && self.bookmarks[bookmark].is_continued_by(file)
        {
            self.claim(bookmark, file.clone(), true);
            return Ok(());
        }

        let head = current.as_ref().and_then(LedgerFile::head);
        let mut files = layout::rotated(&self.path)?;
        files.retain(|file| Some(file.stamp.identity) != identity);
        files.extend(current.clone());
        self.current.clone_from(&current);

        let is_calm = self.match_files(files);
        self.was_disturbed = current.is_some_and(|file| head.is_some() && file.head() != head);
        self.calm_since = is_calm.then(Instant::now);
        self.surveys += 1;
        Ok(())
    }

    /// Has the rest of a file read that was the ledger. It may be nowhere to be found after this.
    fn finish(&mut self, old: LedgerFile) {
        self.was_disturbed = true;
        let head = old.head();
        if head.is_some() && self.bookmarks.iter().all(|bookmark| bookmark.head != head) {
            self.bookmarks.retain(|bookmark| bookmark.head.is_some());
            self.bookmarks.push(Bookmark::new(self.next_number(), old.stamp, Arrival::Read));
        }
        if let Some(bookmark) = self.bookmarks.iter().position(|it| it.is_continued_by(&old)) {
            let was_moved = old.is_linked();
            self.claim(bookmark, old, !was_moved);
            self.bookmarks[bookmark].was_moved = was_moved;
        }
    }

    /// Gives each file its bookmark. Says whether nothing but appends has happened.
    fn match_files(&mut self, files: Vec<LedgerFile>) -> bool {
        self.bookmarks.retain(|bookmark| bookmark.head.is_some() || bookmark.damage.is_cut);
        let mut free: Vec<_> = (0..self.bookmarks.len()).collect();
        let mut take = |is_it: &dyn Fn(&Bookmark) -> bool| {
            let place = free.iter().position(|bookmark| is_it(&self.bookmarks[*bookmark]))?;
            Some(free.remove(place))
        };
        let mut found: Vec<_> =
            files.iter().map(|file| take(&|bookmark| bookmark.is_continued_by(file))).collect();
        let mut is_calm = true;
        for (file, found) in files.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            let head = file.head();
            is_calm &= head.is_none();
            *found = take(&|bookmark| {
                (self.surveys > 0 && bookmark.may_be_appended_to(file))
                    || (head.is_some() && bookmark.head == head && bookmark.is_start_of(file))
            });
        }

        let was_replaced = self.retire(&free, &files);
        for (file, found) in files.into_iter().zip(found) {
            let is_current = self.current.as_ref().is_some_and(|it| it.stamp == file.stamp);
            let bookmark = found.unwrap_or_else(|| {
                let arrival = if was_replaced { Arrival::Reread } else { Arrival::Read };
                self.bookmarks.push(Bookmark::new(self.next_number(), file.stamp, arrival));
                self.bookmarks.len() - 1
            });
            self.claim(bookmark, file, is_current);
        }
        is_calm && !was_replaced
    }

    /// Marks the bookmarks that no file matches. Says whether a new file may repeat their lines.
    fn retire(&mut self, unmatched: &[usize], files: &[LedgerFile]) -> bool {
        let mut was_replaced = false;
        for &bookmark in unmatched {
            let bookmark = &mut self.bookmarks[bookmark];
            if !std::mem::replace(&mut bookmark.is_gone, true) {
                self.moves += 1;
                // With no good line, a new version could not be known, and the damage would stay.
                bookmark.damage.is_replaced =
                    bookmark.damage.first_id.is_none() && !bookmark.was_moved;
                bookmark.damage.is_cut = false;
                was_replaced |= files.iter().any(|file| file.head() == bookmark.head);
            }
            was_replaced |= bookmark.is_current;
        }
        was_replaced
    }

    fn claim(&mut self, number: usize, file: LedgerFile, is_current: bool) {
        if self.bookmarks[number].is_gone {
            self.bring_back(number);
        }
        let bookmark = &mut self.bookmarks[number];
        if bookmark.stamp != file.stamp && !(self.surveys > 0 && bookmark.may_be_appended_to(&file))
        {
            (bookmark.stamp, bookmark.is_read, bookmark.damage.is_cut) = (file.stamp, false, false);
            self.moves += 1;
        }
        bookmark.is_current = is_current;
        if !bookmark.is_read {
            self.unread.push_back(Unread { file, bookmark: number, reader: None });
        }
    }

    /// A file that was gone is not read again, so its damage takes the place of its other versions' here.
    fn bring_back(&mut self, number: usize) {
        let damage = self.bookmarks[number].damage.clone();
        for other in self.bookmarks.iter_mut().filter(|other| other.is_gone) {
            damage.ids().for_each(|id| other.damage.yield_to(Some(id)));
        }
        let bookmark = &mut self.bookmarks[number];
        (bookmark.is_gone, bookmark.damage.is_replaced) = (false, false);
        self.moves += 1;
    }

    fn read(
        &mut self,
        Unread { file, bookmark, reader }: &mut Unread,
        visit: &mut impl FnMut(Line, Position<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Refusal> {
        let is_damaged = |old: &&mut Bookmark| old.is_gone && old.damaged_lines() > 0;
        let (before, rest) = self.bookmarks.split_at_mut(*bookmark);
        let Some((bookmark, after)) = rest.split_first_mut() else {
            return Ok(ControlFlow::Continue(()));
        };
        let mut replaced: Vec<_> = before.iter_mut().chain(after).filter(is_damaged).collect();
        let (number, arrival) = (bookmark.number, bookmark.arrival);
        let mut show = |line, place, text: &[u8]| {
            let origin = Origin { path: &file.path, number: place, text };
            visit(line, Position { origin, file: number, arrival })
        };

        let mut read = || {
            let reader = match reader {
                Some(reader) => reader,
                None => reader.insert(file.read_from(bookmark.place)?),
            };
            reader.check_start()?;
            let mut flow = ControlFlow::Continue(());
            while flow.is_continue()
                && let Some(raw) = reader.raw_line()?
            {
                bookmark.pass(&raw);
                let mut take = |line: Line, text: &[u8]| {
                    bookmark.note(&line);
                    replaced.iter_mut().for_each(|old| old.damage.yield_to(line.id()));
                    if show(line, raw.number, text).is_break() {
                        flow = ControlFlow::Break(());
                    }
                };
                if let Err(refusal) = read_line(&raw, &mut take) {
                    take(Line::Damaged(refusal.to_string()), raw.bytes);
                }
                bookmark.place = reader.place();
            }
            bookmark.place = reader.place();
            // It was truncated while it was being read.
            let is_short = !file.is_gzipped() && reader.offset() < file.stamp.length;
            if flow.is_continue() && is_short {
                return Err(io::Error::from(ErrorKind::NotFound).into());
            }
            Ok(flow)
        };
        let flow = match read() {
            Err(Refusal::Io(error)) if file.is_gzipped() && is_bad_data(&error) => {
                bookmark.damage.is_cut = true;
                let line = bookmark.place.ended_lines + 1;
                let _ = show(Line::Damaged(error.to_string()), line, b"");
                ControlFlow::Continue(())
            }
            flow => flow?,
        };
        bookmark.is_read = flow.is_continue();
        Ok(flow)
    }

    fn next_number(&self) -> u32 {
        self.bookmarks.iter().map(|bookmark| bookmark.number + 1).max().unwrap_or(0)
    }
}

/// Whether unpacking failed, as opposed to the disk.
pub(super) fn is_bad_data(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof
    )
}
