//! Many writers, and writers that are stopped or killed.

use std::{collections::HashSet, ops::ControlFlow, process::Stdio};

use tracing_llm::Coverage;

use super::*;
use crate::support::process::{Running, child, role, succeed};

/// Makes calls, and names each once it has finished.
fn write(writer: &str, calls: usize) {
    let _telemetry = tracing_llm::init().unwrap();
    for call in 0..calls {
        call_chat(&format!("{writer}-{call}"), 100, 20);
        // In one write, so that a kill cannot cut the name.
        std::io::stderr().write_all(format!("{writer}-{call}\n").as_bytes()).unwrap();
    }
}

fn response_ids(ledger: &Path) -> HashSet<String> {
    let mut ids = HashSet::new();
    let keep = |record: tracing_llm::Record| {
        ids.extend(record.response_id.map(|id| id.to_string()));
        ControlFlow::Continue(())
    };
    Report::new([ledger]).read_calls(keep).unwrap();
    ids
}

#[test]
fn eight_processes_append_eighty_thousand_whole_records() {
    if let Some(writer) = role() {
        return write(&writer, 10_000);
    }
    let (ledger, _folder) = new_ledger();
    let start = |writer: u8| {
        child(&writer.to_string())
            .env(LEDGER, &ledger)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    for writer in [0, 1, 2, 3, 4, 5, 6, 7].map(start) {
        assert!(writer.unwrap().wait().unwrap().success());
    }

    let text = fs::read_to_string(&ledger).unwrap();
    assert_eq!(
        text.lines().filter(|line| line.contains("measured") && line.ends_with('}')).count(),
        80_000
    );
    let total = report(&ledger).total;
    assert_eq!(
        (total.calls, total.input_tokens, total.coverage),
        (80_000, Some(8_000_000), Coverage::Complete)
    );
}

#[cfg(unix)]
#[test]
fn a_stopped_process_stalls_no_other() {
    if let Some(writer) = role() {
        return write(&writer, if writer == "stopped" { usize::MAX } else { 200 });
    }
    let (ledger, _folder) = new_ledger();
    let mut stopped = Running::start(child("stopped").env(LEDGER, &ledger));
    stopped.says.nth(50).unwrap().unwrap();
    stopped.signal("STOP");

    succeed(child("other").env(LEDGER, &ledger));
    assert_eq!(response_ids(&ledger).iter().filter(|id| id.starts_with("other")).count(), 200);
}

#[test]
fn after_a_kill_at_any_moment_every_finished_call_is_there() {
    if let Some(writer) = role() {
        return write(&writer, usize::MAX);
    }
    let ((ledger, _folder), mut random) = (new_ledger(), fastrand::Rng::with_seed(9));
    let mut finished = Vec::new();
    for round in 0..12 {
        let mut writer = Running::start(child(&format!("round{round}")).env(LEDGER, &ledger));
        finished.extend(writer.says.by_ref().take(random.usize(1..300)).map(Result::unwrap));
        writer.process.kill().unwrap();
        finished.extend(writer.says.by_ref().map(Result::unwrap));
        // A kill seldom tears a line, so every other round ends as if it had.
        if round % 2 == 0 {
            append(&ledger, &r#"{"v":1,"id":"torn","time":"2026-12-31T"#[..random.usize(1..38)]);
        }
    }

    finished.retain(|line| line.starts_with("round"));
    let written = response_ids(&ledger);
    assert!(finished.len() >= 12);
    assert_eq!(finished.iter().find(|id| !written.contains(*id)), None);
}

#[cfg(unix)]
#[test]
fn the_children_of_a_fork_have_ids_of_their_own_and_share_the_cap() {
    use fork::Fork;
    use tracing_llm::Budget;

    use crate::budgets::{exhaust, request};

    if role().is_some() {
        // A call is 1,100 tokens, so the 320th reaches it.
        let budget = Budget::tokens(320 * 1100);
        let telemetry = tracing_llm::builder().enforce(budget).init().unwrap();
        (0..10).for_each(|_| call_chat("", 1000, 100));
        assert_eq!(telemetry.reader().summary().total.calls, 10);
        // Our threads are idle by now. One that was busy could leave a lock held in the child.
        std::thread::sleep(std::time::Duration::from_millis(100));
        let mut children = Vec::new();
        for _ in 0..3 {
            match fork::fork().unwrap() {
                Fork::Parent(pid) => children.push(pid),
                Fork::Child => {
                    exhaust(request);
                    let has_all = telemetry.reader().summary().total.measured == 320;
                    telemetry.shutdown();
                    std::process::exit(if has_all { 0 } else { 1 });
                }
            }
        }
        return assert!(children.into_iter().all(|pid| fork::waitpid(pid).unwrap() == 0));
    }
    let (ledger, _folder) = new_ledger();
    succeed(child("parent").env(LEDGER, &ledger));
    let total = report(&ledger).total;
    assert_eq!((total.measured, total.duplicates, total.coverage), (320, 0, Coverage::Complete));
}
