//! Appends to a ledger: one write for each call, with no lock between processes.
//!
//! An edit in place that keeps the file's length shows only in its modification time, and an append hides
//! that. So a writer that hides such a change adds an [`EDIT_NOTICE`]. Whoever reads that line checks
//! the lines before it against their checksum.

use std::{
    collections::VecDeque,
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    LedgerError,
    bookmark::EDIT_NOTICE,
    error::Refusal,
    file::{Head, Stamp},
    index::Index,
    inventory::Inventory,
    layout::{self, ATTEMPTS},
    presence::Writers,
    reader::{BUFFER_BYTES, LedgerReader, read_line},
    system,
};
use crate::model::{VERSION, WriterId};

/// How much of what was written is kept, in case the file is truncated before it is copied.
const RECENT_BYTES: usize = 1 << 20;

/// If the copy cannot be found, lines of up to this age are taken to be missing from it.
const RECENT_AGE: Duration = Duration::from_secs(10);

pub(crate) struct Writer {
    path: PathBuf,
    open: OpenFile,
    /// Present if other processes are to see that this one lives.
    announced: Option<WriterId>,
    /// Lines that a truncation took. They go before the next.
    to_repeat: Vec<u8>,
    /// A truncation took more than was kept.
    pub(super) has_lost_lines: bool,
    bytes_written: u64,
    bytes_synced: u64,
}

struct OpenFile {
    file: Arc<File>,
    /// As our last look found it.
    stamp: Stamp,
    head: Option<Head>,
    /// Its length when it was last found changed, and no longer. That was an edit, unless another process
    /// was in the middle of an append: a file's time changes before its length does.
    touched_at_length: Option<u64>,
    /// It may end in the middle of a line.
    may_be_torn: bool,
    /// Our last writes, which are repeated if a truncation takes them.
    recent: VecDeque<Written>,
    recent_bytes: usize,
    /// Where the last write that is no longer in `recent` ended.
    forgotten_end: u64,
    /// The line that can be written over when the file cannot grow, and where it starts.
    reserved: Option<(u64, Vec<u8>)>,
}

struct Written {
    lines: Vec<u8>,
    end: u64,
    time: Instant,
}

impl Writer {
    /// Creates the file if need be, and refuses one that does not start like a ledger of ours.
    pub(crate) fn open(path: &Path) -> Result<Self, LedgerError> {
        let open = || {
            if super::as_url(path).is_some() {
                return Err(Refusal::Url);
            }
            if path.extension().is_some_and(|extension| extension == "gz") {
                return Err(io::Error::other("a gzipped ledger can only be read").into());
            }
            // The application may change its directory, and so may a child that inherits the path.
            let path = std::path::absolute(path)?;
            let existed = path.exists();
            let open = OpenFile::new(&path)?;
            if open.stamp.length == 0 {
                forget_files_if_started_afresh(&path, existed, &open);
            }
            (&*open.file).rewind()?;
            let mut start = LedgerReader::new((&*open.file).take(open.stamp.length));
            start.check_start()?;
            while start.offset() < BUFFER_BYTES as u64
                && let Some(raw) = start.raw_line()?
            {
                read_line(&raw, |_, _| {})?;
            }
            let mut writer = Self {
                path,
                open,
                announced: None,
                to_repeat: Vec::new(),
                has_lost_lines: false,
                bytes_written: 0,
                bytes_synced: 0,
            };
            writer.look_for_earlier_edit();
            Ok::<_, Refusal>(writer)
        };
        open().map_err(|cause| LedgerError::new(path, cause))
    }

    /// The index outlives the processes that made it, so it must be told of an edit that none of them saw.
    fn look_for_earlier_edit(&mut self) {
        if self.open.head.is_none() || !Index::exists(&self.path) {
            return;
        }
        let writers = Writers::of(&self.path);
        if !writers.all_wrote_before(self.open.stamp) {
            return;
        }
        let may_be_mid_append =
            !writers.alive().is_empty() || self.open.ends_mid_line().unwrap_or(true);
        if may_be_mid_append {
            self.open.touched_at_length = Some(self.open.stamp.length);
        } else {
            self.write_edit_notice();
        }
    }

    fn write_edit_notice(&mut self) {
        let _ = self.open.write(EDIT_NOTICE, &self.path, &mut self.bytes_written);
        self.open.forget_time();
    }

    #[cfg(feature = "import")]
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn announce(&mut self, writer: WriterId) {
        self.announced = Some(writer);
        system::announce_writer(&self.open.file, writer);
    }

    /// The file, if it has been written to since the last call. Syncing it needs no lock of ours.
    pub(super) fn take_unsynced_file(&mut self) -> Option<Arc<File>> {
        let synced = std::mem::replace(&mut self.bytes_synced, self.bytes_written);
        (synced != self.bytes_written).then(|| Arc::clone(&self.open.file))
    }

