//! Whether records would reach the store, and what it lacks.

use jiff::{SignedDuration, Timestamp};
use tracing_llm::{Report, Store};

use super::Finding;
use crate::{output::counted, store::VARIABLE};

const CHECK: &str = "store";

pub(super) fn check(url: &str) -> Vec<Finding> {
    let store = match Store::new(url) {
        Ok(store) => store,
        Err(error) => {
            let mend = format!("Correct {VARIABLE}: the application would refuse to start");
            return vec![Finding::fault(CHECK, error, mend)];
        }
    };
    let status = match store.status() {
        Ok(status) => status,
        Err(error) => {
            let mend = format!(
                "Start the server, or correct {VARIABLE}. The application would run, and its records would wait"
            );
            return vec![Finding::fault(CHECK, error, mend)];
        }
    };
    let access = match (status.is_writable, status.schema_version) {
        (false, _) if !["UTF8", "SQL_ASCII"].contains(&status.encoding.as_str()) => Finding::fault(
            CHECK,
            format_args!(
                "{store} is encoded in {}, and would refuse records with other letters",
                status.encoding
            ),
            "Use a database that was made with ENCODING 'UTF8'",
        ),
        (false, _) => Finding::fault(
            CHECK,
            format_args!("this user may not write to {store}"),
            "Use one that owns the schema `tracing_llm`, or may create it. This one will do for reports",
        ),
        (true, None) => Finding::ok(
            CHECK,
            format_args!("{store} is reachable, and will get its schema on first use"),
        ),
        (true, Some(version)) => Finding::ok(
            CHECK,
            format_args!("{store} is writable, and has schema version {version}"),
        ),
    };
    let mut findings = vec![access];
    if !status.is_verified {
        let weakness = if status.is_encrypted {
            "the server's name is not verified"
        } else {
            "the connection is not encrypted"
        };
        findings.push(Finding::note(
            CHECK,
            weakness,
            "Across a network, add sslmode=verify-full to the URL",
        ));
    }
    if status.schema_version.is_some() {
        findings.extend(recent_losses(url));
    }
    findings
}

/// Looks for missing records in the last day only, since reading a whole store can take long.
fn recent_losses(url: &str) -> Option<Finding> {
    let a_day_ago = Timestamp::now() - SignedDuration::from_hours(24);
    let total = match Report::new([url]).since(a_day_ago).read() {
        Ok(reading) => reading.summary.total,
        Err(error) => {
            return Some(Finding::fault(CHECK, error, "Reports would fail in the same way"));
        }
    };
    let missing = total.lost_records + total.damaged_lines;
    (missing > 0).then(|| {
        Finding::fault(
            CHECK,
            format_args!("it lacks at least {}, so the last day's totals are `partial`", counted(missing, "record")),
            "The view `tracing_llm.missing` says why. Give replicas a ledger, and let them shut down in good order. \
             If no spend was hidden, `tracing-llm store accept` says so",
        )
    })
}
