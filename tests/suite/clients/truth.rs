//! Each case in which some client's own numbers are wrong or missing, through every adapter.

use futures::future::join_all;
use scripted::{Provider, Reply, Twist};
use tracing::{Level, info_span};
use tracing_llm::{Coverage, Outcome, Record, State};
use tracing_subscriber::{filter::LevelFilter, layer::SubscriberExt};

use super::{
    counts,
    driver::{APIS, Api, Client, Mode, Way, ways},
    records_of, until, with_spans_on_and_off,
};
use crate::support::Metered;

const WHOLE_AND_STREAMED: [Mode; 3] = [Mode::Whole, Mode::Stream, Mode::StreamWithUsage];
const STREAMED: [Mode; 2] = [Mode::Stream, Mode::StreamWithUsage];

fn cached() -> Reply {
    Reply::new(1210, 50).cached(1000, 200)
}

/// Fails unless the reader has the provider's count while the application still holds its answer.
async fn assert_truth_at_once(ways: Vec<Way>, reply: Reply) {
    for metered in with_spans_on_and_off() {
        for way in &ways {
            let provider = Provider::start([reply.clone()]);
            let answer =
                way.ask(&provider.url).await.unwrap_or_else(|error| panic!("{way}: {error:?}"));

            assert_eq!(answer.text, reply.text, "{way}");
            let summary = metered.summary();
            let totals = summary.usage_id(&way.to_string()).unwrap_or_else(|| panic!("{way}"));
            assert_eq!(counts(totals), provider.count(), "{way}");
            assert_eq!(totals.cache_read_tokens, Some(reply.cache_read), "{way}");
            // OpenAI's scripted answers have no count of cache writes.
            let has_writes = !matches!(way.api, Api::Chat | Api::Responses);
            assert_eq!(totals.cache_write_tokens, has_writes.then_some(reply.cache_write), "{way}");
        }
        metered.finish();
        let total = metered.total();
        assert_eq!((total.calls, total.duplicates), (ways.len() as u64, 0));
        assert_eq!(total.coverage, Coverage::Complete);
        assert!(metered.records().iter().all(|record| record.outcome == Outcome::Ok));
    }
}

/// Shows `check` the one record of each way, whatever the client made of the reply.
async fn check_records(
    ways: Vec<Way>,
    reply: Reply,
    coverage: Coverage,
    check: impl Fn(&Way, Record),
) {
    for metered in with_spans_on_and_off() {
        for way in &ways {
            let provider = Provider::start([reply.clone()]);
            drop(way.ask(&provider.url).await);
            let records = || records_of(&metered, &way.to_string());
            if (way.client, way.mode) == (Client::AsyncOpenAi, Mode::StreamDropped) {
                // Its own task holds the response.
                until(|| !records().is_empty()).await;
            }
            let [record] = &records()[..] else { panic!("{way}: {:#?}", records()) };
            check(way, record.clone());
        }
        metered.finish();
        assert_eq!(
            (metered.total().calls, metered.total().coverage),
            (ways.len() as u64, coverage)
        );
    }
}

#[track_caller]
fn assert_measured(way: &Way, record: &Record, input: u64, output: u64) {
    let seen = (record.state, record.input_tokens, record.output_tokens);
    assert_eq!(seen, (State::Measured, Some(input), Some(output)), "{way}");
}

#[tokio::test]
async fn a_call_is_counted_by_the_time_its_answer_is_read() {
    assert_truth_at_once(ways(&APIS, &WHOLE_AND_STREAMED), Reply::new(100, 20)).await;
}

#[tokio::test]
async fn a_stream_is_counted_at_its_last_event_though_the_connection_stays_open() {
    assert_truth_at_once(ways(&APIS, &[Mode::Stream]), Reply::new(100, 20).with(Twist::Linger))
        .await;
}

#[tokio::test]
async fn anthropics_input_includes_both_cache_counts() {
    assert_truth_at_once(ways(&[Api::Messages], &WHOLE_AND_STREAMED), cached()).await;
}

#[tokio::test]
async fn input_that_is_repeated_without_cache_counts_does_not_lose_them() {
    assert_truth_at_once(ways(&[Api::Messages], &STREAMED), cached().with(Twist::RepeatedInput))
        .await;
}

#[tokio::test]
async fn running_usage_gives_way_to_the_final_one() {
    assert_truth_at_once(
        ways(&[Api::Chat], &STREAMED),
        Reply::new(100, 20).with(Twist::RunningUsage),
    )
    .await;
}

#[tokio::test]
async fn a_dropped_anthropic_stream_keeps_its_input() {
    let ways = ways(&[Api::Messages], &[Mode::StreamDropped]);
    check_records(ways, cached().with(Twist::Stall), Coverage::Partial, |way, record| {
        let seen = (record.state, record.outcome, record.input_tokens);
        assert_eq!(seen, (State::Partial, Outcome::Cancelled, Some(1210)), "{way}");
    })
    .await;
}

#[tokio::test]
async fn a_cut_anthropic_stream_keeps_its_input_and_is_an_error() {
    let ways = ways(&[Api::Messages], &STREAMED);
    check_records(ways, cached().with(Twist::Cut), Coverage::Partial, |way, record| {
        let seen = (record.state, record.error_type.as_deref(), record.input_tokens);
        assert_eq!(seen, (State::Partial, Some("connection"), Some(1210)), "{way}");
    })
    .await;
}

