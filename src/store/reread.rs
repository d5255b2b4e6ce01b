//! Reads again some lines whose places are known, and parses no others.

use std::{io, ops::ControlFlow, path::PathBuf};

use super::{
    LedgerError,
    error::Refusal,
    file::{FileIdentity, Head, LedgerFile},
    layout::{self, ATTEMPTS},
    lines::{Place, RawLine},
    reader::{BUFFER_BYTES, read_line},
    union::expand,
};
use crate::{
    account::{Key, Line, LinePlace},
    model::Record,
};

/// A file that has been read, and what it is known by if it has been rotated since.
pub(crate) struct FileAlreadyRead {
    /// As the digests of its lines have it.
    pub(super) number: u32,
    pub(super) identity: FileIdentity,
    pub(super) head: Head,
}

/// Gives `visit` the record at each of the `places`, in the order of the files, until it breaks.
///
/// It fails if a line is no longer there, since its call would else be in the totals and not in the list.
pub(crate) fn reread_records(
    paths: &[PathBuf],
    read_files: &[FileAlreadyRead],
    mut places: Vec<LinePlace>,
    mut progress: impl FnMut(u64),
    mut visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<(), LedgerError> {
    places.sort_unstable();
    let mut files = list_files(paths)?;
    for mut unread in places.chunk_by(|one, next| one.file == next.file) {
        let earlier = read_files.iter().find(|file| file.number == unread[0].file);
        for attempt in 1..=ATTEMPTS {
            let outcome = match earlier.and_then(|file| file.find_among(&files)) {
                Some(file) => read_places(file, &mut unread, &mut progress, &mut visit)
                    .map_err(|cause| LedgerError::new(&file.path, cause)),
                None => Err(LedgerError::new(&paths[0], changed())),
            };
            match outcome {
                Ok(ControlFlow::Continue(())) => break,
                Ok(ControlFlow::Break(())) => return Ok(()),
                Err(error) if attempt == ATTEMPTS => return Err(error),
                // A rotation may have moved the file, or copied and emptied it.
                Err(_) => files = list_files(paths)?,
            }
        }
    }
    Ok(())
}

fn list_files(paths: &[PathBuf]) -> Result<Vec<(Head, LedgerFile)>, LedgerError> {
    let mut files = Vec::new();
    for ledger in expand(paths)? {
        for file in layout::all_files(&ledger) {
            if let Some(head) = file.head() {
                files.push((head, file));
            }
        }
    }
    Ok(files)
}

impl FileAlreadyRead {
    /// The file itself, or else a copy. A gzipped copy comes last, because it may still be being written.
    fn find_among<'a>(&self, files: &'a [(Head, LedgerFile)]) -> Option<&'a LedgerFile> {
        let copies = files.iter().filter(|(head, _)| *head == self.head).map(|(_, file)| file);
        copies.min_by_key(|file| (file.stamp.identity != self.identity, file.is_gzipped()))
    }
}

/// Takes each place off `unread` as its record is visited, so that another attempt can carry on.
fn read_places(
    file: &LedgerFile,
    unread: &mut &[LinePlace],
    progress: &mut impl FnMut(u64),
    visit: &mut impl FnMut(Record) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, Refusal> {
    let mut reader = file.read_from(Place::at(unread.first().map_or(0, |first| first.offset)))?;
    let mut reported_offset = 0;
    while let Some(next) = unread.first() {
        let is_far = next.offset > reader.offset() + BUFFER_BYTES as u64;
        // A gzipped file would have to be unpacked from its start again.
        if is_far && !file.is_gzipped() {
            reader = file.read_from(Place::at(next.offset))?;
        }
        let raw = reader.raw_line()?.ok_or_else(changed)?;
        let end = raw.offset + raw.bytes.len() as u64;
        // A line has several records if one writer has appended to another's torn line.
        while let [place, rest @ ..] = *unread
            && place.offset < end
        {
            let record = record_with_id(&raw, place.id)?.ok_or_else(changed)?;
            *unread = rest;
            if visit(record).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if end - reported_offset >= BUFFER_BYTES as u64 {
            progress(end - reported_offset);
            reported_offset = end;
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// The last, because a call's end follows its opening.
fn record_with_id(raw: &RawLine<'_>, id: Key) -> Result<Option<Record>, Refusal> {
    let mut found = None;
    read_line(raw, |line, _| {
        if let Line::Record(record) = line
            && Key::of_id(&record.id) == id
        {
            found = Some(record);
        }
    })?;
    Ok(found)
}

fn changed() -> io::Error {
    io::Error::other("it was edited or deleted while it was being read; try again")
}
