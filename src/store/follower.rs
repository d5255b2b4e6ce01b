//! Reads a ledger's history, and then whatever is added to it, through edits and rotations.
//!
//! A *survey* gives each file on the disk its bookmark. A file is known by its content, so one that is
//! appended to, renamed, copied or gzipped is not read again. After any other change it is read anew,
//! and its old bookmark is [void](Fate::Void): the caller must take those lines out of its totals.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind},
    mem,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    DamagedLine, LedgerError,
    bookmark::{Bookmark, Contents, EDIT_NOTICE, Excerpt, Fate, FileEnd},
    error::Refusal,
    file::{LedgerFile, Source, Stamp},
    layout::{ATTEMPTS, Rotations},
    lines::RawLine,
    presence::{Extent, Writers},
    reader::{CUT, LedgerReader, is_bad_data},
};
use crate::account::{Digest, KeyMap};

/// While the ledger only grows, its folder is listed this often.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    path: PathBuf,
    rotations: Rotations,
    /// In the order in which their files were first read.
    pub(super) bookmarks: Vec<Bookmark>,
    /// Files that went before the index got them. Only this process can tell that they were there.
    pub(super) unindexed: Vec<Bookmark>,
    /// The ledger itself, held open so that its last lines can be read wherever it is moved.
    current: Option<LedgerFile>,
    unread: VecDeque<Unread>,
    /// When a survey last found every file where it had been.
    only_appends_since: Option<Instant>,
    /// Whether this round has yet to look at the disk.
    needs_survey: bool,
    /// A rotation or an edit got in the way of the latest survey, or of reading what it found.
    rotation_interfered: bool,
    surveys_in_round: usize,
    /// The files that could not be read in this round.
    pub(super) failures: Vec<LedgerError>,
    /// The ends of rotated files that have been found cut short, until they are taken.
    cuts: Vec<DamagedLine>,
    /// Goes up whenever a bookmark changes.
    pub(super) changes: u64,
    /// Until the bookmarks have been compared with the files once, any change may be an edit.
    pub(super) has_listed: bool,
    /// How often the folder has been listed, and how often that showed more than appends.
    pub(super) listings: u64,
    pub(super) reshuffles: u64,
}

struct Unread {
    file: LedgerFile,
    /// The number of its bookmark.
    number: u32,
    reader: Option<LedgerReader<Source>>,
    /// Some of its lines were read at an earlier time, and may have been edited since.
    is_resumed: bool,
}

/// The next lines of one file.
pub(super) struct NewLines<'a> {
    pub(super) path: &'a Path,
    reader: &'a mut LedgerReader<Source>,
    bookmark: &'a mut Bookmark,
    lines_left: usize,
    has_edit_notice: bool,
    error: Option<io::Error>,
}

/// What the caller has found in those lines, which the follower itself does not parse.
pub(super) struct Findings {
    /// The number of their file's bookmark.
    pub(super) file: u32,
    contents: Contents,
    /// The first and last ids of the files that are gone, each with its file's number.
    ids_of_gone_files: KeyMap<u32>,
    /// The files of which this one looks like a new version.
    repeated_files: Vec<u32>,
}

impl NewLines<'_> {
    pub(super) fn next(&mut self) -> Option<RawLine<'_>> {
        if self.lines_left == 0 || self.error.is_some() {
            return None;
        }
        match self.reader.raw_line() {
            Ok(Some(raw)) => {
                self.lines_left -= 1;
                self.has_edit_notice |= raw.bytes == EDIT_NOTICE;
                self.bookmark.pass(&raw);
                Some(raw)
            }
            Ok(None) => None,
            Err(error) => {
                self.error = Some(error);
                None
            }
        }
    }
}

impl Findings {
    pub(super) fn add(&mut self, digest: &Digest) {
        self.contents.add(digest);
        if !self.ids_of_gone_files.is_empty() {
            self.repeated_files.extend(self.ids_of_gone_files.remove(&digest.id));
        }
    }

