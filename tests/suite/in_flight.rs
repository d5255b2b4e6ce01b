//! Usage that an open span holds.

use std::{sync::mpsc, time::Duration};

use tracing::{Span, field::Empty, info_span};
use tracing_llm::{Budget, BudgetStatus, Coverage, Usd};

use crate::support::{Metered, responses::*};

/// A million input tokens of gpt-4o are $2.50.
fn record_usage(span: &Span) {
    span.record("gen_ai.usage.input_tokens", 1_000_000).record("gen_ai.usage.output_tokens", 0);
}

fn client_span() -> Span {
    info_span!(
        "chat",
        usage_id = "agent",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = "openai",
        gen_ai.request.model = "gpt-4o",
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
    )
}

fn cents(cents: u64) -> Budget {
    Budget::cost(Usd::from_cents(cents)).for_usage_id("agent")
}

#[test]
fn budgets_see_the_usage_of_a_span_that_is_kept_open_and_the_summary_shows_it_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    for (has_ledger, is_wrapped) in [(false, false), (true, false), (true, true)] {
        let ledger = folder.path().join(is_wrapped.to_string());
        let metered =
            Metered::with(|builder| if has_ledger { builder.ledger(ledger) } else { builder });
        let (reader, (sender, crossed)) = (metered.telemetry.reader(), mpsc::channel());
        let _watch = reader.on_exceeded(cents(249), move || sender.send(()).unwrap());
        let kept = client_span();
        assert_eq!((metered.total().in_flight, reader.check(&cents(0))), (1, BudgetStatus::Within));
        if is_wrapped {
            record_usage(&kept.in_scope(client_span));
        }
        record_usage(&kept);

        let summary = metered.summary();
        let agent = summary.usage_id("agent").unwrap();
        assert_eq!(
            (agent.calls, agent.in_flight, agent.in_flight_usd),
            (0, 1, Some(Usd::from_cents(250)))
        );
        assert!(
            summary
                .to_string()
                .ends_with("1 call in flight and not counted yet, with $2.50 so far."),
            "{summary}"
        );
        assert_eq!(
            [249, 250].map(|limit| reader.check(&cents(limit))),
            [BudgetStatus::Exceeded, BudgetStatus::Within]
        );
        assert_eq!(crossed.recv_timeout(Duration::from_secs(60)), Ok(()));

        drop(kept);
        let total = metered.total();
        assert_eq!((total.calls, total.in_flight, total.coverage), (1, 0, Coverage::Complete));
        assert_eq!(reader.check(&cents(250)), BudgetStatus::Within);
    }
}

#[test]
fn an_open_span_that_only_repeats_its_request_adds_nothing() {
    let metered = Metered::start();
    let kept = client_span();
    kept.in_scope(|| call_chat("", 1_000_000, 1));
    record_usage(&kept);

    assert_eq!((metered.total().calls, metered.total().in_flight), (1, 0));
    assert_eq!(metered.telemetry.reader().check(&cents(251)), BudgetStatus::Within);
}
