//! One program, run with and without the layer.

use std::{env, io, sync::Mutex};

use opentelemetry::trace::{TraceContextExt as _, TracerProvider as _};
use opentelemetry_031::trace::{TraceContextExt as _, TracerProvider as _};
use tracing::{Level, Span, debug, debug_span, field::Empty, info, info_span, trace_span, warn};
use tracing_subscriber::{
    EnvFilter, Layer, Registry,
    filter::LevelFilter,
    fmt::{self, format::FmtSpan},
    layer::SubscriberExt,
    registry,
};

use crate::support::{
    Receiver,
    process::{child, must_return, role, succeed},
    responses::*,
};

const LEVEL: &str = "LOG_LEVEL";
const BRIDGE: &str = "BRIDGE";
const FILTER: &str = "FILTER";

/// The ids of the spans that have been seen, so that each prints as the same number in every run.
static SPAN_IDS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn numbered(id: impl ToString) -> usize {
    let id = id.to_string();
    let mut seen = SPAN_IDS.lock().unwrap();
    if !seen.contains(&id) {
        seen.push(id.clone());
    }
    seen.iter().position(|known| *known == id).unwrap()
}

/// Prints each span of the application's as it is exported.
#[derive(Debug)]
struct Printer;

macro_rules! prints_spans_of {
    ($sdk:ident) => {
        impl $sdk::trace::SpanExporter for Printer {
            async fn export(
                &self,
                batch: Vec<$sdk::trace::SpanData>,
            ) -> $sdk::error::OTelSdkResult {
                for span in batch.iter().filter(|span| span.name != "chat") {
                    let attributes =
                        span.attributes.iter().filter(|it| !it.key.as_str().ends_with("_ns"));
                    let attributes: Vec<_> =
                        attributes.map(|it| format!("{}={}", it.key, it.value)).collect();
                    let events: Vec<_> = span.events.iter().map(|event| &event.name).collect();
                    let own = numbered(span.span_context.span_id());
                    let parent = numbered(span.parent_span_id);
                    eprintln!(
                        "exported {} #{own} under #{parent} {attributes:?} {events:?}",
                        span.name
                    );
                }
                Ok(())
            }
        }
    };
}

prints_spans_of!(opentelemetry_sdk);
prints_spans_of!(opentelemetry_sdk_031);

/// Prints the trace context that a request to another service would carry from here.
fn print_context(place: &str) {
    let span = Span::current();
    let id = match env::var(BRIDGE).unwrap().as_str() {
        "0.33" => {
            let context = tracing_opentelemetry::OpenTelemetrySpanExt::context(&span);
            context.span().span_context().span_id().to_string()
        }
        "0.31" => {
            let context = tracing_opentelemetry_032::OpenTelemetrySpanExt::context(&span);
            context.span().span_context().span_id().to_string()
        }
        _ => return,
    };
    let is_valid = id.contains(|digit| digit != '0');
    eprintln!("context in {place}: #{}, valid: {is_valid}", numbered(id));
}

fn application() {
    let _request = info_span!("request", user = Empty, step = Empty).entered();
    print_context("request");
    debug_span!("lookup", table = "users").in_scope(|| {
        print_context("lookup");
        Span::current().record("user", "ada");
        debug!("looking");
        trace_span!("row").in_scope(|| {
            print_context("row");
            Span::current().record("step", 2);
            info!("found");
        });
        call_chat("", 100, 20);
    });
    info_span!("answer").in_scope(|| warn!("slow"));
    eprintln!("makes debug spans: {}", !debug_span!("plain").is_disabled());
    eprintln!("logs debug events: {}", tracing::event_enabled!(Level::DEBUG));
}

type Layers = Vec<Box<dyn Layer<Registry> + Send + Sync>>;

fn own_bridge() -> Option<Box<dyn Layer<Registry> + Send + Sync>> {
    match env::var(BRIDGE).unwrap().as_str() {
        "0.33" => {
            let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder();
            let tracer = provider.with_simple_exporter(Printer).build().tracer("own");
            Some(tracing_opentelemetry::layer().with_tracer(tracer).with_threads(false).boxed())
        }
        "0.31" => {
            let provider = opentelemetry_sdk_031::trace::SdkTracerProvider::builder();
            let tracer = provider.with_simple_exporter(Printer).build().tracer("own");
            Some(tracing_opentelemetry_032::layer().with_tracer(tracer).with_threads(false).boxed())
        }
        _ => None,
    }
}