    fn reopen(&mut self) -> io::Result<()> {
        let open = OpenFile::new(&self.path)?;
        // Before the old file is closed, so that there is no moment without a lock.
        if let Some(writer) = self.announced {
            system::announce_writer(&open.file, writer);
        }
        self.open = open;
        Ok(())
    }

    /// The file's length, less what this writer has added.
    pub(super) fn bytes_of_others(&self) -> Option<u64> {
        Some(fs::metadata(&self.path).ok()?.len().wrapping_sub(self.bytes_written))
    }

    /// As [`Writer::bytes_of_others`], just after the last write, and different for each file.
    pub(super) fn others_at_last_write(&self) -> u64 {
        self.open.stamp.length.wrapping_sub(self.bytes_written)
            ^ self.open.head.map_or(0, |head| head.0)
    }

    pub(super) fn head(&self) -> Option<Head> {
        self.open.head
    }

    /// The file that was last written to, and where in it that write ended.
    pub(super) fn last_write(&self) -> Option<(Head, u64)> {
        self.open.head.zip(self.open.recent.back().map(|written| written.end))
    }

    /// Appends whole lines. With none, it only makes up for a truncation.
    pub(crate) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.follow_rotation()?;
        if !self.to_repeat.is_empty() {
            self.write(&repeating(&self.to_repeat))?;
            self.to_repeat = Vec::new();
        }
        if lines.is_empty() { Ok(()) } else { self.write(lines) }
    }

    /// Adds a line that means nothing, and that [`Writer::use_reserve`] can write over.
    pub(super) fn reserve(&mut self, line: impl FnOnce() -> Vec<u8>) {
        if self.open.reserved.is_none() && !self.open.recent.is_empty() {
            let line = line();
            let written = self.open.write(&line, &self.path, &mut self.bytes_written);
            let end = written.and_then(|_| self.open.end_of_last_write());
            self.open.reserved = end.ok().map(|end| (end.saturating_sub(line.len() as u64), line));
            self.open.forget_time();
        }
    }

    /// Gets one short line into the ledger even if the disk is full.
    pub(super) fn use_reserve(&mut self, line: &[u8]) {
        if self.follow_rotation().is_err() {
            return;
        }
        let Some((offset, reserve)) = self.open.reserved.take() else { return };
        // An edit may have moved it.
        if line.len() <= reserve.len() && self.open.has_at(offset, &reserve) {
            let mut padded = line.trim_ascii_end().to_vec();
            padded.resize(reserve.len() - 1, b' ');
            let _ = self.open.overwrite(&self.path, offset, &padded);
        }
    }

    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        for attempt in 0..ATTEMPTS {
            let lines = if attempt == 0 { lines } else { &repeating(lines) };
            let written = self.open.write(lines, &self.path, &mut self.bytes_written)?;
            let expected_length = self.open.stamp.length + written;
            let stamp = self.stamp_now();
            // Unless someone else has changed the file too, the system need not be asked.
            let end = match stamp {
                Some(stamp) if stamp.length == expected_length => expected_length,
                _ => self.open.end_of_last_write()?,
            };
            self.open.remember(lines, end);
            match stamp {
                Some(stamp) => {
                    // A truncation just before the write is for the next look to find.
                    self.open.stamp = stamp;
                    if stamp.length < expected_length {
                        self.open.forget_time();
                    }
                    self.open.head = self.open.head.or_else(|| self.open.read_head());
                    // If our lines start right there, no append of another's had changed the time.
                    let touched_at_length = self.open.touched_at_length.take();
                    if touched_at_length.is_some_and(|length| length + written == end) {
                        self.write_edit_notice();
                    }
                    break;
                }
                // It was moved just now, and may have been packed before the write. A line that
                // stands in both files counts once.
                None => self.reopen()?,
            }
        }
        Ok(())
    }

    /// `None` if the path no longer leads to the open file.
    fn stamp_now(&self) -> Option<Stamp> {
        let stamp = Stamp::at(&self.path).ok().flatten();
        stamp.filter(|stamp| stamp.identity == self.open.stamp.identity)
    }

    /// An editor or a log rotation leaves our handle on a file that nobody will read again, or
    /// empties the file under it.
    fn follow_rotation(&mut self) -> io::Result<()> {
        let now = self.stamp_now();
        if now == Some(self.open.stamp) {
            return Ok(());
        }
        if self.open.head.is_some() && self.open.read_head() != self.open.head {
            self.recover_from_truncation();
        } else if let Some(now) = now {
            let earlier = self.open.stamp;
            if now.length == earlier.length && now.length > 0 && earlier.modified.is_some() {
                self.open.touched_at_length = Some(now.length);
            }
            self.open.stamp = now;
            return Ok(());
        }
        self.reopen()
    }

    /// `copytruncate` loses whatever was written between the copy and the truncation.
    fn recover_from_truncation(&mut self) {
        let OpenFile { recent, head, forgotten_end, .. } = &mut self.open;
        let files = layout::rotated(&self.path).unwrap_or_default();
        let copy = files.iter().rev().find(|file| file.head() == *head);
        let copied = copy.map(|copy| copy.unpacked_length());
        let is_safe = |written: &Written| match copied {
            Some(length) => written.end <= length,
            None => written.time.elapsed() > RECENT_AGE,
        };
        self.has_lost_lines |= copied.is_some_and(|length| *forgotten_end > length);
        self.to_repeat.extend(recent.drain(..).skip_while(is_safe).flat_map(|it| it.lines));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // An import gives no receipts, and its lines must not be taken for another program's.
        if self.announced.is_none() && self.bytes_written > 0 {
            Writers::of(&self.path).note_import();
        }
    }
}