#[tokio::test]
async fn a_dropped_openai_stream_is_cancelled_and_has_no_counts() {
    let ways = ways(&[Api::Chat, Api::Responses], &[Mode::StreamDropped]);
    check_records(
        ways,
        Reply::new(100, 20).with(Twist::Stall),
        Coverage::Partial,
        |way, record| {
            let seen = (record.state, record.outcome, record.input_tokens, record.output_tokens);
            assert_eq!(seen, (State::Unreported, Outcome::Cancelled, None, None), "{way}");
        },
    )
    .await;
}

#[tokio::test]
async fn usage_that_was_never_sent_is_unreported_and_not_zero() {
    let reply = Reply::new(100, 20).with(Twist::NoUsage);
    check_records(ways(&APIS, &WHOLE_AND_STREAMED), reply, Coverage::Partial, |way, record| {
        let seen = (record.state, record.input_tokens, record.output_tokens, record.cost_usd);
        assert_eq!(seen, (State::Unreported, None, None, None), "{way}");
    })
    .await;
}

#[tokio::test]
async fn usage_counts_though_the_last_event_never_comes() {
    let ways = ways(&[Api::Chat, Api::Messages], &STREAMED);
    check_records(
        ways,
        Reply::new(100, 20).with(Twist::NoLastEvent),
        Coverage::Complete,
        |way, record| {
            assert_measured(way, &record, 100, 20);
        },
    )
    .await;
}

#[tokio::test]
async fn usage_counts_though_a_tools_arguments_are_truncated() {
    let reply = Reply::new(100, 20).calling("search", r#"{"query": "unfini"#);
    check_records(ways(&APIS, &[Mode::Whole]), reply, Coverage::Complete, |way, record| {
        assert_measured(way, &record, 100, 20);
    })
    .await;
}

#[tokio::test]
async fn two_refusals_and_a_success_are_three_records_with_complete_coverage() {
    for metered in with_spans_on_and_off() {
        for way in ways(&APIS, &[Mode::Whole, Mode::Stream]) {
            let provider =
                Provider::start([Reply::refusal(429), Reply::refusal(429), Reply::new(100, 20)]);
            // async-openai retries by itself.
            for _ in 0..if way.client == Client::AsyncOpenAi { 0 } else { 2 } {
                assert!(way.ask(&provider.url).await.is_err(), "{way}");
            }
            way.text(&provider.url).await;

            let records = records_of(&metered, &way.to_string());
            let errors: Vec<_> =
                records.iter().map(|record| record.error_type.as_deref()).collect();
            assert_eq!(errors, [Some("429"), Some("429"), None], "{way}");
            assert_eq!(
                counts(metered.summary().usage_id(&way.to_string()).unwrap()),
                provider.count()
            );
        }
        assert_eq!(metered.total().coverage, Coverage::Complete);
        metered.finish();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn fifty_calls_in_flight_each_count_once_under_their_own_usage_id() {
    use tracing::{Instrument, instrument::WithSubscriber};

    for metered in with_spans_on_and_off() {
        let ways = ways(&APIS, &[Mode::Whole, Mode::Stream]);
        let providers: Vec<_> = (0..ways.len() as u64)
            .map(|way| {
                Provider::start([1, 2, 3].map(|call| Reply::new(100 * way + call, way + call)))
            })
            .collect();
        let calls =
            ways.iter().zip(&providers).cycle().take(3 * ways.len()).map(|(way, provider)| {
                let (way, url) = (way.clone(), provider.url.clone());
                let call = async move { way.text(&url).await }.instrument(info_span!("task"));
                tokio::spawn(call.with_subscriber(metered.dispatch.clone()))
            });
        let answers = join_all(calls).await;

        assert!(answers.len() >= 50 && answers.iter().all(Result::is_ok));
        let summary = metered.summary();
        for (way, provider) in ways.iter().zip(&providers) {
            assert_eq!(
                counts(summary.usage_id(&way.to_string()).unwrap()),
                provider.count(),
                "{way}"
            );
        }
        assert_eq!(
            (summary.total.calls, summary.coverage),
            (answers.len() as u64, Coverage::Complete)
        );
        metered.finish();
    }
}

#[tokio::test]
async fn a_global_filter_that_hides_every_span_changes_no_total() {
    let metered = Metered::within(
        |builder| builder.prices(scripted::prices()),
        |layer| {
            tracing_subscriber::registry().with(layer).with(LevelFilter::from(Level::WARN)).into()
        },
    );
    let provider = Provider::start([Reply::new(100, 20)]);
    for way in ways(&APIS, &[Mode::Whole, Mode::Stream]) {
        way.text(&provider.url).await;
        assert_eq!(metered.counts(), provider.count(), "{way}");
    }

    metered.telemetry.shutdown();
    metered.receiver.exported().assert_metrics_sum_to(&metered.total());
    let [warning] = &metered.warnings()[..] else { panic!("{:?}", metered.warnings()) };
    assert!(warning.contains("global filter"), "{warning}");
}
