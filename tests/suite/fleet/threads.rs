//! What all the parts together cost a process in threads.

use std::fs;

use tracing_llm::{Budget, Otlp};

use super::*;
use crate::{
    budgets::{answer, request},
    support::{Receiver, process::succeed},
};

const RECEIVER: &str = "RECEIVER_URL";

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_a_store_budgets_and_export_keep_six_threads_between_them() {
    if role().is_some() {
        let before = threads();
        let telemetry = tracing_llm::builder()
            .otlp(Otlp::http(&std::env::var(RECEIVER).unwrap()))
            .enforce(Budget::tokens(1_000_000))
            .store_timeout(PATIENCE)
            .shutdown_deadline(PATIENCE)
            .init()
            .unwrap();
        (0..20).for_each(|_| answer(request().start()));
        assert_eq!(telemetry.reader().summary().total.calls, 20);
        // Some threads last only as long as their work.
        return eventually(|| threads() - before <= 6);
    }
    let server = Postgres::start();
    let folder = Folder::new();
    let receiver = Receiver::start();
    succeed(
        child("measured")
            .env(STORE, server.url())
            .env(RECEIVER, &receiver.server.url)
            .env("TRACING_LLM_LEDGER", folder.path("ledger.jsonl")),
    );

    assert_eq!(report(folder.path("ledger.jsonl")).total.calls, 20);
    assert_eq!(stored(&server).calls, 20);
    assert_eq!(receiver.exported().spans.len(), 20);
}
