//! Creates the schema, and brings it up to date.

use super::{Fault, Session};

/// The step to each version from the one before. One that has been released never changes.
const MIGRATIONS: [&str; 2] = [include_str!("v1.sql"), include_str!("v2.sql")];

const CURRENT: i32 = MIGRATIONS.len() as i32;

/// 0 if there is no schema. One of a later release is a fault.
pub(super) fn version(session: &Session) -> Result<i32, Fault> {
    // Unlike a look-up by name, this sees what another has created while we waited for the lock.
    const EXISTS: &str =
        "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('tracing_llm', 'version')";

    if session.query(EXISTS, &[])?.is_empty() { Ok(0) } else { stored_version(session) }
}

pub(super) fn require_current(session: &Session) -> Result<(), Fault> {
    match stored_version(session)? {
        CURRENT => Ok(()),
        _ => Err(Fault::new(
            "its schema is of an earlier release, and a writer of this one will migrate it",
        )),
    }
}

fn stored_version(session: &Session) -> Result<i32, Fault> {
    match session.one_row("SELECT version FROM tracing_llm.version", &[])?.try_get(0)? {
        version @ ..=CURRENT => Ok(version),
        version => Err(Fault::new(format!(
            "its schema has version {version}, and this release knows up to version {CURRENT}; upgrade tracing-llm"
        ))),
    }
}

pub(super) fn migrate(session: &Session) -> Result<(), Fault> {
    if version(session)? == CURRENT {
        return Ok(());
    }
    // The lock of `tracing_llm.take_turn`, which may not exist yet.
    session.run("BEGIN; SELECT pg_advisory_xact_lock(1953262701, 0)")?;
    // `IF NOT EXISTS` would need the right to create one, which a role that was given its own lacks.
    if session.query("SELECT FROM pg_namespace WHERE nspname = 'tracing_llm'", &[])?.is_empty() {
        session.run("CREATE SCHEMA tracing_llm")?;
    }
    for step in MIGRATIONS.iter().skip(version(session)?.try_into().unwrap_or(0)) {
        session.run(step)?;
    }
    session.run(&format!("UPDATE tracing_llm.version SET version = {CURRENT}; COMMIT"))
}
