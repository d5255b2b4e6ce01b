//! The layer beside the application's own OpenTelemetry, of our version and of an older one.

use std::{
    io,
    sync::{Arc, LazyLock, Mutex},
    thread,
    time::{Duration, SystemTime},
};

use opentelemetry::trace::{TraceContextExt, TracerProvider as _};
use opentelemetry_031::trace::TracerProvider as _;
use opentelemetry_sdk::trace::{SdkTracerProvider, SimpleSpanProcessor};
use serde_json::{Value, json};
use tracing::{
    Dispatch, Level, Subscriber, dispatcher::with_default, field::Empty, info_span,
    level_filters::LevelFilter,
};
use tracing_llm::{Builder, LlmSpanProcessor, Otlp, Telemetry};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{
    Layer, fmt,
    layer::{Identity, SubscriberExt},
    registry,
    registry::LookupSpan,
    reload,
};

use crate::support::{Metered, Receiver, metered::SECOND_SUBSCRIBER, responses::*};

const INPUT: &str = "gen_ai.usage.input_tokens";
const COST: &str = "gen_ai.usage.cost.amount";
/// 1,000 input tokens at $2.50 a million, and 100 of output at $10.
const ONE_CALL_USD: f64 = 0.0035;

/// The names and attributes of the spans that the application's exporter got.
#[derive(Clone, Debug, Default)]
struct Kept(Arc<Mutex<Vec<(String, Value)>>>);

macro_rules! keeps_spans_of {
    ($api:ident, $sdk:ident) => {
        impl $sdk::trace::SpanExporter for Kept {
            async fn export(&self, batch: Vec<$sdk::trace::SpanData>) -> $sdk::error::OTelSdkResult {
                for span in batch {
                    let took = span.end_time.duration_since(span.start_time).unwrap();
                    let is_error = matches!(span.status, $api::trace::Status::Error { .. });
                    let mut attributes = json!({"seconds": took.as_secs_f64(), "is_error": is_error});
                    for attribute in span.attributes {
                        attributes[attribute.key.as_str()] = match attribute.value {
                            $api::Value::I64(number) => json!(number),
                            $api::Value::F64(number) => json!(number),
                            other => json!(other.to_string()),
                        };
                    }
                    self.0.lock().unwrap().push((span.name.into(), attributes));
                }
                Ok(())
            }
        }
    };
}

keeps_spans_of!(opentelemetry, opentelemetry_sdk);
keeps_spans_of!(opentelemetry_031, opentelemetry_sdk_031);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bridge {
    None,
    WithOurProcessor,
    Plain,
    Version031,
}

impl Kept {
    fn provider(&self) -> SdkTracerProvider {
        let processor = LlmSpanProcessor::new(SimpleSpanProcessor::new(self.clone()));
        SdkTracerProvider::builder().with_span_processor(processor).build()
    }

    fn bridge<S>(&self, kind: Bridge) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        let current =
            |it: SdkTracerProvider| tracing_opentelemetry::layer().with_tracer(it.tracer("own"));
        match kind {
            Bridge::None => Identity::new().boxed(),
            Bridge::WithOurProcessor => current(self.provider()).boxed(),
            Bridge::Plain => {
                current(SdkTracerProvider::builder().with_simple_exporter(self.clone()).build())
                    .boxed()
            }
            Bridge::Version031 => {
                let provider = opentelemetry_sdk_031::trace::SdkTracerProvider::builder();
                let tracer = provider.with_simple_exporter(self.clone()).build().tracer("own");
                tracing_opentelemetry_032::layer().with_tracer(tracer).boxed()
            }
        }
    }

    fn spans(&self) -> Vec<(String, Value)> {
        self.0.lock().unwrap().clone()
    }
}

