//! The application's own code, when it blocks, panics or calls the layer again.

use std::{
    fmt, fs,
    io::Write,
    path::Path,
    sync::{Arc, Barrier, Mutex, OnceLock, mpsc},
    thread,
    time::Duration,
};

use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{SdkTracerProvider, Span, SpanData, SpanProcessor},
};
use tracing::{Event, Subscriber, dispatcher, field, info_span};
use tracing_llm::{Budget, BudgetStatus, LlmSpanProcessor, Otlp, Reader};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
    registry,
};

use crate::support::{
    Metered, Receiver,
    process::{child, init, must_return, role, succeed},
    responses::*,
};

const PATIENCE: Duration = Duration::from_secs(20);

/// A span processor that runs one closure as a span starts and another as it ends.
struct Processor<S, E>(S, E);

impl<S: Fn() + Send + Sync, E: Fn(SpanData) + Send + Sync> SpanProcessor for Processor<S, E> {
    fn on_start(&self, _: &mut Span, _: &opentelemetry::Context) {
        self.0();
    }

    fn on_end(&self, span: SpanData) {
        self.1(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

impl<S, E> fmt::Debug for Processor<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Processor")
    }
}

fn provider(processor: impl SpanProcessor + 'static) -> SdkTracerProvider {
    SdkTracerProvider::builder().with_span_processor(LlmSpanProcessor::new(processor)).build()
}

/// A ledger whose history takes a while to read, so that a fetch is exported after its span ends.
fn long_ledger() -> tempfile::NamedTempFile {
    let ledger = tempfile::NamedTempFile::new().unwrap();
    let line = "{\"v\":1,\"id\":\"old\",\"time\":\"2026-01-01T00:00:00Z\",\"state\":\"measured\",\"input_tokens\":0,\"cost_usd\":0}\n";
    fs::write(&ledger, line.repeat(30_000)).unwrap();
    ledger
}

/// Plays another process that spends a million tokens.
fn another_spends(ledger: &Path) {
    let line = r#"{"v":1,"id":"other","time":"2026-01-01T00:00:00Z","state":"measured","input_tokens":1000000}"#;
    let mut file = fs::OpenOptions::new().append(true).open(ledger).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

#[test]
fn a_span_processor_may_ask_the_reader_about_a_fetched_response() {
    must_return(|| {
        let (ledger, reader, (sender, answers)) =
            (long_ledger(), Arc::new(OnceLock::<Reader>::new()), mpsc::channel());
        let asked = Arc::clone(&reader);
        let ask = move |_| sender.send(asked.wait().check(&Budget::tokens(100))).unwrap();
        let provider = provider(Processor(|| {}, ask));
        let metered =
            Metered::with(|builder| builder.ledger(ledger.path()).tracer_provider(&provider));
        reader.set(metered.telemetry.reader()).unwrap();
        fetch(&long_id(1), Some((100, 20)));

        assert_eq!(answers.recv_timeout(PATIENCE), Ok(BudgetStatus::Exceeded));
        assert_eq!(metered.total().input_tokens, Some(100));
    });
}

#[test]
fn a_blocked_span_processor_keeps_only_fetches_of_unknown_responses_from_the_metrics() {
    const MORE_THAN_CAN_WAIT: usize = 5000;
    must_return(|| {
        // It blocks wherever it runs for a fetch that had to wait for the ledger.
        let gate = Arc::new(Mutex::new(()));
        let (its_gate, application) = (Arc::clone(&gate), thread::current().id());
        let block = move |_| {
            if thread::current().id() != application {
                drop(its_gate.lock());
            }
        };
        let provider = provider(Processor(|| {}, block));
        let ledger = long_ledger();
        let metered =
            Metered::with(|builder| builder.ledger(ledger.path()).tracer_provider(&provider));
        let closed_gate = gate.lock().unwrap();
        for _ in 0..MORE_THAN_CAN_WAIT {
            fetch(&long_id(1), Some((100, 20)));
        }
        post(RESPONSES_URL).body(&response(&long_id(2), None));
        fetch(&long_id(2), Some((3000, 20)));
        fetch(&long_id(3), Some((50_000, 20)));
        drop(closed_gate);

        assert_eq!(metered.telemetry.shutdown().failed_metric_exports, 1);
        assert_eq!(metered.total().input_tokens, Some(53_100));
        let exported = metered.receiver.exported();
        assert_eq!(exported.metric("gen_ai.client.inference.usage.input_tokens"), 3100.0);
        assert_eq!(exported.metric("tracing_llm.duplicates"), MORE_THAN_CAN_WAIT as f64);
    });
}

#[test]
fn a_log_layer_may_ask_the_reader_when_the_span_queue_overflows() {
    struct Log(Reader, mpsc::Sender<u64>);

    impl<S: Subscriber> Layer<S> for Log {
        fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
            if event.metadata().target() == "tracing_llm" {
                let _ = self.1.send(self.0.summary().total.calls);
            }
        }
    }

    if role().is_none() {
        return drop(succeed(child("agent").env("OTEL_BSP_MAX_QUEUE_SIZE", "1")));
    }
    must_return(|| {
        // It accepts connections and never answers, so the first span stays in the queue.
        let (ledger, silent) = (long_ledger(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let otlp = Otlp::http(&format!("http://{}", silent.local_addr().unwrap()));
        let (layer, telemetry) =
            tracing_llm::builder().ledger(ledger.path()).otlp(otlp).build().unwrap();
        let (sender, answers) = mpsc::channel();
        let subscriber = registry().with(layer).with(Log(telemetry.reader(), sender));
        dispatcher::set_global_default(subscriber.into()).unwrap();
        (1..=2).for_each(|number| fetch(&long_id(number), Some((100, 20))));

        assert_eq!(answers.recv_timeout(PATIENCE), Ok(3));
        assert_eq!(telemetry.health().lost_spans, 1);
    });
}

/// Makes a call of its own whenever it is formatted.
struct Spends;

impl fmt::Debug for Spends {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        info_span!("format", usage_id = "debug").in_scope(|| call_chat("", 1, 1));
        f.write_str("agent")
    }
}

#[test]
fn a_value_may_open_spans_and_make_calls_while_it_is_recorded() {
    let Some(name) = role() else {
        let receiver = Receiver::start();
        for (name, endpoint) in ["result", "usage_id"]
            .into_iter()
            .flat_map(|name| [(name, ""), (name, &receiver.server.url)])
        {
            succeed(child(name).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint));
        }
        return;
    };
    must_return(move || {
        let telemetry = init();
        let span = info_span!("work", usage_id = "agent", result = field::Empty).entered();
        span.record(&*name, field::debug(Spends));
        call_chat("", 100, 20);

        let summary = telemetry.reader().summary();
        assert_eq!(summary.usage_id("agent").unwrap().input_tokens, Some(100));
        assert!(summary.usage_id("debug").unwrap().calls > 0);
    });
}

#[test]
fn a_chunk_may_make_calls_while_it_is_serialized() {
    struct Chunk;

    impl serde::Serialize for Chunk {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            tracing_llm::tool_span("count").in_scope(|| call_chat("", 1, 1));
            chat("", 100, 20).serialize(serializer)
        }
    }

