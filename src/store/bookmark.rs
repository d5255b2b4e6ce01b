//! How far one file has been read, with enough of it to notice if it was written anew.

use std::{io::Read, ops::RangeInclusive, time::Duration};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    file::{Head, LedgerFile, Stamp},
    lines::{Place, RawLine, trim},
    reader::LedgerReader,
};
use crate::account::{Digest, Key};

/// Up to this size, going through a file again takes no time to speak of.
const SMALL_BYTES: u64 = 1 << 20;

/// A file's time changes before its length does, and a write that fails changes only its time. So a
/// large file must have been left alone for this long before it is suspected of an edit.
const QUIET: Duration = Duration::from_secs(1);

/// How the line begins that a writer puts before lines which a rotation made it write again.
const REPEATS: &[u8] = br#"{"v":2,"spend":false,"repeats":"#;

/// The line by which a writer says that earlier lines may have been edited in place.
pub(super) const EDIT_NOTICE: &[u8] = b"{\"v\":2,\"spend\":false,\"edited\":true}\n";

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
    #[serde(default)]
    pub(super) fate: Fate,
    #[serde(default)]
    pub(super) ending: FileEnd,
    #[serde(default)]
    pub(super) contents: Contents,
    /// A writer has put lines of an earlier file in it again. So ids that it shares with a file that is gone
    /// do not make it an edited version of that.
    #[serde(default)]
    pub(super) has_repeats: bool,
    /// The sum of every line's [`Excerpt::hash`].
    checksum: u64,
    last_line: Excerpt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Fate {
    #[default]
    Present,
    /// It is nowhere to be found. What was read of it still counts in the processes that saw it.
    Gone,
    /// What was read of it is to be taken out of the totals, usually because it was edited.
    Void,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum FileEnd {
    #[default]
    Whole,
    /// In the ledger itself, that line may still be being written. In a rotated file, it is damage.
    WithinALine,
    /// It is gzipped, and cannot be unpacked any further.
    BrokenOff,
}

/// What a file's lines have been found to say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// Those of its first and its last finished call.
    pub(super) ids: Option<[Key; 2]>,
    /// When its calls began, in microseconds. `None` if it has none.
    pub(super) times: Option<RangeInclusive<i64>>,
    damaged_lines: u64,
    first_damaged_line: Option<Excerpt>,
}

/// Enough to tell whether a line still stands where it did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Excerpt {
    offset: u64,
    length: u64,
    hash: u64,
}

impl Bookmark {
    pub(super) fn new(number: u32, stamp: Stamp) -> Self {
        Self {
            number,
            stamp,
            head: None,
            place: Place::default(),
            is_read: false,
            is_current: false,
            was_moved: false,
            fate: Fate::Present,
            ending: FileEnd::Whole,
            contents: Contents::default(),
            has_repeats: false,
            checksum: 0,
            last_line: Excerpt::default(),
        }
    }

    /// Notes that a line has been read.
    pub(super) fn pass(&mut self, raw: &RawLine<'_>) {
        self.head.get_or_insert_with(|| Head::of(raw.bytes));
        self.has_repeats |= raw.bytes.starts_with(REPEATS);
        self.last_line = Excerpt::of(raw);
        self.checksum = self.checksum.wrapping_add(self.last_line.hash);
    }

    /// Whether `file` is this one, unchanged or added to, by a few quick looks.
    pub(super) fn is_continued_by(&self, file: &LedgerFile) -> bool {
        if self.stamp.identity != file.stamp.identity || file.is_gzipped() {
            return self.stamp == file.stamp;
        }
        if file.stamp.length > self.stamp.length {
            return self.last_line.is_in(file) && self.has_the_same_damage(file);
        }
        // Some file systems keep time in whole seconds, and a repair must not go unnoticed there.
        self.stamp == file.stamp && self.has_the_same_damage(file)
    }

    /// Whether it is too early to tell if `file` was edited, or is in the middle of an append.
    pub(super) fn may_be_appended_to(&self, file: &LedgerFile) -> bool {
        let age = file.stamp.modified.and_then(|time| time.elapsed().ok());
        self.stamp.identity == file.stamp.identity
            && self.stamp.length == file.stamp.length
            && file.stamp.length > SMALL_BYTES
            && age.is_some_and(|age| age < QUIET)
            && self.last_line.is_in(file)
            && self.has_the_same_damage(file)
    }

    /// Whether `file` begins with all the lines that were read, by going through them.
    pub(super) fn is_start_of(&self, file: &LedgerFile) -> bool {
        let Ok(bytes) = file.bytes(0, self.place.offset) else { return false };
        let mut lines = LedgerReader::new(bytes);
        let mut checksum = 0_u64;
        while let Ok(Some(raw)) = lines.raw_line() {
            checksum = checksum.wrapping_add(Excerpt::of(&raw).hash);
        }
        lines.offset() == self.place.offset && checksum == self.checksum
    }

    pub(super) fn damaged_lines(&self) -> u64 {
        self.contents.damaged_lines + u64::from(self.is_cut())
    }

    pub(super) fn is_cut(&self) -> bool {
        match self.ending {
            FileEnd::Whole => false,
            FileEnd::WithinALine => !self.is_current,
            FileEnd::BrokenOff => true,
        }
    }

    fn has_the_same_damage(&self, file: &LedgerFile) -> bool {
        self.contents.first_damaged_line.is_none_or(|line| line.is_in(file))
    }
}

impl Contents {
    pub(super) fn add(&mut self, digest: &Digest) {
        if digest.is_sighting() {
            let first = self.ids.map_or(digest.id, |[first, _]| first);
            self.ids = Some([first, digest.id]);
        }
        if let Some(time) = digest.time() {
            let times = self.times.get_or_insert(time..=time);
            *times = time.min(*times.start())..=time.max(*times.end());
        }
    }

    pub(super) fn add_damage(&mut self, line: Excerpt) {
        self.damaged_lines += 1;
        self.first_damaged_line.get_or_insert(line);
    }
}

impl Excerpt {
    pub(super) fn of(line: &RawLine<'_>) -> Self {
        let hash = Self::hash(line.offset, line.bytes);
        Self { offset: line.offset, length: line.bytes.len() as u64, hash }
    }

    fn hash(offset: u64, line: &[u8]) -> u64 {
        xxh3_64_with_seed(trim(line), offset)
    }

    fn is_in(self, file: &LedgerFile) -> bool {
        let mut found = vec![0; self.length as usize];
        let read =
            file.bytes(self.offset, self.length).and_then(|mut it| it.read_exact(&mut found));
        read.is_ok() && Self::hash(self.offset, &found) == self.hash
    }
}
