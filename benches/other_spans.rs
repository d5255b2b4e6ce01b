//! What a span that is no LLM call pays for the layer, in instructions and allocations.
//!
//! It runs itself under Valgrind, so the counts do not depend on what else the machine is doing.

mod common;

use std::{env, io, process::Command};

use tracing::{Dispatch, info_span, level_filters::LevelFilter};
use tracing_subscriber::{EnvFilter, Layer, fmt, layer::SubscriberExt, registry};

use common::Pipeline;

const BATCHES: usize = 4;
const CASE: &str = "OTHER_SPANS_CASE";

fn main() {
    if let Some((case, batches)) =
        env::var(CASE).ok().as_deref().and_then(|case| case.split_once(' '))
    {
        return make_spans(case, batches.parse().unwrap());
    }
    if Command::new("valgrind").arg("--version").output().is_err() {
        return println!("other_spans: skipped, as it needs valgrind");
    }
    for subscriber in ["init", "export", "log"] {
        let [without, with] = ["", "+layer"].map(|layer| format!("{subscriber}{layer}"));
        for (unit, tool, label) in [
            ("instructions", "callgrind", "Collected :"),
            ("allocations", "memcheck", "total heap usage:"),
        ] {
            let [without, with] = [&without, &with].map(|case| per_span(case, tool, label));
            println!(
                "{subscriber:6} {unit:12} per span: {without:7.1} without the layer, {with:7.1} with it ({:.3}×)",
                with / without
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

fn make_spans(case: &str, batches: usize) {
    // Or else the thread that decodes the catalog would be cut off at a different point in each run.
    let _ = genai_prices::Calculator::bundled();
    let log = || fmt::layer().with_writer(io::sink).with_filter(LevelFilter::INFO).boxed();
    let logging = |dispatch: Dispatch| Pipeline { dispatch, ..Pipeline::by_hand() };
    let (layer, _telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    let pipeline = match case {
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
    for _ in 0..batches {
        pipeline.batch(|number| {
            info_span!("request", method = "GET", route = "/items", number).in_scope(|| {})
        });
    }
}
