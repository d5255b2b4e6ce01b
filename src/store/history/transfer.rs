//! Moves rows into an index and out of it, with their totals.

use std::{collections::HashSet, sync::Arc};

use super::overlay::Overlay;
use crate::{
    account::{
        Arrival, Breakdown, Coverage, Digest, Dimension, Filter, KeyMap, Layout, MAX_USAGE_IDS,
    },
    model::Name,
    store::{
        bookmark::Bookmark,
        index::Index,
        index_types::{Checkpoint, IndexError, Locator},
    },
};

/// A long history goes into the index, or out of it, in batches. This bounds the memory.
pub(super) const BATCH_ROWS: usize = 65_536;

/// Adds the journal's rows, whose totals are those of `overlay`. Returns the checkpoint to publish.
pub(super) fn add(
    index: &mut Index,
    journal: &[Digest],
    overlay: &Overlay,
    bookmarks: &[Bookmark],
) -> Result<Checkpoint, IndexError> {
    let mut checkpoint = Checkpoint {
        bookmarks: bookmarks.to_vec(),
        openings: Vec::new(),
        usage_ids: overlay.usage_ids(),
        tag_keys: index.checkpoint().tag_keys.clone(),
        lost_records: index.checkpoint().lost_records,
    };
    let lost_records = overlay.books.tally.missing.lost_records;
    checkpoint.lost_records = checkpoint.lost_records.saturating_add(lost_records);

    // Going backwards, the end of a call comes before its opening.
    let mut file_of_end = KeyMap::default();
    let mut still_open = HashSet::new();
    let mut rows = Vec::new();
    for row in journal.iter().rev() {
        row.list_tag_keys(&mut checkpoint.tag_keys);
        if !row.is_opening() {
            file_of_end.insert(row.id, row.file);
            rows.push(row);
        } else if overlay.books.open.contains(row.id) {
            if still_open.insert(row.id) {
                checkpoint.openings.push(row.clone());
            }
        } else if file_of_end.get(&row.id) != Some(&row.file) {
            // The call was interrupted, or would look so if the file with its end were deleted.
            rows.push(row);
        }
    }
    rows.reverse();
    checkpoint.openings.reverse();
    index.add(&overlay.addition(1, &rows))?;
    Ok(checkpoint)
}

/// Takes out all that came from `files`. Returns the checkpoint to publish.
pub(super) fn remove(
    index: &mut Index,
    layout: &Arc<Layout>,
    files: &[u32],
) -> Result<Checkpoint, IndexError> {
    let mut checkpoint = index.checkpoint().clone();
    checkpoint.bookmarks.retain(|bookmark| !files.contains(&bookmark.number));
    checkpoint.openings.retain(|opening| !files.contains(&opening.file));
    if index.has_only_rows_of(files) {
        index.clear();
        let Checkpoint { bookmarks, openings, .. } = checkpoint;
        return Ok(Checkpoint { bookmarks, openings, ..Checkpoint::default() });
    }

    // Lines join in any order. So what some rows added is what they would add to all the others now.
    let shared = index.shared_locators()?;
    loop {
        let digests = index.remove_rows(files, BATCH_ROWS)?;
        if digests.is_empty() {
            break;
        }
        let mut overlay = Overlay::new(layout, &checkpoint.usage_ids);
        for digest in &digests {
            if Locator::all_of(digest).any(|locator| shared.contains(&locator)) {
                overlay.enter(digest, Arrival::Read, Some(index))?;
            } else {
                overlay.enter(digest, Arrival::Read, None)?;
            }
        }
        overlay.interrupt(|_| false);
        index.add(&overlay.addition(-1, &[]))?;
        let lost_records = overlay.books.tally.missing.lost_records;
        checkpoint.lost_records = checkpoint.lost_records.saturating_sub(lost_records);
    }

    // At the cap no name is freed: a usage id that was summed without one must stay without.
    if checkpoint.usage_ids.len() < MAX_USAGE_IDS {
        checkpoint.usage_ids = usage_ids_with_calls(index)?;
    }
    Ok(checkpoint)
}

fn usage_ids_with_calls(index: &mut Index) -> Result<Vec<Name>, IndexError> {
    let mut breakdown = Breakdown::new(&[Dimension::UsageId], Filter::default());
    for (name, sums) in index.usage_ids()? {
        breakdown.add_group(name.as_ref(), &sums);
    }
    let mut names = Vec::new();
    for (name, sums) in breakdown.usage_ids() {
        if sums.totals().coverage != Coverage::NoData {
            names.extend(name.cloned());
        }
    }
    Ok(names)
}
