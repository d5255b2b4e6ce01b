//! Reads several ledgers once through, with their rotated files and what their writers left.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use super::{
    LedgerError,
    error::Refusal,
    file::{FileIdentity, Head, LedgerFile, Source},
    inventory::Inventory,
    layout::{self, ATTEMPTS},
    lines::{Place, RawLine},
    presence::{Extent, Writers},
    reader::{BUFFER_BYTES, CUT, LedgerReader, Origin, is_bad_data, read_line},
    reread::FileAlreadyRead,
};
use crate::{account::Line, model::WriterId};

/// What is known of some ledgers beyond their lines.
pub(crate) struct Surroundings {
    /// The writers that were alive while they were read.
    pub(crate) alive: HashSet<WriterId>,
    pub(crate) inventory: Inventory,
    /// Those that had any line. A pipe is not among them.
    pub(crate) files: Vec<FileAlreadyRead>,
}

/// The file that lines are being read from.
#[derive(Clone, Copy)]
pub(super) struct FileInHand<'a> {
    pub(super) path: &'a Path,
    /// For the digests of its lines.
    pub(super) number: u32,
    /// The user named it, as opposed to its being found as a rotated one. Only then can a line have the whole
    /// file refused. Otherwise such a line counts as damaged.
    pub(super) is_named: bool,
}

/// What is done with the lines.
pub(super) trait Visitor {
    fn raw(&mut self, raw: &RawLine<'_>, file: FileInHand<'_>) -> Result<(), Refusal>;

    /// Follows a file's last raw line.
    fn end_of_file(&mut self) -> Result<(), Refusal>;

    /// Takes what is known of a file but is not written in it, such as a loss or a cut.
    fn line(&mut self, line: Line, origin: Origin<'_>);

    fn has_stopped(&self) -> bool;
}

pub(super) fn read_line_of(
    raw: &RawLine<'_>,
    is_named: bool,
    mut visit: impl FnMut(Line, &[u8]),
) -> Result<(), Refusal> {
    match read_line(raw, &mut visit) {
        Err(cause) if !is_named => visit(Line::Damaged(cause.to_string()), raw.bytes),
        read => read?,
    }
    Ok(())
}

/// Now and then it tells `progress` how many more bytes were read.
pub(super) fn read_union(
    paths: &[PathBuf],
    progress: impl FnMut(u64),
    visitor: impl Visitor,
) -> Result<Surroundings, LedgerError> {
    let ledgers = expand(paths)?;
    let named = ledgers.iter().filter_map(|path| LedgerFile::at(path).ok()?);
    let done = named.map(|file| (file.stamp.identity, file.head())).collect();
    let mut union = Union { progress, visitor, done, extents: Vec::new(), files: Vec::new() };

    let writers: Vec<_> = ledgers.iter().map(|ledger| Writers::of(ledger)).collect();
    // Asked before as well as after: a writer may end its call, and exit, behind the reading.
    let mut alive: HashSet<_> = writers.iter().flat_map(Writers::alive).collect();
    let marks_and_receipts: Vec<_> =
        writers.iter().map(|writers| (writers.marks(), writers.receipts())).collect();
    let mut inventory = Inventory::default();
    for ledger in &ledgers {
        let its_inventory = Inventory::load(ledger);
        let earlier_files = union.extents.len();
        union.read_ledger(ledger).map_err(|cause| LedgerError::new(ledger, cause))?;
        // A ledger with no line at all has no data, as opposed to missing some.
        if union.extents.len() > earlier_files {
            inventory.append(its_inventory);
        }
    }
    alive.extend(writers.iter().flat_map(Writers::alive));
    for (ledger, (marks, receipts)) in ledgers.iter().zip(marks_and_receipts) {
        let shortfalls = receipts.iter().filter_map(|receipt| receipt.shortfall(&union.extents));
        let losses: Vec<_> =
            shortfalls.chain(marks).filter(|it| it.applies_to(&union.extents)).collect();
        for loss in losses {
            union.show(ledger, 0, Line::Note(loss.note()));
        }
    }
    Ok(Surroundings { alive, inventory, files: union.files })
}

/// About how many bytes [`read_union`] will read.
pub(crate) fn bytes_in(paths: &[PathBuf]) -> u64 {
    let ledgers = expand(paths).unwrap_or_default();
    let files = ledgers.iter().flat_map(|ledger| layout::all_files(ledger));
    let lengths: HashSet<_> = files.map(|it| (it.stamp.identity, it.unpacked_length())).collect();
    lengths.iter().map(|(_, length)| length).sum()
}

/// Puts the ledgers in a folder in its place.
pub(super) fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, LedgerError> {
    let mut ledgers = Vec::new();
    for path in paths {
        if !path.is_dir() {
            ledgers.push(path.clone());
            continue;
        }
        match layout::ledgers_in(path).map_err(|error| LedgerError::new(path, error))? {
            found if found.is_empty() => return Err(LedgerError::new(path, Refusal::EmptyFolder)),
            found => ledgers.extend(found),
        }
    }
    Ok(ledgers)
}

struct Union<P, V> {
    progress: P,
    visitor: V,
    /// The files that were named, and the rotated ones that have been read.
    done: HashSet<(FileIdentity, Option<Head>)>,
    extents: Vec<Extent>,
    files: Vec<FileAlreadyRead>,
}

impl<P: FnMut(u64), V: Visitor> Union<P, V> {
    fn read_ledger(&mut self, path: &Path) -> Result<(), Refusal> {
        if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
            return self.read(path, None, LedgerReader::new(Box::new(File::open(path)?)), true);
        }
        let current = LedgerFile::held(path, None)?;
        self.done.extend(current.iter().map(|file| (file.stamp.identity, file.head())));
        let has_rotated = self.read_rotated(path)?;
        match current {
            Some(file) => self.read_file(&file, true)?,
            None if has_rotated => {}
            None => {
                return Err(File::open(path).err().unwrap_or(ErrorKind::NotFound.into()).into());
            }
        }
        // It may have been copied and truncated in the meantime.
        self.read_rotated(path).map(drop)
    }

