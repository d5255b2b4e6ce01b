//! Which processes are alive, how much the store has of each, and which have gone without shutting down.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Instant,
};

use jiff::Timestamp;

use super::{Fault, Session, columns::storable};
use crate::{
    model::{Name, VERSION, WriterId},
    store::{file::LedgerFile, layout, presence::Writers, writer::Writer},
};

const JOIN: &str = "INSERT INTO tracing_llm.writers (id, service, ledger, sent_until)
    VALUES ($1, $2, $3, now() - $4 * interval '1 millisecond') ON CONFLICT DO NOTHING";

const RESUME: &str = "UPDATE tracing_llm.writers SET backend = pg_backend_pid(), seen_at = now()
    WHERE id = $1 RETURNING sent, ledger";

/// A row that is locked is being updated by the writer's other connection.
const LIVES: &str = "UPDATE tracing_llm.writers SET seen_at = now()
    WHERE id = (SELECT id FROM tracing_llm.writers WHERE id = $1 FOR UPDATE SKIP LOCKED)";

/// A server process that changes between statements is a pooler's, and says nothing of the writer.
const CONFIRM: &str = "UPDATE tracing_llm.writers
    SET sent = $3, seen_at = now(), backend = CASE WHEN backend = pg_backend_pid() THEN backend END
    WHERE id = $1 AND sent >= $2";

/// It also clears away the opening of a call that came after its end.
const BEAT: &str = "WITH ended AS (
        DELETE FROM tracing_llm.open_calls WHERE id IN (
            SELECT id FROM tracing_llm.open_calls c
            WHERE writer = $1 AND EXISTS (SELECT FROM tracing_llm.sightings s WHERE s.id = c.id)
            FOR UPDATE SKIP LOCKED)
    )
    UPDATE tracing_llm.writers SET ledger = coalesce($2, ledger), is_settled = $3, is_accepted = false,
        sent_until = coalesce(now() - $4 * interval '1 millisecond', sent_until)
    WHERE id = $1";

const ABANDON: &str =
    "UPDATE tracing_llm.open_calls SET writer = NULL WHERE writer = $1 AND time <= $2";

const SETTLE: &str =
    "UPDATE tracing_llm.writers SET is_settled = true WHERE NOT is_settled AND id = ANY($1)";

const UNSETTLED: &str =
    "SELECT id FROM tracing_llm.writers WHERE NOT is_settled AND ledger = ANY($1)";

/// A process that sends its lines to the store.
pub(crate) struct Replica {
    id: i64,
    service: Option<Name>,
    ledger: Option<PathBuf>,
    started_at: Instant,
    /// Of the ledger's file when the replica first connected.
    first_head: OnceLock<Option<i64>>,
}

/// How many records and notes the store has taken from a replica. The store keeps the same number.
/// If its own is ever lower, it was restored from a backup, or is a standby that had fallen behind.
pub(crate) struct Receipt {
    writer: i64,
    lines: i64,
}

/// What a store that has gone back in time lacks of a replica's.
pub(crate) struct Setback {
    pub(crate) lines: u64,
    /// The ledger still has every file that was written since.
    pub(crate) is_in_ledger: bool,
}

impl Replica {
    pub(crate) fn new(id: WriterId, service: Option<Name>, ledger: Option<PathBuf>) -> Self {
        Self {
            id: id.0.cast_signed(),
            service,
            ledger,
            started_at: Instant::now(),
            first_head: OnceLock::new(),
        }
    }

    pub(crate) fn empty_receipt(&self) -> Receipt {
        Receipt { writer: self.id, lines: 0 }
    }

    /// Registers the replica, so that the store can tell if it disappears before it has sent everything.
    pub(crate) fn join(&self, session: &Session) -> Result<(), Fault> {
        let ledger = self.first_head.get_or_init(|| self.begin_ledger());
        let service = self.service.as_deref().map(storable);
        session.execute(JOIN, &[&self.id, &service, ledger, &age(self.started_at)]).map(drop)
    }

    /// A ledger is known by its first line. One that cannot be given any is reported by its own writer.
    fn begin_ledger(&self) -> Option<i64> {
        let path = self.ledger.as_deref()?;
        if head(path).is_none() {
            let writer = WriterId(self.id.cast_unsigned());
            let line = format!("{{\"v\":{VERSION},\"spend\":false,\"begins\":\"{writer}\"}}\n");
            let _ = Writer::open(path).map(|mut file| file.append(line.as_bytes()));
        }
        head(path)
    }

