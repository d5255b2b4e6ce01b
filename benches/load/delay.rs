//! How long a call takes to reach the collector, and how much a process sends.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use http::StatusCode;
use tracing::info_span;
use tracing_llm::Otlp;

use crate::support::{Metered, Receiver, process::eventually, responses::call_chat};

pub fn run() {
    let metered = Metered::start();
    let delays = (1..=20).map(|calls| {
        thread::sleep(Duration::from_millis(calls * 37));
        call_chat("", 100, 20);
        let ended = Instant::now();
        eventually(|| {
            let exported = metered.receiver.exported();
            exported.spans.len() as u64 == calls
                && exported.metric("tracing_llm.calls") == calls as f64
        });
        ended.elapsed()
    });
    println!("delay: span and metrics arrive within {:.2?} of a call's end", delays.max().unwrap());

    thread::sleep(Duration::from_secs(1));
    let before = metered.telemetry.health().metric_exports;
    thread::sleep(Duration::from_secs(120));
    let exports = metered.telemetry.health().metric_exports - before;
    println!("delay: an idle process exports {exports} times in 2 minutes");
    drop(metered);

    with_many_usage_ids();
}

/// One call a second for two minutes, after each of 500 usage ids has had one.
fn with_many_usage_ids() {
    const SECONDS: usize = 120;
    let sent = Arc::new(AtomicUsize::new(0));
    let receiver = Receiver::answering({
        let sent = Arc::clone(&sent);
        move |_, headers| {
            let length = headers["content-length"].to_str().unwrap().parse().unwrap();
            sent.fetch_add(length, Ordering::Relaxed);
            StatusCode::OK
        }
    });
    let _metered = Metered::with(|builder| builder.otlp(Otlp::http(&receiver.server.url)));
    let call = |number: usize| {
        info_span!("task", usage_id = format!("task-{number}")).in_scope(|| call_chat("", 100, 20));
    };
    (0..500).for_each(call);
    eventually(|| receiver.exported().metric("tracing_llm.calls") == 500.0);
    sent.store(0, Ordering::Relaxed);
    for second in 0..SECONDS {
        call(second);
        thread::sleep(Duration::from_secs(1));
    }
    let kilobytes = sent.load(Ordering::Relaxed) as f64 / 1000.0 / SECONDS as f64;
    println!("delay: one call a second, with 500 usage ids, exports {kilobytes:.1} kB a second");
}
