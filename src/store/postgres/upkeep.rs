//! What an operator does to a store.

use std::{borrow::Cow, mem, ops::ControlFlow, path::PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    BATCH_LINES, Fault, Parcel, Purpose, Session, Store, columns::storable_time, family,
    repairs::Repairs, schema, totals::Difference,
};
use crate::{
    account::Digest,
    model::Error,
    store::{read_ledgers, union::expand},
};

/// What came of a [push](Store::push).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The records and notes that were read, less those that only open or withdraw a call.
    pub lines: u64,
    /// Those of them that the store did not have.
    pub new_lines: u64,
    /// Lines that could not be read, or that the server refused. They lower the store's coverage.
    pub damaged_lines: u64,
}

/// How a store stands for the user of its URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StoreStatus {
    /// `None` until the first writer has made the schema.
    pub schema_version: Option<u32>,
    /// Whether this user may add any record, or make the schema.
    pub is_writable: bool,
    /// The database's encoding. With another than `UTF8` or `SQL_ASCII`, it refuses some names.
    pub encoding: String,
    /// Whether the connection uses TLS.
    pub is_encrypted: bool,
    /// Whether the server had to prove its name.
    pub is_verified: bool,
}

pub(super) fn push(store: &Store, ledgers: &[PathBuf]) -> Result<Pushed, Error> {
    let failed = |fault| store.error(&fault);
    let session = Session::open(store, Purpose::Upkeep).map_err(failed)?;
    // Asked before the files are read, so that these writers' last lines are among those sent.
    let dead_writers: Result<Vec<_>, _> =
        expand(ledgers)?.iter().map(|it| session.dead_writers_of(it)).collect();
    let mut pushed = Pushed::default();
    let mut batch = Vec::new();
    let mut repairs = Repairs::default();
    let mut sent = Ok(());
    let mut send = |batch: Vec<Parcel>| {
        let added = session.add(&batch)?;
        let damaged = batch.iter().filter(|it| it.damage.is_some());
        pushed.lines += batch.iter().filter(|it| it.tells_of_spend()).count() as u64;
        pushed.new_lines += added.new_lines;
        pushed.damaged_lines += (damaged.count() + added.refusals.len()) as u64;
        Ok(())
    };
    read_ledgers(
        ledgers,
        |_| {},
        |line, origin| {
            repairs.see(origin);
            batch.push(Parcel::of(line, origin));
            if batch.len() >= BATCH_LINES {
                sent = send(mem::take(&mut batch));
            }
            if sent.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        },
    )?;
    sent.map_err(failed)?;
    send(batch).map_err(failed)?;
    repairs.clear_losses(&session).map_err(failed)?;
    session.settle(dead_writers.map_err(failed)?.concat()).map_err(failed)?;
    Ok(pushed)
}

pub(super) fn drop_before(session: &Session, time: Timestamp) -> Result<u64, Fault> {
    // A family goes whole or not at all. Else a poll that is left would become a call of its own.
    const OLD: &str = "SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings s WHERE time < $1 AND twins >= 0
        AND NOT EXISTS (SELECT FROM tracing_llm.sightings later WHERE later.family = s.family AND later.time >= $1)
        LIMIT 2000";
    const TWINS: &str =
        "DELETE FROM tracing_llm.sightings WHERE family = ANY($1) AND twins IS NULL";
    const THE_REST: &str = "WITH
        losses AS (DELETE FROM tracing_llm.losses WHERE time < $1),
        warnings AS (DELETE FROM tracing_llm.warnings WHERE until <= least($1, now())),
        writers AS (DELETE FROM tracing_llm.writers WHERE coalesce(missed_at, seen_at) < $1
            AND (is_settled OR is_accepted OR missed_at IS NOT NULL)),
        accounts AS (DELETE FROM tracing_llm.accounts WHERE until <= least($1, now() - interval '1 day') RETURNING id),
        limits AS (DELETE FROM tracing_llm.limits WHERE account IN (SELECT id FROM accounts))
        DELETE FROM tracing_llm.open_calls c WHERE time < $1 AND NOT EXISTS (SELECT FROM tracing_llm.live_writers w WHERE w.id = c.writer)";

    let time = storable_time(time);
    let mut calls = 0;
    let mut drop_some = || {
        let members = family::with_families(session, &session.query(OLD, &[&time])?)?;
        let mut difference = Difference::default();
        let all = Vec::from_iter(members.values().map(Cow::as_ref));
        let notes = all.iter().filter(|it| it.record().is_none());
        for note in notes.filter_map(|it| Digest::of(&it.line)) {
            difference.count(-1, &note);
        }
        for call in family::divide(&members).iter().flat_map(|it| family::stored_calls(it)) {
            difference.count(-1, &call);
            calls += 1;
        }
        difference.apply(session)?;
        session.execute_for_each(TWINS, members.values().filter_map(|it| it.family()).collect())?;
        session.remove(&all)
    };
    while session.in_turn(&mut drop_some)? > 0 {}
    Ok(calls + session.in_turn(|| session.execute(THE_REST, &[&time]))?)
}

