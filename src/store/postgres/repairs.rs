//! Clears the loss of a damaged line once its file has been repaired.
//!
//! A file's name is shared by other machines' files, and an extract shares some of its lines. So the
//! store knows it by all the sound lines among its first, which a repair leaves as they are.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use super::{Fault, Session, parcel::hash_of};
use crate::{
    account::Line,
    store::{file::LedgerFile, lines::Place, reader::Origin, union::read_line_of},
};

const FIRST_LINES: u64 = 16;

const DAMAGE: &str = "SELECT hash, line FROM tracing_llm.losses WHERE first_line = ANY($1) AND first_lines <@ $1 ORDER BY line";
const CLEAR: &str = "DELETE FROM tracing_llm.losses WHERE first_line = ANY($1) AND first_lines <@ $1 AND hash = ANY($2)";

/// The files that are being sent from their start, as one is after a repair.
#[derive(Default)]
pub(super) struct Repairs(BTreeSet<PathBuf>);

impl Repairs {
    pub(super) fn see(&mut self, origin: Origin<'_>) {
        if origin.number <= FIRST_LINES && !origin.text.is_empty() {
            self.0.insert(origin.path.to_owned());
        }
    }

    /// To be called once the store has all their lines.
    pub(super) fn clear_losses(&mut self, session: &Session) -> Result<(), Fault> {
        self.0.iter().try_for_each(|path| clear_losses_of(path, session))?;
        self.0.clear();
        Ok(())
    }
}

fn clear_losses_of(path: &Path, session: &Session) -> Result<(), Fault> {
    // A repair may have made two lines of one.
    let first_lines = sound_lines_up_to(2 * FIRST_LINES, path);
    let losses = session.query(DAMAGE, &[&first_lines])?;
    if losses.is_empty() {
        return Ok(());
    }
    let mut still_damaged = HashSet::new();
    let read = read_up_to(u64::MAX, path, |line, text| {
        if let Line::Damaged(_) = line {
            still_damaged.insert(hash_of(text));
        }
    });
    let Some(mut last_line) = read else { return Ok(()) };

    let mut repaired = Vec::new();
    for loss in losses {
        let hash: i64 = loss.try_get(0)?;
        let line: i64 = loss.try_get(1)?;
        // An older copy ends before the damage, and says nothing of it. But a damaged line may have
        // been deleted, which makes the file one shorter.
        if !still_damaged.contains(&hash) && line.unsigned_abs() <= last_line + 1 {
            repaired.push(hash);
            last_line += 1;
        }
    }
    session.execute(CLEAR, &[&first_lines, &repaired]).map(drop)
}

pub(super) fn first_lines(path: &Path) -> Vec<i64> {
    sound_lines_up_to(FIRST_LINES, path)
}

/// The hashes of the undamaged lines, up to the one with this number.
fn sound_lines_up_to(last: u64, path: &Path) -> Vec<i64> {
    let mut hashes = Vec::new();
    read_up_to(last, path, |line, text| {
        if line.id().is_some() {
            hashes.push(hash_of(text));
        }
    });
    hashes
}

/// Gives the number of the last line that was read. `None` if the file cannot be read that far.
fn read_up_to(last: u64, path: &Path, mut visit: impl FnMut(Line, &[u8])) -> Option<u64> {
    let mut reader = LedgerFile::at(path).ok()??.read_from(Place::default()).ok()?;
    let mut number = 0;
    while let Some(raw) = reader.raw_line().ok()?.filter(|raw| raw.number <= last) {
        number = raw.number;
        read_line_of(&raw, false, &mut visit).ok()?;
    }
    Some(number)
}
