//! A ledger as the store's outbox.
//!
//! The store itself keeps how far each file has been sent. So one that is new, or was restored from
//! a backup, gets all that it lacks.

use std::path::{Path, PathBuf};

use super::{BATCH_LINES, Fault, Parcel, Receipt, Session, repairs::Repairs, writers::heads};
use crate::{
    account::Line,
    model::WriterId,
    store::{
        bookmark::{Bookmark, Fate},
        follower::Follower,
        reader::Origin,
        union::read_line_of,
    },
};

const SENT: &str = "SELECT bookmark FROM tracing_llm.bookmarks WHERE ledger = ANY($1)";
const MARK: &str = "INSERT INTO tracing_llm.bookmarks SELECT DISTINCT ON (ledger) * FROM unnest($1::bigint[], $2::text[])
    AS new (ledger, bookmark) ORDER BY ledger ON CONFLICT (ledger) DO UPDATE SET bookmark = excluded.bookmark";

/// It serves one session. After a fault, the next one resumes from the store's bookmarks.
pub(crate) struct Tail {
    ledger: PathBuf,
    follower: Follower,
    /// The bookmarks as the store has them.
    marked: Vec<String>,
    /// Those that were dead before the lines now being sent were read.
    dead_writers: Vec<i64>,
    repairs: Repairs,
    has_more: bool,
}

impl Tail {
    pub(crate) fn resume(session: &Session, ledger: &Path) -> Result<Self, Fault> {
        let rows = session.query(SENT, &[&heads(ledger)])?;
        // Without its bookmark, a file is only sent again.
        let mut bookmarks: Vec<Bookmark> =
            rows.iter().filter_map(|row| serde_json::from_str(row.try_get(0).ok()?).ok()).collect();
        // Different processes may have written them, each with numbers of its own.
        for (bookmark, number) in bookmarks.iter_mut().zip(0..) {
            bookmark.number = number;
        }
        let mut follower = Follower::new(ledger.to_owned());
        follower.resume(bookmarks);
        Ok(Self {
            ledger: ledger.to_owned(),
            follower,
            marked: Vec::new(),
            dead_writers: Vec::new(),
            repairs: Repairs::default(),
            has_more: false,
        })
    }

    /// Whether the latest batch stopped short of the ledger's end.
    pub(crate) fn has_more(&self) -> bool {
        self.has_more
    }

    /// Has the writers that are dead by now settled, once the next batches have reached the end.
    pub(crate) fn look_for_dead_writers(&mut self, session: &Session) -> Result<(), Fault> {
        self.dead_writers = session.dead_writers_of(&self.ledger)?;
        Ok(())
    }

    /// The next lines, each with the writer that made it, if it is a call's.
    pub(crate) fn next_batch(&mut self) -> Vec<(Option<WriterId>, Parcel)> {
        let mut batch = Vec::new();
        self.follower.begin_round();
        while batch.len() < BATCH_LINES && self.follower.has_more() {
            // The store keeps what it was sent of a file that has been edited since.
            self.follower.forget_void_files();
            self.follower.read_some(BATCH_LINES - batch.len(), |lines, _| {
                let path = lines.path;
                while let Some(raw) = lines.next() {
                    let _ = read_line_of(&raw, false, |line, text| {
                        let origin = Origin { path, number: raw.number, text };
                        self.repairs.see(origin);
                        batch.push((writer_of(&line), Parcel::of(line, origin)));
                    });
                }
            });
        }
        self.has_more = batch.len() >= BATCH_LINES;
        if !self.has_more {
            batch.extend(self.follower.take_cuts().into_iter().map(|cut| {
                let origin = Origin { path: &cut.path, number: cut.line, text: b"" };
                (None, Parcel::of(Line::Damaged(cut.cause.clone()), origin))
            }));
            batch.extend(self.follower.failures.iter().map(|error| {
                let origin = Origin { path: error.path(), number: 1, text: b"" };
                (None, Parcel::of(Line::Damaged(error.to_string()), origin))
            }));
        }
        batch
    }

    /// To be called once the store has every line of the batches so far.
    pub(crate) fn mark_as_sent(
        &mut self,
        session: &Session,
        receipt: &Receipt,
    ) -> Result<(), Fault> {
        let present = self.follower.bookmarks.iter().filter(|it| it.fate == Fate::Present);
        let rows = present
            .filter_map(|it| Some((it.head?.0.cast_signed(), serde_json::to_string(it).ok()?)));
        let (heads, bookmarks): (Vec<_>, Vec<_>) = rows.unzip();
        if bookmarks != self.marked {
            receipt
                .run_if_store_has_lines(session, || session.execute(MARK, &[&heads, &bookmarks]))?;
            self.marked = bookmarks;
        }
        if self.has_more {
            return Ok(());
        }
        self.repairs.clear_losses(session)?;
        let dead = std::mem::take(&mut self.dead_writers);
        if dead.is_empty() {
            return Ok(());
        }
        receipt.run_if_store_has_lines(session, || session.settle(dead))
    }
}

/// `None` for a note, which any process may write for another.
fn writer_of(line: &Line) -> Option<WriterId> {
    match line {
        Line::Note(_) => None,
        line => WriterId::of(line.id()?),
    }
}
