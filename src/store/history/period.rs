//! Reads one period of a long ledger from its index, and only the lines that the index lacks.

use std::{
    collections::BTreeSet,
    ops::{ControlFlow, Range},
    path::Path,
};

use super::{
    Period, QUICK_BYTES,
    index::{Fault, Index, Locator, Row},
    overlay::Recalled,
    shelf,
    sqlite::Sqlite,
};
use crate::{
    account::{Arrival, Digest, Line},
    model::Name,
    store::{bookmark::Bookmark, follower::Follower, presence::Writers},
};

/// A row takes about so many times as long to look up as a line takes to read.
const SLOWNESS: u32 = 8;

/// Gives `take` all that bears on the calls of these microseconds, and perhaps more. `None` if there
/// is no index that fits the files, or reading them is quicker. What was taken is then void.
pub(crate) fn digest_period(
    ledger: &Path,
    times: Range<i64>,
    mut take: impl FnMut(&Digest, Arrival),
) -> Option<Period> {
    let (index, writers) = (shelf::borrow(ledger)?, Writers::of(ledger));
    // In the order in which a reading of the whole ledger asks.
    let (mut alive, marks, receipts) = (writers.alive(), writers.marks(), writers.receipts());
    index.begin_reading().ok()?;
    let (checkpoint, mut follower) = (index.checkpoint().ok()?, Follower::new(ledger.to_owned()));
    let indexed: u64 = checkpoint.bookmarks.iter().map(|bookmark| bookmark.place.offset).sum();
    follower.resume(checkpoint.bookmarks);
    follower.survey();
    let is_quicker = follower.unread_bytes() <= QUICK_BYTES.max(indexed / u64::from(4 * SLOWNESS));
    (fits(&follower) && is_quicker && index.is_rare(&times, SLOWNESS).ok()?).then_some(())?;

    let mut reading = Reading {
        index: &index,
        recalled: Recalled::default(),
        tag_keys: checkpoint.tag_keys,
        take: &mut take,
    };
    checkpoint.openings.iter().try_for_each(|row| reading.take_newer(row)).ok()?;
    let flow = follower.read_new(|line, at| {
        match Row::of(&line, at.file, at.arrival).map(|row| reading.take_newer(&row)) {
            Some(Ok(())) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    });
    (flow.is_continue() && fits(&follower)).then_some(())?;
    index.each_of(&times, |row, has_relatives| reading.take_indexed(&row, has_relatives)).ok()?;

    let (tag_keys, extents) = (reading.tag_keys, follower.extents());
    alive.extend(writers.alive());
    let shortfalls = receipts.iter().filter_map(|receipt| receipt.shortfall(&extents));
    let losses = shortfalls.chain(marks).filter(|loss| loss.applies_to(&extents));
    losses
        .filter_map(|loss| Digest::of(&Line::Note(loss.note())))
        .for_each(|it| take(&it, Arrival::Read));
    Some(Period { alive: alive.into_iter().collect(), tag_keys })
}

/// Whether the index holds just what the files do. It cannot say which lines are damaged.
fn fits(follower: &Follower) -> bool {
    let is_as_it_was = |file: &Bookmark| !file.is_gone && file.arrival == Arrival::Read;
    follower.damaged_lines() == 0 && follower.bookmarks.iter().all(is_as_it_was)
}

struct Reading<'a> {
    index: &'a Sqlite,
    recalled: Recalled,
    tag_keys: BTreeSet<Name>,
    take: &'a mut dyn FnMut(&Digest, Arrival),
}

impl Reading<'_> {
    /// A row that is not among the index's.
    fn take_newer(&mut self, row: &Row) -> Result<(), Fault> {
        row.digest.item.list_tag_keys(&mut self.tag_keys);
        self.take_related(row)?;
        (self.take)(&row.digest, row.arrival);
        Ok(())
    }

    fn take_indexed(&mut self, row: &Row, has_relatives: bool) -> Result<(), Fault> {
        if has_relatives {
            return self.take_related(row);
        }
        if !self.recalled.0.contains(&Locator::Id(row.by_id)) {
            (self.take)(&row.digest, row.arrival);
        }
        Ok(())
    }

    fn take_related(&mut self, row: &Row) -> Result<(), Fault> {
        let related = self.recalled.related(row, self.index)?;
        related.iter().for_each(|(_, row)| (self.take)(&row.digest, row.arrival));
        Ok(())
    }
}
