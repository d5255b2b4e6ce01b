//! A whole process that makes one call, or one a second, in processor time.

use std::{env, process::Command, thread, time::Duration};

use tracing::info_span;
use tracing_llm::Otlp;
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::{
    ROLE,
    clocks::{Threads, processor_time_of_children},
    common::calls,
    server::Server,
    take_turns,
};

pub const IDLE: &str = "idle";
pub const ONE_CALL: &str = "one call";
pub const INDEXER: &str = "indexer";

/// For the benchmarks of reports. Any program that is given a ledger indexes it.
pub fn index_the_ledger() {
    let telemetry = tracing_llm::init().unwrap();
    assert!(telemetry.reader().summary().total.calls > 0);
}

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

pub fn at_one_call_a_second() {
    const USAGE_IDS: u32 = 500;
    const SECONDS: u32 = 60;

    let server = Server::start();
    let otlp = Otlp::http(&format!("http://{}", server.address));
    let (layer, telemetry) = tracing_llm::builder().ignore_env().otlp(otlp).build().unwrap();
    let _default = tracing::subscriber::set_default(registry().with(layer));
    let call = |number: u32| {
        let _scope =
            info_span!("task", usage_id = format!("task-{}", number % USAGE_IDS)).entered();
        calls::through_call(&format!("chatcmpl-{number:029}"));
    };
    (0..USAGE_IDS).for_each(call);
    thread::sleep(Duration::from_secs(2));
    let used = Threads::All.processor_time(Duration::ZERO, || {
        for second in 0..SECONDS {
            call(USAGE_IDS + second);
            thread::sleep(Duration::from_secs(1));
        }
    });
    let share = 100.0 * used.as_secs_f64() / f64::from(SECONDS);
    println!(
        "One call a second, with {USAGE_IDS} usage ids and export, takes {share:.2}% of a core"
    );
    // Each call's own span, and its task's.
    assert_eq!(telemetry.shutdown().exported_spans, 2 * u64::from(USAGE_IDS + SECONDS));
}
