//! Appends to a ledger: one write for each call, with no lock between processes.

use std::{
    fs::{self, File, Metadata, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    LedgerError,
    error::Refusal,
    reader::{BUFFER_BYTES, LedgerReader},
};

pub(crate) struct Writer {
    path: PathBuf,
    file: File,
    identity: FileIdentity,
    /// The file may end in the middle of a line.
    may_be_torn: bool,
    bytes_written: u64,
}

impl Writer {
    /// Creates the file if need be, and refuses one that does not start like a ledger of ours.
    pub(crate) fn open(path: &Path) -> Result<Self, LedgerError> {
        let open = || {
            // The application may change its directory, and so may a child that inherits the path.
            let writer = Self::open_unchecked(std::path::absolute(path)?)?;
            if writer.file.metadata()?.is_file() {
                let mut start = LedgerReader::new(&writer.file);
                while start.offset() < BUFFER_BYTES as u64 && start.read_line(|_, _| {})? {}
            }
            Ok::<_, Refusal>(writer)
        };
        open().map_err(|cause| LedgerError::new(path, cause))
    }

    fn open_unchecked(path: PathBuf) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.open(&path)?;
        // A pipe cannot seek, and writing to one could wait for another process.
        file.rewind()?;
        Ok(Self {
            path,
            identity: FileIdentity::of(&file.metadata()?),
            file,
            may_be_torn: true,
            bytes_written: 0,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The file's length, less what this writer has added.
    pub(crate) fn bytes_of_others(&self) -> Option<u64> {
        Some(fs::metadata(&self.path).ok()?.len().wrapping_sub(self.bytes_written))
    }

    /// Appends whole lines, as made by [`encode`].
    pub(crate) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        // An editor or a log rotation leaves our handle on a file that nobody will read again.
        if !fs::metadata(&self.path).is_ok_and(|now| FileIdentity::of(&now) == self.identity) {
            *self = Self::open_unchecked(self.path.clone())?;
        }
        let starts_a_line = self.may_be_torn && self.ends_mid_line()?;
        let bytes = if starts_a_line { &[b"\n", lines].concat() } else { lines };
        self.may_be_torn = true;
        self.file.write_all(bytes)?;
        self.may_be_torn = false;
        self.bytes_written += bytes.len() as u64;
        Ok(())
    }

    fn ends_mid_line(&mut self) -> io::Result<bool> {
        let length = self.file.metadata()?.len();
        let mut last = [b'\n'];
        if length > 0 {
            self.file.seek(SeekFrom::Start(length - 1))?;
            self.file.read_exact(&mut last)?;
        }
        // If the file is growing, that line's writer is alive and is finishing it.
        Ok(last != [b'\n'] && self.file.seek(SeekFrom::End(0))? == length)
    }
}

/// Adds a record or a note to `lines`.
pub(crate) fn encode(line: &impl Serialize, lines: &mut Vec<u8>) {
    // Neither the buffer nor our types can fail.
    if serde_json::to_writer(&mut *lines, line).is_ok() {
        lines.push(b'\n');
    }
}

/// Tells a file from another that has taken its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileIdentity(
    #[cfg(unix)] (u64, u64),
    #[cfg(not(unix))] Option<std::time::SystemTime>,
);

impl FileIdentity {
    #[cfg(unix)]
    pub(super) fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((metadata.dev(), metadata.ino()))
    }

    /// Whether `file`, which has this identity, lives on under another name than `path`.
    pub(super) fn was_moved(self, file: &File, path: &Path) -> bool {
        #[cfg(unix)]
        let has_a_name =
            file.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) > 0);
        #[cfg(not(unix))]
        let has_a_name = file.metadata().is_ok();
        has_a_name && !fs::metadata(path).is_ok_and(|now| Self::of(&now) == self)
    }

    #[cfg(not(unix))]
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self(metadata.created().ok())
    }
}
