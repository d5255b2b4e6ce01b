//! Reads a ledger's history, and then whatever is added to it.

use std::{
    fs::{self, File, Metadata},
    io::ErrorKind,
    path::PathBuf,
};

use super::{LedgerError, Line, Lines, error::Refusal, writer::FileIdentity};

pub(crate) struct Follower {
    path: PathBuf,
    open: Option<(FileIdentity, Lines<File>)>,
    /// Some of the lines being read were read before, from a file that this one replaced.
    rereading: bool,
}

impl Follower {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, open: None, rereading: false }
    }

    /// Visits the lines added since the last call, with their numbers and whether they may have been
    /// visited before. After an error, the next call carries on behind it.
    pub(crate) fn read_new(
        &mut self,
        visit: impl FnMut(u64, Line, bool),
    ) -> Result<(), LedgerError> {
        self.try_read_new(visit).map_err(|cause| LedgerError::new(&self.path, cause))
    }

    fn try_read_new(&mut self, mut visit: impl FnMut(u64, Line, bool)) -> Result<(), Refusal> {
        let now = match fs::metadata(&self.path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            now => now.ok().filter(Metadata::is_file),
        };
        // A file that was rotated away may have grown since it was last read.
        if let Some((was, lines)) = &mut self.open
            && now.as_ref().map(FileIdentity::of) != Some(*was)
        {
            while lines.read_some(|number, line| visit(number, line, self.rereading))? {}
        }
        let Some(now) = now else { return Ok(()) };
        let identity = FileIdentity::of(&now);
        let replaced =
            |(was, lines): &mut (_, Lines<_>)| *was != identity || lines.offset() > now.len();
        self.rereading |= self.open.take_if(replaced).is_some();
        let (_, lines) = match &mut self.open {
            Some(open) if open.1.offset() == now.len() => return Ok(()),
            Some(open) => open,
            closed => closed.insert((identity, Lines::new(File::open(&self.path)?))),
        };
        // Busy writers could keep us here for ever, so stop once past the end that was seen.
        while lines.read_some(|number, line| visit(number, line, self.rereading))?
            && lines.offset() <= now.len()
        {}
        self.rereading = false;
        Ok(())
    }
}