/// `role` says where among the application's layers ours goes.
fn run_application(role: &str) {
    let filter = || EnvFilter::new(env::var(LEVEL).unwrap());
    let is_global = env::var(FILTER).unwrap() == "global";
    let log = fmt::layer().without_time().with_ansi(false).with_writer(io::stderr);
    let log = log.with_span_events(FmtSpan::NEW);
    let mut layers: Layers =
        vec![if is_global { log.boxed() } else { log.with_filter(filter()).boxed() }];
    if let Some(bridge) = own_bridge() {
        layers.push(if is_global { bridge } else { bridge.with_filter(LevelFilter::INFO).boxed() });
    }
    let mut telemetry = None;
    if role != "nowhere" {
        let (layer, handle) = tracing_llm::builder().build().unwrap();
        layers.insert(if role == "first" { 0 } else { layers.len() }, layer.boxed());
        telemetry = Some(handle);
    }
    let subscriber = registry().with(layers);
    if is_global {
        tracing::subscriber::set_global_default(subscriber.with(filter())).unwrap();
    } else {
        tracing::subscriber::set_global_default(subscriber).unwrap();
    }
    application();
    if let Some(telemetry) = telemetry {
        assert_eq!(telemetry.reader().summary().total.calls, 1);
    }
}

#[test]
fn output_log_exported_spans_and_trace_context_are_the_same_with_the_layer() {
    if let Some(role) = role() {
        return run_application(&role);
    }
    let receiver = Receiver::start();
    for bridge in ["none", "0.33", "0.31"] {
        for filter in ["of each layer", "global"] {
            for level in ["warn", "info", "debug", "trace"] {
                let run = |role, endpoint| {
                    let settings = [(BRIDGE, bridge), (FILTER, filter), (LEVEL, level)];
                    let mut command = child(role);
                    command.envs(settings).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
                    let printed = succeed(&mut command);
                    // What is ours has our target, or that of a crate that our export runs.
                    let ours = ["tracing_llm", "hyper_util::", "opentelemetry"];
                    let lines = printed.lines().filter(|it| !ours.iter().any(|o| it.contains(o)));
                    lines.collect::<Vec<_>>().join("\n")
                };
                let case = format!("bridge {bridge}, filter {filter}, level {level}");
                let without = run("nowhere", "");
                assert!(without.contains("slow"), "{case}: {without}");
                let is_traced = bridge != "none" && (filter, level) != ("global", "warn");
                assert_eq!(without.contains("exported request"), is_traced, "{case}: {without}");
                assert_eq!(run("last", ""), without, "{case}");
                assert_eq!(run("first", &receiver.server.url), without, "{case}, exporting");
            }
        }
    }
}

#[test]
fn a_call_returns_while_its_thread_holds_the_lock_that_the_log_writes_under() {
    if role().is_none() {
        let receiver = Receiver::start();
        succeed(child("agent").env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url));
        return assert_eq!(receiver.exported().spans.len(), 1);
    }
    let (layer, telemetry) = tracing_llm::builder().build().unwrap();
    let log = fmt::layer().with_span_events(FmtSpan::NEW).with_filter(LevelFilter::INFO);
    tracing::subscriber::set_global_default(registry().with(layer).with(log)).unwrap();
    must_return(|| {
        let _held = io::stdout().lock();
        call_chat("", 100, 20);
    });
    assert_eq!(telemetry.reader().summary().total.calls, 1);
}

#[test]
fn looking_for_a_bridge_shows_the_first_span_to_no_layer_that_declined_it() {
    if role().is_none() {
        let receiver = Receiver::start();
        let log = succeed(child("agent").env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url));
        assert!(log.contains("inside") && !log.contains("first"), "{log}");
        return assert_eq!(receiver.exported().span("first").proto.events.len(), 1);
    }
    let (layer, _telemetry) = tracing_llm::builder().build().unwrap();
    let log = fmt::layer().with_writer(io::stderr).with_filter(LevelFilter::WARN);
    tracing::subscriber::set_global_default(registry().with(layer).with(log)).unwrap();
    info_span!("first").in_scope(|| warn!("inside"));
}
