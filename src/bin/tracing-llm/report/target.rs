//! Keeps a page from being written over a ledger.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use crate::{exit::BadUsage, plans::path_in, query::LEDGER_VARIABLE};

/// Refuses the ledgers in use under any name, and any other file of records: `--html *.jsonl` takes
/// the first ledger for the page.
pub fn refuse_ledger(page: &Path, ledgers: &[PathBuf]) -> Result<(), BadUsage> {
    let Ok(real) = fs::canonicalize(page) else { return Ok(()) };
    let mut in_use = ledgers.iter().cloned().chain(path_in(LEDGER_VARIABLE));
    if in_use.any(|ledger| fs::canonicalize(ledger).is_ok_and(|ledger| ledger == real))
        || holds_records(&real)
    {
        return Err(BadUsage(format!(
            "--html would overwrite the ledger {}: name another file for the page",
            page.display()
        )));
    }
    Ok(())
}

fn holds_records(path: &Path) -> bool {
    let mut head = Vec::new();
    let is_object =
        |line: &str| line.trim_start_matches('\u{feff}').trim_start().starts_with("{\"");
    let is_gzipped = path.extension().is_some_and(|extension| extension == "gz");
    path.is_file()
        && File::open(path).and_then(|file| file.take(64 << 10).read_to_end(&mut head)).is_ok()
        && (is_gzipped || String::from_utf8_lossy(&head).lines().any(is_object))
}
