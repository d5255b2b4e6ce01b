//! The ledger, as live processes use it.

mod budgets;
mod edits;
mod failures;
mod format;
mod processes;
mod restarts;

use std::{
    fs::OpenOptions,
    io::Write,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use tracing::info_span;
use tracing_llm::{Report, Summary};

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
