//! What a span that is no LLM call pays for the layer, in instructions and allocations.
//!
//! It runs itself under Valgrind, so the counts do not depend on what else the machine is doing.

mod common;

use std::{env, hint::black_box, io, process::Command, thread, time::Duration};

use tracing::{Dispatch, info_span, level_filters::LevelFilter, trace_span};
use tracing_subscriber::{EnvFilter, Layer, fmt, layer::SubscriberExt, registry};

use common::Pipeline;

const BATCHES: usize = 4;
const CASE: &str = "OTHER_SPANS_CASE";

fn main() {
    if let Ok(case) = env::var(CASE) {
        let [subscriber, span, batches] = case.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{CASE} is {case:?}");
        };
        return make_spans(subscriber, span == "on", batches.parse().unwrap());
    }
    if Command::new("valgrind").arg("--version").output().is_err() {
        return println!("other_spans: skipped, as it needs valgrind");
    }
    for (span, unit, tool, label) in [
        ("off", "instructions", "callgrind", "Collected :"),
        ("on", "instructions", "callgrind", "Collected :"),
        ("on", "allocations", "memcheck", "total heap usage:"),
    ] {
        println!("{unit} for a span that is turned {span}");
        for subscriber in ["init", "export", "log"] {
            let without = per_span(&format!("{subscriber} {span}"), tool, label);
            let with = per_span(&format!("{subscriber}+layer {span}"), tool, label);
            let ratio = with / without;
            println!(
                "  {subscriber:6} {without:7.1} without the layer, {with:7.1} with it: {ratio:.2}×"
            );
        }
    }
}

/// The difference between a longer run and a shorter one, which leaves start-up out.
fn per_span(case: &str, tool: &str, label: &str) -> f64 {
    let [short, long] = [BATCHES, 2 * BATCHES].map(|batches| {
        let scratch = tempfile::tempdir().unwrap();
        let mut valgrind = Command::new("valgrind");
        valgrind
            .arg(format!("--tool={tool}"))
            .arg(env::current_exe().unwrap())
            .current_dir(&scratch);
        let report = String::from_utf8(
            valgrind.env(CASE, format!("{case} {batches}")).output().unwrap().stderr,
        )
        .unwrap();
        let count = report.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
        count
            .unwrap_or_else(|| panic!("no {label:?} in {report}"))
            .replace(',', "")
            .parse::<f64>()
            .unwrap()
    });
    (long - short) / (BATCHES * 500) as f64
}

fn make_spans(subscriber: &str, is_on: bool, batches: usize) {
    let log = || fmt::layer().with_writer(io::sink).with_filter(LevelFilter::INFO).boxed();
    let logging = |dispatch: Dispatch| Pipeline { dispatch, ..Pipeline::by_hand() };
    let (layer, _telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    let pipeline = match subscriber {
        // The subscriber that `init()` makes, with its log.
        "init" => Pipeline::by_hand_with(
            fmt::layer().with_ansi(false).with_filter(EnvFilter::new("info")),
        ),
        "init+layer" => Pipeline::installed(),
        "export" => Pipeline::by_hand(),
        "export+layer" => Pipeline::with_layer(),
        "log" => logging(registry().with(log()).into()),
        _ => logging(registry().with(log()).with(layer).into()),
    };
    // Or else the threads that read the price lists would be cut off at a different point in each run.
    thread::sleep(Duration::from_secs(1));
    for _ in 0..batches {
        if is_on {
            pipeline.batch(|number| {
                info_span!("request", method = "GET", route = "/items", number).in_scope(|| {})
            });
        } else {
            // No flush follows, since that would be most of the work.
            tracing::dispatcher::with_default(&pipeline.dispatch, || {
                for number in 0..500 {
                    black_box(trace_span!("poll", number)).in_scope(|| {});
                }
            });
        }
    }
}
