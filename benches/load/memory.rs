//! Resident memory, each case in a process of its own. Those that export do so to a receiver in this one.

use std::{env, fs, process::Command};

use http::StatusCode;
use tracing::info_span;
use tracing_llm::{Call, Format, Report, Usage};

use crate::support::{
    Receiver,
    process::{ROLE, isolated},
    responses::long_id,
};

const MILLION: usize = 1_000_000;

pub fn run() {
    let receiver = Receiver::answering(|_, _| StatusCode::ACCEPTED);
    let folder = tempfile::tempdir().unwrap();
    for (case, is_exported, ledger) in [
        ("same ids", true, None),
        ("new ids", true, None),
        ("ledger", false, Some("quiet.jsonl")),
        ("ledger and export", true, Some("exported.jsonl")),
        ("report", false, Some("exported.jsonl")),
    ] {
        let mut command = isolated(Command::new(env::current_exe().unwrap()));
        command
            .env(ROLE, case)
            .env("RUST_LOG", "off")
            .envs(is_exported.then_some(("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url)))
            .envs(ledger.map(|name| ("TRACING_LLM_LEDGER", folder.path().join(name))));
        assert!(command.status().unwrap().success(), "{case}");
    }
}

pub fn run_case(case: &str) {
    if case == "report" {
        let calls =
            Report::new(env::var_os("TRACING_LLM_LEDGER")).read().unwrap().summary.total.calls;
        println!("report: {calls} records in {:.0} MB at most", megabytes("VmHWM:"));
        return assert!(calls == MILLION as u64 && megabytes("VmHWM:") < 250.0);
    }
    let telemetry = tracing_llm::init().unwrap();
    let (first, last) =
        if case.starts_with("ledger") { (MILLION / 10, MILLION) } else { (MILLION, 10 * MILLION) };
    let [early, late] = [0..first, first..last].map(|numbers| {
        numbers.for_each(|number| call(number, if case == "new ids" { number } else { 0 }));
        megabytes("VmRSS:")
    });
    let bytes_a_call = (late - early) * 1e6 / (last - first) as f64;
    println!(
        "{case}: {early:.0} MB after {first} calls, {late:.0} MB after {last}: {bytes_a_call:.1} bytes a call"
    );
    assert_eq!(telemetry.reader().summary().total.calls, last as u64);
    // Not zero, because the span queue's length at the two moments differs.
    assert!(if case.starts_with("ledger") { late < 100.0 } else { bytes_a_call < 3.0 });
}

fn call(number: usize, name: usize) {
    let _scope = info_span!("work", usage_id = name, gen_ai.conversation.id = name).entered();
    let mut call = Call::builder(Format::OpenAiChat).provider("openai").model("gpt-4o").start();
    call.response(Some(&long_id(number)), None);
    call.usage(Usage::new(1200, 80));
}

pub fn megabytes(field: &str) -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("memory is measured on Linux");
    let kibibytes = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
    kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
