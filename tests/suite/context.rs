//! Calls in spawned tasks: under spans that the log level hides, and under none.

use tokio::runtime::Runtime;
use tracing::{Instrument, Span, debug_span, field::Empty, info_span, trace_span};
use tracing_llm::{Coverage, Totals};

use crate::support::{
    Metered, Receiver,
    process::{child, init, role, succeed},
    responses::*,
};

/// A client's span, which gets its counts later.
fn client_span(model: &str) -> Span {
    info_span!(
        "chat",
        gen_ai.operation.name = "chat",
        gen_ai.request.model = model,
        gen_ai.response.id = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
    )
}

fn report(span: Span, input: u64, output: u64) {
    span.record("gen_ai.usage.input_tokens", input).record("gen_ai.usage.output_tokens", output);
}

#[test]
fn the_log_level_changes_nothing_for_a_task_under_a_plain_span() {
    if role().is_some() {
        let (telemetry, runtime) = (init(), Runtime::new().unwrap());
        let spawn = |span: Span| {
            runtime
                .block_on(runtime.spawn(async { call_chat("", 100, 20) }.instrument(span)))
                .unwrap();
        };
        let work = info_span!("work", usage_id = "agent", gen_ai.conversation.id = "one");
        let plain_spans: [fn() -> Span; 3] = [
            || info_span!("task"),
            || debug_span!("task").or_current(),
            || trace_span!("task").or_current(),
        ];
        for plain in plain_spans {
            spawn(work.in_scope(plain));
            let wrapper = work.in_scope(|| client_span("gpt-4o"));
            spawn(wrapper.in_scope(plain));
            // Other counts, so that only nesting can tell that it is the same call.
            report(wrapper, 100, 19);
        }
        spawn(info_span!(parent: &work, "task"));

        let (reader, budget) = (telemetry.reader(), tracing_llm::Budget::tokens(7 * 120 - 1));
        assert_eq!(
            reader.check(&budget.for_conversation("one")),
            tracing_llm::BudgetStatus::Exceeded
        );
        let summary = reader.summary();
        return assert_eq!((summary.total.calls, summary.usage_id("agent").unwrap().calls), (7, 7));
    }
    let receiver = Receiver::start();
    for level in ["off", "warn", "trace"] {
        succeed(child("agent").env("RUST_LOG", level));
    }
    succeed(
        child("agent")
            .env("RUST_LOG", "warn")
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url),
    );
    let spans = receiver.exported().spans;
    assert_eq!(
        spans.iter().filter(|span| span.proto.name == "task").count(),
        3,
        "only INFO spans leave"
    );
}

/// Makes a request of 100/20 as a bare `tokio::spawn` would: with no span above it.
fn stray_request(metered: &Metered, id: &str) {
    let (dispatch, id) = (metered.dispatch.clone(), id.to_owned());
    let request = move || tracing::dispatcher::with_default(&dispatch, || call_chat(&id, 100, 20));
    std::thread::spawn(request).join().unwrap();
}

#[test]
fn a_span_that_repeats_a_request_from_a_bare_spawn_is_the_same_call() {
    let folder = tempfile::tempdir().unwrap();
    for (id, has_ledger) in
        [("", false), ("chatcmpl-7", true), (&long_id(1), false), (&long_id(1), true)]
    {
        let ledger = folder.path().join(format!("ledger{id}"));
        let metered =
            Metered::with(|builder| if has_ledger { builder.ledger(&ledger) } else { builder });
        let span = info_span!("work", usage_id = "agent").in_scope(|| client_span("gpt-4o"));
        stray_request(&metered, id);
        span.record("gen_ai.usage.input_tokens", 100).record("gen_ai.usage.output_tokens", 20);
        assert_eq!(metered.total().in_flight, 0);
        drop(span);

        let Totals { calls, input_tokens, duplicates, coverage, .. } =
            *metered.summary().usage_id("agent").unwrap();
        assert_eq!(
            (calls, input_tokens, duplicates, coverage),
            (1, Some(100), 1, Coverage::Complete)
        );
        assert_eq!(metered.total().calls, 1);
        metered.finish();
        if has_ledger {
            assert_eq!(
                tracing_llm::Report::new([&ledger]).read().unwrap().summary,
                metered.summary()
            );
        }
    }
}

#[test]
fn with_any_real_doubt_a_span_and_a_stray_request_are_two_calls() {
    type Steps = fn(&Metered);
    let cases: [(&str, Steps); 6] = [
        ("other counts", |metered| {
            let span = client_span("gpt-4o");
            stray_request(metered, "");
            report(span, 100, 21);
        }),
        ("another model", |metered| {
            let span = client_span("gpt-4o-mini");
            stray_request(metered, "");
            report(span, 100, 20);
        }),
        ("another response", |metered| {
            let span = client_span("gpt-4o");
            stray_request(metered, "chatcmpl-1");
            span.record("gen_ai.response.id", "chatcmpl-2");
            report(span, 100, 20);
        }),
        ("an earlier request", |metered| {
            let _work = info_span!("work", usage_id = "agent");
            stray_request(metered, "");
            report(client_span("gpt-4o"), 100, 20);
        }),
        ("a request with a span of its own", |_| {
            let span = client_span("gpt-4o");
            info_span!("other", usage_id = "other").in_scope(|| call_chat("", 100, 20));
            report(span, 100, 20);
        }),
        ("two spans for one request", |metered| {
            let spans = [client_span("gpt-4o"), client_span("gpt-4o")];
            stray_request(metered, "");
            spans.into_iter().for_each(|span| report(span, 100, 20));
        }),
    ];
    for (name, case) in cases {
        let metered = Metered::start();
        case(&metered);
        assert_eq!(metered.total().calls, 2, "{name}");
    }
}