    pub(super) fn add_damage(&mut self, line: Excerpt) {
        self.contents.add_damage(line);
    }
}

impl Follower {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            rotations: Rotations::default(),
            bookmarks: Vec::new(),
            unindexed: Vec::new(),
            current: None,
            unread: VecDeque::new(),
            only_appends_since: None,
            needs_survey: true,
            rotation_interfered: false,
            surveys_in_round: 0,
            failures: Vec::new(),
            cuts: Vec::new(),
            changes: 0,
            has_listed: false,
            listings: 0,
            reshuffles: 0,
        }
    }

    /// Carries on from where another reader got to. Says whether that had read lines which we had not,
    /// or taken any out.
    pub(super) fn resume(&mut self, bookmarks: Vec<Bookmark>) -> bool {
        let earlier = mem::replace(&mut self.bookmarks, bookmarks);
        let is_read_by_us = |new: &Bookmark| {
            let is_the_same = |old: &&Bookmark| old.head == new.head && old.number == new.number;
            let read = earlier.iter().find(is_the_same).map_or(0, |old| old.place.offset);
            new.place.offset <= read
        };
        let has_skipped = !self.bookmarks.iter().all(is_read_by_us)
            || earlier.iter().any(|old| old.fate == Fate::Void);
        for old in earlier {
            if old.fate == Fate::Gone && self.bookmarks.iter().all(|new| new.head != old.head) {
                self.unindexed.push(old);
            }
        }
        self.unread.clear();
        self.only_appends_since = None;
        self.begin_round();
        has_skipped
    }

    /// From here, [`Follower::has_more`] is true until all that the files hold now has been read.
    pub(super) fn begin_round(&mut self) {
        self.needs_survey = true;
        self.surveys_in_round = 0;
    }

    /// Whether there are lines to read, or void files to [forget](Self::forget_void_files).
    pub(super) fn has_more(&mut self) -> bool {
        while self.unread.is_empty() && self.void_files().is_empty() {
            let is_survey_due = self.needs_survey || self.rotation_interfered;
            if !is_survey_due || self.surveys_in_round == ATTEMPTS {
                return false;
            }
            self.needs_survey = false;
            self.surveys_in_round += 1;
            self.survey();
        }
        true
    }

    pub(super) fn void_files(&self) -> Vec<u32> {
        self.files_that_are(Fate::Void)
    }

    pub(super) fn files_that_are(&self, fate: Fate) -> Vec<u32> {
        let files = self.bookmarks.iter().filter(|bookmark| bookmark.fate == fate);
        files.map(|bookmark| bookmark.number).collect()
    }

    pub(super) fn forget_void_files(&mut self) {
        self.bookmarks.retain(|bookmark| bookmark.fate != Fate::Void);
    }

    /// Gives `take` up to `max_lines` of the next file that has any. It must take them all.
    pub(super) fn read_some(
        &mut self,
        max_lines: usize,
        take: impl FnOnce(&mut NewLines<'_>, &mut Findings),
    ) {
        let Some(mut unread) = self.unread.pop_front() else { return };
        self.changes += 1;
        match self.read(&mut unread, max_lines, take) {
            Ok(Rest::Some) => self.unread.push_front(unread),
            Ok(Rest::None) => self.note_if_cut(unread.number, &unread.file.path),
            Err(Refusal::Io(error)) if error.kind() == ErrorKind::NotFound => {
                self.rotation_interfered = true;
            }
            Err(cause) => self.failures.push(LedgerError::new(&unread.file.path, cause)),
        }
    }

    fn note_if_cut(&mut self, number: u32, path: &Path) {
        if let Some(file) = self.bookmarks.iter().find(|it| it.number == number && it.is_cut()) {
            let line = file.place.ended_lines + 1;
            self.cuts.push(DamagedLine { path: path.to_owned(), line, cause: CUT.to_owned() });
        }
    }

    pub(super) fn take_cuts(&mut self) -> Vec<DamagedLine> {
        mem::take(&mut self.cuts)
    }

    /// How many lines cannot be read, as things stand. A file that cannot be read counts as one.
    pub(super) fn damaged_lines(&self) -> u64 {
        let is_superseded =
            |old: &Bookmark| self.bookmarks.iter().any(|bookmark| bookmark.head == old.head);
        let unindexed = self.unindexed.iter().filter(|old| !is_superseded(old));
        let in_files: u64 =
            self.bookmarks.iter().chain(unindexed).map(Bookmark::damaged_lines).sum();
        in_files + self.failures.len() as u64 + u64::from(self.rotation_interfered)
    }

    /// How far each file has been read.
    pub(super) fn extents(&self) -> Vec<Extent> {
        let extent = |file: &Bookmark| {
            Some(Extent {
                head: file.head?,
                length: file.place.offset,
                is_current: file.is_current,
                is_gone: file.fate != Fate::Present,
            })
        };
        self.bookmarks.iter().filter_map(extent).collect()
    }

    /// How much the last survey found that is still to be read.
    pub(super) fn unread_bytes(&self) -> u64 {
        let rest = |unread: &Unread| {
            let bookmark = self.bookmarks.iter().find(|it| it.number == unread.number);
            let read = bookmark.map_or(0, |bookmark| bookmark.place.offset);
            unread.file.unpacked_length().saturating_sub(read)
        };
        self.unread.iter().map(rest).sum()
    }

    /// Finds out where each file is now, and which have lines to read.
    pub(super) fn survey(&mut self) {
        if mem::take(&mut self.rotation_interfered) || !self.failures.is_empty() {
            self.only_appends_since = None;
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
        let is_the_ledger = |it: &Bookmark| it.is_current && it.fate == Fate::Present;
        if self.only_appends_since.is_some_and(|time| time.elapsed() < SURVEY_INTERVAL)
            && let Some(file) = &current
            && let Some(place) = self.bookmarks.iter().position(is_the_ledger)
            && self.bookmarks[place].is_continued_by(file)
        {
            self.assign(place, file.clone(), true);
            return Ok(());
        }

        let head = current.as_ref().and_then(LedgerFile::head);
        let mut files = self.rotations.list(&self.path)?;
        files.retain(|file| Some(file.stamp.identity) != identity);
        files.extend(current.clone());
        self.current.clone_from(&current);

        if self.match_files(files) {
            self.only_appends_since = Some(Instant::now());
        } else {
            self.only_appends_since = None;
            self.reshuffles += 1;
        }
        // A new first line means that the ledger was truncated while the folder was being listed.
        self.rotation_interfered =
            current.is_some_and(|file| head.is_some() && file.head() != head);
        self.listings += 1;
        self.has_listed = true;
        Ok(())
    }

    /// Queues the rest of a file that was the ledger. It may be nowhere to be found after this.
    fn finish(&mut self, old: LedgerFile) {
        self.rotation_interfered = true;
        let head = old.head();
        if head.is_some() && self.bookmarks.iter().all(|bookmark| bookmark.head != head) {
            self.bookmarks.retain(|bookmark| bookmark.head.is_some());
            self.add_bookmark(&old);
        }
        let is_of_old_file = |it: &Bookmark| it.fate != Fate::Void && it.is_continued_by(&old);
        if let Some(place) = self.bookmarks.iter().position(is_of_old_file) {
            let was_moved = old.is_linked();
            self.assign(place, old, !was_moved);
            self.bookmarks[place].was_moved = was_moved;
        }
    }

    /// Gives each file its bookmark. Says whether nothing but appends has happened.
    fn match_files(&mut self, files: Vec<LedgerFile>) -> bool {
        self.bookmarks.retain(|it| it.head.is_some() || it.ending == FileEnd::BrokenOff);
        let suspect = self.changed_by_another_program();
        let mut unmatched: Vec<_> = (0..self.bookmarks.len()).collect();
        unmatched.retain(|place| self.bookmarks[*place].fate != Fate::Void);
        let mut take_match = |is_match: &dyn Fn(&Bookmark) -> bool| {
            let found = unmatched.iter().position(|place| is_match(&self.bookmarks[*place]))?;
            Some(unmatched.remove(found))
        };

        // The quick test goes first for all files, so that a copy cannot take its original's bookmark.
        let mut matches = Vec::new();
        for file in &files {
            let may_hide_an_edit =
                |bookmark: &Bookmark| suspect == Some(file.stamp) && bookmark.stamp != file.stamp;
            matches.push(take_match(&|it| it.is_continued_by(file) && !may_hide_an_edit(it)));
        }
        let mut has_only_appends = true;
        for (file, found) in files.iter().zip(&mut matches) {
            if found.is_none() {
                let head = file.head();
                has_only_appends &= head.is_none();
                *found = take_match(&|bookmark| {
                    (self.has_listed && bookmark.may_be_appended_to(file))
                        || (head.is_some() && bookmark.head == head && bookmark.is_start_of(file))
                });
            }
        }

        let mut heads = Vec::new();
        for (file, found) in files.iter().zip(&matches) {
            heads.push(found.map_or_else(|| file.head(), |place| self.bookmarks[place].head));
        }
        for place in unmatched {
            let bookmark = &mut self.bookmarks[place];
            // With no call in it, a new version could not be recognised, and its damage would stay.
            let has_no_call = bookmark.contents.times.is_none() && !bookmark.was_moved;
            let is_void = has_no_call || heads.contains(&bookmark.head);
            let fate = if is_void { Fate::Void } else { Fate::Gone };
            if mem::replace(&mut bookmark.fate, fate) != fate {
                has_only_appends = false;
                self.changes += 1;
            }
        }

        for (file, found) in files.into_iter().zip(matches) {
            let is_current = self.current.as_ref().is_some_and(|it| it.stamp == file.stamp);
            let place = found.unwrap_or_else(|| self.add_bookmark(&file));
            self.assign(place, file, is_current);
        }
        has_only_appends
    }

    /// The ledger's stamp, if it has changed since the last of its writers ended. Then nobody has been there
    /// to give notice of an edit.
    fn changed_by_another_program(&self) -> Option<Stamp> {
        if self.has_listed || self.bookmarks.is_empty() {
            return None;
        }
        let stamp = self.current.as_ref()?.stamp;
        let writers = Writers::of(&self.path);
        (writers.all_wrote_before(stamp) && writers.alive().is_empty()).then_some(stamp)
    }

    /// Returns its place.
    fn add_bookmark(&mut self, file: &LedgerFile) -> usize {
        let number = self.bookmarks.iter().map(|bookmark| bookmark.number + 1).max().unwrap_or(0);
        self.bookmarks.push(Bookmark::new(number, file.stamp));
        self.bookmarks.len() - 1
    }

    /// Makes `file` that of the bookmark in this place, and queues whatever it has that is unread.
    fn assign(&mut self, place: usize, file: LedgerFile, is_current: bool) {
        let bookmark = &mut self.bookmarks[place];
        if bookmark.fate != Fate::Present || bookmark.is_current != is_current {
            bookmark.fate = Fate::Present;
            bookmark.is_current = is_current;
            // An unfinished last line is looked at again, since a rotation makes it damage.
            bookmark.is_read &= bookmark.ending == FileEnd::Whole;
            self.changes += 1;
        }
        let may_be_mid_append =
            self.has_listed && bookmark.stamp != file.stamp && bookmark.may_be_appended_to(&file);
        if bookmark.stamp != file.stamp && !may_be_mid_append {
            bookmark.stamp = file.stamp;
            bookmark.is_read = false;
            bookmark.ending = FileEnd::Whole;
        }
        if !bookmark.is_read {
            let is_resumed = bookmark.place.offset > 0;
            self.unread.push_back(Unread {
                file,
                number: bookmark.number,
                reader: None,
                is_resumed,
            });
        }
    }

    fn read(
        &mut self,
        Unread { file, number, reader: kept_reader, is_resumed }: &mut Unread,
        max_lines: usize,
        take: impl FnOnce(&mut NewLines<'_>, &mut Findings),
    ) -> Result<Rest, Refusal> {
        let ids_of_gone_files = self.ids_of_gone_files();
        let Some(bookmark) = self.bookmarks.iter_mut().find(|it| it.number == *number) else {
            return Ok(Rest::None);
        };
        let reader = match kept_reader {
            Some(reader) => reader,
            None => match open_at(file, bookmark) {
                Ok(opened) => kept_reader.insert(opened),
                Err(Refusal::Io(error)) => return end_with_error(file, bookmark, error),
                Err(refusal) => return Err(refusal),
            },
        };

        let mut findings = Findings {
            file: *number,
            contents: mem::take(&mut bookmark.contents),
            ids_of_gone_files,
            repeated_files: Vec::new(),
        };
        let mut lines = NewLines {
            path: &file.path,
            reader,
            bookmark,
            lines_left: max_lines,
            has_edit_notice: false,
            error: None,
        };
        take(&mut lines, &mut findings);
        let NewLines { lines_left, has_edit_notice, error, .. } = lines;
        bookmark.contents = findings.contents;
        bookmark.place = reader.place();

        let rest = match error {
            Some(error) => end_with_error(file, bookmark, error),
            None if lines_left == 0 => Ok(Rest::Some),
            // It was truncated while it was being read.
            None if !file.is_gzipped() && reader.offset() < file.stamp.length => {
                Err(io::Error::from(ErrorKind::NotFound).into())
            }
            None => {
                bookmark.is_read = true;
                if reader.ends_within_a_line() {
                    bookmark.ending = FileEnd::WithinALine;
                }
                Ok(Rest::None)
            }
        };
        if has_edit_notice && *is_resumed {
            // The check moves the position of the handle that the reader uses.
            *kept_reader = None;
            if !bookmark.is_start_of(file) {
                bookmark.fate = Fate::Void;
                self.rotation_interfered = true;
                return Ok(Rest::None);
            }
        }
        // A file with the calls of one that is gone is its edited version, and takes its place.
        if !bookmark.has_repeats {
            for old in &mut self.bookmarks {
                if findings.repeated_files.contains(&old.number) {
                    old.fate = Fate::Void;
                }
            }
        }
        rest
    }

    fn ids_of_gone_files(&self) -> KeyMap<u32> {
        let mut ids = KeyMap::default();
        for bookmark in self.bookmarks.iter().filter(|bookmark| bookmark.fate == Fate::Gone) {
            ids.extend(bookmark.contents.ids.iter().flatten().map(|id| (*id, bookmark.number)));
        }
        ids
    }
}

/// What is left of a file after some of it has been read.
enum Rest {
    Some,
    None,
}

fn open_at(file: &LedgerFile, bookmark: &Bookmark) -> Result<LedgerReader<Source>, Refusal> {
    let mut reader = file.read_from(bookmark.place)?;
    reader.check_start()?;
    Ok(reader)
}

/// A gzipped file that breaks off has been read as far as it ever can be.
fn end_with_error(
    file: &LedgerFile,
    bookmark: &mut Bookmark,
    error: io::Error,
) -> Result<Rest, Refusal> {
    if !(file.is_gzipped() && is_bad_data(&error)) {
        return Err(error.into());
    }
    bookmark.ending = FileEnd::BrokenOff;
    bookmark.is_read = true;
    Ok(Rest::None)
}
