//! The application's own code, when the layer calls it.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use tracing::{Event, Subscriber, dispatcher};
use tracing_llm::{Budget, Otlp, Telemetry, agent_span};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
    registry,
};

use crate::support::{
    Receiver,
    process::{child, must_return, role, succeed},
    responses::*,
};

/// Plays a program that shuts down and exits as soon as it has spent a token.
fn exit_over_budget(url: String, work: fn(&Telemetry)) {
    must_return(move || {
        let builder = tracing_llm::builder().shutdown_deadline(Duration::from_secs(60));
        let telemetry = Arc::new(builder.otlp(Otlp::http(&url)).init().unwrap());
        let handle = Arc::clone(&telemetry);
        let _watch = telemetry.reader().on_exceeded(Budget::tokens(1), move || {
            handle.shutdown();
            std::process::exit(0);
        });
        work(&telemetry);
    });
    panic!("the callback did not run");
}

#[track_caller]
fn assert_child_delivers(spans: usize, input: u64) {
    let receiver = Receiver::start();
    succeed(&mut child(&receiver.server.url));

    let exported = receiver.exported();
    assert_eq!(exported.spans.len(), spans);
    assert_eq!(exported.span("chat").attributes["gen_ai.usage.input_tokens"], input);
    assert_eq!(exported.metric("gen_ai.client.inference.usage.input_tokens"), input as f64);
}

#[test]
fn a_budgets_callback_that_shuts_down_delivers_the_call_that_crossed_it() {
    match role() {
        Some(url) => {
            exit_over_budget(url, |_| agent_span("lead").in_scope(|| call_chat("", 100, 20)))
        }
        None => assert_child_delivers(2, 100),
    }
}

#[test]
fn a_callback_that_shutdown_sets_off_may_shut_down_too() {
    let Some(url) = role() else { return assert_child_delivers(1, 1210) };
    exit_over_budget(url, |telemetry| {
        let mut open = post("https://api.anthropic.com/v1/messages");
        open.feed(sse(&anthropic_events("")[0]).as_bytes());
        telemetry.shutdown();
    });
}

#[test]
fn a_log_layer_may_use_the_reader_when_a_lost_record_is_warned_of() {
    struct OnEvent<F>(F);

    impl<S: Subscriber, F: Fn() + 'static> Layer<S> for OnEvent<F> {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            self.0();
        }
    }

    if role().is_none() {
        return drop(succeed(&mut child("agent")));
    }
    must_return(|| {
        let folder = tempfile::tempdir().unwrap();
        let builder = tracing_llm::builder().ledger(folder.path().join("ledger.jsonl"));
        let (layer, telemetry) = builder.build().unwrap();
        let (reader, (sender, seen)) = (telemetry.reader(), mpsc::channel());
        let log = OnEvent(move || sender.send(reader.summary().total.lost_records).unwrap());
        dispatcher::set_global_default(registry().with(layer).with(log).into()).unwrap();
        crate::support::process::take_away(folder);
        fetch(&long_id(1), Some((100, 20)));

        assert_eq!(seen.try_iter().collect::<Vec<_>>(), [1]);
        assert_eq!(telemetry.reader().summary().total.input_tokens, Some(100));
    });
}