    must_return(|| {
        let (metered, mut inside) = (Metered::start(), None);
        let mut call = post(CHAT_URL);
        call.in_scope(|| inside = Some(tracing::Span::current()));
        inside.unwrap().in_scope(|| call.chunk(&Chunk));
        call.finish();
        assert_eq!(metered.counts(), (2, Some(101), Some(21)));
    });
}

#[test]
fn a_processor_may_shut_down_while_a_span_is_being_started_for_export() {
    must_return(|| {
        let telemetry = Arc::new(OnceLock::<std::sync::Weak<tracing_llm::Telemetry>>::new());
        let handle = Arc::clone(&telemetry);
        let provider =
            provider(Processor(move || drop(handle.wait().upgrade().unwrap().shutdown()), drop));
        let (layer, built) =
            tracing_llm::builder().ignore_env().tracer_provider(&provider).build().unwrap();
        let built = Arc::new(built);
        telemetry.set(Arc::downgrade(&built)).unwrap();
        tracing::subscriber::with_default(registry().with(layer), || call_chat("", 100, 20));
        assert_eq!(built.reader().summary().total.input_tokens, Some(100));
    });
}

#[test]
fn a_callback_never_runs_on_a_thread_that_only_asks_for_totals() {
    must_return(|| {
        let ledger = tempfile::NamedTempFile::new().unwrap();
        let metered = Metered::with(|builder| builder.ledger(ledger.path()));
        let (state, (sender, crossed)) = (Arc::new(Mutex::new(7)), mpsc::channel());
        let (shared, reader) = (Arc::clone(&state), metered.telemetry.reader());
        let _watch = reader
            .on_exceeded(Budget::tokens(1), move || sender.send(*shared.lock().unwrap()).unwrap());

        let held = state.lock().unwrap();
        assert_eq!(reader.summary().total.calls, 0);
        another_spends(ledger.path());
        assert_eq!(reader.summary().total.calls, 1);
        drop(held);
        assert_eq!(crossed.recv_timeout(PATIENCE), Ok(7));
    });
}

