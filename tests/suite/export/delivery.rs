//! What a real process has delivered by the time it exits.

use std::{error::Error, net::TcpListener, process::Command, sync::mpsc, time::Duration};

use http::StatusCode;
use tokio::runtime;
use tracing_llm::Otlp;

use crate::support::{
    Metered, Receiver,
    process::{child, init, role, succeed},
    responses::*,
};

/// The role of a program that keeps the default deadline.
const IN_A_HURRY: &str = "in a hurry";
const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

fn program() -> Result<(), Box<dyn Error>> {
    let _telemetry =
        if role().as_deref() == Some(IN_A_HURRY) { tracing_llm::init()? } else { init() };
    call_chat("", 100, 20);
    "no number".parse::<u8>()?;
    Ok(())
}

fn agent_sending_to(url: &str) -> Command {
    let mut command = child("agent");
    command.env(ENDPOINT, url);
    command
}

/// The URL of a loopback port that was ours a moment ago.
fn closed_port() -> String {
    format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

#[test]
fn a_program_that_returns_early_has_delivered_on_any_runtime() {
    if let Some(kind) = role() {
        let result = match kind.as_str() {
            "none" => program(),
            "current-thread" => runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(async { program() }),
            _ => runtime::Runtime::new().unwrap().block_on(async { program() }),
        };
        return assert_eq!(result.unwrap_err().to_string(), "invalid digit found in string");
    }
    for kind in ["none", "current-thread", "multi-thread"] {
        let receiver = Receiver::start();
        let log = succeed(child(kind).env(ENDPOINT, &receiver.server.url));

        let exported = receiver.exported();
        assert_eq!(exported.span("chat").attributes["gen_ai.usage.input_tokens"], 100, "{kind}");
        assert_eq!((exported.metric("tracing_llm.calls"), log.as_str()), (1.0, ""), "{kind}");
    }
}

#[test]
fn with_the_collector_down_or_hanging_exit_reports_the_loss() {
    if role().is_some() {
        return drop(program());
    }
    // It never accepts, and the exporter's own timeout is beyond any test's patience.
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    for url in [closed_port(), format!("http://{}", hanging.local_addr().unwrap())] {
        let log = succeed(
            child(IN_A_HURRY).env(ENDPOINT, url).env("OTEL_EXPORTER_OTLP_TIMEOUT", "86400000"),
        );
        assert!(log.contains("within 2s") && log.contains("1 span was not delivered"), "{log}");
        assert!(log.contains("the last metrics were not delivered"), "{log}");
    }
}

#[test]
fn the_standard_variables_turn_signals_off_and_add_headers() {
    if role().is_some() {
        return drop(program());
    }
    for (variable, value, spans, metrics) in [
        ("OTEL_SDK_DISABLED", "TRUE", 0, 0),
        ("OTEL_SDK_DISABLED", "false", 1, 1),
        ("OTEL_TRACES_EXPORTER", "none", 0, 1),
        ("OTEL_METRICS_EXPORTER", "none", 1, 0),
    ] {
        let receiver = Receiver::answering(|_, headers| match headers.get("authorization") {
            Some(key) if key == "Bearer key" => StatusCode::OK,
            _ => StatusCode::UNAUTHORIZED,
        });
        let mut command = agent_sending_to(&format!("{}/ ", receiver.server.url));
        succeed(
            command
                .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20key")
                .env(variable, value),
        );

        let exported = receiver.exported();
        assert_eq!(
            (exported.spans.len(), exported.metrics.len()),
            (spans, metrics),
            "{variable}={value}"
        );
    }
}

#[test]
fn each_process_has_its_own_instance_id() {
    if role().is_some() {
        return drop(program());
    }
    let receiver = Receiver::start();
    (0..3).for_each(|_| drop(succeed(&mut agent_sending_to(&receiver.server.url))));
    assert_eq!(receiver.exported().metrics.len(), 3);
}

/// The names of this process's threads, which Linux cuts at 15 bytes.
#[cfg(target_os = "linux")]
fn thread_names() -> Vec<String> {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
    names.map(|name| name.trim_end().to_owned()).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_endpoint_no_export_thread_starts() {
    use crate::support::process::eventually;

    if role().is_some() {
        let before = thread_names();
        let _telemetry = tracing_llm::init().unwrap();
        call_chat("", 100, 20);
        // A new thread has the name of its parent until it has set its own.
        eventually(|| {
            thread_names().iter().filter(|name| before.contains(name)).count() == before.len()
        });
        // These two work for prices and budgets. Any other thread, whatever its name, is export's.
        let expected = ["tracing-llm-pri", "tracing-llm-bac"];
        for name in thread_names() {
            if !before.contains(&name) && !expected.contains(&name.as_str()) {
                eprintln!("started {name}");
            }
        }
        return;
    }
    let receiver = Receiver::start();
    assert!(succeed(&mut agent_sending_to(&receiver.server.url)).contains("started "));
    assert_eq!(succeed(&mut child("agent")), "");
}

#[test]
fn a_refused_export_is_counted_and_explained_without_the_key() {
    let refusing = Receiver::answering(|_, _| StatusCode::UNAUTHORIZED);
    let url = refusing.server.url.replace("//", "//me:SECRET@") + "?key=SECRET";
    let metered = Metered::with(|builder| builder.otlp(Otlp::http(&url).header("x-key", "SECRET")));
    call_chat("", 100, 20);

    let health = metered.telemetry.shutdown();
    assert_eq!((health.exported_spans, health.lost_spans, health.failed_metric_exports), (0, 1, 1));
    assert!(
        health.warnings[0].contains("401") && !health.warnings.concat().contains("SECRET"),
        "{health:?}"
    );
    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
}

#[test]
fn spans_past_the_queue_are_counted_while_calls_carry_on() {
    const CALLS: u64 = 9000;
    let (release, released) = mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let stalled = Receiver::answering(move |path, _| {
        if path == "/v1/traces" {
            let _ = tokio::task::block_in_place(|| released.lock().unwrap().recv());
        }
        StatusCode::OK
    });
    let otlp = Otlp::http(&stalled.server.url).timeout(Duration::from_secs(600));
    let metered = Metered::with(|builder| builder.otlp(otlp));
    (0..CALLS).for_each(|_| call_chat("", 1, 1));
    drop(release);

    let (health, exported) = (metered.telemetry.shutdown(), stalled.exported());
    assert_eq!((health.exported_spans, health.lost_spans), (8192, CALLS - 8192));
    assert_eq!(
        (exported.spans.len(), exported.metric("tracing_llm.losses")),
        (8192, health.lost_spans as f64)
    );
    assert_eq!(exported.metric("tracing_llm.calls"), CALLS as f64);
}

#[cfg(unix)]
#[test]
fn a_forked_child_counts_what_it_cannot_export_and_exits_without_waiting() {
    use std::{thread, time::Instant};

    use fork::Fork;

    if role().is_some() {
        let telemetry = init();
        call_chat("", 100, 20);
        // A thread of ours that was busy could leave a lock held in the child.
        thread::sleep(Duration::from_secs(2));
        if let Fork::Parent(pid) = fork::fork().unwrap() {
            return assert_eq!(fork::waitpid(pid).unwrap(), 0);
        }
        (0..3).for_each(|_| call_chat("", 1, 1));
        let before_shutdown = telemetry.health();
        let started = Instant::now();
        for health in [before_shutdown, telemetry.shutdown()] {
            eprintln!("lost {} and {}", health.lost_spans, health.failed_metric_exports);
        }
        // The deadline is two minutes.
        std::process::exit(i32::from(started.elapsed() > Duration::from_secs(60)));
    }
    let receiver = Receiver::start();
    // The parent's span is still queued at the fork.
    let log =
        succeed(agent_sending_to(&receiver.server.url).env("OTEL_BSP_SCHEDULE_DELAY", "600000"));

    assert_eq!(log.matches("lost 3 and 1\n").count(), 2, "{log}");
    assert_eq!((log.matches("WARN").count(), log.matches("was forked").count()), (1, 1), "{log}");
    let exported = receiver.exported();
    assert_eq!((exported.spans.len(), exported.metric("tracing_llm.calls")), (1, 1.0));
}
