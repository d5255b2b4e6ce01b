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

    if session.query(EXISTS, &[])?.is_empty() {
        return Ok(0);
    }
    require_known(session.one_row("SELECT version FROM tracing_llm.version", &[])?.try_get(0)?)
}

pub(super) fn require_known(version: i32) -> Result<i32, Fault> {
    if version > CURRENT {
        return Err(Fault::new(format!(
            "its schema has version {version}, and this release knows up to version {CURRENT}; upgrade tracing-llm"
        )));
    }
    Ok(version)
}

pub(super) fn migrate(session: &Session) -> Result<(), Fault> {
    /// There may be no row to lock yet. The writers of version 1 take turns by this lock too.
    const LOCK: &str = "SELECT pg_advisory_xact_lock(1953262701, 0)";
    const EXISTS: &str = "SELECT FROM pg_namespace WHERE nspname = 'tracing_llm'";

    if version(session)? == CURRENT {
        return Ok(());
    }
    session.in_transaction(|| {
        session.run(LOCK)?;
        // `IF NOT EXISTS` would need the right to create one, which a role that was given its own lacks.
        if session.query(EXISTS, &[])?.is_empty() {
            session.run("CREATE SCHEMA tracing_llm")?;
        }
        // Another writer may have migrated it while we waited for the lock.
        let steps_done = version(session)?.try_into().unwrap_or(0);
        for (step, version) in MIGRATIONS.iter().zip(1..).skip(steps_done) {
            session.run(&format!("{step}; UPDATE tracing_llm.version SET version = {version}"))?;
        }
        Ok(())
    })
}
