//! 64 tasks, a million calls, 10,000 usage ids, and a collector that fails at random.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::StatusCode;
use tracing::{Instrument, info_span, instrument::WithSubscriber};
use tracing_llm::{Otlp, Plan, Prices, Rates, Report, Summary, Usd};
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::support::{Receiver, responses::*};

const TASKS: usize = 64;
const CALLS: usize = 1_000_000;
const USAGE_IDS: usize = 10_000;

/// Calls, input, output and duplicates.
type Sums = [u64; 4];

pub fn run() {
    let is_flaky = Arc::new(AtomicBool::new(true));
    let receiver = Receiver::answering({
        let is_flaky = Arc::clone(&is_flaky);
        move |path, _| match fastrand::u8(..10) {
            0 if is_flaky.load(Ordering::Relaxed) => StatusCode::SERVICE_UNAVAILABLE,
            1..4 if is_flaky.load(Ordering::Relaxed) => StatusCode::INTERNAL_SERVER_ERROR,
            // Taken, but not kept: there are too many.
            _ if path == "/v1/traces" => StatusCode::ACCEPTED,
            _ => StatusCode::OK,
        }
    });
    let ledger = tempfile::NamedTempFile::new().unwrap();
    let cent_a_token =
        |provider| Plan::provider(provider).rates(Rates::per_million(10_000.0, 10_000.0));
    let prices = Prices::default()
        .with_plan(cent_a_token("openai"))
        .unwrap()
        .with_plan(cent_a_token("anthropic"));
    let (layer, telemetry) = tracing_llm::builder()
        .ignore_env()
        .ledger(ledger.path())
        .prices(prices.unwrap())
        .otlp(Otlp::http(&receiver.server.url).metrics_interval(Duration::from_secs(1)))
        .shutdown_deadline(Duration::from_secs(120))
        .build()
        .unwrap();

    let dispatch = tracing::Dispatch::new(registry().with(layer));
    let by_task = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let tasks =
            (0..TASKS).map(|task| tokio::spawn(make_calls(task).with_subscriber(dispatch.clone())));
        futures::future::try_join_all(tasks).await.unwrap()
    });
    is_flaky.store(false, Ordering::Relaxed);
    let health = telemetry.shutdown();

    let sum = |usage_id: usize| {
        std::array::from_fn(|kind| by_task.iter().map(|sums| sums[usage_id][kind]).sum())
    };
    let expected: Vec<Sums> = (0..USAGE_IDS).map(sum).collect();
    let live = telemetry.reader().summary();
    check(&live, &expected);
    check(&Report::new([ledger.path()]).read().unwrap().summary, &expected);
    receiver.exported().assert_metrics_sum_to(&live.total);
    let spans = 2 * live.total.calls + live.total.duplicates;
    assert_eq!(
        health.exported_spans + health.lost_spans,
        spans,
        "every span is delivered or counted"
    );
    println!(
        "totals: {} calls, {} duplicates, {} cancelled; {} metric exports failed, {} of {spans} spans were lost; \
         the reader, the ledger and the metrics equal the inputs",
        live.total.calls,
        live.total.duplicates,
        live.total.partial,
        health.failed_metric_exports,
        health.lost_spans,
    );
}

async fn make_calls(task: usize) -> Vec<Sums> {
    let (mut random, mut sums) =
        (fastrand::Rng::with_seed(task as u64), vec![Sums::default(); USAGE_IDS]);
    let first_event = sse(&anthropic_events("")[0]);
    for number in (task..CALLS).step_by(TASKS) {
        let (usage_id, usage, kind) =
            (random.usize(..USAGE_IDS), (random.u64(1..9000), random.u64(1..900)), random.u8(..10));
        let call = async {
            let id = long_id(number);
            let mut call = post(if kind == 0 {
                "https://api.anthropic.com/v1/messages"
            } else {
                RESPONSES_URL
            });
            tokio::task::yield_now().await;
            match kind {
                0 => {
                    call.feed(first_event.as_bytes());
                    [1, 1210, 1, 0]
                }
                1 => {
                    call.body(&response(&id, None));
                    tokio::task::yield_now().await;
                    (0..2).for_each(|_| fetch(&id, Some(usage)));
                    [1, usage.0, usage.1, 2]
                }
                _ => {
                    call.body(&response(&id, Some(usage)));
                    [1, usage.0, usage.1, 0]
                }
            }
        };
        let terms: Sums =
            call.instrument(info_span!("work", usage_id = format!("id-{usage_id}"))).await;
        sums[usage_id] = std::array::from_fn(|kind| sums[usage_id][kind] + terms[kind]);
    }
    sums
}

fn check(summary: &Summary, expected: &[Sums]) {
    assert_eq!((summary.total.calls, summary.groups.len()), (CALLS as u64, USAGE_IDS));
    for group in &summary.groups {
        let name = group.key.get(tracing_llm::Dimension::UsageId).unwrap();
        let (totals, expected) =
            (&group.totals, expected[name["id-".len()..].parse::<usize>().unwrap()]);
        let found = [
            totals.calls,
            totals.input_tokens.unwrap(),
            totals.output_tokens.unwrap(),
            totals.duplicates,
        ];
        assert_eq!(
            (found, totals.cost_usd),
            (expected, Some(Usd::from_cents(expected[1] + expected[2]))),
            "{name}"
        );
    }
}
