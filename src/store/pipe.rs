//! Writes to a pipe or a device from a thread, since its reader can keep a write waiting for ever.

use std::{
    fs::{File, OpenOptions},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

/// A call waits this long for its line to be taken, so that an exit right after it loses nothing.
const TIMEOUT: Duration = Duration::from_millis(10);

pub(super) struct Pipe {
    lines: Sender<Vec<u8>>,
    results: Receiver<io::Result<()>>,
    /// The thread has lines that it has not reported on.
    is_busy: bool,
    /// Lines that were taken for written have failed after all.
    pub(super) has_lost_lines: bool,
}

impl Pipe {
    pub(super) fn start(path: PathBuf) -> io::Result<Self> {
        let (lines, to_write) = mpsc::channel::<Vec<u8>>();
        let (report, results) = mpsc::channel();
        thread::Builder::new().name("tracing-llm-pipe".to_owned()).spawn(move || {
            let mut file = None;
            for lines in to_write {
                let _ = report.send(write(&lines, &path, &mut file));
            }
        })?;
        Ok(Self { lines, results, is_busy: false, has_lost_lines: false })
    }

    /// With no lines, it only says whether the last have gone.
    pub(super) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.is_busy {
            let earlier = self.results.try_recv().map_err(|_| no_reader_error())?;
            self.has_lost_lines |= earlier.is_err();
            self.is_busy = false;
        }
        if lines.is_empty() {
            return Ok(());
        }
        self.lines.send(lines.to_vec()).map_err(io::Error::other)?;
        let result = self.results.recv_timeout(TIMEOUT);
        self.is_busy = matches!(result, Err(RecvTimeoutError::Timeout));
        result.unwrap_or(Ok(()))
    }

    pub(super) fn is_busy(&self) -> bool {
        self.is_busy
    }
}

/// Keeps the file open for the next lines, unless the write fails.
fn write(lines: &[u8], path: &Path, kept: &mut Option<File>) -> io::Result<()> {
    let mut file = match kept.take() {
        Some(file) => file,
        None => open(path)?,
    };
    file.write_all(lines)?;
    *kept = Some(file);
    Ok(())
}

fn no_reader_error() -> io::Error {
    io::Error::new(ErrorKind::WouldBlock, "nothing is reading it")
}

/// Standard output may be a socket, which cannot be opened by its path.
fn open(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    match path.to_str() {
        Some("/dev/stdout") => return copy_of(io::stdout()),
        Some("/dev/stderr") => return copy_of(io::stderr()),
        _ => {}
    }
    OpenOptions::new().append(true).open(path)
}

#[cfg(unix)]
fn copy_of(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
