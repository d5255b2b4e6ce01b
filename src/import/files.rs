//! Finds log files and opens them.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Take},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use jiff::Timestamp;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use walkdir::{DirEntry, WalkDir};

use super::{Imported, Tool};
use crate::store::lines::refuse_utf16;

pub(super) struct Log {
    pub(super) path: PathBuf,
    /// Its length when it was found. What is written later is left for next time.
    pub(super) length: u64,
    /// Stands in for the time of a call that has none, and yields to any that turns up later.
    pub(super) modified: Timestamp,
    bytes_read: AtomicU64,
}

/// The logs in `result.looked_in`, oldest first, so that an original tends to precede its copies.
pub(super) fn find(result: &mut Imported, ledger: &Path) -> Vec<Log> {
    let mut logs = Vec::new();
    let ledger = ledger.canonicalize().ok();
    let places: Vec<_> = result.looked_in.clone();
    let is_absent = |place: &PathBuf| matches!(place.try_exists(), Ok(false));
    for place in places.iter().filter(|place| !is_absent(place)) {
        for entry in WalkDir::new(place).follow_links(true) {
            match entry.and_then(|entry| Log::of(result.tool, entry)) {
                Ok(log) => logs.extend(log.filter(|log| !log.is_at(ledger.as_deref()))),
                // What the link leads back to is being searched already.
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(error) => {
                    let cause = error.io_error().map(io::Error::to_string).unwrap_or_default();
                    result.skip_file(error.path().unwrap_or(place), cause);
                }
            }
        }
    }
    logs.sort_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
    logs
}

impl Log {
    /// A copy that can be read without moving the import's progress.
    pub(super) fn without_progress(&self) -> Self {
        let Self { path, length, modified, .. } = self;
        Self { path: path.clone(), length: *length, modified: *modified, bytes_read: 0.into() }
    }

    fn of(tool: Tool, entry: DirEntry) -> walkdir::Result<Option<Self>> {
        let path = entry.path();
        // A file that the user named is read whatever it is called.
        let is_named = entry.depth() == 0;
        // While a log is being compressed, the plain file is the whole one.
        let is_wanted = || {
            tool.is_log(&entry.file_name().to_string_lossy())
                && !(is_compressed(path) && path.with_extension("").is_file())
        };
        if !entry.file_type().is_file() || !(is_named || is_wanted()) {
            return Ok(None);
        }
        let metadata = entry.metadata()?;
        let modified = metadata.modified().ok().and_then(|time| time.try_into().ok());
        Ok(Some(Self {
            length: metadata.len(),
            modified: modified.unwrap_or_else(Timestamp::now),
            path: entry.into_path(),
            bytes_read: AtomicU64::new(0),
        }))
    }

    fn is_at(&self, canonical: Option<&Path>) -> bool {
        canonical.is_some_and(|other| {
            self.path.file_name() == other.file_name()
                && self.path.canonicalize().is_ok_and(|path| path == other)
        })
    }

    /// The file's name without its extensions.
    pub(super) fn stem(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_end_matches(".zst").trim_end_matches(".jsonl").to_owned()
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// The decompressed text, without any byte order mark.
    pub(super) fn open(&self) -> io::Result<BufReader<impl Read>> {
        let file = CountingReader { log: self, file: File::open(&self.path)?.take(self.length) };
        let source: Box<dyn Read> = if is_compressed(&self.path) {
            Box::new(ZstdFrames::new(BufReader::new(file))?)
        } else {
            Box::new(file)
        };
        let mut text = BufReader::with_capacity(128 << 10, source);
        refuse_utf16(text.fill_buf()?)?;
        if text.buffer().starts_with("\u{feff}".as_bytes()) {
            text.consume(3);
        }
        Ok(text)
    }
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

struct CountingReader<'a> {
    log: &'a Log,
    file: Take<File>,
}

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.log.bytes_read.fetch_max(self.log.length - self.file.limit(), Ordering::Relaxed);
        Ok(count)
    }
}

/// Every frame of a Zstandard file. The decoder alone stops after the first.
struct ZstdFrames<R: Read>(Option<StreamingDecoder<R, FrameDecoder>>);

impl<R: BufRead> ZstdFrames<R> {
    fn new(mut source: R) -> io::Result<Self> {
        if source.fill_buf()?.is_empty() {
            return Ok(Self(None));
        }
        Ok(Self(Some(StreamingDecoder::new(source).map_err(not_zstandard)?)))
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(frame) = &mut self.0 {
            let count = frame.read(buffer).map_err(not_zstandard)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(finished) = self.0.take() {
                *self = Self::new(finished.into_inner())?;
            }
        }
        Ok(0)
    }
}

fn not_zstandard(error: impl std::error::Error) -> io::Error {
    io::Error::other(format!("it cannot be decompressed: {error}"))
}