    /// Says whether there are any. One that is refused counts as damage: nobody named it.
    fn read_rotated(&mut self, ledger: &Path) -> Result<bool, Refusal> {
        for _ in 0..ATTEMPTS {
            let files = layout::rotated(ledger)?;
            let mut was_disturbed = false;
            for file in &files {
                let key = (file.stamp.identity, file.head());
                if self.done.contains(&key) {
                    continue;
                }
                match self.read_file(file, false) {
                    Err(Refusal::Io(error)) if error.kind() == ErrorKind::NotFound => {
                        was_disturbed = true;
                        continue;
                    }
                    Err(cause) => self.show(&file.path, 1, Line::Damaged(cause.to_string())),
                    Ok(()) => {}
                }
                self.done.insert(key);
            }
            if !was_disturbed {
                return Ok(!files.is_empty());
            }
        }
        Err(io::Error::other("its rotated files keep moving").into())
    }

    fn read_file(&mut self, file: &LedgerFile, is_named: bool) -> Result<(), Refusal> {
        self.read(
            &file.path,
            Some(file.stamp.identity),
            file.read_from(Place::default())?,
            is_named,
        )
    }

    /// A pipe has no `identity`.
    fn read(
        &mut self,
        path: &Path,
        identity: Option<FileIdentity>,
        mut reader: LedgerReader<Source>,
        is_named: bool,
    ) -> Result<(), Refusal> {
        let file = FileInHand { path, number: self.files.len() as u32, is_named };
        let mut head = None;
        let mut reported_offset = 0;
        let mut failure = None;
        reader.check_start()?;
        while !self.visitor.has_stopped() {
            let raw = match reader.raw_line() {
                Ok(Some(raw)) => raw,
                Ok(None) => break,
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            };
            head.get_or_insert_with(|| Head::of(raw.bytes));
            self.visitor.raw(&raw, file)?;
            if reader.offset() - reported_offset >= BUFFER_BYTES as u64 {
                (self.progress)(reader.offset() - reported_offset);
                reported_offset = reader.offset();
            }
        }
        self.visitor.end_of_file()?;
        if let (Some(identity), Some(head)) = (identity, head) {
            self.files.push(FileAlreadyRead { number: file.number, identity, head });
        }
        let is_current = is_named && !layout::looks_rotated(path);
        match failure {
            Some(error) if is_bad_data(&error) => {
                self.show(path, reader.place().ended_lines + 1, Line::Damaged(error.to_string()));
            }
            Some(error) => return Err(error.into()),
            // Nobody will finish that line, and any number may have followed it.
            None if !is_current && reader.ends_within_a_line() => {
                self.show(path, reader.place().ended_lines + 1, Line::Damaged(CUT.to_owned()));
            }
            None => {}
        }
        (self.progress)(reader.offset() - reported_offset);
        let length = reader.place().offset;
        self.extents.extend(head.map(|head| Extent { head, length, is_current, is_gone: false }));
        Ok(())
    }

    fn show(&mut self, path: &Path, number: u64, line: Line) {
        self.visitor.line(line, Origin { path, number, text: b"" });
    }
}
