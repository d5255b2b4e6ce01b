//! The ledger that an import adds to.

use std::{io, ops::ControlFlow, path::Path};

use super::Imported;
use crate::{
    account::Line,
    store::{LedgerError, Lines, Writer, read_ledgers},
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
        let writer = Writer::open(path)?;
        let (mut good, mut damaged) = (0_u64, 0_u64);
        read_ledgers(
            &[path.to_owned()],
            |_| {},
            |line, _| {
                *if matches!(line, Line::Damaged(_)) { &mut damaged } else { &mut good } += 1;
                visit(line);
                ControlFlow::Continue(())
            },
        )?;
        match (good, damaged) {
            (_, 0) => {}
            // With the arguments the wrong way round, this is somebody's log.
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
