//! The layer beside other layers, filters and providers.

use std::{
    io,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    metrics::SdkMeterProvider,
    trace::{
        Sampler, SdkTracerProvider, SimpleSpanProcessor, Span, SpanData, SpanExporter,
        SpanProcessor,
    },
};
use tracing::{Level, debug_span, info_span, subscriber::with_default, trace_span};
use tracing_llm::{Call, LlmSpanProcessor, Otlp};
use tracing_subscriber::{EnvFilter, Layer, fmt, layer::SubscriberExt, registry};

use crate::support::{
    Metered, Receiver,
    process::{child, init, role, succeed},
    responses::*,
};

/// Two calls of 100/20 under `quiet`: one through a tap, one in a wrapper's fields too.
fn work() {
    debug_span!("scope", usage_id = "quiet").in_scope(|| {
        call_chat("", 100, 20);
        let usage = trace_span!(
            "wrapper",
            gen_ai.usage.input_tokens = 100_u64,
            gen_ai.usage.output_tokens = 20_u64
        );
        usage.in_scope(|| call_chat("", 100, 20));
    });
}

#[derive(Clone, Debug, Default)]
struct Kept(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Kept {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Kept {
    fn provider(&self) -> SdkTracerProvider {
        let processor = LlmSpanProcessor::new(SimpleSpanProcessor::new(self.clone()));
        SdkTracerProvider::builder().with_span_processor(processor).build()
    }

    fn values(&self, key: &str) -> Vec<opentelemetry::Value> {
        let spans = self.0.lock().unwrap();
        let attributes = spans.iter().flat_map(|span| &span.attributes);
        attributes
            .filter(|attribute| attribute.key.as_str() == key)
            .map(|attribute| attribute.value.clone())
            .collect()
    }
}

#[test]
fn neither_sampling_nor_the_log_level_changes_totals_or_metrics() {
    if role().is_some() {
        let telemetry = init();
        work();
        assert_eq!(telemetry.reader().summary().usage_id("quiet").unwrap().input_tokens, Some(200));
        return;
    }
    for (variable, value, spans) in
        [("RUST_LOG", "warn", 4), ("RUST_LOG", "off", 4), ("OTEL_TRACES_SAMPLER", "always_off", 0)]
    {
        let receiver = Receiver::start();
        let log = succeed(
            child("agent")
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url)
                .env(variable, value),
        );

        let exported = receiver.exported();
        assert_eq!((exported.spans.len(), log.as_str()), (spans, ""), "{variable}={value}");
        assert_eq!(exported.metric("gen_ai.client.inference.usage.input_tokens"), 200.0);
        assert!(
            exported.points("tracing_llm.calls").all(|point| point.labels["usage_id"] == "quiet")
        );
    }
}

#[test]
fn the_layer_enables_no_event_and_below_info_only_spans_with_its_fields() {
    // Whether a callsite is enabled depends on every subscriber in the process.
    if role().is_none() {
        return drop(succeed(&mut child("alone")));
    }
    let (layer, _telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    with_default(registry().with(layer), || {
        assert!(!trace_span!("a", usage_id = "a").is_disabled());
        assert!(!trace_span!("b", gen_ai.request.model = "b").is_disabled());
        assert!(!tracing::event_enabled!(Level::ERROR));
        assert!(!info_span!("plain").is_disabled());
        assert!(debug_span!("plain").is_disabled());
        assert!(tracing::error_span!(target: "h2::codec", "frame").is_disabled());
    });
}

#[test]
fn under_a_global_filter_calls_count_and_one_warning_names_the_fix() {
    let metered = Metered::within(
        |builder| builder,
        |layer| registry().with(layer).with(EnvFilter::new("warn")).into(),
    );
    let outer = post(CHAT_URL);
    outer.in_scope(|| call_chat(&long_id(1), 100, 20));
    outer.body(chat(&long_id(1), 100, 20).to_string().as_bytes());
    call_chat("", 100, 20);

    assert_eq!(metered.counts(), (2, Some(200), Some(40)));
    let [warning] = &metered.telemetry.shutdown().warnings[..] else {
        panic!("{:?}", metered.warnings())
    };
    assert!(warning.contains("global filter") && warning.contains("with_filter"), "{warning}");
    metered.receiver.exported().assert_metrics_sum_to(&metered.total());
}

#[test]
fn a_global_filter_that_hid_every_call_is_warned_of_at_shutdown() {
    let metered = Metered::within(
        |builder| builder,
        |layer| registry().with(layer).with(EnvFilter::new("warn")).into(),
    );
    drop(info_span!("chat", gen_ai.usage.input_tokens = 100));

    assert!(metered.telemetry.shutdown().warnings[0].contains("global filter"));
}

#[test]
fn a_boxed_subscriber_is_metered_and_exported() {
    let metered =
        Metered::within(|builder| builder, |layer| Box::new(registry().with(layer)).into());
    work();

    assert_eq!(metered.counts(), (2, Some(200), Some(40)));
    metered.finish();
}

#[test]
fn the_layer_can_be_added_to_a_finished_fmt_subscriber() {
    let receiver = Receiver::start();
    let (layer, telemetry) =
        tracing_llm::builder().ignore_env().otlp(Otlp::http(&receiver.server.url)).build().unwrap();
    with_default(
        fmt().with_max_level(Level::TRACE).with_writer(io::sink).finish().with(layer),
        work,
    );
    telemetry.shutdown();

    let total = telemetry.reader().summary().total;
    assert_eq!(total.input_tokens, Some(200));
    receiver.exported().assert_spans_sum_to(&total);
}

#[test]
fn a_log_layer_before_or_after_keeps_its_own_level() {
    let log = || fmt::layer().with_writer(io::sink).with_filter(EnvFilter::new("warn"));
    let metered = Metered::within(
        |builder| builder,
        |layer| registry().with(vec![log().boxed(), layer, log().boxed()]).into(),
    );
    work();

    assert_eq!(metered.summary().usage_id("quiet").unwrap().calls, 2);
    assert_eq!(metered.finish().spans.len(), 4);
}

#[test]
fn the_applications_own_providers_get_right_spans_and_metrics() {
    let (kept, receiver) = (Kept::default(), Receiver::start());
    let tracer_provider = kept.provider();
    let http = std::thread::spawn(reqwest::blocking::Client::new).join().unwrap();
    let exporter = {
        use opentelemetry_otlp::{MetricExporter, WithExportConfig, WithHttpConfig};
        let url = format!("{}/v1/metrics", receiver.server.url);
        MetricExporter::builder()
            .with_http()
            .with_http_client(http)
            .with_endpoint(url)
            .build()
            .unwrap()
    };
    let meter_provider = SdkMeterProvider::builder().with_periodic_exporter(exporter).build();
    let metered = Metered::with(|builder| {
        builder.tracer_provider(&tracer_provider).meter_provider(&meter_provider)
    });
    work();

    assert_eq!(metered.telemetry.shutdown().warnings, [""; 0]);
    assert_eq!(kept.values("gen_ai.usage.input_tokens"), [100.into(), 100.into()]);
    assert_eq!(kept.values("gen_ai.aggregated_usage.input_tokens"), [100.into()]);
    receiver.exported().assert_metrics_sum_to(&metered.total());
    assert!(metered.receiver.exported().spans.is_empty());
    assert!(tracer_provider.force_flush().is_ok(), "it is left running");
}

#[test]
fn the_application_can_keep_its_own_bridge() {
    let kept = Kept::default();
    let bridge = tracing_opentelemetry::layer().with_tracer(kept.provider().tracer("own"));
    let (layer, _telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    with_default(registry().with(layer).with(bridge), work);

    assert_eq!(kept.values("gen_ai.usage.input_tokens"), [100.into(), 100.into()]);
    assert_eq!(kept.values("gen_ai.usage.cost.currency").len(), 2);
}

#[test]
fn a_processor_that_is_not_wrapped_is_warned_of() {
    for (sampler, warnings) in [(Sampler::AlwaysOn, 1), (Sampler::AlwaysOff, 0)] {
        let provider = SdkTracerProvider::builder()
            .with_sampler(sampler)
            .with_simple_exporter(Kept::default())
            .build();
        let metered = Metered::with(|builder| builder.tracer_provider(&provider));
        work();

        assert_eq!(metered.counts(), (2, Some(200), Some(40)));
        assert_eq!(
            metered
                .warnings()
                .iter()
                .filter(|warning| warning.contains("LlmSpanProcessor"))
                .count(),
            warnings
        );
    }
}

#[test]
fn init_says_what_to_do_if_there_is_a_subscriber_already() {
    if role().is_some() {
        tracing::subscriber::set_global_default(registry()).unwrap();
        return eprint!("{}", tracing_llm::init().unwrap_err());
    }
    assert!(succeed(&mut child("agent")).contains("builder().build()"));
}

#[test]
fn shutdown_waits_for_a_call_that_the_ledgers_thread_is_exporting() {
    /// Says when it has a span, and is slow to keep it.
    #[derive(Debug)]
    struct Slow(mpsc::Sender<()>, Kept);

    impl SpanProcessor for Slow {
        fn on_start(&self, _: &mut Span, _: &opentelemetry::Context) {}

        fn on_end(&self, span: SpanData) {
            self.0.send(()).unwrap();
            thread::sleep(Duration::from_millis(500));
            self.1.0.lock().unwrap().push(span);
        }

        fn force_flush(&self) -> OTelSdkResult {
            Ok(())
        }

        fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
            Ok(())
        }
    }

    // A history keeps the fetch waiting until its span has ended.
    let ledger = tempfile::NamedTempFile::new().unwrap();
    let line =
        "{\"v\":1,\"id\":\"old\",\"time\":\"2026-01-01T00:00:00Z\",\"state\":\"unreported\"}\n";
    std::fs::write(&ledger, line.repeat(50_000)).unwrap();
    let (kept, (sender, exporting)) = (Kept::default(), mpsc::channel());
    let processor = LlmSpanProcessor::new(Slow(sender, kept.clone()));
    let provider = SdkTracerProvider::builder().with_span_processor(processor).build();
    let metered = Metered::with(|builder| builder.ledger(ledger.path()).tracer_provider(&provider));
    Call::for_request("GET", &format!("http://localhost/v1/responses/{}", long_id(1)))
        .unwrap()
        .start()
        .body(&response(&long_id(1), Some((100, 20))));
    exporting.recv().unwrap();
    metered.telemetry.shutdown();

    assert_eq!(kept.values("gen_ai.usage.input_tokens"), [100.into()]);
}
