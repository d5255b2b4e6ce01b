//! How long a call takes to reach the collector, and how much an idle process sends.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::support::{Metered, process::eventually, responses::call_chat};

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
    thread::sleep(Duration::from_secs(20));
    let exports = metered.telemetry.health().metric_exports - before;
    println!("delay: an idle process exports {exports} times in 20 s");
}
