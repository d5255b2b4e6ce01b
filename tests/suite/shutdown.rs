//! Calls that meet the end of their process.

use std::{
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::Duration,
};

use tracing::dispatcher::with_default;
use tracing_llm::Report;

use crate::support::{Metered, Receiver, process::*, responses::*};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const LEDGER: &str = "TRACING_LLM_LEDGER";

#[test]
fn every_span_of_a_call_that_races_shutdown_is_exported_or_counted_as_lost() {
    for round in 0..20 {
        let (metered, has_ended, calls) =
            (Metered::start(), AtomicBool::new(false), AtomicU64::new(0));
        let dispatch = &metered.dispatch;
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while !has_ended.load(SeqCst) {
                        with_default(dispatch, || call_chat("", 1, 1));
                        calls.fetch_add(1, SeqCst);
                        thread::sleep(Duration::from_micros(200));
                    }
                });
            }
            eventually(|| calls.load(SeqCst) > round);
            metered.telemetry.shutdown();
            has_ended.store(true, SeqCst);
        });

        let (health, exported) = (metered.telemetry.health(), metered.receiver.exported());
        assert_eq!(
            exported.spans.len() as u64 + health.lost_spans,
            calls.load(SeqCst),
            "{health:?}"
        );
        assert_eq!(metered.total().calls, calls.load(SeqCst));
    }
}

#[test]
fn a_stuck_hook_keeps_no_call_from_the_ledger_and_shutdown_counts_those_it_gave_up_on() {
    if role().is_some() {
        let in_hook = Arc::new(Barrier::new(6));
        let arrived = Arc::clone(&in_hook);
        let telemetry = tracing_llm::builder()
            .shutdown_deadline(Duration::from_millis(300))
            .on_record(move |_| {
                arrived.wait();
                thread::sleep(Duration::MAX);
            });
        let telemetry = telemetry.init().unwrap();
        (0..5).for_each(|_| drop(thread::spawn(|| call_chat("", 100, 20))));
        in_hook.wait();
        let health = telemetry.shutdown();
        return assert_eq!((health.late_calls, health.lost_spans), (5, 5));
    }
    let (folder, receiver) = (tempfile::tempdir().unwrap(), Receiver::start());
    let ledger = folder.path().join("ledger.jsonl");
    let log = succeed(child("agent").env(LEDGER, &ledger).env(ENDPOINT, &receiver.server.url));
    assert!(log.contains("did not wait any longer"), "{log}");
    assert_eq!(Report::new([ledger]).read().unwrap().summary.total.measured, 5);
}

#[test]
fn shutdown_waits_for_a_slow_hook_within_its_deadline() {
    let (arrive, arrivals) = mpsc::channel();
    let arrive = Mutex::new(arrive);
    let metered = Metered::with(|builder| {
        builder.on_record(move |_| {
            arrive.lock().unwrap().send(()).unwrap();
            thread::sleep(Duration::from_millis(200));
        })
    });
    for _ in 0..5 {
        let dispatch = metered.dispatch.clone();
        thread::spawn(move || with_default(&dispatch, || call_chat("", 100, 20)));
    }
    assert_eq!(arrivals.iter().take(5).count(), 5);
    assert_eq!(metered.finish().spans.len(), 5);
}

#[test]
fn calls_after_the_handle_was_dropped_get_one_warning() {
    if role().is_some() {
        let _ = tracing_llm::init().unwrap();
        return (0..3).for_each(|_| call_chat("", 100, 20));
    }
    let receiver = Receiver::start();
    for endpoint in ["", &receiver.server.url] {
        let log = succeed(child("agent").env(ENDPOINT, endpoint));
        assert!(log.lines().count() == 1 && log.contains("not with `let _`"), "{log}");
    }
}

#[cfg(unix)]
#[test]
fn one_line_flushes_on_a_signal_and_the_process_still_dies_of_it() {
    use std::os::unix::process::ExitStatusExt;

    if role().is_some() {
        let _telemetry = init().flush_on_signal().unwrap();
        call_chat("", 100, 20);
        let mut streaming = post("https://api.anthropic.com/v1/messages");
        streaming.feed(sse(&anthropic_events("")[0]).as_bytes());
        pause("ready");
        return thread::sleep(Duration::from_secs(120));
    }
    // In the last case Ctrl-C is ignored, as it is for a script's background job.
    for (signals, number) in [(&["TERM"][..], 15), (&["INT"], 2), (&["INT", "TERM"], 15)] {
        let (folder, receiver) = (tempfile::tempdir().unwrap(), Receiver::start());
        let (ledger, mut command) = (folder.path().join("ledger.jsonl"), child("agent"));
        command.env(LEDGER, &ledger).env(ENDPOINT, &receiver.server.url);
        command
            .env("OTEL_BSP_SCHEDULE_DELAY", "600000")
            .env("OTEL_METRIC_EXPORT_INTERVAL", "600000");
        let mut agent = Running::start(&mut match signals {
            [_] => with_default_signals(&command),
            _ if cfg!(target_os = "linux") => after("trap '' INT; exec", &command),
            _ => continue,
        });
        agent.wait_for("ready");
        signals.iter().for_each(|signal| agent.signal(signal));
        assert_eq!(agent.finish().signal(), Some(number));

        let (total, exported) =
            (Report::new([ledger]).read().unwrap().summary.total, receiver.exported());
        assert_eq!((total.calls, total.partial, total.input_tokens), (2, 1, Some(100 + 1210)));
        exported.assert_spans_sum_to(&total);
        exported.assert_metrics_sum_to(&total);
    }
}

#[test]
fn a_call_is_exported_before_shutdown_and_an_interval_that_was_set_is_kept() {
    let prompted = Metered::start();
    call_chat("", 100, 20);
    let patient = Receiver::start();
    let otlp =
        tracing_llm::Otlp::http(&patient.server.url).metrics_interval(Duration::from_secs(600));
    let unprompted = Metered::with(|builder| builder.otlp(otlp));
    call_chat("", 100, 20);

    eventually(|| prompted.receiver.exported().metric("tracing_llm.calls") == 1.0);
    eventually(|| [&prompted.receiver, &patient].iter().all(|it| it.exported().spans.len() == 1));
    assert_eq!(unprompted.telemetry.health().metric_exports, 0);
}