#[test]
fn a_span_processor_that_panics_loses_its_span_and_nothing_else() {
    let (ledger, (panicking, panicked), (sender, crossed)) =
        (long_ledger(), mpsc::channel(), mpsc::channel());
    let provider = provider(Processor(|| {}, move |_| panic!("{:?}", panicking.send(()))));
    let metered = Metered::with(|builder| builder.ledger(ledger.path()).tracer_provider(&provider));
    let _watch = metered
        .telemetry
        .reader()
        .on_exceeded(Budget::tokens(1000), move || sender.send(()).unwrap());
    fetch(&long_id(1), Some((100, 20)));
    assert_eq!(panicked.recv_timeout(PATIENCE), Ok(()));
    call_chat("", 100, 20);
    another_spends(ledger.path());

    assert_eq!(crossed.recv_timeout(PATIENCE), Ok(()));
    let health = metered.telemetry.shutdown();
    assert_eq!((health.lost_spans, health.lost_calls, metered.total().lost_records), (2, 0, 0));
}

#[test]
fn a_slow_callback_does_not_hold_up_the_others() {
    for is_anothers_call in [false, true] {
        must_return(move || {
            let ledger = tempfile::NamedTempFile::new().unwrap();
            let metered = Metered::with(|builder| builder.ledger(ledger.path()));
            // None of them returns until all have been called.
            let all_called = Arc::new(Barrier::new(4));
            for limit in 0..3 {
                let all_called = Arc::clone(&all_called);
                metered
                    .telemetry
                    .reader()
                    .on_exceeded(Budget::tokens(limit), move || _ = all_called.wait())
                    .detach();
            }
            let last = thread::spawn(move || all_called.wait());
            if is_anothers_call {
                another_spends(ledger.path())
            } else {
                call_chat("", 100, 20)
            }
            last.join().unwrap();
        });
    }
}

#[test]
fn shutdown_waits_for_a_call_that_another_thread_is_recording() {
    must_return(|| {
        let (sender, recording) = mpsc::channel();
        let slow_hook = move |_: &_| {
            sender.send(()).unwrap();
            thread::sleep(Duration::from_millis(300));
        };
        let metered = Metered::with(|builder| builder.on_record(slow_hook));
        let dispatch = metered.dispatch.clone();
        thread::spawn(move || dispatcher::with_default(&dispatch, || call_chat("", 100, 20)));
        recording.recv().unwrap();
        assert_eq!(metered.finish().span("chat").attributes["gen_ai.usage.input_tokens"], 100);
    });
}
