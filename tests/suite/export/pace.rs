//! How often metrics go out.

use std::{thread, time::Duration};

use tracing::info_span;

use crate::support::{Metered, process::eventually, responses::*};

#[test]
fn each_call_of_a_small_process_prompts_one_export_and_an_idle_one_sends_none() {
    let metered = Metered::start();
    let exports = || metered.telemetry.health().metric_exports;
    for calls in 1..=3 {
        call_chat("", 100, 20);
        eventually(|| exports() == calls);
        assert_eq!(metered.receiver.exported().metric("tracing_llm.calls"), calls as f64);
    }
    thread::sleep(Duration::from_secs(6));
    assert_eq!(exports(), 3);
}

#[test]
fn after_a_large_export_calls_prompt_none_for_a_while_and_shutdown_has_them_all() {
    const USAGE_IDS: u64 = 400;
    let metered = Metered::start();
    for number in 0..USAGE_IDS {
        info_span!("task", usage_id = format!("task-{number}")).in_scope(|| call_chat("", 100, 20));
    }
    let exported_calls = || metered.receiver.exported().metric("tracing_llm.calls") as u64;
    // An export of a quarter of them has some 400 kB.
    eventually(|| exported_calls() >= USAGE_IDS / 4);
    let before = exported_calls();
    for _ in 0..10 {
        call_chat("", 100, 20);
        thread::sleep(Duration::from_millis(200));
    }

    assert_eq!(exported_calls(), before);
    assert_eq!(metered.finish().metric("tracing_llm.calls"), (USAGE_IDS + 10) as f64);
}