/// An empty ledger with no rotated file starts afresh if its owner deleted it or emptied it. If it is
/// an empty file in the old one's place, a rotation has moved that out of sight.
fn forget_files_if_started_afresh(path: &Path, existed: bool, open: &OpenFile) {
    let was_cleared = !existed || Inventory::load(path).had_as_current(open.stamp.identity);
    if was_cleared && layout::has_no_rotated_files(path) {
        Inventory::delete(path);
        super::warned::forget_all(path);
    }
}

/// Puts a line of its own before lines that are written again. Files are told apart by their first
/// lines, so no two may start alike.
fn repeating(lines: &[u8]) -> Vec<u8> {
    let number = crate::plumbing::unique_number();
    let start = format!("{{\"v\":{VERSION},\"spend\":false,\"repeats\":\"{number:016x}\"}}\n");
    [start.as_bytes(), lines].concat()
}

impl OpenFile {
    fn new(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.open(path)?;
        // A pipe cannot seek, and writing to one could wait for another process.
        file.rewind()?;
        let mut open = Self {
            stamp: Stamp::of(&file)?,
            file: Arc::new(file),
            head: None,
            touched_at_length: None,
            may_be_torn: true,
            recent: VecDeque::new(),
            recent_bytes: 0,
            forgotten_end: 0,
            reserved: None,
        };
        open.head = open.read_head();
        Ok(open)
    }

    /// Has the next write look at the file anew.
    fn forget_time(&mut self) {
        self.stamp.modified = None;
    }

    fn has_at(&self, offset: u64, bytes: &[u8]) -> bool {
        let mut file = &*self.file;
        let mut found = vec![0; bytes.len()];
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut found));
        read.is_ok() && found == bytes
    }

    fn read_head(&self) -> Option<Head> {
        let mut file = &*self.file;
        let length = self.file.metadata().ok()?.len();
        file.rewind().ok().and_then(|()| Head::read(file.take(length)))
    }

    /// Returns how many bytes that took.
    fn write(&mut self, lines: &[u8], path: &Path, bytes_written: &mut u64) -> io::Result<u64> {
        let starts_a_line = self.may_be_torn && self.ends_mid_line()?;
        let bytes = if starts_a_line { &[b"\n", lines].concat() } else { lines };
        // Only one write is atomic, so a short one is not continued.
        let written = self.file.write(bytes)?;
        *bytes_written += written as u64;
        self.may_be_torn = written < bytes.len();
        if !self.may_be_torn {
            return Ok(written as u64);
        }
        let end = self.end_of_last_write()?;
        // As spaces, the torn line is harmless to the one that follows it.
        let torn = bytes[..written].iter().rev().take_while(|byte| **byte != b'\n').count();
        let _ = self.overwrite(path, end.saturating_sub(torn as u64), &vec![b' '; torn]);
        Err(io::Error::new(ErrorKind::StorageFull, "No space left for a whole line"))
    }

    /// It goes by the position of the handle, so it must be asked before the file is next read.
    fn end_of_last_write(&mut self) -> io::Result<u64> {
        self.file.stream_position()
    }

    fn overwrite(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        // Our own handle can only append.
        let mut file = OpenOptions::new().write(true).open(path)?;
        let now = Stamp::of(&file)?;
        if now.identity == self.stamp.identity && now.length >= offset + bytes.len() as u64 {
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(bytes)?;
        }
        Ok(())
    }

    fn remember(&mut self, lines: &[u8], end: u64) {
        while self.recent_bytes > RECENT_BYTES
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent_bytes -= oldest.lines.len();
            self.forgotten_end = oldest.end;
        }
        // After a truncation that has not been noticed yet, the earlier end is the one that counts.
        let end = self.recent.back().map_or(end, |last| last.end.max(end));
        self.recent_bytes += lines.len();
        self.recent.push_back(Written { lines: lines.to_vec(), end, time: Instant::now() });
    }

    fn ends_mid_line(&mut self) -> io::Result<bool> {
        let length = self.file.metadata()?.len();
        let mut last = [b'\n'];
        if length > 0 {
            self.file.seek(SeekFrom::Start(length - 1))?;
            // It reads nothing if the file has just been truncated.
            let _ = self.file.read(&mut last)?;
        }
        // If the file is growing, that line's writer is alive and is finishing it.
        Ok(!matches!(last, [b'\n' | b' ']) && self.file.seek(SeekFrom::End(0))? == length)
    }
}
