//! A whole process that makes one call, in processor time.

use std::{env, process::Command};

use crate::{ROLE, clocks::processor_time_of_children, common::calls, server::Server, take_turns};

pub const IDLE: &str = "idle";
pub const ONE_CALL: &str = "one call";

pub fn make_one_call() {
    let telemetry = tracing_llm::init().unwrap();
    calls::through_call("chatcmpl-00000000000000000000000000001");
    assert!(telemetry.reader().summary().total.cost_usd.is_some());
}

pub fn beside_an_idle_one() {
    let server = Server::start();
    let run = |role: &str, variable: Option<(&str, &str)>| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.env_clear().env(ROLE, role).envs(variable);
        processor_time_of_children(|| assert!(command.status().unwrap().success()))
    };
    let with_a_ledger = || {
        let folder = tempfile::tempdir().unwrap();
        let ledger = folder.path().join("ledger.jsonl");
        run(ONE_CALL, Some(("TRACING_LLM_LEDGER", ledger.to_str().unwrap())))
    };
    let endpoint = format!("http://{}", server.address);
    take_turns(
        "A whole process",
        100,
        1,
        [
            ("that does nothing", &mut || run(IDLE, None)),
            ("that makes one call", &mut || run(ONE_CALL, None)),
            ("the same, with a new ledger", &mut || with_a_ledger()),
            ("the same, with export", &mut || {
                run(ONE_CALL, Some(("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)))
            }),
        ],
    );
}
