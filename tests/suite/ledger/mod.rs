//! The ledger, as live processes use it.

mod budgets;
#[cfg(unix)]
pub mod chaos;
#[cfg(unix)]
mod crashes;
mod edits;
mod failures;
mod format;
#[cfg(unix)]
mod full_disk;
mod index;
mod listing;
mod missing_files;
#[cfg(unix)]
mod pipes;
mod processes;
mod restarts;
mod rotation;

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use tempfile::TempDir;
use tracing::info_span;
use tracing_llm::{Reader, Report, Summary};

use crate::support::responses::*;

const LEDGER: &str = "TRACING_LLM_LEDGER";

/// The path of a ledger that does not exist yet, and the folder to keep until the test ends.
fn new_ledger() -> (PathBuf, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (folder.path().join("ledger.jsonl"), folder)
}

/// Makes a call of 100/20 whose response states its cost.
fn spend(usage_id: &str, dollars: u32) {
    let mut response = chat("", 100, 20);
    response["usage"]["cost"] = dollars.into();
    info_span!("work", usage_id).in_scope(|| {
        post("https://openrouter.ai/api/v1/chat/completions").body(response.to_string().as_bytes());
    });
}

fn report(ledger: &Path) -> Summary {
    Report::new([ledger]).read().unwrap().summary
}

fn append(ledger: &Path, text: &str) {
    OpenOptions::new().append(true).open(ledger).unwrap().write_all(text.as_bytes()).unwrap();
}

/// The reader of a process that starts now.
fn reader(ledger: &Path) -> Reader {
    let builder = tracing_llm::builder().ignore_env().ledger(ledger);
    builder.build::<tracing_subscriber::Registry>().unwrap().1.reader()
}

/// The ledger's path with something added, such as `.1`.
fn beside(ledger: &Path, suffix: &str) -> PathBuf {
    PathBuf::from(format!("{}{suffix}", ledger.display()))
}

/// Packs a file and then removes it, as `gzip` does.
fn gzip(file: &Path) {
    let packed = fs::File::create(beside(file, ".gz")).unwrap();
    let mut packer = GzEncoder::new(packed, Compression::fast());
    packer.write_all(&fs::read(file).unwrap()).unwrap();
    packer.finish().unwrap().set_modified(fs::metadata(file).unwrap().modified().unwrap()).unwrap();
    fs::remove_file(file).unwrap();
}

/// Does as logrotate's `copytruncate`, with something in between.
fn copy_and_truncate(ledger: &Path, copy: &Path, meanwhile: impl FnOnce()) {
    fs::copy(ledger, copy).unwrap();
    meanwhile();
    OpenOptions::new().write(true).open(ledger).unwrap().set_len(0).unwrap();
}