/// Two calls, the second inside a client's span that repeats its counts.
fn work() {
    info_span!("request", usage_id = "lead").in_scope(|| {
        call_chat("", 1000, 100);
        let client =
            info_span!("client", gen_ai.operation.name = "chat", gen_ai.usage.input_tokens = Empty);
        client.in_scope(|| call_chat("", 1000, 100));
        client.record(INPUT, 1000_i64);
    });
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Filtering {
    None,
    OfTheBridge,
    Global,
    /// `fmt().finish()`, which has a global filter and allows no other.
    FinishedFmt,
}

fn assemble<S>(
    base: S,
    builder: Builder,
    own: (&Kept, Bridge, Filtering),
    is_first: bool,
) -> (Dispatch, Telemetry)
where
    S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
{
    fn bridge<S>(
        (kept, kind, filtering): (&Kept, Bridge, Filtering),
    ) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        match filtering {
            Filtering::OfTheBridge => kept.bridge(kind).with_filter(LevelFilter::INFO).boxed(),
            _ => kept.bridge(kind),
        }
    }

    LazyLock::force(&SECOND_SUBSCRIBER);
    if is_first {
        let (layer, telemetry) = builder.build().unwrap();
        (base.with(layer).with(bridge(own)).into(), telemetry)
    } else {
        let (layer, telemetry) = builder.build().unwrap();
        (base.with(bridge(own)).with(layer).into(), telemetry)
    }
}

#[test]
fn in_any_set_up_each_span_leaves_once_and_usage_sums_to_the_truth() {
    use Filtering as F;

    for bridge in [Bridge::None, Bridge::WithOurProcessor, Bridge::Plain, Bridge::Version031] {
        for filtering in [F::None, F::OfTheBridge, F::Global, F::FinishedFmt] {
            for flags in 0..8 {
                let [is_first, has_provider, has_endpoint] = [1, 2, 4].map(|bit| flags & bit != 0);
                let case = format!(
                    "{bridge:?} {filtering:?} first={is_first} provider={has_provider} endpoint={has_endpoint}"
                );
                let (kept, receiver) = (Kept::default(), Receiver::start());
                let mut builder =
                    tracing_llm::builder().ignore_env().shutdown_deadline(Duration::from_secs(60));
                if has_provider {
                    builder = builder.tracer_provider(&kept.provider());
                }
                if has_endpoint {
                    builder = builder.otlp(Otlp::http(&receiver.server.url));
                }
                let (own, log) = ((&kept, bridge, filtering), fmt().with_max_level(Level::INFO));
                let (dispatch, telemetry) = match filtering {
                    F::Global => {
                        assemble(registry().with(LevelFilter::INFO), builder, own, is_first)
                    }
                    F::FinishedFmt => {
                        assemble(log.with_writer(io::sink).finish(), builder, own, is_first)
                    }
                    _ => assemble(registry(), builder, own, is_first),
                };
                // Filters leave state on their thread, which a subscriber without any would trip over.
                let run = || (with_default(&dispatch, work), telemetry.shutdown());
                thread::scope(|scope| scope.spawn(run).join().expect(&case));

                let (mut spans, exported) = (kept.spans(), receiver.exported());
                assert!(bridge == Bridge::None || exported.spans.is_empty(), "{case}");
                spans.extend(
                    exported.spans.iter().map(|it| (it.proto.name.clone(), it.attributes.clone())),
                );
                let sum = |key| spans.iter().filter_map(|(_, it)| it[key].as_f64()).sum::<f64>();
                let mut names: Vec<_> = spans.iter().map(|(name, _)| name.as_str()).collect();
                names.sort_unstable();
                if bridge != Bridge::None || has_provider || has_endpoint {
                    assert_eq!(names, ["chat", "chat", "client", "request"], "{case}");
                    assert_eq!((sum(INPUT), sum(COST)), (2000.0, 2.0 * ONE_CALL_USD), "{case}");
                }
                let total = telemetry.reader().summary().total;
                assert_eq!((total.calls, total.input_tokens), (2, Some(2000)), "{case}");
                if has_endpoint {
                    exported.assert_metrics_sum_to(&total);
                }
            }
        }
    }
}