    /// Goes on sending by a new session. The receipt is lowered if the store has fewer lines.
    pub(crate) fn resume(
        &self,
        session: &Session,
        receipt: &mut Receipt,
    ) -> Result<Option<Setback>, Fault> {
        let row = session.one_row(RESUME, &[&self.id])?;
        let stored: i64 = row.try_get(0)?;
        let file_of_that_time: Option<i64> = row.try_get(1)?;
        // The store has more if it took a batch whose answer was lost.
        if stored >= receipt.lines {
            return Ok(None);
        }
        let lines = receipt.lines.abs_diff(stored);
        receipt.lines = stored;
        let files = self.ledger.as_deref().map(heads).unwrap_or_default();
        let is_in_ledger = file_of_that_time.is_some_and(|head| files.contains(&head));
        Ok(Some(Setback { lines, is_in_ledger }))
    }

    /// Says only that it lives.
    pub(crate) fn show_life(&self, session: &Session) -> Result<(), Fault> {
        session.execute(LIVES, &[&self.id]).map(drop)
    }

    /// Says that it lives, and has sent all that it wrote before `sent_until`. With `has_ended`, nothing is left to send.
    pub(crate) fn beat(
        &self,
        session: &Session,
        receipt: &Receipt,
        sent_until: Option<Instant>,
        has_ended: bool,
    ) -> Result<(), Fault> {
        let ledger = self.ledger.as_deref().and_then(head);
        receipt.run_if_store_has_lines(session, || {
            session.execute(BEAT, &[&self.id, &ledger, &has_ended, &sent_until.map(age)])
        })
    }

    /// Has its calls up to `time` count as interrupted, since their ends may have been dropped.
    pub(crate) fn abandon(&self, session: &Session, time: Timestamp) -> Result<(), Fault> {
        session.in_turn(|| session.execute(ABANDON, &[&self.id, &time]).map(drop))
    }
}

impl Receipt {
    /// Has the store count further lines, in the transaction that adds them. Gives the receipt that
    /// holds once that is committed.
    pub(super) fn extended(&self, session: &Session, lines: usize) -> Result<Self, Fault> {
        let lines = self.lines + lines as i64;
        match session.execute(CONFIRM, &[&self.writer, &self.lines, &lines])? {
            0 => Err(Fault::new("it has gone back in time, and lacks records that it had taken")),
            _ => Ok(Self { writer: self.writer, lines }),
        }
    }

    /// For a statement that vouches for lines, which is only true of a store that still has them.
    pub(super) fn run_if_store_has_lines(
        &self,
        session: &Session,
        statement: impl FnOnce() -> Result<u64, Fault>,
    ) -> Result<(), Fault> {
        session.in_transaction(|| self.extended(session, 0).and_then(|_| statement()).map(drop))
    }
}

impl Session {
    /// The writers of a ledger that have died without shutting down. Once what it holds now has been
    /// sent, they can be [settled](Self::settle). A copy of a ledger has none, as it may lack their last lines.
    pub(super) fn dead_writers_of(&self, ledger: &Path) -> Result<Vec<i64>, Fault> {
        let rows = self.query(UNSETTLED, &[&heads(ledger)])?;
        let writers = Writers::of(ledger);
        let ids = rows.iter().filter_map(|row| row.try_get::<_, i64>(0).ok());
        Ok(ids
            .filter(|id| writers.are_known() && !writers.is_alive(WriterId(id.cast_unsigned())))
            .collect())
    }

    /// Notes that the store has all lines of these writers, so they count as missing no more.
    pub(super) fn settle(&self, writers: Vec<i64>) -> Result<u64, Fault> {
        self.execute_for_each(SETTLE, writers)
    }
}

/// In milliseconds. The server is told ages and not times, since its clock may differ from ours.
fn age(instant: Instant) -> i64 {
    instant.elapsed().as_millis().try_into().unwrap_or(i64::MAX)
}

fn head(ledger: &Path) -> Option<i64> {
    Some(LedgerFile::at(ledger).ok()??.head()?.0.cast_signed())
}

/// What the store knows a ledger's files by.
pub(super) fn heads(ledger: &Path) -> Vec<i64> {
    layout::all_files(ledger).iter().filter_map(|file| Some(file.head()?.0.cast_signed())).collect()
}
