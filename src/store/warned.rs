//! Remembers, beside a ledger, which budgets' warnings have been given.
//!
//! Each is an empty file. Of the processes that try to make it, the system lets one succeed.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};

use super::sidecar::{self, Audience};

/// How long after its period a warning is remembered. Late calls still count in that period.
const GRACE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Notes a warning whose period lasts `until` then. Says whether it is new.
pub(crate) fn note(ledger: &Path, hash: u64, until: Option<Timestamp>) -> io::Result<bool> {
    let all = folder_of(ledger);
    let period = all.join(until.unwrap_or(Timestamp::MAX).as_second().to_string());
    if !period.is_dir() {
        forget_periods_before(Timestamp::now() - GRACE, &all);
        sidecar::make_folder(&all, ledger, Audience::Everyone)?;
        sidecar::make_folder(&period, ledger, Audience::Everyone)?;
    }
    match File::create_new(period.join(format!("{hash:016x}"))) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}

/// For a ledger that is started afresh.
pub(super) fn forget_all(ledger: &Path) {
    let _ = fs::remove_dir_all(folder_of(ledger));
}

fn forget_periods_before(time: Timestamp, all: &Path) {
    for period in fs::read_dir(all).into_iter().flatten().flatten() {
        let until = period.file_name().to_str().and_then(|name| name.parse::<i64>().ok());
        if until.is_some_and(|until| until < time.as_second()) {
            let _ = fs::remove_dir_all(period.path());
        }
    }
}

fn folder_of(ledger: &Path) -> PathBuf {
    sidecar::hidden_folder(ledger, "writers").join("warnings")
}
