//! Whether calls would reach the ledger, and whether those in it can be read.

use std::{
    fs::{self, File, Metadata, OpenOptions},
    io::{self, Write},
    path::Path,
    process,
};

use tracing_llm::Report;

use super::Finding;
use crate::{missing, output::counted, query::LEDGER_VARIABLE};

const CHECK: &str = "ledger";

pub(super) fn check(path: Option<&Path>, has_store: bool) -> Vec<Finding> {
    let Some(path) = path else {
        return vec![Finding::note(
            CHECK,
            if has_store {
                "none is set, so records are lost if the store is away for long"
            } else {
                "none is set, so totals end with the process"
            },
            format_args!("To keep them, name a file in {LEDGER_VARIABLE}"),
        )];
    };
    if tracing_llm::Store::url_in(path).is_some() {
        let mend = format!(
            "Name a store in {}: the application would refuse to start",
            crate::store::VARIABLE
        );
        return vec![Finding::fault(
            CHECK,
            format_args!("{LEDGER_VARIABLE} has a URL, and a ledger is a file"),
            mend,
        )];
    }
    let unusable = |cause: String, mend: &str| {
        let mend = format!("{mend}, or name another file in {LEDGER_VARIABLE}");
        vec![Finding::fault(CHECK, format_args!("{}: {cause}", path.display()), mend)]
    };
    if ["/dev/stdout", "/dev/stderr"].iter().any(|stream| path == Path::new(stream)) {
        return vec![write_only(path)];
    }
    let metadata = match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => metadata,
        Ok(metadata) if metadata.is_dir() => {
            return unusable("it is not a regular file".into(), "Move it away");
        }
        Ok(_) => return vec![write_only(path)],
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return match try_writing_beside(path) {
                Ok(()) => {
                    let message = format!("{} will be created on first use", path.display());
                    vec![Finding::ok(CHECK, message)]
                }
                Err(error) => unusable(
                    format!("it cannot be created: {error}"),
                    "Make its folder writable and free some space",
                ),
            };
        }
        Err(error) => return unusable(error.to_string(), "Check the folders on its path"),
    };
    if let Err(error) = OpenOptions::new().read(true).append(true).open(path) {
        let cause = format!("it cannot be opened for writing: {error}");
        return unusable(cause, "Let the application's user read and write it");
    }
    contents(path).into_iter().chain(privacy(path, &metadata)).collect()
}

fn write_only(path: &Path) -> Finding {
    Finding::note(
        CHECK,
        format_args!("{} is a pipe or a device, so it is only written to", path.display()),
        "Totals and budgets end with the process. `tracing-llm report` reads whatever collects it",
    )
}

/// Writes and removes a file in the ledger's folder. Only a real write meets every obstacle:
/// permissions, a read-only mount, a full disk.
fn try_writing_beside(path: &Path) -> io::Result<()> {
    // The library creates missing folders, so the nearest folder that exists must be writable.
    let path = std::path::absolute(path)?;
    let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(&path);
    let trial = folder.join(format!(".tracing-llm-doctor-{}", process::id()));
    let written = File::create_new(&trial)?.write_all(b"\n");
    written.and(fs::remove_file(trial))
}

fn contents(path: &Path) -> Vec<Finding> {
    let reading = match Report::new([path]).by(missing::SERVICE).read() {
        Ok(reading) => reading,
        Err(error) => {
            let mend = format!("Do that, or name another file in {LEDGER_VARIABLE}");
            return vec![Finding::fault(CHECK, error, mend)];
        }
    };
    let total = &reading.summary.total;
    let message =
        format!("{} is writable, and holds {}", path.display(), counted(total.calls, "call"));
    let mut findings = vec![Finding::ok(CHECK, message)];
    if let Some(first) = reading.damaged_lines.first() {
        findings.push(Finding::fault(
            CHECK,
            format_args!("{}; the first: {first}", counted(total.damaged_lines, "damaged line")),
            "`tracing-llm report` lists them. Repair or delete them while nothing is writing",
        ));
    }
    if total.lost_records > 0 {
        findings.push(Finding::fault(
            CHECK,
            format_args!("{} never reached it", counted(total.lost_records, "record")),
            "Its totals stay lower bounds. Check that its disk has room",
        ));
    }
    if total.missing_files > 0 {
        findings.push(Finding::note(
            CHECK,
            format_args!("it lacks {} that it once had", counted(total.missing_files, "file")),
            "Totals that reach back so far are lower bounds. Keep rotated files beside the ledger",
        ));
    }
    if total.interrupted > 0 {
        findings.push(Finding::note(
            CHECK,
            format_args!("it has {}", counted(total.interrupted, "interrupted call")),
            "A process ended in the middle of them. With `flush_on_signal`, their counts so far are kept",
        ));
    }
    if let Some(unpriced) = missing::unpriced(&reading.summary) {
        findings.push(Finding::note(CHECK, "it has unpriced calls", unpriced));
    }
    findings
}

#[cfg(unix)]
fn privacy(path: &Path, metadata: &Metadata) -> Option<Finding> {
    let mode = std::os::unix::fs::MetadataExt::mode(metadata) & 0o777;
    let path = path.display();
    let mend = "Make it private with `chmod 600`";
    if mode & 0o002 != 0 {
        Some(Finding::fault(CHECK, format_args!("anyone may change {path} (mode {mode:o})"), mend))
    } else if mode & 0o066 != 0 {
        Some(Finding::note(
            CHECK,
            format_args!("{path} is open to other users (mode {mode:o})"),
            mend,
        ))
    } else {
        None
    }
}

#[cfg(not(unix))]
fn privacy(_: &Path, _: &Metadata) -> Option<Finding> {
    None
}