pub(super) fn accept_before(session: &Session, time: Timestamp) -> Result<u64, Fault> {
    const ACCEPT: &str = "WITH
        losses AS (UPDATE tracing_llm.losses SET kind = 'accepted' WHERE time < $1 AND kind <> 'accepted' RETURNING hash, count),
        writers AS (UPDATE tracing_llm.writers SET is_accepted = true WHERE id IN (
            SELECT id FROM tracing_llm.lacking_writers WHERE kind = 'vanished' AND sent_until < $1 AND NOT is_accepted) RETURNING id)
        SELECT (SELECT coalesce(sum(count), 0)::bigint FROM (SELECT DISTINCT * FROM losses) each_once) + (SELECT count(*) FROM writers)";

    let accepted = session.in_turn(|| session.one_row(ACCEPT, &[&storable_time(time)]))?;
    Ok(accepted.try_get::<_, i64>(0)?.unsigned_abs())
}

pub(super) fn rebuild(session: &Session) -> Result<u64, Fault> {
    // Readers see the old state until the end, which `TRUNCATE` would not let them.
    const CLEAR: &str = "DELETE FROM tracing_llm.sightings; DELETE FROM tracing_llm.usage_totals; DELETE FROM tracing_llm.tag_keys;
        UPDATE tracing_llm.accounts SET (cost_usd, tokens, charged_usd, charged_tokens, most_usd, unbounded,
            unbounded_tokens, unattributed, most_tokens) = (0, 0, 0, 0, 0, 0, 0, 0, 0)";

    let mut sightings = 0;
    session.in_turn(|| {
        session.declare_rows("SELECT line FROM tracing_llm.sightings", &[])?;
        session.run(CLEAR)?;
        session.fetch_rows(|rows| {
            let parcel = |row: &tokio_postgres::Row| Parcel::from_store(row.try_get(0)?);
            sightings +=
                session.add_in_turn(&rows.iter().map(parcel).collect::<Result<Vec<_>, _>>()?)?;
            Ok(())
        })
    })?;
    Ok(sightings)
}

pub(super) fn status(session: &Session, checks_name: bool) -> Result<StoreStatus, Fault> {
    const STATUS: &str = "SELECT current_setting('server_encoding'),
        current_setting('transaction_read_only') = 'off' AND coalesce(
            has_table_privilege(to_regclass('tracing_llm.sightings'), 'INSERT'),
            has_schema_privilege(to_regnamespace('tracing_llm'), 'CREATE'),
            has_database_privilege(current_database(), 'CREATE'))";

    let schema_version = match schema::version(session)? {
        0 => None,
        version => Some(version.unsigned_abs()),
    };
    let row = session.one_row(STATUS, &[])?;
    let encoding: String = row.try_get(0)?;
    let may_write: bool = row.try_get(1)?;
    Ok(StoreStatus {
        schema_version,
        is_writable: may_write && matches!(encoding.as_str(), "UTF8" | "SQL_ASCII"),
        encoding,
        is_encrypted: session.is_encrypted,
        is_verified: session.is_encrypted && checks_name,
    })
}
