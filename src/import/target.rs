//! The ledger that an import adds to.

use std::{io, ops::ControlFlow, path::Path};

use super::Imported;
use crate::{
    account::{Arrival, Books, Line},
    store::{LedgerError, Lines, Writer, digest_ledgers, read_ledgers},
};

/// Lines are appended, whole and in one write, once there are this many bytes of them.
const BATCH_BYTES: usize = 64 << 10;

pub(super) struct Target {
    writer: Writer,
    pub(super) unwritten: Lines,
}

impl Target {
    /// Creates it if need be, and shows `visit` each of its lines.
    pub(super) fn open(
        path: &Path,
        result: &mut Imported,
        mut visit: impl FnMut(Line),
    ) -> Result<Self, LedgerError> {
        Self::read_by(path, result, |count| {
            read_ledgers(
                &[path.to_owned()],
                |_| {},
                |line, _| {
                    count(!matches!(line, Line::Damaged(_)));
                    visit(line);
                    ControlFlow::Continue(())
                },
            )
        })
    }

    /// The same, and quicker, for a caller that only keeps books.
    pub(super) fn open_into(
        books: &mut Books,
        path: &Path,
        result: &mut Imported,
    ) -> Result<Self, LedgerError> {
        Self::read_by(path, result, |count| {
            digest_ledgers(
                &[path.to_owned()],
                |_| {},
                &|_| Arrival::Read,
                |lines| {
                    let Ok(digests) = lines else { return count(false) };
                    for (digest, arrival) in digests {
                        count(true);
                        books.admit(digest, *arrival);
                    }
                },
            )
        })
    }

    /// `read` goes through the ledger, and tells its callback of each line whether it is undamaged.
    fn read_by<T>(
        path: &Path,
        result: &mut Imported,
        read: impl FnOnce(&mut dyn FnMut(bool)) -> Result<T, LedgerError>,
    ) -> Result<Self, LedgerError> {
        let writer = Writer::open(path)?;
        let mut good = 0_u64;
        let mut damaged = 0_u64;
        read(&mut |is_good| {
            if is_good {
                good += 1;
            } else {
                damaged += 1;
            }
        })?;
        match (good, damaged) {
            (_, 0) => {}
            // The user may have swapped the ledger and the log, and a log must not be appended to.
            (0, _) => {
                return Err(LedgerError::new(
                    path,
                    io::Error::other("none of its lines is a record"),
                ));
            }
            _ => result.warn(format!("{}: damaged lines in the ledger: {damaged}", path.display())),
        }
        Ok(Self { writer, unwritten: Lines::default() })
    }

    pub(super) fn path(&self) -> &Path {
        self.writer.path()
    }

    pub(super) fn write_if_due(&mut self) -> Result<(), LedgerError> {
        if self.unwritten.bytes.len() >= BATCH_BYTES { self.write() } else { Ok(()) }
    }

    pub(super) fn write(&mut self) -> Result<(), LedgerError> {
        if !self.unwritten.bytes.is_empty() {
            let written = self.writer.append(&self.unwritten.bytes);
            written.map_err(|error| LedgerError::new(self.writer.path(), error))?;
            self.unwritten.bytes.clear();
        }
        Ok(())
    }
}
