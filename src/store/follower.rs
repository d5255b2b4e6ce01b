//! Reads a ledger's history, and then whatever is added to it, through edits and rotations.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
};

use super::{
    LedgerError, error::Refusal, lines::RawLine, reader::LedgerReader, writer::FileIdentity,
};
use crate::{
    account::{Arrival, Line},
    model::Name,
};

pub(crate) struct Follower {
    path: PathBuf,
    open: Option<OpenFile>,
    /// The damage of the files that stood at the path before.
    replaced: Vec<Damage>,
    /// Once the file has been replaced, any line may be one that was read before.
    arrival: Arrival,
    /// The latest attempt to read failed, so there may be lines that we lack.
    is_failing: bool,
}

struct OpenFile {
    identity: FileIdentity,
    file: Arc<File>,
    reader: LedgerReader<Arc<File>>,
    damage: Damage,
    /// If either of these is no longer where it was read, the file has been written anew in place.
    last_line: Excerpt,
    first_damaged_line: Option<Excerpt>,
}

/// A file's damaged lines. A later file that repeats its first or last good line is a new version
/// of it, whose own damage then stands instead. After a rotation, the damage stays.
#[derive(Default)]
struct Damage {
    lines: u64,
    first_id: Option<Name>,
    last_id: Option<Name>,
}

#[derive(Clone, Default)]
struct Excerpt {
    offset: u64,
    bytes: Vec<u8>,
}

impl Follower {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, open: None, replaced: Vec::new(), arrival: Arrival::Read, is_failing: false }
    }

    /// Visits the lines added since the last call, with their numbers. After an error, the next call
    /// tries again.
    pub(crate) fn read_new(
        &mut self,
        mut visit: impl FnMut(u64, Line, Arrival),
    ) -> Result<(), LedgerError> {
        let read = self.try_read_new(&mut visit);
        self.is_failing = read.is_err();
        read.map_err(|cause| LedgerError::new(&self.path, cause))
    }

    /// How many lines cannot be read, as things stand.
    pub(crate) fn damaged_lines(&self) -> u64 {
        let files = self.replaced.iter().chain(self.open.as_ref().map(|open| &open.damage));
        files.map(|damage| damage.lines).sum::<u64>().max(self.is_failing.into())
    }

    fn try_read_new(&mut self, visit: &mut impl FnMut(u64, Line, Arrival)) -> Result<(), Refusal> {
        let now = match fs::metadata(&self.path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            now => now.ok().filter(Metadata::is_file),
        };
        let identity = now.as_ref().map(FileIdentity::of);
        if self.open.as_ref().is_some_and(|open| Some(open.identity) != identity) {
            // It may have grown since it was last read. If it is refused, it was before too.
            let _ = self.read_up_to(u64::MAX, visit);
        }
        let (Some(now), Some(identity)) = (now, identity) else { return Ok(()) };
        if let Some(open) = &self.open
            && (open.identity != identity || open.was_rewritten(now.len())?)
        {
            self.retire();
        }
        if self.open.is_none() {
            match File::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                file => self.open = Some(OpenFile::new(file?)?),
            }
        }
        self.read_up_to(now.len(), visit)
    }

    /// Busy writers could keep us here for ever, so this stops at the `end` that was seen.
    fn read_up_to(
        &mut self,
        end: u64,
        visit: &mut impl FnMut(u64, Line, Arrival),
    ) -> Result<(), Refusal> {
        let Some(OpenFile { reader, damage, last_line, first_damaged_line, .. }) = &mut self.open
        else {
            return Ok(());
        };
        let mut has_more = true;
        while has_more && reader.offset() < end {
            let read = reader.read_line(|raw, line| {
                last_line.set(raw);
                match &line {
                    Line::Record(record) => damage.note_good_line(&record.id, &mut self.replaced),
                    Line::Note(note) => damage.note_good_line(&note.id, &mut self.replaced),
                    Line::Damaged(_) => {
                        damage.lines += 1;
                        first_damaged_line.get_or_insert_with(|| last_line.clone());
                    }
                }
                visit(raw.number, line, self.arrival);
            });
            // A refusal of one line is behind us for good. Any other comes again until it is mended.
            damage.lines +=
                u64::from(read.as_ref().is_err_and(Refusal::is_of_content) && reader.offset() > 0);
            has_more = read?;
        }
        Ok(())
    }

    fn retire(&mut self) {
        self.arrival = Arrival::Reread;
        let Some(OpenFile { damage, file, identity, .. }) = self.open.take() else { return };
        // With no good line to know a new version by, only a file that lives on elsewhere counts.
        if damage.lines > 0 && (damage.first_id.is_some() || identity.was_moved(&file, &self.path))
        {
            self.replaced.push(damage);
        }
    }
}

impl OpenFile {
    fn new(file: File) -> io::Result<Self> {
        let file = Arc::new(file);
        Ok(Self {
            identity: FileIdentity::of(&file.metadata()?),
            reader: LedgerReader::new(Arc::clone(&file)),
            file,
            damage: Damage::default(),
            last_line: Excerpt::default(),
            first_damaged_line: None,
        })
    }

    fn was_rewritten(&self, length: u64) -> io::Result<bool> {
        // What was buffered of a file whose start was refused is not to be relied on either.
        if length < self.reader.offset()
            || (self.reader.offset() == 0 && (&*self.file).stream_position()? > 0)
        {
            return Ok(true);
        }
        let grown = Some(&self.last_line).filter(|_| length > self.reader.offset());
        for excerpt in grown.into_iter().chain(&self.first_damaged_line) {
            if !excerpt.is_in(&self.file)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Damage {
    fn note_good_line(&mut self, id: &Name, replaced: &mut Vec<Self>) {
        replaced.retain(|old| ![&old.first_id, &old.last_id].contains(&&Some(id.clone())));
        self.first_id.get_or_insert_with(|| id.clone());
        self.last_id = Some(id.clone());
    }
}

impl Excerpt {
    fn set(&mut self, line: &RawLine<'_>) {
        self.offset = line.offset;
        line.bytes.clone_into(&mut self.bytes);
    }

    /// Leaves the file's position as it was.
    fn is_in(&self, mut file: &File) -> io::Result<bool> {
        let (position, mut found) = (file.stream_position()?, Vec::with_capacity(self.bytes.len()));
        file.seek(SeekFrom::Start(self.offset))?;
        let read = file.take(self.bytes.len() as u64).read_to_end(&mut found);
        file.seek(SeekFrom::Start(position))?;
        read.map(|_| found == self.bytes)
    }
}