#[test]
fn a_span_that_is_never_entered_gets_its_cost_from_behind_the_applications_bridge() {
    let kept = Kept::default();
    let own = (&kept, Bridge::WithOurProcessor, Filtering::None);
    let (dispatch, _telemetry) =
        assemble(registry(), tracing_llm::builder().ignore_env(), own, false);
    with_default(&dispatch, || {
        drop(info_span!(
            "chat",
            gen_ai.provider.name = "openai",
            gen_ai.request.model = "gpt-4o",
            gen_ai.usage.input_tokens = 1000_u64,
            gen_ai.usage.output_tokens = 100_u64,
        ));
    });

    let [(_, span)] = &kept.spans()[..] else { panic!("{:?}", kept.spans()) };
    assert_eq!((&span[INPUT], &span[COST]), (&json!(1000), &json!(ONE_CALL_USD)));
}

#[test]
fn an_older_bridge_gets_integers_the_cost_the_whole_length_and_each_call_once() {
    let (kept, folder) = (Kept::default(), tempfile::tempdir().unwrap());
    let builder = tracing_llm::builder().ignore_env().ledger(folder.path().join("ledger.jsonl"));
    let (dispatch, telemetry) =
        assemble(registry(), builder, (&kept, Bridge::Version031, Filtering::None), true);
    with_default(&dispatch, || {
        let (call, started) = (post(RESPONSES_URL), SystemTime::now());
        call.in_scope(|| {});
        thread::sleep(Duration::from_millis(20));
        let at_least = started.elapsed().unwrap().as_secs_f64();
        call.body(&response(&long_id(1), Some((1000, 100))));
        info_span!("poll").in_scope(|| fetch(&long_id(1), Some((1000, 100))));
        post(CHAT_URL).fail("timeout");
        telemetry.shutdown();

        let spans = kept.spans();
        let find =
            |key: &str, value: Value| &spans.iter().find(|(_, it)| it[key] == value).expect(key).1;
        let call = find(COST, json!(ONE_CALL_USD));
        assert_eq!(
            (&call[INPUT], &call["gen_ai.usage.output_tokens"]),
            (&json!(1000), &json!(100))
        );
        assert!(call["seconds"].as_f64().unwrap() >= at_least, "{call}");
        let poll = find("tracing_llm.duplicate", json!("true"));
        assert_eq!((&poll[INPUT], &poll[COST]), (&Value::Null, &Value::Null));
        assert_eq!(
            (&find("error.type", json!("timeout"))["is_error"], spans.len()),
            (&json!(true), 4)
        );
    });
}

#[test]
fn a_json_log_gets_the_counts_and_the_cost_and_is_not_taken_for_a_bridge() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let json = fmt::layer().json().with_span_events(fmt::format::FmtSpan::CLOSE);
    let (json, text) =
        (json.with_writer(log.reopen().unwrap()), fmt::layer().with_writer(io::sink));
    let metered =
        Metered::within(|it| it, |layer| registry().with(layer).with(text).with(json).into());
    call_chat("", 1000, 100);

    let line: Value = serde_json::from_reader(log).unwrap();
    assert_eq!((&line["span"][INPUT], &line["span"][COST]), (&json!(1000), &json!(ONE_CALL_USD)));
    assert_eq!(metered.finish().spans.len(), 1);
}

#[test]
fn a_bridge_that_comes_later_is_announced_to_the_builder() {
    let (kept, (bridge, handle)) = (Kept::default(), reload::Layer::new(Identity::new().boxed()));
    let metered =
        Metered::within(Builder::own_bridge, |layer| registry().with(layer).with(bridge).into());
    call_chat("", 1000, 100);
    handle.reload(kept.bridge(Bridge::Plain)).unwrap();
    call_chat("", 1000, 100);

    metered.telemetry.shutdown();
    assert_eq!((kept.spans().len(), metered.receiver.exported().spans.len()), (1, 0));
}

#[test]
fn a_span_of_our_bridge_takes_a_parent_as_any_bridges_does() {
    let metered = Metered::start();
    let (parent, child) = (info_span!("parent"), info_span!(parent: None, "child", usage_id = "a"));
    assert!(parent.context().span().span_context().is_valid());
    child.set_parent(parent.context()).unwrap();
    drop((child, parent));

    let exported = metered.finish();
    assert!(exported.span("child").is_child_of(exported.span("parent")));
}
