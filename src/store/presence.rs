//! What each writer keeps beside the ledger, for the things that it may be unable to write in it.
//!
//! | File | Says |
//! | --- | --- |
//! | `<writer>` | By its lock, that the process lives. By its content, where its last line ended, and by its time, when |
//! | `imported` | By its time, when an import last appended |
//! | `inventory.json` | Which files the ledger has had: see [`inventory`](super::inventory) |
//! | `<writer>.mark` | Nothing yet. It is made at start-up, while there is room |
//! | `<writer>.mark.<note>.<count>.<head>` | That records are not in the ledger. Renaming needs no room |

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    file::{Head, Stamp},
    sidecar::{self, Audience},
    system,
};
use crate::model::{Name, Note, NoteKind, WriterId};

/// How long a dead writer's receipt is kept. A rotation that was under way has ended by then.
const RECEIPT_LIFETIME: Duration = Duration::from_secs(120);

const WRITER_ID_DIGITS: usize = 16;

const IMPORTED: &str = "imported";

/// The writers of one ledger.
#[derive(Clone)]
pub(super) struct Writers {
    ledger: PathBuf,
    folder: PathBuf,
}

/// This process's own files.
pub(super) struct Presence {
    writers: Writers,
    writer: WriterId,
    /// The system lets go of its lock however the process ends.
    file: File,
    mark: PathBuf,
    /// What the mark says.
    loss: Option<Shortage>,
}

/// Records that a writer made, and that the ledger lacks.
#[derive(Clone, PartialEq)]
pub(super) struct Shortage {
    pub(super) writer: WriterId,
    /// Tells the writer's losses apart.
    pub(super) number: u64,
    pub(super) count: u64,
    /// The file that lacks them, unless that was empty.
    pub(super) head: Option<Head>,
}

/// Where a writer's last line ended, and in which file. If that file turns up shorter, it has lost lines.
pub(super) struct Receipt {
    writer: WriterId,
    head: Head,
    end: u64,
}

/// How much of a file a reader has found.
pub(super) struct Extent {
    pub(super) head: Head,
    pub(super) length: u64,
    pub(super) is_current: bool,
    pub(super) is_gone: bool,
}

impl Writers {
    pub(super) fn of(ledger: &Path) -> Self {
        Self { ledger: ledger.to_owned(), folder: sidecar::hidden_folder(ledger, "writers") }
    }

    /// Whether the ledger lies where they wrote it.
    #[cfg(feature = "postgres")]
    pub(super) fn are_known(&self) -> bool {
        self.folder.is_dir()
    }

    pub(super) fn join(&self, writer: WriterId) -> io::Result<Presence> {
        sidecar::make_folder(&self.folder, &self.ledger, Audience::Everyone)?;
        let file = sidecar::create_file(&self.path(writer, ""))?;
        // Only a reader that is asking whether we live can hold it, and only for an instant.
        file.lock()?;
        let mark = self.path(writer, ".mark");
        sidecar::create_file(&mark)?;
        let mut presence = Presence { writers: self.clone(), writer, file, mark, loss: None };
        presence.give_receipt(Head(0), 0);
        Ok(presence)
    }

    pub(super) fn is_alive(&self, writer: WriterId) -> bool {
        self.holds_its_file(writer) || self.announced().contains(&writer)
    }

    pub(super) fn alive(&self) -> HashSet<WriterId> {
        let holding = self.known().filter(|writer| self.holds_its_file(*writer));
        holding.chain(self.announced()).collect()
    }

    /// Whether the ledger, as `stamp` has it, was changed after every writer's last line. Then another program
    /// has changed it, unless a writer is just about to give its receipt. False if no writer is known.
    pub(super) fn all_wrote_before(&self, stamp: Stamp) -> bool {
        let receipts = self.known().map(|writer| self.path(writer, ""));
        let files = receipts.chain([self.folder.join(IMPORTED)]);
        let last_write = files.filter_map(|path| fs::metadata(path).ok()?.modified().ok()).max();
        last_write.is_some() && last_write < stamp.modified
    }

    pub(super) fn note_import(&self) {
        if let Ok(mut file) = sidecar::create_file(&self.folder.join(IMPORTED)) {
            // Not every system changes the time of a file that was empty and stays so.
            let _ = io::Write::write_all(&mut file, b"\n");
        }
    }

