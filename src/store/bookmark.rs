//! How far one file has been read, with enough of it to notice if it was written anew.

use std::{io::Read, time::Duration};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    file::{Head, LedgerFile, Stamp},
    lines::{Place, RawLine, trim},
    reader::LedgerReader,
};
use crate::{
    account::{Arrival, Line},
    model::Name,
};

/// Up to this size, going through a file again takes no time to speak of.
const SMALL_BYTES: u64 = 1 << 20;

/// A file's time changes before its length does, and a write that fails changes only its time. So a
/// large file must have been left alone for this long before it is suspected of an edit.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bookmark {
    /// Stands for the file in the index.
    pub(super) number: u32,
    pub(super) stamp: Stamp,
    /// `None` until a line has been read.
    pub(super) head: Option<Head>,
    pub(super) place: Place,
    /// All of the file as the stamp describes it has been read.
    pub(super) is_read: bool,
    /// It was the ledger itself when it was last seen, and not a rotated file.
    pub(super) is_current: bool,
    /// It was the ledger, and was given another name, as opposed to being saved anew.
    pub(super) was_moved: bool,
    /// It is nowhere to be found. What was read of it still counts in the processes that saw it.
    pub(super) is_gone: bool,
    pub(super) arrival: Arrival,
    pub(super) damage: Damage,
    /// The sum of every line's [`Excerpt::hash`].
    checksum: u64,
    last_line: Excerpt,
    first_damaged_line: Option<Excerpt>,
}

/// A later file that repeats this one's first or last good line is a new version of it, whose own
/// damage then stands instead.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Damage {
    lines: u64,
    /// It is gzipped, and breaks off.
    pub(super) is_cut: bool,
    /// The lines count again if the file comes back, as when an edit is undone.
    pub(super) is_replaced: bool,
    pub(super) first_id: Option<Name>,
    last_id: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Excerpt {
    offset: u64,
    length: u64,
    hash: u64,
}

impl Bookmark {
    pub(super) fn new(number: u32, stamp: Stamp, arrival: Arrival) -> Self {
        Self {
            number,
            stamp,
            head: None,
            place: Place::default(),
            is_read: false,
            is_current: false,
            was_moved: false,
            is_gone: false,
            arrival,
            damage: Damage::default(),
            checksum: 0,
            last_line: Excerpt::default(),
            first_damaged_line: None,
        }
    }

    pub(super) fn pass(&mut self, raw: &RawLine<'_>) {
        self.head.get_or_insert_with(|| Head::of(raw.bytes));
        self.last_line = Excerpt::of(raw.offset, raw.bytes);
        self.checksum = self.checksum.wrapping_add(self.last_line.hash);
    }

    /// Takes something that the line last [passed](Self::pass) holds.
    pub(super) fn note(&mut self, line: &Line) {
        let Some(id) = line.id() else {
            self.damage.lines += 1;
            self.first_damaged_line.get_or_insert(self.last_line);
            return;
        };
        self.damage.first_id.get_or_insert_with(|| id.clone());
        self.damage.last_id = Some(id.clone());
    }

    /// Whether `file` is this one, unchanged or added to, by a few quick looks.
    pub(super) fn is_continued_by(&self, file: &LedgerFile) -> bool {
        let (was, now) = (self.stamp, file.stamp);
        if was.identity != now.identity || file.is_gzipped() {
            return was == now;
        }
        if now.length > was.length {
            return self.last_line.is_in(file) && self.has_the_same_damage(file);
        }
        // Some file systems keep time in whole seconds, and a repair must not go unnoticed there.
        was == now && self.has_the_same_damage(file)
    }

    /// Whether it is too early to tell if `file` was edited, or is in the middle of an append.
    pub(super) fn may_be_appended_to(&self, file: &LedgerFile) -> bool {
        let (was, now) = (self.stamp, file.stamp);
        (was.identity, was.length) == (now.identity, now.length)
            && now.length > SMALL_BYTES
            && now.modified.and_then(|time| time.elapsed().ok()).is_some_and(|age| age < QUIET)
            && self.last_line.is_in(file)
            && self.has_the_same_damage(file)
    }

    /// Whether `file` begins with all the lines that were read, by going through them.
    pub(super) fn is_start_of(&self, file: &LedgerFile) -> bool {
        let Ok(bytes) = file.bytes(0, self.place.offset) else { return false };
        let (mut lines, mut checksum) = (LedgerReader::new(bytes), 0_u64);
        while let Ok(Some(raw)) = lines.raw_line() {
            checksum = checksum.wrapping_add(Excerpt::of(raw.offset, raw.bytes).hash);
        }
        (lines.offset(), checksum) == (self.place.offset, self.checksum)
    }

    pub(super) fn damaged_lines(&self) -> u64 {
        let Damage { lines, is_cut, is_replaced, .. } = self.damage;
        if is_replaced { 0 } else { lines + u64::from(is_cut) }
    }

    fn has_the_same_damage(&self, file: &LedgerFile) -> bool {
        self.first_damaged_line.is_none_or(|line| line.is_in(file))
    }
}

impl Damage {
    pub(super) fn yield_to(&mut self, later: Option<&Name>) {
        self.is_replaced |= later.is_some_and(|id| self.ids().any(|own| own == id));
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &Name> {
        self.first_id.iter().chain(&self.last_id)
    }
}

impl Excerpt {
    fn of(offset: u64, line: &[u8]) -> Self {
        Self { offset, length: line.len() as u64, hash: xxh3_64_with_seed(trim(line), offset) }
    }

    fn is_in(self, file: &LedgerFile) -> bool {
        let mut found = vec![0; self.length as usize];
        let read =
            file.bytes(self.offset, self.length).and_then(|mut it| it.read_exact(&mut found));
        read.is_ok() && Self::of(self.offset, &found).hash == self.hash
    }
}
