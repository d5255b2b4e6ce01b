//! One file of a ledger, plain or gzipped, and the ways to know it again after a rotation.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    error::Refusal,
    lines::{Place, trim},
    reader::LedgerReader,
};

/// What rotation tools compress with, besides gzip.
pub(super) const OTHER_COMPRESSIONS: [&str; 6] = ["zst", "xz", "bz2", "lz4", "zip", "Z"];

/// Room for most first lines.
const FIRST_LINE_BYTES: u64 = 1024;

/// A file as it stood when it was looked at.
#[derive(Clone)]
pub(super) struct LedgerFile {
    pub(super) path: PathBuf,
    pub(super) stamp: Stamp,
    /// With this, it can be read even after it has lost its name.
    handle: Option<Arc<File>>,
}

/// Changes with every write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) identity: FileIdentity,
    pub(super) length: u64,
    pub(super) modified: Option<SystemTime>,
}

/// Tells a file from another that has taken its path: its device, and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct FileIdentity((u64, u64));

/// A hash of a file's first line, which has a unique id. Renaming, copying and gzip all keep it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Head(pub(super) u64);

pub(super) type Source = Box<dyn Read + Send>;

impl LedgerFile {
    /// `None` if there is no regular file at `path`.
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(Stamp::at(path)?.map(|stamp| Self { path: path.to_owned(), stamp, handle: None }))
    }

    pub(super) fn of(path: &Path, handle: Arc<File>) -> io::Result<Self> {
        let stamp = Stamp::of(&handle)?;
        Ok(Self { path: path.to_owned(), stamp, handle: Some(handle) })
    }

    /// As [`LedgerFile::at`], and holds the file open. `earlier` lends its handle if it is the same.
    pub(super) fn held(path: &Path, earlier: Option<&Self>) -> io::Result<Option<Self>> {
        let Some(file) = Self::at(path)? else { return Ok(None) };
        match earlier.filter(|earlier| earlier.stamp.identity == file.stamp.identity) {
            Some(earlier) => Ok(Some(Self { handle: earlier.handle.clone(), ..file })),
            None => {
                unless_missing(File::open(path))?.map(|it| Self::of(path, it.into())).transpose()
            }
        }
    }

    /// The same file, as it stands now.
    pub(super) fn refreshed(&self) -> io::Result<Self> {
        Self::of(&self.path, self.open()?)
    }

    /// Whether it still has a name, if perhaps another.
    pub(super) fn is_linked(&self) -> bool {
        let metadata = self.open().and_then(|file| file.metadata());
        #[cfg(unix)]
        return metadata.is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) > 0);
        #[cfg(not(unix))]
        return metadata.is_ok();
    }

    pub(super) fn is_gzipped(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "gz")
    }

    /// Whether it is packed with anything but gzip, and so cannot be read.
    pub(super) fn has_other_compression(&self) -> bool {
        let extension = self.path.extension().unwrap_or_default();
        OTHER_COMPRESSIONS.iter().any(|other| extension == *other)
    }

    /// Its lines from `place` on, unpacked, up to the length in the stamp.
    pub(super) fn read_from(&self, place: Place) -> Result<LedgerReader<Source>, Refusal> {
        if self.has_other_compression() {
            return Err(Refusal::Compressed);
        }
        let rest = match self.is_gzipped() {
            true => u64::MAX,
            false => self.stamp.length.saturating_sub(place.offset),
        };
        Ok(LedgerReader::at(place, self.bytes(place.offset, rest)?, rest))
    }

    /// At most `length` of its bytes, unpacked.
    pub(super) fn bytes(&self, offset: u64, length: u64) -> io::Result<Source> {
        let mut file = self.open()?;
        if !self.is_gzipped() {
            file.seek(SeekFrom::Start(offset))?;
            return Ok(Box::new(file.take(length)));
        }
        file.rewind()?;
        let mut unpacked = unpack(file)?;
        io::copy(&mut unpacked.by_ref().take(offset), &mut io::sink())?;
        Ok(Box::new(unpacked.take(length)))
    }

    /// As it is now. `None` if it has no whole line, or cannot be read.
    pub(super) fn head(&self) -> Option<Head> {
        Head::read(self.bytes(0, u64::MAX).ok()?)
    }

    /// Its length when unpacked. A gzipped file states that only modulo 4 GiB.
    pub(super) fn unpacked_length(&self) -> u64 {
        let in_trailer = || {
            let mut file = self.open().ok()?;
            let mut length = [0; 4];
            file.seek(SeekFrom::End(-4)).and_then(|_| file.read_exact(&mut length)).ok()?;
            Some(u32::from_le_bytes(length).into())
        };
        if self.is_gzipped() {
            in_trailer().unwrap_or(self.stamp.length)
        } else {
            self.stamp.length
        }
    }

    /// Fails with `NotFound` if another file has taken the path.
    fn open(&self) -> io::Result<Arc<File>> {
        if let Some(handle) = &self.handle {
            return Ok(Arc::clone(handle));
        }
        let file = File::open(&self.path)?;
        match Stamp::of(&file)?.identity == self.stamp.identity {
            true => Ok(file.into()),
            false => Err(ErrorKind::NotFound.into()),
        }
    }
}

#[cfg(feature = "gzip")]
fn unpack(file: Arc<File>) -> io::Result<Source> {
    Ok(Box::new(flate2::read::MultiGzDecoder::new(file)))
}

#[cfg(not(feature = "gzip"))]
fn unpack(_: Arc<File>) -> io::Result<Source> {
    Err(io::Error::other("it is gzipped, and tracing-llm was built without its `gzip` feature"))
}

impl Head {
    pub(super) fn of(first_line: &[u8]) -> Self {
        Self(xxh3_64(trim(first_line)))
    }

    pub(super) fn read(source: impl Read) -> Option<Self> {
        let mut lines = LedgerReader::at(Place::default(), source, FIRST_LINE_BYTES);
        Some(Self::of(lines.raw_line().ok()??.bytes))
    }
}

impl Stamp {
    /// `None` if there is no regular file at `path`.
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        let Some(metadata) = unless_missing(fs::metadata(path))?.filter(Metadata::is_file) else {
            return Ok(None);
        };
        if cfg!(windows) {
            // There, only an open file tells its number.
            return unless_missing(File::open(path))?.as_ref().map(Self::of).transpose();
        }
        Ok(Some(Self::new(FileIdentity::in_metadata(&metadata), &metadata)))
    }

    pub(super) fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        #[cfg(windows)]
        let identity = {
            // Not its time of creation: NTFS hands that on to a new file of the same name.
            let information = winapi_util::file::information(file)?;
            FileIdentity((information.volume_serial_number(), information.file_index()))
        };
        #[cfg(not(windows))]
        let identity = FileIdentity::in_metadata(&metadata);
        Ok(Self::new(identity, &metadata))
    }

    fn new(identity: FileIdentity, metadata: &Metadata) -> Self {
        Self { identity, length: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl FileIdentity {
    #[cfg(unix)]
    fn in_metadata(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((metadata.dev(), metadata.ino()))
    }

    /// For systems that give files no numbers.
    #[cfg(not(unix))]
    fn in_metadata(metadata: &Metadata) -> Self {
        let created = metadata
            .created()
            .ok()
            .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        let created = created.unwrap_or_default();
        Self((created.as_secs(), created.subsec_nanos().into()))
    }
}

pub(super) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