    fn holds_its_file(&self, writer: WriterId) -> bool {
        let file = File::open(self.path(writer, ""));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Those that hold a lock on the ledger itself. They may have no access to this folder.
    fn announced(&self) -> Vec<WriterId> {
        // Opening a pipe would wait for its other end.
        match self.ledger.is_file().then(|| File::open(&self.ledger)) {
            Some(Ok(ledger)) => system::announced_writers(&ledger),
            _ => Vec::new(),
        }
    }

    pub(super) fn marks(&self) -> Vec<Shortage> {
        let read = |(writer, suffix): (WriterId, String)| {
            let mut parts = suffix.strip_prefix(".mark.")?.split('.');
            let number = parts.next()?.parse().ok()?;
            let count = parts.next()?.parse().ok()?;
            let head = parts.next().and_then(|head| head.parse().ok()).map(Head);
            Some(Shortage { writer, number, count, head })
        };
        self.files().filter_map(read).collect()
    }

    pub(super) fn receipts(&self) -> Vec<Receipt> {
        let read = |writer| {
            let bytes = u128::from_be_bytes(fs::read(self.path(writer, "")).ok()?.try_into().ok()?);
            Some(Receipt { writer, head: Head((bytes >> 64) as u64), end: bytes as u64 })
        };
        self.known().filter_map(read).collect()
    }

    /// Removes the files of dead writers: all that are `unwanted`, and old ones that have no `losses`.
    pub(super) fn sweep(&self, unwanted: impl Fn(WriterId) -> bool, losses: &[Shortage]) {
        let has_expired = |writer: WriterId| {
            let written = fs::metadata(self.path(writer, "")).and_then(|file| file.modified());
            let age = written.ok().map(|time| time.elapsed().unwrap_or_default());
            age.is_none_or(|age| age > RECEIPT_LIFETIME)
                && losses.iter().all(|it| it.writer != writer)
        };
        for (writer, suffix) in self.files() {
            if (unwanted(writer) || has_expired(writer)) && !self.is_alive(writer) {
                let _ = fs::remove_file(self.path(writer, &suffix));
            }
        }
    }

    /// Forgets what was lost from a ledger that has been deleted.
    pub(super) fn start_afresh(&self) {
        let marked: Vec<_> = self.marks().iter().map(|mark| mark.writer).collect();
        self.sweep(|writer| marked.contains(&writer), &[]);
    }

    fn known(&self) -> impl Iterator<Item = WriterId> {
        self.files().filter_map(|(writer, suffix)| suffix.is_empty().then_some(writer))
    }

    /// Each file's writer, and the rest of its name.
    fn files(&self) -> impl Iterator<Item = (WriterId, String)> + use<> {
        fs::read_dir(&self.folder).into_iter().flatten().filter_map(|entry| {
            let mut name = entry.ok()?.file_name().into_string().ok()?;
            Some((WriterId::of(&name)?, name.split_off(WRITER_ID_DIGITS)))
        })
    }

    fn path(&self, writer: WriterId, suffix: &str) -> PathBuf {
        self.folder.join(format!("{writer}{suffix}"))
    }
}

impl Presence {
    /// Lets readers see that lines are missing if the file turns up shorter, as when it is copied
    /// before this write and truncated after it.
    pub(super) fn give_receipt(&mut self, head: Head, end: u64) {
        let bytes = (u128::from(head.0) << 64 | u128::from(end)).to_be_bytes();
        #[cfg(unix)]
        let _ = std::os::unix::fs::FileExt::write_all_at(&self.file, &bytes, 0);
        #[cfg(not(unix))]
        let _ = io::Seek::rewind(&mut self.file)
            .and_then(|()| io::Write::write_all(&mut self.file, &bytes));
    }

    /// Renames the mark, so that it tells other processes of this loss or of none.
    pub(super) fn mark(&mut self, loss: Option<Shortage>) {
        if loss == self.loss {
            return;
        }
        let suffix = match loss {
            None => ".mark".to_owned(),
            Some(Shortage { number, count, head: None, .. }) => {
                format!(".mark.{number}.{count}.none")
            }
            Some(Shortage { number, count, head: Some(Head(head)), .. }) => {
                format!(".mark.{number}.{count}.{head}")
            }
        };
        let mark = self.writers.path(self.writer, &suffix);
        if fs::rename(&self.mark, &mark).is_ok() {
            self.mark = mark;
            self.loss = loss;
        }
    }

    /// Whether someone has deleted the folder.
    pub(super) fn is_missing(&self) -> bool {
        !self.mark.exists()
    }
}

impl Shortage {
    /// Whoever writes it, it has the same id.
    pub(super) fn note(&self) -> Note {
        let id = Name::format(format_args!("{}-lost-{}", self.writer, self.number));
        Note::new(id, Timestamp::now(), NoteKind::Lost, self.count)
    }

    /// A loss goes with the file that it was from.
    pub(super) fn applies_to(&self, files: &[Extent]) -> bool {
        self.head.is_none_or(|head| files.iter().any(|file| file.head == head))
    }
}

impl Receipt {
    /// The loss, if the file was rotated without the writer's last line.
    pub(super) fn shortfall(&self, files: &[Extent]) -> Option<Shortage> {
        let mut copies = files.iter().filter(|file| file.head == self.head).peekable();
        copies.peek()?;
        // The ledger itself can only be shorter because its owner has edited it.
        let is_whole =
            |file: &Extent| file.length >= self.end || (file.is_current && !file.is_gone);
        let loss = Shortage { writer: self.writer, number: 0, count: 1, head: Some(self.head) };
        (!copies.any(is_whole)).then_some(loss)
    }
}
