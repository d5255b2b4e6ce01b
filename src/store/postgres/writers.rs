//! Which processes are alive, and which have gone without a last word.

use std::path::Path;

use jiff::Timestamp;

use super::{Fault, Session, columns::storable};
use crate::{
    model::{VERSION, WriterId},
    store::{file::LedgerFile, layout, presence::Writers, writer::Writer},
};

const JOIN: &str = "INSERT INTO tracing_llm.writers (id, service, ledger) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";

/// It also notes who has gone, and clears away an admission that was granted after its call had ended.
const BEAT: &str = "WITH missed AS (
        UPDATE tracing_llm.writers SET missed_at = now() WHERE id IN (
            SELECT id FROM tracing_llm.writers
            WHERE NOT is_settled AND missed_at IS NULL AND id <> $1 AND id NOT IN (SELECT id FROM tracing_llm.live_writers)
            FOR UPDATE SKIP LOCKED)
    ), ended AS (
        DELETE FROM tracing_llm.open_calls WHERE id IN (
            SELECT id FROM tracing_llm.open_calls c
            WHERE writer = $1 AND EXISTS (SELECT FROM tracing_llm.sightings s WHERE s.id = c.id)
            FOR UPDATE SKIP LOCKED)
    )
    INSERT INTO tracing_llm.writers (id, ledger, is_settled) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
    SET ledger = coalesce($2, writers.ledger), is_settled = $3, backend = DEFAULT, seen_at = DEFAULT, missed_at = NULL";

const ABANDON: &str =
    "UPDATE tracing_llm.open_calls SET writer = NULL WHERE writer = $1 AND time <= $2";

const SETTLE: &str =
    "UPDATE tracing_llm.writers SET is_settled = true WHERE NOT is_settled AND id = ANY($1)";
const GONE: &str = "SELECT id FROM tracing_llm.writers
    WHERE NOT is_settled AND ledger = ANY($1) AND id NOT IN (SELECT id FROM tracing_llm.live_writers)";

impl Session {
    /// From now on, it shows if this writer goes without having sent all.
    pub(crate) fn join(
        &self,
        writer: WriterId,
        service: Option<&str>,
        ledger: Option<&Path>,
    ) -> Result<(), Fault> {
        // A ledger is known by its first line. One that cannot be given any is reported by its own writer.
        if let Some(path) = ledger.filter(|path| head(path).is_none()) {
            let line = format!("{{\"v\":{VERSION},\"spend\":false,\"begins\":\"{writer}\"}}\n");
            let _ = Writer::open(path).map(|mut file| file.append(line.as_bytes()));
        }
        self.execute(
            JOIN,
            &[&writer.0.cast_signed(), &service.map(storable), &ledger.and_then(head)],
        )
        .map(drop)
    }

    /// Says that the writer lives and has sent all but its last moments, or if it `has_ended`, all.
    pub(crate) fn beat(
        &self,
        writer: WriterId,
        ledger: Option<&Path>,
        has_ended: bool,
    ) -> Result<(), Fault> {
        self.execute(BEAT, &[&writer.0.cast_signed(), &ledger.and_then(head), &has_ended]).map(drop)
    }

    /// Has the writer's calls up to `time` count as interrupted, since their ends may have been dropped.
    pub(crate) fn abandon(&self, writer: WriterId, time: Timestamp) -> Result<(), Fault> {
        self.in_turn(|| self.execute(ABANDON, &[&writer.0.cast_signed(), &time]).map(drop))
    }

    /// The writers of a ledger that have died without a last word. Once what it holds now has been
    /// sent, they can be [settled](Self::settle). A copy of a ledger has none, as it may lack their last lines.
    pub(super) fn dead_writers_of(&self, ledger: &Path) -> Result<Vec<i64>, Fault> {
        let rows = self.query(GONE, &[&heads(ledger)])?;
        let writers = Writers::of(ledger);
        let ids = rows.iter().filter_map(|row| row.try_get::<_, i64>(0).ok());
        Ok(ids
            .filter(|id| writers.are_known() && !writers.is_alive(WriterId(id.cast_unsigned())))
            .collect())
    }

    pub(super) fn settle(&self, writers: &[i64]) -> Result<(), Fault> {
        self.execute_for_each(SETTLE, writers).map(drop)
    }
}

fn head(ledger: &Path) -> Option<i64> {
    Some(LedgerFile::at(ledger).ok()??.head()?.0.cast_signed())
}

/// What the store knows a ledger's files by.
pub(super) fn heads(ledger: &Path) -> Vec<i64> {
    let files =
        layout::rotated(ledger).into_iter().flatten().chain(LedgerFile::at(ledger).ok().flatten());
    files.filter_map(|file| Some(file.head()?.0.cast_signed())).collect()
}
